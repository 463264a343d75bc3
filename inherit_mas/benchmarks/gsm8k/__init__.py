"""GSM8K (Cobbe et al., 2021): grade-school word problems, each answered by one number."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, StringConstraints

from inherit_mas.benchmarks.base import Benchmark, Source, prediction_lines, read_predictions
from inherit_mas.core.environment import Finding
from inherit_mas.core.errors import InputError
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation
from inherit_mas.core.workflow.roles import Role
from inherit_mas.data import Download, data_folder, read_records

_ORIGIN = "https://raw.githubusercontent.com/openai/grade-school-math/3101c7d/grade_school_math/data"
_SHA256 = {
    "test.jsonl": "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
    "train.jsonl": "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
}

DOWNLOADS = {"gsm8k": [Download(f"{_ORIGIN}/{name}", f"gsm8k/{name}", sha256) for name, sha256 in _SHA256.items()]}

_NUMBER = re.compile(r"-?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)")
_SPELLING = str.maketrans({"$": None, "\N{MINUS SIGN}": "-"})


class Problem(NamedTuple):
    question: str
    gold: Decimal


class _Item(BaseModel, coerce_numbers_to_str=True):
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    answer: str


def find_problems(data: Path | None) -> Path:
    """The file named, or the test split in the folder named or in the data folder."""
    if data and not data.is_dir():
        return data
    root = data or data_folder()
    for folder in root / "gsm8k", root:
        if found := sorted(folder.glob("test*.jsonl")):
            return found[0]
    raise InputError(
        f"GSM8K's test.jsonl is not in {root}; name a file with --data, or run: inherit-mas data get gsm8k"
    )


def read_problems(path: Path) -> dict[str, Problem]:
    """Read the problems. Each one's id is its position from 1, since the published files have no ids."""
    problems = {}
    for position, record in enumerate(read_records(path), 1):
        item = record.parse(_Item)
        if (gold := number_in(item.answer)) is None:
            raise record.error("the answer must be one number, or end in #### and one number")
        problems[str(position)] = Problem(item.question, gold)
    return problems


def number_in(text: str) -> Decimal | None:
    """The only number after the last `####`, or else in the whole text. Hedging between several gives None."""
    found = _NUMBER.findall(text.rpartition("####")[2].translate(_SPELLING))
    return Decimal(found[0].replace(",", "")) if len(found) == 1 else None


class Solution(BaseModel, coerce_numbers_to_str=True):
    # The working comes first, so that a model reasons before it commits to a number.
    working: str = ""
    answer: str


class _Prediction(BaseModel, coerce_numbers_to_str=True):
    answer: str | None


class GSM8K(Benchmark):
    """Word problems, no tools, and one number for an answer."""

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
        """Score a prediction file on the problems that it names."""
        records = read_predictions(predictions, self._problems)
        return {id: self._measure(id, record.parse(_Prediction).answer) for id, record in records}

    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        return prediction_lines({id: {"answer": output and output["answer"]} for id, output in outputs.items()})

    def _measure(self, task_id: str, answer: str | None) -> Metrics:
        return {"accuracy": float(number_in(answer or "") == self._problems[task_id].gold)}


def load(source: Source) -> Benchmark:
    return GSM8K(find_problems(source.data))
