"""What the benchmarks have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.metrics import Metrics


@dataclass(frozen=True)
class Source:
    """Where a built-in environment finds its data: the values of the flags of the same names."""

    data: Path | None = None
    corpus: str | None = None
    domains: tuple[str, ...] = ()
    paper: bool = False
    """Whether `--tasks paper` was given, which may need other files than the default ones."""
    question: str | None = None
    docs: Path | None = None
    tools: tuple[str, ...] = ()
    mcp: tuple[str, ...] = ()
    mcp_read: tuple[str, ...] = ()
    authenticate: str | None = None
    split: tuple[str, ...] = ()
    catalogue: str | None = None
    arm: str | None = None


class Benchmark(Environment):
    """An environment with a published task list and prediction format."""

    @abstractmethod
    def paper_task_ids(self) -> Sequence[str]:
        """What `--tasks paper` selects."""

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
