"""The WARPP environment: its customers, tools, checks and scores."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from inherit_mas.benchmarks.base import Benchmark, prediction_lines, read_predictions
from inherit_mas.benchmarks.warpp.files import Customer
from inherit_mas.benchmarks.warpp.spec import Handled, Reply, was_refused
from inherit_mas.benchmarks.warpp.stages import NOT_AUTHENTICATED, alone, in_turn, opening
from inherit_mas.benchmarks.warpp.tools import authentication_tools, fulfilment_tools
from inherit_mas.benchmarks.warpp.trajectory import BEFORE_FULFILMENT, Arm, Trajectory, compare, gold_trajectory
from inherit_mas.core.environment import Finding
from inherit_mas.core.metrics import Metrics, mean_metrics
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.core.workflow.roles import ROLES, Role
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import PreparingEnvironment, TaskContext
from inherit_mas.runtime.spec import TaskSpec


class Warpp(Benchmark, PreparingEnvironment):
    name = "warpp"
    brief = (
        "Serve a customer by following a procedure. Every tool call acts on the case, so one agent takes each "
        "step that applies, once and in order, and no other step. The reply is a short message to the customer."
    )
    guidance = "Judge the trajectory, which code recorded, against the procedure. The reply matters little."
    output = Reply
    roles = (
        Role("clerk", "takes the procedure's steps with tools", uses_tools=True),
        *(r for r in ROLES if not r.uses_tools),
    )
    max_turns = 20

    def __init__(self, customers: Mapping[str, Customer], arm: Arm) -> None:
        self._customers, self._arm = customers, arm

    def tasks(self) -> Sequence[Task]:
        return [opening(customer) for customer in self._customers.values()]

    def paper_task_ids(self) -> Sequence[str]:
        return list(self._customers)

    def tools(self, task: Task) -> Sequence[Tool]:
        """All the tools of the customer's domain. `prepare` gives each agent its share."""
        customer = self._customers[task.id]
        return [*authentication_tools(customer), *fulfilment_tools(customer, customer.offered.values())]

    async def prepare(self, context: TaskContext) -> TaskSpec | Candidate:
        customer = self._customers[context.spec.task.id]
        return alone(context, customer) if self._arm == "single" else await in_turn(context, customer, self._arm)

    def check(self, task: Task, output: Handled, observations: Sequence[Observation]) -> Sequence[Finding]:
        """Check authentication and the calls made. It does not run the procedure, which would leak the gold."""
        if not output.authenticated:
            return [NOT_AUTHENTICATED]
        lines = (line.removeprefix("tool: ") for line in output.trajectory if line.startswith("tool: "))
        called = Counter(tool for line in lines if (tool := line.partition("(")[0]) not in BEFORE_FULFILMENT)
        early = dict.fromkeys(seen.tool for seen in observations if was_refused(seen))
        warnings = [
            *(f"{tool} was tried before authentication" for tool in early),
            *(f"{tool} was called {times} times" for tool, times in called.items() if times > 1),
            *([] if called["complete_case"] else ["the case was left open: complete_case was not called"]),
            *([] if output.reply is not None else ["the last agent gave no reply"]),
        ]
        return [Finding("warning", warning) for warning in warnings]

    def gold(self, task: Task) -> dict[str, Any]:
        return {"trajectory": gold_trajectory(self._customers[task.id], self._arm)}

    def score(self, task: Task, output: Handled | None) -> Metrics:
        return compare(output.trajectory if output else [], gold_trajectory(self._customers[task.id], self._arm))

    def breakdown(self, metrics: Mapping[str, Metrics]) -> dict[str, Metrics]:
        groups = defaultdict(list)
        for id, customer in self._customers.items():
            if id in metrics:
                groups[customer.intent.name].append(metrics[id])
        return {intent: mean_metrics(rows) for intent, rows in groups.items()}

    def score_file(self, predictions: Path) -> dict[str, Metrics]:
        """Score a prediction file on the customers that it names, each against the gold of its own arm."""
        metrics = {}
        for id, record in read_predictions(predictions, self._customers):
            prediction = record.parse(Trajectory)
            for number, line in enumerate(prediction.trajectory, 1):
                if line.partition(":")[0].strip().lower() not in ("agent", "tool"):
                    raise record.error(f"item {number} of the trajectory must start with 'agent:' or 'tool:'")
            metrics[id] = compare(prediction.trajectory, gold_trajectory(self._customers[id], prediction.arm))
        return metrics

    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        taken: dict[str, list[str]] = {id: output["trajectory"] if output else [] for id, output in outputs.items()}
        return prediction_lines({id: {"arm": self._arm, "trajectory": lines} for id, lines in taken.items()})
