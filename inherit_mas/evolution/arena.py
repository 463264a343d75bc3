"""What a method works with on one task: it asks the meta-model and has proposals evaluated."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.checks import checked
from inherit_mas.evolution.judge import judge
from inherit_mas.evolution.records import candidate_rows
from inherit_mas.hashing import digest
from inherit_mas.models.schemas import Schema
from inherit_mas.models.types import Request, system, user
from inherit_mas.runtime.ask import ask
from inherit_mas.runtime.door import Door
from inherit_mas.runtime.executor import execute
from inherit_mas.runtime.kit import Kit
from inherit_mas.runtime.ledger import Place
from inherit_mas.runtime.worker import Effort
from inherit_mas.settings import ModelRole

T = TypeVar("T")
_USUAL = Effort()


class Arena:
    """A method is `async def solve(arena) -> Candidate`. Calls are booked to the next candidate."""

    def __init__(self, door: Door, kit: Kit) -> None:
        self.door, self.kit, self.settings = door, kit, door.settings
        self.candidates: list[Candidate] = []
        self._places: dict[tuple[str, str | None], Place] = {}
        self._tokens: dict[str, int] = {}

    @property
    def tokens(self) -> int:
        """What the task has cost so far if it had the store to itself, whoever really paid."""
        return sum(self._tokens.values())

    @property
    def can_afford_another(self) -> bool:
        """Whether one more candidate of the average cost fits the task's budget. The first always runs."""
        budget, count = self.settings.task_budget_tokens, len(self.candidates)
        return budget is None or not count or self.tokens + self.tokens / count <= budget

    async def ask_meta(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T:
        """`brief` is the same for every task and `case` is not. Raises ModelFailure."""
        request = Request([system(brief), user(case)], schema, sample=(len(self.candidates), 0))
        return await ask(self.door, self._place("meta"), request, read)

    async def evaluate(self, proposal: Proposal, *, judged: bool = True, effort: Effort = _USUAL) -> Candidate:
        """Execute, check, judge and save. A proposal without a workflow only uses up its slot."""
        candidate = Candidate(self._next_id, len(self.candidates), proposal)
        if proposal.workflow:
            nodes = await execute(
                self.door, self.kit, proposal.workflow, lambda node_id: self._place("worker", node_id), effort
            )
            candidate = await checked(self.kit, replace(candidate, nodes=nodes), thorough=self.settings.checks)
            if judged:
                judgement = await judge(self.door, self._place("judge"), self.kit, candidate)
                candidate = replace(candidate, judgement=judgement)
        ledger = self.door.ledger
        await ledger.journal.commit(*candidate_rows(ledger.run_id, self.kit.task.id, candidate))
        self.candidates.append(candidate)
        self._places.clear()
        return candidate

    @property
    def _next_id(self) -> str:
        return digest([self.door.ledger.run_id, self.kit.task.id, len(self.candidates)])[:16]

    def _place(self, role: ModelRole, node_id: str | None = None) -> Place:
        if (role, node_id) not in self._places:
            self._places[role, node_id] = Place(
                self.kit.task.id, self._next_id, role, node_id, task_tokens=self._tokens
            )
        return self._places[role, node_id]
