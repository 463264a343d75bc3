"""The AppBench environment: its tasks, tools, checks and scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from inherit_mas.benchmarks.appbench.catalogue import Api, catalogue
from inherit_mas.benchmarks.appbench.checks import check_plan
from inherit_mas.benchmarks.appbench.downloads import SPLITS
from inherit_mas.benchmarks.appbench.files import Case, Spelled, split_of
from inherit_mas.benchmarks.appbench.scoring import compare, depth_and_width
from inherit_mas.benchmarks.base import Benchmark, prediction_lines, read_predictions
from inherit_mas.core.environment import Finding
from inherit_mas.core.logs import log
from inherit_mas.core.metrics import Metrics, mean_metrics
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import choice, record
from inherit_mas.core.task import Task
from inherit_mas.core.text import sections
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.data import Record
from inherit_mas.evolution.context import PreparingEnvironment, TaskContext
from inherit_mas.models.types import ModelFailure
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.tools.plan import MAX_ACTIONS, Action

PICK = Prompt(
    "appbench_pick",
    "Comes before the list of apps, with --catalogue hierarchical.",
    "Name every app that the task needs, and no other. An app that you leave out cannot be used later.",
)


class AppOutput(BaseModel):
    pass


class Prediction(BaseModel):
    actions: list[Action] | None = Field(max_length=MAX_ACTIONS)


class AppBench(PreparingEnvironment, Benchmark):
    name = "appbench"
    brief = (
        "A request to a phone's apps. Today is Friday 2019-03-01. The result is a plan of API calls, and none is run. "
        "Leave out the optional arguments that were not asked for. Every value is text: a date as YYYY-MM-DD, a time "
        "as HH:MM on the 24-hour clock, a number in digits, a city by its name alone. Where an earlier call returns a "
        "value that a later one needs, the later one refers to that result instead of spelling the value out."
    )
    guidance = "The evidence lists what the apps in the plan offer. A detail that no argument can hold is no omission."
    output = AppOutput

    def __init__(self, cases: Mapping[str, Case], *, picks_apps: bool) -> None:
        self._cases, self._picks_apps = cases, picks_apps
        self._splits = list(dict.fromkeys(map(split_of, cases)))

    def tasks(self) -> Sequence[Task]:
        return [case.task for case in self._cases.values()]

    def paper_task_ids(self) -> Sequence[str]:
        return list(self._cases)

    def tools(self, task: Task) -> Sequence[Tool]:
        return list(catalogue().values())

    async def prepare(self, context: TaskContext) -> TaskSpec:
        return TaskSpec(self, context.task, await pick_apis(context)) if self._picks_apps else context.spec

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        return list(check_plan(_actions(output)))

    def evidence(self, task: Task, output: Any, observations: Sequence[Observation]) -> str:
        """List the APIs of the apps in the plan. Nothing was read, but the judge must know what there was to choose."""
        called = {action.tool.partition(".")[0] for action in _actions(output)}
        return "\n".join(api.signature for api in catalogue().values() if api.group.name in called)

    def gold(self, task: Task) -> dict[str, Any]:
        return {"actions": [action.model_dump() for action in self._cases[task.id].gold]}

    def score(self, task: Task, output: Any) -> Metrics:
        return compare(_actions(output), self._cases[task.id].gold)

    def breakdown(self, metrics: Mapping[str, Metrics]) -> dict[str, Metrics]:
        groups = defaultdict(list)
        for id, row in metrics.items():
            depth, width = depth_and_width(self._cases[id].gold)
            groups[0, self._splits.index(split_of(id)), split_of(id)].append(row)
            groups[1, depth, f"depth {depth}"].append(row)
            groups[2, width, f"width {width}"].append(row)
        return {label: mean_metrics(rows) for (*_, label), rows in sorted(groups.items())}

    def score_file(self, predictions: Path) -> dict[str, Metrics]:
        """Score a prediction file on the tasks that it names."""
        records = read_predictions(predictions, self._cases, self._is_left_out)
        return {id: compare(_predicted(record), self._cases[id].gold) for id, record in records}

    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        return prediction_lines({id: {"actions": (output or {}).get("actions")} for id, output in outputs.items()})

    def _is_left_out(self, id: str) -> bool:
        return split_of(id) in SPLITS and split_of(id) not in self._splits


def _actions(output: Any) -> Sequence[Action]:
    return () if output is None else output.actions


def _predicted(record: Record) -> Sequence[Action]:
    if "api_results" in record.fields:
        return record.parse(Spelled).actions()
    return record.parse(Prediction).actions or ()


class _Pick(BaseModel):
    apps: list[str] = Field(min_length=1)


async def pick_apis(context: TaskContext) -> Sequence[Api]:
    """Ask the meta-model which apps the task needs, and return their APIs. No agent sees any other.

    If it cannot pick, all are offered: that costs tokens, not the task.
    """
    apis, task = list(catalogue().values()), context.spec.task
    apps = {api.group.name.lower(): api.group for api in apis}

    def read(reply: dict[str, Any]) -> list[Api]:
        names = [name.strip().lower() for name in _Pick.model_validate(reply).apps]
        if unknown := [name for name in names if name not in apps]:
            raise ValueError(f"there is no app {unknown[0]!r}")
        return [api for api in apis if api.group.name.lower() in names]

    brief = "\n".join([PICK(), *(f"{app.name}: {app.description}" for app in apps.values())])
    listed = {"type": "array", "items": choice(app.name for app in apps.values()), "minItems": 1, "maxItems": len(apps)}
    try:
        return await context.ask_meta(brief, sections(task=task.text), record(apps=listed), read)
    except ModelFailure as failure:
        log().warning("no apps were picked, so all are offered", task=task.id, why=str(failure))
        return apis
