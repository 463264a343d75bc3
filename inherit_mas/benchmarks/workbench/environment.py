"""The WorkBench environment: its tasks, tools, checks and scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from inherit_mas.benchmarks.base import Benchmark, prediction_lines, read_predictions
from inherit_mas.benchmarks.workbench.calls import format_call, parse_call
from inherit_mas.benchmarks.workbench.checks import plan_warnings
from inherit_mas.benchmarks.workbench.files import DOMAINS, Case
from inherit_mas.benchmarks.workbench.mentions import Vocabulary
from inherit_mas.benchmarks.workbench.reading import Reading
from inherit_mas.benchmarks.workbench.reads import READS
from inherit_mas.benchmarks.workbench.scoring import compare
from inherit_mas.benchmarks.workbench.tables import (
    ANALYTICS,
    CALENDAR,
    CRM,
    EMAIL,
    NOW,
    PROJECTS,
    Office,
    private_copy,
)
from inherit_mas.benchmarks.workbench.writes import WRITES, rehearse
from inherit_mas.core.environment import Finding
from inherit_mas.core.hashing import digest
from inherit_mas.core.metrics import Metrics, mean_metrics
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.tools.plan import Action

PAPER_BLOCKS = {
    ANALYTICS: (10, 60),
    CALENDAR: (10, 80),
    CRM: (60,),
    EMAIL: (30, 40),
    "multi_domain": (30, 40, 60, 110),
    PROJECTS: (30, 40),
}
"""The first row of each block of ten."""


# The plan is the whole output. A docstring would be sent in every request.
class OfficeOutput(BaseModel):
    pass


class Prediction(BaseModel):
    """A line of a prediction file."""

    actions: list[str] | None
    error: Any = None


class WorkBench(Benchmark):
    """Office requests, each answered by a plan of writes to five tables."""

    name = "workbench"
    brief = (
        f"An office request. It is Thursday {NOW}; meetings lie between 9:00 and 18:00. "
        "Dates are YYYY-MM-DD, and ranges inclusive. The result is a plan of the writes requested and no others, "
        "empty if none is due."
    )
    guidance = (
        "Accept an empty plan only if the evidence shows that nothing is due: a search that found nothing "
        "may have been the wrong search."
    )
    output = OfficeOutput
    max_turns = 10
    max_tool_calls = 30

    def __init__(self, office: Office, cases: Mapping[str, Case], domains: Sequence[str]) -> None:
        self._office, self._cases, self._domains = office, cases, domains
        self._vocabulary = Vocabulary(office)
        fingerprints = {name: digest(table.rows) for name, table in office.items()}
        self._tools = (
            *(read.as_tool(partial(read, office[read.table]), fingerprints[read.table]) for read in READS.values()),
            *(write.as_tool(partial(self._write_and_forget, write.name)) for write in WRITES.values()),
        )

    def tasks(self) -> Sequence[Task]:
        return [case.task for case in self._cases.values()]

    def paper_task_ids(self) -> Sequence[str]:
        starts = ((domain, start) for domain in self._domains for start in PAPER_BLOCKS[domain])
        return [f"{domain}#{row:04}" for domain, start in starts for row in range(start, start + 10)]

    def tools(self, task: Task) -> Sequence[Tool]:
        return self._tools

    def sandbox(self, task: Task) -> AbstractContextManager[Sequence[Tool]]:
        copy = private_copy(self._office)
        return nullcontext([w.as_tool(partial(rehearse, w, copy[w.table])) for w in WRITES.values()])

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        if output is None:
            return []
        if not output.actions and all(seen.failed for seen in observations):
            return [Finding("warning", "the plan is empty, and nothing was read. Look up what the task names first")]
        return plan_warnings(output.actions, Reading(self._office, self._vocabulary, task.text, observations))

    def further_reads(self, task: Task, observations: Sequence[Observation]) -> Sequence[tuple[str, dict[str, Any]]]:
        return Reading(self._office, self._vocabulary, task.text, observations).further_reads()

    def gold(self, task: Task) -> dict[str, Any]:
        return {"actions": [action.model_dump() for action in self._cases[task.id].gold]}

    def score(self, task: Task, output: Any) -> Metrics:
        # By way of the prediction's text, so that a run and its exported file cannot disagree.
        return self._score(task.id, _prediction(output and output.model_dump()))

    def breakdown(self, metrics: Mapping[str, Metrics]) -> dict[str, Metrics]:
        groups = defaultdict(list)
        for id in sorted(metrics):
            floor = self._score(id, Prediction(actions=[]))["completion"]
            groups[_domain(id)].append(metrics[id] | {"do_nothing": floor})
        if groups:
            groups["all"] = [row for rows in groups.values() for row in rows]
        return {name: mean_metrics(rows) for name, rows in groups.items()}

    def score_file(self, predictions: Path) -> dict[str, Metrics]:
        """Score a prediction file on the tasks that it names, within the chosen domains."""
        records = read_predictions(predictions, self._cases, self._is_left_out)
        return {id: self._score(id, record.parse(Prediction)) for id, record in records}

    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        return prediction_lines({id: _prediction(output).model_dump() for id, output in outputs.items()})

    def _is_left_out(self, id: str) -> bool:
        return _domain(id) in DOMAINS and _domain(id) not in self._domains

    def _score(self, id: str, prediction: Prediction) -> Metrics:
        plan = [parse_call(text) for text in prediction.actions or ()]
        failed = bool(prediction.error) or prediction.actions is None
        return compare(self._office, plan, self._cases[id].gold, failed)

    def _write_and_forget(self, name: str, /, **arguments: Any) -> Any:
        """Make a write on a throwaway copy, so that the benchmark's tables never change outside a sandbox."""
        write = WRITES[name]
        return rehearse(write, private_copy(self._office)[write.table], **arguments)


def _prediction(output: Any) -> Prediction:
    if output is None:
        return Prediction(actions=[], error="no output")
    return Prediction(actions=[format_call(Action(**action)) for action in output["actions"]])


def _domain(id: str) -> str:
    return id.partition("#")[0]
