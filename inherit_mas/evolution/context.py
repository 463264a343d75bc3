"""What a method works with on one task: it asks the meta-model and has proposals evaluated."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel

from inherit_mas.core.environment import Finding
from inherit_mas.core.events import CandidateEvent
from inherit_mas.core.hashing import digest
from inherit_mas.core.schemas import Schema, strict
from inherit_mas.core.settings import ModelRole
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.checks import checked
from inherit_mas.evolution.function_judge import JudgeFunction, judge_by_function
from inherit_mas.evolution.judge import judge
from inherit_mas.evolution.records import candidate_rows
from inherit_mas.models.types import Request, system, user
from inherit_mas.runtime.ask import ask
from inherit_mas.runtime.executor import execute
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite, Cost
from inherit_mas.runtime.spec import TaskSpec, output_schema
from inherit_mas.runtime.worked_examples import WorkedExamples
from inherit_mas.runtime.worker import ExecutionOptions, NodeRun

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
_USUAL = ExecutionOptions()
_SAMPLES_A_COPY = 1000
PROMPT_VERSION = 2
"""Raise it when a change to the prompts gives a task another path, so that `resume` starts that task again."""


class WorkflowSource(Protocol):
    """Gives the loop its first workflow for a task."""

    async def first(self, context: "TaskContext") -> Proposal: ...

    def examples(self, context: "TaskContext") -> str:
        """Teams that did well on similar tasks, as text for a synthesis. May be empty."""


class TaskContext:
    """Evaluates and records one task's candidates. Calls are booked to the candidate that comes next.

    A method of your own may use the members that the Python reference lists. The rest may change.
    """

    def __init__(
        self,
        gateway: Gateway,
        spec: TaskSpec,
        source: WorkflowSource,
        judge: JudgeFunction | None = None,
        copy: int = 0,
        examples: WorkedExamples | None = None,
        task_id: str | None = None,
    ) -> None:
        """`copy` counts the run's earlier tasks with the same text: each is sampled separately.

        `task_id` is the task's id in the store, if that is not its own.
        """
        self.gateway, self.spec = gateway, spec
        self.settings = gateway.settings
        self.task = spec.task
        """The task as it was given, before any procedure is added to its text."""
        self._task_id = task_id or spec.task.id
        self.source, self._judge = source, judge
        self._examples = partial(examples.shown, self.task.text) if examples else None
        self._sample = copy * _SAMPLES_A_COPY
        self.candidates: list[Candidate] = []
        self._sites: dict[tuple[str, str | None], CallSite] = {}
        self.costs: dict[str, Cost] = {}
        """Of each distinct request, by its hash."""
        self._one_at_a_time = asyncio.Lock()

    @property
    def has_room(self) -> bool:
        """Whether `--candidates` and `--task-budget-tokens` allow one more candidate."""
        return len(self.candidates) < self.settings.candidates and self.can_afford_another

    @property
    def single_agent(self) -> Workflow:
        """One node with every read tool."""
        return self.spec.grammar.minimal()

    async def first_proposal(self) -> Proposal:
        """The workflow that evolution would start from: a synthesis, unless the settings name another source."""
        return await self.source.first(self)

    @property
    def tokens(self) -> int:
        """What the task has cost so far if it had the store to itself, whoever really paid."""
        return round(sum(cost.tokens for cost in self.costs.values()))

    @property
    def can_afford_another(self) -> bool:
        """Whether one more candidate of the average cost fits the task's budget. The first always runs."""
        budget, count = self.settings.task_budget_tokens, len(self.candidates)
        return budget is None or not count or self.tokens + self.tokens / count <= budget

    @property
    def is_over_budget(self) -> bool:
        return self.settings.task_budget_tokens is not None and self.tokens >= self.settings.task_budget_tokens

    async def ask(self, system: str, user: str, reply: type[M]) -> M:
        """Ask the meta-model for a reply in the form of a pydantic model. Raises ModelFailure."""
        return await self.ask_meta(system, user, strict(output_schema(reply)), reply.model_validate)

    async def ask_meta(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T:
        """`brief` is the same for every task and `case` is not. Raises ModelFailure."""
        request = Request([system(brief), user(case)], schema, sample=(self._sample + len(self.candidates), 0))
        return await ask(self.gateway, self._site("meta"), request, read)

    async def ask_judge(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T:
        request = Request([system(brief), user(case)], schema, sample=(self._sample, 0))
        return await ask(self.gateway, self._site("judge"), request, read)

    async def evaluate(
        self, proposal: Proposal, *, judged: bool = True, options: ExecutionOptions | None = None
    ) -> Candidate:
        """Execute, check, judge and save. A proposal without a valid workflow only uses up its slot."""
        if problem := proposal.workflow and self.spec.grammar.problem(proposal.workflow):
            proposal = replace(proposal, workflow=None, error=problem)
        async with self._one_at_a_time:  # a candidate's place is its id
            candidate = self._next(proposal)
            if proposal.workflow:
                nodes = await self.execute(proposal.workflow, self.spec, options or _USUAL)
                candidate = await checked(self.spec, replace(candidate, nodes=nodes), thorough=self.settings.checks)
                if self._judge:  # it costs no token, so even a method that needs no score gets one
                    candidate = replace(candidate, judgement=await judge_by_function(self._judge, self.spec, candidate))
                elif judged:
                    candidate = replace(candidate, judgement=await judge(self.ask_judge, self.spec, candidate))
            return await self._save(candidate)

    async def execute(self, workflow: Workflow, spec: TaskSpec, options: ExecutionOptions = _USUAL) -> list[NodeRun]:
        options = replace(options, attempt=self._sample + options.attempt, examples=self._examples)
        return await execute(self.gateway, spec, workflow, lambda node_id: self._site("worker", node_id), options)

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

    async def save_drafts(self, drafts: Sequence[Proposal]) -> Candidate | None:
        """Save workflows that will never run, each the parent of the next, and return the last.

        They take no slot and their rounds count up to -1, so round 0 is always the first workflow to run.
        """
        last = None
        for number, draft in enumerate(drafts, -len(drafts)):
            last = Candidate(self._id(number), number, replace(draft, parent=last))
            await self._commit(last)
        return last

    async def save_unrun(self, proposal: Proposal) -> None:
        """Save a decision to run nothing more, so that its reason and its calls have a row. It takes no slot."""
        await self._commit(self._next(proposal))

    def _next(self, proposal: Proposal) -> Candidate:
        return Candidate(self._id(len(self.candidates)), len(self.candidates), proposal)

    def _id(self, number: int) -> str:
        return digest([self.gateway.ledger.run_id, self._task_id, number, PROMPT_VERSION])[:16]

    async def _save(self, candidate: Candidate) -> Candidate:
        await self._commit(candidate)
        self.candidates.append(candidate)
        self._sites.clear()
        self.gateway.ledger.emit(CandidateEvent(self._task_id, candidate.id, candidate.round, candidate.score))
        return candidate

    async def _commit(self, candidate: Candidate) -> None:
        ledger = self.gateway.ledger
        await ledger.journal.commit(*candidate_rows(ledger.run_id, self._task_id, candidate))

    def _site(self, role: ModelRole, node_id: str | None = None) -> CallSite:
        if (role, node_id) not in self._sites:
            next_id = self._id(len(self.candidates))
            self._sites[role, node_id] = CallSite(self._task_id, next_id, role, node_id, task_costs=self.costs)
        return self._sites[role, node_id]


Method = Callable[[TaskContext], Awaitable[Candidate]]
