"""Who is calling a model, and asking it for a structured reply with one repair."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from inherit_mas.core.errors import explain
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import Schema
from inherit_mas.core.settings import ModelRole
from inherit_mas.models.replies import final_object
from inherit_mas.models.types import ModelFailure, Request, system, user
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite, Cost

T = TypeVar("T")

REPAIR = Prompt(
    "repair",
    "Sent once to any model whose reply could not be read.",
    "That reply cannot be used: {problem}. Send the corrected JSON object alone.",
)


class Ask(Protocol):
    """Requests a structured reply from one model. `brief` is the same for every task, and `case` is not."""

    async def __call__(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T: ...


class Malformed(ModelFailure):
    """The reply could not be read even after its repair."""

    def __init__(self, problem: str, text: str) -> None:
        super().__init__(f"malformed reply: {problem}")
        self.text = text


class Caller:
    """Makes the calls of one task or one search, and books each to the candidate or team that comes next."""

    def __init__(self, gateway: Gateway, task_id: str, next_id: Callable[[], str], sample: int = 0) -> None:
        """Callers with different numbers for `sample` are sampled separately."""
        self.gateway, self.sample = gateway, sample
        self.costs: dict[str, Cost] = {}
        """The cost of each distinct request, by its hash."""
        self._task_id, self._next_id = task_id, next_id
        self._sites: dict[tuple[str, ModelRole, str | None], CallSite] = {}

    def site(self, role: ModelRole, node_id: str | None = None, *, candidate_id: str | None = None) -> CallSite:
        """Return the call site of a role or a node.

        Its calls are booked to the candidate that comes next, unless another is named.
        """
        place = candidate_id or self._next_id(), role, node_id
        if place not in self._sites:
            self._sites[place] = CallSite(self._task_id, *place, task_costs=self.costs)
        return self._sites[place]

    def asking(self, role: ModelRole, attempt: int = 0, *, candidate_id: str | None = None) -> Ask:
        """Return a function that asks a role's model. Attempts with different numbers are sampled separately."""

        async def asked(brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T:
            request = Request([system(brief), user(case)], schema, sample=(self.sample + attempt, 0))
            return await ask(self.gateway, self.site(role, candidate_id=candidate_id), request, read)

        return asked


async def ask(
    gateway: Gateway, site: CallSite, request: Request, read: Callable[[dict[str, Any]], T], draft: str | None = None
) -> T:
    """Ask a model for a JSON reply and read it, with one request for a repair if it cannot be read.

    `read` turns the reply's JSON into a value or raises ValueError. `draft` is a reply already received.
    """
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
