"""The environment: word problems, no tools, and one number for an answer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from inherit_mas.benchmarks.base import Benchmark, prediction_lines, read_predictions
from inherit_mas.benchmarks.gsm8k.files import number_in, read_problems
from inherit_mas.core.environment import Finding
from inherit_mas.core.errors import InputError
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation
from inherit_mas.core.workflow.roles import Role


class Solution(BaseModel, coerce_numbers_to_str=True):
    # The working comes first, so that a model reasons before it commits to a number.
    working: str = ""
    answer: str


class _Prediction(BaseModel, coerce_numbers_to_str=True):
    answer: str | None


class GSM8K(Benchmark):
    name = "gsm8k"
    brief = "Solve an arithmetic word problem step by step. The answer is one number, without units."
    guidance = "Redo the arithmetic, and check that the number is the quantity that was asked for."
    output = Solution
    reasoning_field = "working"
    roles = (
        Role("analyst", "lists the quantities given and how they relate"),
        Role("solver", "works through the arithmetic step by step"),
        Role("algebraist", "writes the problem as equations and solves them"),
        Role("checker", "redoes each calculation and looks for misread conditions"),
        Role("integrator", "weighs the reports and gives the final number"),
    )

    def __init__(self, path: Path) -> None:
        self._problems = read_problems(path)

    def tasks(self) -> Sequence[Task]:
        return [Task(task_id, problem.question) for task_id, problem in self._problems.items()]

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        return [Finding("error", "the answer must be exactly one number")] if number_in(output.answer) is None else []

    def gold(self, task: Task) -> str:
        return f"{self._problems[task.id].gold:f}"

    def score(self, task: Task, output: Any) -> Metrics:
        return self._measure(task.id, output and output.answer)

    def paper_task_ids(self) -> Sequence[str]:
        raise InputError("gsm8k has no paper's subset: leave out --tasks to run every problem")

    def score_file(self, predictions: Path) -> dict[str, Metrics]:
        """Over the problems that the file names."""
        records = read_predictions(predictions, self._problems)
        return {id: self._measure(id, record.parse(_Prediction).answer) for id, record in records}

    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        return prediction_lines({id: {"answer": output and output["answer"]} for id, output in outputs.items()})

    def _measure(self, task_id: str, answer: str | None) -> Metrics:
        return {"accuracy": float(number_in(answer or "") == self._problems[task_id].gold)}
