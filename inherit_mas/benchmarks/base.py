"""What the benchmarks have in common: how one is loaded, what it offers, and its file of predictions."""

import json
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from inherit_mas.core.declared import Declared
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.metrics import Metrics
from inherit_mas.data import Record, read_records

T = TypeVar("T", bound=Declared)


class Source(BaseModel, frozen=True, extra="allow"):
    """What a built-in environment is loaded from: its data, and the values given for its own options."""

    data: Path | None = None
    paper: bool = False
    """Whether `--tasks paper` was given, which may need other files than the default ones."""

    def __init__(self, data: Path | None = None, **options: Any) -> None:
        # An empty option was not given. Older runs stored one for every option of every environment.
        given = {name: value for name, value in options.items() if value not in (None, "", (), [])}
        super().__init__(data=data, **given)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def read(self, options: type[T]) -> T:
        """The options, checked against an environment's declaration of them."""
        return options.of({flag.field: flag.spelled for flag in options.flags()}, **self.options)


class Benchmark(Environment):
    """An environment with a published task list and prediction format."""

    @abstractmethod
    def paper_task_ids(self) -> Sequence[str]:
        """The ids of the tasks that `--tasks paper` selects."""

    @abstractmethod
    def score_file(self, predictions: Path) -> dict[str, Metrics]:
        """Metrics by task id for a prediction file, over the tasks that the benchmark averages."""

    @abstractmethod
    def format_predictions(self, outputs: Mapping[str, Any]) -> str:
        """The prediction file for outputs by task id, each as JSON data, or None for a task without one."""


def as_benchmark(environment: Environment, purpose: str) -> Benchmark:
    if not isinstance(environment, Benchmark):
        raise InputError(f"{purpose} needs a benchmark such as hotpotqa or workbench, not {environment.name}")
    return environment


def read_predictions(
    path: Path, ids: Collection[str], is_left_out: Callable[[str], bool] = lambda _: False
) -> Iterator[tuple[str, Record]]:
    """Yield the records whose `task_id` is in `ids`, skipping those of a part of the benchmark that was left out."""
    seen, example = set(), f"ids look like {next(iter(ids))}"
    for record in read_records(path):
        id = str(record["task_id"]).strip().lower()
        if id in seen:
            raise record.error(f"a second prediction for {id}; keep one")
        seen.add(id)
        if id in ids:
            yield id, record
        elif not is_left_out(id):
            raise record.error(f"there is no task {id!r}; {example}")
    if seen.isdisjoint(ids):
        raise InputError(f"{path} has no prediction for the tasks at hand, whose {example}")


def prediction_lines(fields: Mapping[str, Mapping[str, Any]]) -> str:
    return "".join(f"{json.dumps({'task_id': id, **rest})}\n" for id, rest in fields.items())
