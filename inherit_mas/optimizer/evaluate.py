"""Running one team on one row, and scoring its output."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InheritError, InputError, Misuse, ProviderError, Stopped, explain
from inherit_mas.core.grades import GRADED, label_pair
from inherit_mas.core.json_values import output_data
from inherit_mas.core.logs import log
from inherit_mas.core.task import Task
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.text import as_text, cut
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import Method, TaskContext
from inherit_mas.evolution.grading import grade_of
from inherit_mas.evolution.lineage import Lineage
from inherit_mas.optimizer.split import Row
from inherit_mas.optimizer.trial import Evaluation, Trial
from inherit_mas.runtime.ledger import FREE, Cost, Ledger
from inherit_mas.runtime.node import ExecutionOptions
from inherit_mas.runtime.spec import TaskSpec
from inherit_store import StoreError, tables

MAX_PART_CHARS = 500
MAX_CALL_CHARS = 400
MAX_RESULTS_CHARS = 3000
"""The room for all the tool results on one row. The short ones leave their share to the long ones."""
MAX_EXAMPLE_CHARS, MAX_EXAMPLES = 120, 6
MAX_CALLS = 4

RunTask = Callable[[Environment, Task, Lineage, Method], Awaitable[tuple[TaskContext, Candidate]]]
"""The path that every task takes: authentication, its procedure, and then the method."""


@dataclass
class Evaluator:
    """Evaluates a team on a row, as a candidate of that row's task."""

    ledger: Ledger
    run_task: RunTask
    has_metric: bool
    """Whether the rows have a metric. If not, the judge stands in for it."""
    _judged: list[Cost] = field(default_factory=list)

    @property
    def judge_cost(self) -> Cost:
        """What a row has cost beside its workers, over the last few."""
        return sum(self._judged, FREE) * (1 / max(1, len(self._judged)))

    async def evaluate(
        self, team_id: str, trial: Trial, team: TeamSpec, row: Row
    ) -> tuple[Evaluation, Mapping[str, Cost]]:
        """Run `team` with the trial's workflow. Also returns what each distinct request cost."""
        lineage = Lineage(self.ledger, row.id, trial.round)

        async def run(context: TaskContext) -> Candidate:
            proposal = Proposal("team", context.spec.grammar.fitted(trial.workflow), edit=trial.proposal.edit)
            options = ExecutionOptions(is_training=row.split == "train")
            return await replace(context, team=team).evaluate(proposal, judged=not self.has_metric, options=options)

        try:
            context, candidate = await self.run_task(row.environment, row.task, lineage, run)
            grade = await grade_of(context, candidate, counts=candidate.valid)
        except (InputError, ProviderError, Stopped, StoreError):
            raise
        except Exception as error:
            raise InheritError(f"row {row.id}: {explain(error)}") from error
        metric, feedback = (next(iter(grade.metrics.values())), grade.feedback) if grade else _judged(candidate, row)
        if not 0 <= metric <= 1:
            raise Misuse(f"row {row.id}: the headline metric is {metric}, and `optimize` needs one from 0 to 1")
        metrics, failure = grade.metrics if grade else None, candidate.final.error if candidate.nodes else None
        metric *= candidate.valid and not candidate.abstained
        stored: dict[str, Any] = {"team_id": team_id, "split": row.split, "metric": metric}
        stored["feedback"] = feedback or failure
        stored["fields"] = as_text(fields) if (fields := grade.fields if grade else None) else None
        lineage.add_metrics(candidate, metrics)
        self.ledger.journal.add(tables.Evaluation(id=candidate.id, run_id=self.ledger.run_id, **stored))
        cost = sum((run.cost for run in candidate.nodes), FREE)
        if not self.has_metric or row.environment.headline_metric == GRADED:
            self._judged = [*self._judged[-19:], sum(context.caller.costs.values(), cost * -1)]
        diagnosis = _diagnosis(context.spec, candidate, row, metric, feedback) if row.split == "train" else ""
        given = (
            output_data(candidate.output) if candidate.output and candidate.valid and not candidate.abstained else None
        )
        labels = label_pair(row.gold.data, given, metric, row.environment.answer_path) if row.gold else None
        answered_by = candidate.final.node.id if candidate.nodes else ""
        found = Evaluation(
            candidate.id, metric, metrics, cost, diagnosis, failure, labels, fields, candidate.confidence, answered_by
        )
        return found, context.caller.costs


def _judged(candidate: Candidate, row: Row) -> tuple[float, str | None]:
    judgement = candidate.judgement
    if judgement.rating is None:
        log().warning("the judge gave no score, so the row counts as 0", row=row.id, why=judgement.error)
    feedback = "\n".join(filter(None, [judgement.critique, judgement.defect, judgement.error]))
    return judgement.rating or 0, feedback or None


def _fair_share(lengths: Sequence[int], total: int) -> int:
    """The greatest length to cut texts at, such that together they are no longer than `total`."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := total // (len(lengths) - done)):
            return share
        total -= length
    return max(lengths, default=0)


def _diagnosis(spec: TaskSpec, candidate: Candidate, row: Row, metric: float, feedback: str | None) -> str:
    lines = [f"Task: {row.excerpt}"]
    runs = (*candidate.helpers, candidate.final)
    room = _fair_share([len(seen.result) for run in runs for seen in run.calls[:MAX_CALLS]], MAX_RESULTS_CHARS)
    for run in runs:
        for example in run.examples[-MAX_EXAMPLES:]:
            task, answer = (cut(" ".join(text.split()), MAX_EXAMPLE_CHARS) for text in (example.task, example.answer))
            lines.append(f"{run.node.id} was shown: {task} -> {answer}")
        for seen in run.calls[:MAX_CALLS]:
            result = cut(" ".join(seen.result.split()), room)
            lines.append(f"{run.node.id} called {cut(seen.call, MAX_CALL_CHARS)} -> {result}")
        if said := cut(run.reasoning, MAX_PART_CHARS) if run.output else describe.report(run, MAX_PART_CHARS):
            lines.append(f"{run.node.id} said: {said}")
    facts = {
        "Output": describe.output(candidate, spec),
        "Checks": describe.findings(candidate),
        "Right answer": "" if row.gold is None else as_text(row.gold.data),
        "Feedback": feedback or "",
    }
    lines += (f"{name}: {cut(text, MAX_PART_CHARS)}" for name, text in facts.items() if text)
    return "\n".join([*lines, f"Metric: {metric:.2g} of 1"])
