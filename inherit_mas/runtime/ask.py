"""Asking for a structured reply, with one repair."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from inherit_mas.errors import explain
from inherit_mas.models.replies import final_object
from inherit_mas.models.schemas import Schema
from inherit_mas.models.types import ModelFailure, Request, user
from inherit_mas.runtime.door import Door
from inherit_mas.runtime.ledger import Place

T = TypeVar("T")


class Ask(Protocol):
    """`ask`, with the model and the place in the books settled."""

    async def __call__(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T: ...


class Malformed(ModelFailure):
    """The reply could not be read even after its repair."""

    def __init__(self, problem: str, text: str) -> None:
        super().__init__(f"malformed reply: {problem}")
        self.text = text


async def ask(
    door: Door, place: Place, request: Request, read: Callable[[dict[str, Any]], T], draft: str | None = None
) -> T:
    """`read` turns the reply's JSON into a value or raises ValueError. `draft` is a reply already received."""
    text = await _text(door, place, request) if draft is None else draft
    try:
        return read(final_object(text))
    except ValueError as error:
        complaint = user(f"That reply cannot be used: {explain(error)}. Send the corrected JSON object alone.")
    repair = replace(request, messages=[*request.messages, {"role": "assistant", "content": text}, complaint])
    text = await _text(door, place, repair)
    try:
        return read(final_object(text))
    except ValueError as error:
        raise Malformed(explain(error), text) from None


async def _text(door: Door, place: Place, request: Request) -> str:
    if not (text := (await door.model(place, request))["content"]):
        raise ModelFailure("empty reply: a tool call where text was asked for")
    return str(text)
