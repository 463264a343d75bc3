"""What a method works with on one task: it asks the meta-model and has proposals evaluated."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from pydantic import BaseModel

from inherit_mas.core.environment import Environment, Finding
from inherit_mas.core.schemas import strict
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.checks import checked
from inherit_mas.evolution.judge import Judge
from inherit_mas.evolution.lineage import Lineage
from inherit_mas.runtime.ask import Ask, Caller
from inherit_mas.runtime.executor import run_team
from inherit_mas.runtime.node import ExecutionOptions, NodeRun, final
from inherit_mas.runtime.spec import TaskSpec, output_schema

M = TypeVar("M", bound=BaseModel)


class WorkflowSource(Protocol):
    """Gives the loop its first workflow for a task."""

    async def first(self, context: "TaskContext") -> Proposal: ...

    def examples(self, context: "TaskContext") -> str:
        """Teams that did well on similar tasks, as text for a synthesis. May be empty."""


@dataclass(frozen=True)
class TaskContext:
    """One task, with the means to execute, judge and record its candidates.

    A method of your own may use the members that the Python reference lists. The rest may change.
    """

    spec: TaskSpec
    team: TeamSpec
    """Every candidate is this team with a workflow of its own."""
    caller: Caller
    judge: Judge
    lineage: Lineage
    source: WorkflowSource

    @property
    def task(self) -> Task:
        """The task as it was given, before any procedure is added to its text."""
        return self.spec.given

    @property
    def settings(self) -> Settings:
        """The run's settings."""
        return self.caller.gateway.settings

    @property
    def candidates(self) -> list[Candidate]:
        """Those that have been evaluated, in order."""
        return self.lineage.candidates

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
        return round(sum(cost.tokens for cost in self.caller.costs.values()))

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

    @property
    def ask_meta(self) -> Ask:
        return self.caller.asking("meta", attempt=len(self.candidates))

    @property
    def ask_judge(self) -> Ask:
        return self.caller.asking("judge")

    async def evaluate(
        self, proposal: Proposal, *, judged: bool = True, options: ExecutionOptions | None = None
    ) -> Candidate:
        """Execute, check, judge and save. A proposal without a valid workflow only uses up its slot."""
        if problem := proposal.workflow and self.spec.grammar.problem(proposal.workflow):
            proposal = replace(proposal, workflow=None, error=problem)
        async with self.lineage.one_at_a_time:
            candidate = self.lineage.next(proposal)
            if proposal.workflow:
                team = self.team.but(workflow=proposal.workflow)
                nodes = await run_team(team, self.spec, self.caller, options or ExecutionOptions())
                candidate = replace(candidate, nodes=nodes, confidence=final(nodes).confidence)
                candidate = await checked(self.spec, candidate, thorough=self.settings.checks)
                if judged or self.judge.is_free:
                    candidate = await self.judged(candidate)
            return await self.lineage.save(candidate)

    async def judged(self, candidate: Candidate) -> Candidate:
        """The candidate with the judge's judgement of it."""
        ask = self.caller.asking("judge", candidate_id=candidate.id)
        return replace(candidate, judgement=await self.judge(ask, self.spec, candidate))

    async def keep(
        self,
        proposal: Proposal,
        *,
        findings: Sequence[Finding],
        nodes: Sequence[NodeRun] = (),
        written: BaseModel | None = None,
    ) -> Candidate:
        """Save a candidate that the caller has executed, or written, and checked."""
        candidate = replace(self.lineage.next(proposal), nodes=nodes, findings=findings, written=written)
        return await self.lineage.save(candidate)


Method = Callable[[TaskContext], Awaitable[Candidate]]


class PreparingEnvironment(Environment):
    """An environment that prepares each task itself, perhaps with agents of its own, before a method gets it."""

    @abstractmethod
    async def prepare(self, context: TaskContext) -> TaskSpec | Candidate:
        """The task as the method should see it or, if it ends here, its one candidate."""
