"""Asking for a structured reply, with one repair."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from inherit_mas.core.errors import explain
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import Schema
from inherit_mas.models.replies import final_object
from inherit_mas.models.types import ModelFailure, Request, user
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite

T = TypeVar("T")

REPAIR = Prompt(
    "repair",
    "Sent once to any model whose reply could not be read.",
    "That reply cannot be used: {problem}. Send the corrected JSON object alone.",
)


class Ask(Protocol):
    """Requests a structured reply from one model."""

    async def __call__(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T: ...


class Malformed(ModelFailure):
    """The reply could not be read even after its repair."""

    def __init__(self, problem: str, text: str) -> None:
        super().__init__(f"malformed reply: {problem}")
        self.text = text


async def ask(
    gateway: Gateway, site: CallSite, request: Request, read: Callable[[dict[str, Any]], T], draft: str | None = None
) -> T:
    """`read` turns the reply's JSON into a value or raises ValueError. `draft` is a reply already received."""
    text = await _text(gateway, site, request) if draft is None else draft
    try:
        return read(final_object(text))
    except ValueError as error:
        complaint = user(REPAIR(problem=explain(error)))
    repair = replace(request, messages=[*request.messages, {"role": "assistant", "content": text}, complaint])
    text = await _text(gateway, site, repair)
    try:
        return read(final_object(text))
    except ValueError as error:
        raise Malformed(explain(error), text) from None


async def _text(gateway: Gateway, site: CallSite, request: Request) -> str:
    if not (text := (await gateway.model(site, request))["content"]):
        raise ModelFailure("empty reply: a tool call where text was asked for")
    return str(text)
