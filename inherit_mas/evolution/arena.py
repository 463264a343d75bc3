"""What a method works with on one task: it asks the meta-model and has proposals evaluated."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from inherit_mas.environments.base import Finding
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.checks import checked
from inherit_mas.evolution.examples import Examples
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
from inherit_mas.runtime.worker import Effort, NodeRun
from inherit_mas.settings import ModelRole
from inherit_mas.workflow.graph import Workflow

if TYPE_CHECKING:
    from inherit_mas.designer import Designer

T = TypeVar("T")
_USUAL = Effort()


class Arena:
    """Calls are booked to the next candidate."""

    def __init__(self, door: Door, kit: Kit, designer: "Designer | None", examples: Examples | None) -> None:
        self.door, self.kit, self.settings = door, kit, door.settings
        self.task = kit.task
        """As it was given. The kit may be replaced by one whose task says more."""
        self.designer, self.examples = designer, examples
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

    @property
    def is_over_budget(self) -> bool:
        return self.settings.task_budget_tokens is not None and self.tokens >= self.settings.task_budget_tokens

    async def ask_meta(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T:
        """`brief` is the same for every task and `case` is not. Raises ModelFailure."""
        request = Request([system(brief), user(case)], schema, sample=(len(self.candidates), 0))
        return await ask(self.door, self._place("meta"), request, read)

    async def ask_judge(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T:
        return await ask(self.door, self._place("judge"), Request([system(brief), user(case)], schema), read)

    async def evaluate(self, proposal: Proposal, *, judged: bool = True, effort: Effort = _USUAL) -> Candidate:
        """Execute, check, judge and save. A proposal without a workflow only uses up its slot."""
        candidate = self._next(proposal)
        if proposal.workflow:
            nodes = await self.execute(proposal.workflow, self.kit, effort)
            candidate = await checked(self.kit, replace(candidate, nodes=nodes), thorough=self.settings.checks)
            if judged:
                candidate = replace(candidate, judgement=await judge(self.ask_judge, self.kit, candidate))
        return await self._save(candidate)

    async def execute(self, workflow: Workflow, kit: Kit, effort: Effort = _USUAL) -> list[NodeRun]:
        return await execute(self.door, kit, workflow, lambda node_id: self._place("worker", node_id), effort)

    async def keep(
        self,
        proposal: Proposal,
        *,
        findings: Sequence[Finding],
        nodes: Sequence[NodeRun] = (),
        written: BaseModel | None = None,
    ) -> Candidate:
        """Save a candidate that the caller has executed, or written, and checked."""
        return await self._save(replace(self._next(proposal), nodes=nodes, findings=findings, written=written))

    async def shelve(self, drafts: Sequence[Proposal]) -> Candidate | None:
        """Save workflows that will never run, each the parent of the next, and return the last.

        They take no slot and their rounds count up to -1, so round 0 is always the first workflow to run.
        """
        last = None
        for number, draft in enumerate(drafts, -len(drafts)):
            last = Candidate(self._id(number), number, replace(draft, parent=last))
            await self._commit(last)
        return last

    def _next(self, proposal: Proposal) -> Candidate:
        return Candidate(self._id(len(self.candidates)), len(self.candidates), proposal)

    def _id(self, number: int) -> str:
        return digest([self.door.ledger.run_id, self.kit.task.id, number])[:16]

    async def _save(self, candidate: Candidate) -> Candidate:
        await self._commit(candidate)
        self.candidates.append(candidate)
        self._places.clear()
        return candidate

    async def _commit(self, candidate: Candidate) -> None:
        ledger = self.door.ledger
        await ledger.journal.commit(*candidate_rows(ledger.run_id, self.kit.task.id, candidate))

    def _place(self, role: ModelRole, node_id: str | None = None) -> Place:
        if (role, node_id) not in self._places:
            next_id = self._id(len(self.candidates))
            self._places[role, node_id] = Place(self.kit.task.id, next_id, role, node_id, task_tokens=self._tokens)
        return self._places[role, node_id]


Method = Callable[[Arena], Awaitable[Candidate]]
