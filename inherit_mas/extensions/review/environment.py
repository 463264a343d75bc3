"""The command `review FILE`, which is a run of one task whose candidates are plans and not workflows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from inherit_mas.core.environment import Environment
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import choice, record, string
from inherit_mas.core.task import Task
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.extensions.review.file import PlanFile, read_plan
from inherit_mas.extensions.review.loop import Review, Subject, review
from inherit_mas.extensions.review.metrics import Scores, ask_opinion, scores
from inherit_mas.extensions.review.plan import MAX_STEPS, StepPlan
from inherit_mas.models.types import ModelFailure

RULES = Prompt(
    "review_plan_rules",
    "Starts the {setting} of a review of a plan.",
    """\
A step gives one prompt to one tool. Steps are numbered from 1, and the last one answers the task. In a prompt, (k) \
stands for the result of step k. Every step of a valid plan uses one of the tools below, depends only on earlier \
steps, and has a (k) for each step it depends on and for no other.""",
)
ERRORS_QUOTED = 5


class PlanReview(Environment):
    """The environment of `review FILE`. Its one task reviews and scores a plan, and it keeps the results."""

    name = "plan"
    output = StepPlan

    def __init__(self, file: PlanFile, reference: StepPlan | None, *, revise: bool) -> None:
        self.file, self._reference, self.revise = file, reference, revise
        self._tools = "\n".join(["Tools:", *(f"{name}: {text}" for name, text in file.tools.items())])
        self.review: Review[StepPlan] = Review()
        self.scores: dict[StepPlan, Scores] = {}
        self.unscored: dict[StepPlan, str] = {}
        """Why the judge's opinion of a plan could not be had."""

    @property
    def final(self) -> StepPlan:
        return self.review.revisions[-1].plan if self.review.revisions else self.file.plan

    def tasks(self) -> Sequence[Task]:
        return [Task("plan", self.file.query)]

    def score(self, task: Task, output: Any) -> Metrics | None:
        return self.scores[output].metrics if output in self.scores else None

    async def solve(self, context: TaskContext) -> Candidate:
        given = self.file.plan
        if self.revise:
            self.review = await review(context, self._subject(), given)
        # Only now, with the review over, is the reference looked at.
        if self._reference:
            for plan in dict.fromkeys([given, self.final]):
                await self._score(context, plan, self._reference)
        last = await self._keep(context, Proposal("given", None), given, self.review.failures)
        for change in self.review.revisions:
            last = await self._keep(context, Proposal("review", None, last, rationale=change.reason), change.plan)
        return last

    def _subject(self) -> Subject[StepPlan]:
        earlier = {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": MAX_STEPS - 1}}
        step = record(tool=choice(self.file.tools), prompt=string(160), depends_on=earlier)
        schema = record(steps={"type": "array", "items": step, "minItems": 1, "maxItems": MAX_STEPS})
        return Subject(self.file.query, f"{RULES()}\n{self._tools}", lambda plan: plan.steps, schema, self._read)

    def _read(self, reply: dict[str, Any]) -> StepPlan:
        plan = read_plan(reply.get("steps"), self.file.tools)
        if errors := list(plan.errors(self.file.tools)):
            raise ValueError("; ".join(errors[:ERRORS_QUOTED]))
        return plan

    async def _score(self, context: TaskContext, plan: StepPlan, reference: StepPlan) -> None:
        try:
            said = await ask_opinion(context.ask_judge, self.file.query, self._tools, plan, reference)
            self.scores[plan] = scores(plan, reference, self.file.tools, said)
        except ModelFailure as failure:
            self.unscored[plan] = f"the judge failed: {failure}"

    async def _keep(
        self, context: TaskContext, proposal: Proposal, plan: StepPlan, failures: Sequence[str] = ()
    ) -> Candidate:
        error = "; ".join(filter(None, dict.fromkeys([*failures, self.unscored.get(plan)]))) or None
        return await context.keep(replace(proposal, error=error), findings=plan.findings(self.file.tools), written=plan)
