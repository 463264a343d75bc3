"""The environment: word problems, no tools, and one number for an answer."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from inherit_mas.environments.base import Benchmark, Finding, Metrics, Task
from inherit_mas.environments.gsm8k.files import read_predictions, read_problems
from inherit_mas.environments.gsm8k.numbers import number_in
from inherit_mas.errors import InputError
from inherit_mas.tools.tool import Observation
from inherit_mas.workflow.roles import Role


class Solution(BaseModel, coerce_numbers_to_str=True):
    # The working comes first, so that a model reasons before it commits to a number.
    working: str = ""
    answer: str


class GSM8K(Benchmark):
    name = "gsm8k"
    brief = "Solve an arithmetic word problem step by step. The answer is one number, without units."
    guidance = "Redo the arithmetic, and check that the number is the quantity that was asked for."
    output = Solution
    roles = (
        Role("analyst", "lists the quantities given and how they relate"),
        Role("solver", "works through the arithmetic step by step"),
        Role("algebraist", "writes the problem as equations and solves them"),
        Role("checker", "redoes each calculation and looks for misread conditions"),
        Role("integrator", "weighs the reports and gives the final number"),
    )

    def __init__(self, path: Path) -> None:
        self._path, self._problems = path, read_problems(path)

    def tasks(self) -> Sequence[Task]:
        return [Task(task_id, problem.question) for task_id, problem in self._problems.items()]

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        return [Finding("error", "the answer must be exactly one number")] if number_in(output.answer) is None else []

    def score(self, task: Task, output: Any) -> Metrics:
        return self._measure(task.id, output and output.answer)

    def paper_task_ids(self) -> Sequence[str]:
        raise InputError("gsm8k has no paper's subset: leave out --tasks to run every problem")

    def score_file(self, predictions: Path) -> dict[str, Metrics]:
        answers = read_predictions(predictions)
        if strangers := [task_id for task_id in answers if task_id not in self._problems]:
            raise InputError(
                f"{predictions} answers problem {strangers[0]!r}, but {self._path} has 1 to {len(self._problems)}; "
                "name its own problems with --data"
            )
        return {task_id: self._measure(task_id, answers.get(task_id)) for task_id in self._problems}

    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        records = ({"id": task_id, "answer": output and output["answer"]} for task_id, output in outputs.items())
        return "".join(f"{json.dumps(record)}\n" for record in records)

    def _measure(self, task_id: str, answer: str | None) -> Metrics:
        return {"accuracy": float(number_in(answer or "") == self._problems[task_id].gold)}
