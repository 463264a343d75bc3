"""What the engine knows about a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from inherit_mas.errors import InputError
from inherit_mas.hashing import digest
from inherit_mas.text import as_text
from inherit_mas.tools.evidence import digest_observations
from inherit_mas.tools.tool import Observation, Tool
from inherit_mas.workflow.roles import ROLES, Role

Metrics = dict[str, float]
WEIGHT = ":weight"
_PERSONAL = "\n[procedure and attributes "


@dataclass(frozen=True)
class Task:
    """All that the agents are told. Gold answers stay in the environment, for `score` alone."""

    id: str
    text: str
    procedure: str | Mapping[str, Any] | None = field(default=None, kw_only=True, hash=False)
    """What the agents must follow, in prose or in the structured form. They see it pruned to `attributes`."""
    attributes: Mapping[str, Any] = field(default_factory=dict, kw_only=True, hash=False)
    """What is known beforehand about whom the task is for, as JSON data."""


def is_personal(task: Task) -> bool:
    return task.procedure is not None or task.attributes != {}


def identity(task: Task) -> str:
    """The text that the store keeps. Two customers who say the same words have different tasks."""
    if not is_personal(task):
        return as_text(task.text)
    return f"{as_text(task.text)}{_PERSONAL}{digest([task.procedure, task.attributes])}]"


def own_words(identity: str) -> str:
    return identity.partition(_PERSONAL)[0]


@dataclass(frozen=True)
class Finding:
    """An error when the output is certainly wrong, else a warning."""

    severity: Literal["error", "warning"]
    message: str

    def __post_init__(self) -> None:
        if self.severity not in ("error", "warning"):  # or a misspelt error would pass as valid
            raise InputError(f"a finding's severity is 'error' or 'warning', not {self.severity!r}")

    def __str__(self) -> str:
        return f"{self.severity}: {self.message}"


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


class Environment(ABC):
    """Subclass this to evolve workflows on tasks of your own. Only `tasks` and `output` are required."""

    name: str = "custom"
    brief: str = ""
    """What every agent is told about this kind of task."""
    guidance: str = ""
    """What the judge alone is told."""
    output: type[BaseModel]
    """What the last node returns. With write tools, the engine adds a field `actions`: the plan."""
    roles: Sequence[Role] = ROLES
    max_turns: int = 8
    """Model calls a node may make; the last one has to conclude."""
    max_tool_calls: int = 24
    """Tool calls a node may make. The cap is per node, so adding a node leaves its peers' requests alone."""

    @abstractmethod
    def tasks(self) -> Sequence[Task]: ...

    def tools(self, task: Task) -> Sequence[Tool]:
        """Read tools, for the workers, and write tools, for the plan. Called often, so keep it cheap.

        `Tool.of(function)` makes one from a typed function.
        """
        return ()

    def authenticate(self, task: Task) -> bool | Awaitable[bool]:
        """Whether the task may be fulfilled. No agent starts unless this returns True. It may be `async`."""
        return True

    def sandbox(self, task: Task) -> AbstractContextManager[Sequence[Tool] | None]:
        """The write tools, bound to a private copy of their data, for the dry run of a plan.

        Each returns what it changed, or raises to refuse. With None, only the arguments are checked.
        """
        return nullcontext()

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        """Inspect an output without the gold answer and without a model."""
        return ()

    def evidence(self, task: Task, output: Any, observations: Sequence[Observation]) -> str:
        """What the judge is shown of the observations. `output` is None if the workflow gave none."""
        return digest_observations(task.text, output, observations)

    def score(self, task: Task, output: Any) -> Metrics | None:
        """Compare an output, or None, with the gold answer. Called after selection; None if there is no gold."""
        return None

    def breakdown(self, metrics: Mapping[str, Metrics]) -> dict[str, Metrics]:
        """More rows for a run's summary, such as one per domain, from the metrics by task id."""
        return {}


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


def mean_metrics(rows: Sequence[Metrics]) -> Metrics:
    """Each metric's mean over the rows that have it. With `f1:weight` beside `f1`, the mean is a weighted one."""

    def mean(name: str) -> float:
        weighted = [(row[name], row.get(name + WEIGHT, 1)) for row in rows if name in row]
        total = sum(weight for _, weight in weighted)
        return sum(value * weight for value, weight in weighted) / total if total else 0.0

    return {name: mean(name) for name in dict.fromkeys(n for row in rows for n in row if not n.endswith(WEIGHT))}
