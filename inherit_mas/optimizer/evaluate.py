"""Running one team on one row, and scoring its output."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from inherit_mas.core.errors import InheritError, InputError, Misuse, ProviderError, Stopped, explain
from inherit_mas.core.grades import graded
from inherit_mas.core.hashing import digest
from inherit_mas.core.logs import log
from inherit_mas.core.text import as_text, cut
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import PROMPT_VERSION, Method, TaskContext, WorkflowSource
from inherit_mas.evolution.function_judge import JudgeFunction
from inherit_mas.evolution.records import candidate_row
from inherit_mas.optimizer.split import Row
from inherit_mas.optimizer.trial import Evaluation, Trial
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import FREE, Cost
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.runtime.worked_examples import WorkedExamples
from inherit_store import StoreError, tables

MAX_TASK_CHARS = 1500
MAX_PART_CHARS = 500
MAX_CALL_CHARS = 150
MAX_CALLS = 4


@dataclass
class Evaluator:
    """Evaluates a team on a row, as a candidate of that row's task."""

    gateway: Gateway
    source: WorkflowSource
    admit: Callable[[TaskContext, Method], Awaitable[Candidate]]
    """What comes before any method: authentication, and a task's procedure."""
    examples: WorkedExamples
    judge: JudgeFunction | None
    has_metric: bool
    """If not, the judge stands in for it."""
    _judged: list[Cost] = field(default_factory=list)

    @property
    def judge_cost(self) -> Cost:
        """What a row has cost beside its workers, over the last few."""
        return sum(self._judged, FREE) * (1 / max(1, len(self._judged)))

    async def evaluate(self, team_id: str, trial: Trial, row: Row) -> tuple[Evaluation, Mapping[str, Cost]]:
        """Also returns what each distinct request cost."""
        context = _RowContext(self, row, trial.round)

        async def run(context: TaskContext) -> Candidate:
            proposal = Proposal("team", context.spec.grammar.fitted(trial.workflow), edit=trial.edit)
            return await context.evaluate(proposal, judged=not self.has_metric)

        try:
            candidate = await self.admit(context, run)
            grade = await graded(row.environment, row.task, candidate.output)
        except (InputError, ProviderError, Stopped, StoreError):
            raise
        except Exception as error:
            raise InheritError(f"row {row.id}: {explain(error)}") from error
        metric, feedback = (next(iter(grade.metrics.values())), grade.feedback) if grade else _judged(candidate, row)
        if not 0 <= metric <= 1:
            raise Misuse(f"row {row.id}: the headline metric is {metric}, and `optimize` needs one from 0 to 1")
        ledger, metrics = self.gateway.ledger, grade.metrics if grade else None
        stored: dict[str, Any] = {"team_id": team_id, "split": row.split, "metric": metric, "feedback": feedback}
        ledger.journal.add(
            candidate_row(ledger.run_id, row.id, candidate, metrics),
            tables.Evaluation(id=candidate.id, run_id=ledger.run_id, **stored),
        )
        cost = sum((run.cost for run in candidate.nodes), FREE)
        if not self.has_metric:
            self._judged = [*self._judged[-19:], sum(context.costs.values(), cost * -1)]
        diagnosis = _diagnosis(context.spec, candidate, row, metric, feedback) if row.split == "train" else ""
        return Evaluation(candidate.id, metric, metrics, cost, diagnosis), context.costs


class _RowContext(TaskContext):
    """A row's context for one team. Its candidate has the team's round."""

    def __init__(self, evaluator: Evaluator, row: Row, round_number: int) -> None:
        spec, self._round = TaskSpec(row.environment, row.task), round_number
        super().__init__(evaluator.gateway, spec, evaluator.source, evaluator.judge, 0, evaluator.examples, row.id)

    def _id(self, number: int) -> str:
        return digest([self.gateway.ledger.run_id, self._task_id, self._round, number, PROMPT_VERSION])[:16]

    def _next(self, proposal: Proposal) -> Candidate:
        return Candidate(self._id(len(self.candidates)), self._round, proposal)


def _judged(candidate: Candidate, row: Row) -> tuple[float, str | None]:
    judgement = candidate.judgement
    if judgement.score is None:
        log().warning("the judge gave no score, so the row counts as 0", row=row.id, why=judgement.error)
    feedback = "\n".join(filter(None, [judgement.critique, judgement.defect, judgement.error]))
    return (judgement.score or 0) / 100 * candidate.valid, feedback or None


def _diagnosis(spec: TaskSpec, candidate: Candidate, row: Row, metric: float, feedback: str | None) -> str:
    lines = [f"Task: {cut(row.task.text, MAX_TASK_CHARS)}"]
    for run in candidate.nodes:
        for seen in run.calls[:MAX_CALLS]:
            result = cut(" ".join(seen.result.split()), MAX_CALL_CHARS)
            lines.append(f"{run.node.id} called {cut(seen.call, MAX_CALL_CHARS)} -> {result}")
        if said := cut(run.reasoning, MAX_PART_CHARS) if run.output else describe.report(run, MAX_PART_CHARS):
            lines.append(f"{run.node.id} said: {said}")
    facts = {
        "Output": describe.output(candidate, spec),
        "Checks": describe.findings(candidate),
        "Right answer": "" if row.gold is None else as_text(row.gold),
        "Feedback": feedback or "",
    }
    lines += (f"{name}: {cut(text, MAX_PART_CHARS)}" for name, text in facts.items() if text)
    return "\n".join([*lines, f"Metric: {metric:.2g} of 1"])
