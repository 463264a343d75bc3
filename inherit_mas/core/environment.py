"""What the engine knows about a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from inherit_mas.core.errors import InputError
from inherit_mas.core.evidence import digest_observations
from inherit_mas.core.metrics import Grade, Metrics
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.core.workflow.roles import ROLES, Role


@dataclass(frozen=True)
class Finding:
    """A fault that a check found in an output: an error if the output is certainly wrong, and else a warning."""

    severity: Literal["error", "warning"]
    message: str

    def __post_init__(self) -> None:
        if self.severity not in ("error", "warning"):  # or a misspelt error would pass as valid
            raise InputError(f"a finding's severity is 'error' or 'warning', not {self.severity!r}")

    def __str__(self) -> str:
        return f"{self.severity}: {self.message}"


class CitationFinding(Finding):
    """A finding about an output's citations alone, which casts no doubt on its answer."""


@dataclass(frozen=True)
class Passage:
    """A piece of a tool's result that an output can cite."""

    source: str
    """The title that it is shown under."""
    text: str
    citation: Any = field(hash=False)
    """What the output holds when it cites this passage, as JSON data."""


class Environment(ABC):
    """A kind of task, with its output type, tools, checks and right answers.

    Subclass it to evolve workflows on tasks of your own. Only `tasks` and `output` are required.
    """

    name: str = "custom"
    brief: str = ""
    """What every agent is told about this kind of task."""
    guidance: str = ""
    """What the judge alone is told."""
    output: type[BaseModel]
    """What the last node returns. With write tools, the engine adds a field `actions`: the plan."""
    reasoning_field: str = "reasoning"
    """The last node thinks in this field first. It is added to the reply and dropped again, unless `output` has it."""
    citation_field: str | None = None
    """The list in `output` that cites `passages`. The last node fills it by picking their numbers."""
    answer_path: Sequence[str] = ("answer",)
    """The fields that lead from an output to the part that `gold` is for."""
    headline_metric: str | None = None
    """The metric that ranks teams: one that `score` gives, `macro_f1` or `graded`. By default, the first of `score`."""
    roles: Sequence[Role] = ROLES
    max_turns: int = 8
    """The most model calls that a node may make. The last one has to conclude."""
    max_tool_calls: int = 24
    """The most tool calls that a node may make. It is per node, so a new node changes no other node's requests."""

    @abstractmethod
    def tasks(self) -> Sequence[Task]:
        """Every task, each with an id of its own."""

    def tools(self, task: Task) -> Sequence[Tool]:
        """Return the task's read tools, which agents call, and its write tools, which a plan may list.

        It is called often, so keep it cheap.

        `Tool.of(function)` makes one from a typed function.
        """
        return ()

    def first_reads(self, task: Task) -> Sequence[tuple[str, dict[str, Any]]]:
        """Calls of read tools, each a name and arguments, whose results every node starts with at no model call."""
        return ()

    def further_reads(
        self, task: Task, observations: Sequence[Observation]
    ) -> Sequence[tuple[str | Tool, dict[str, Any]]]:
        """Calls that follow from the results so far, such as a look-up of each id in them. A read node makes them.

        Each names a read tool, or gives one that agents are not offered. The first eight are made, at no model call.
        """
        return ()

    def passages(self, observation: Observation) -> Sequence[Passage]:
        """What can be cited in a tool's result. Agents are shown these in its place, numbered and each once."""
        return ()

    def authenticate(self, task: Task) -> bool | Awaitable[bool]:
        """Whether the task may be fulfilled. No agent starts unless this returns True. It may be `async`."""
        return True

    def sandbox(self, task: Task) -> AbstractContextManager[Sequence[Tool] | None]:
        """The write tools, bound to a private copy of their data, for the dry run of a plan.

        Each returns what it changed, or raises to refuse. With None, only the arguments are checked.
        """
        return nullcontext()

    def check(
        self, task: Task, output: Any, observations: Sequence[Observation]
    ) -> Sequence[Finding] | Awaitable[Sequence[Finding]]:
        """Inspect an output without the gold answer and without a model. It may be `async`."""
        return ()

    def unwrapped(self, output: Any) -> Any:
        """The output as the user's own functions are given it."""
        return output

    def evidence(self, task: Task, output: Any, observations: Sequence[Observation]) -> str:
        """What the judge is shown of the observations. `output` is None if the workflow gave none."""
        return digest_observations(task.text, output, observations)

    def gold(self, task: Task) -> Any:
        """The right answer as JSON data, or a list if several are accepted. It is stored beside the output."""
        return None

    def score(self, task: Task, output: Any) -> Metrics | Grade | Awaitable[Metrics | Grade | None] | None:
        """Compare an output, or None, with the gold answer, after selection. None if there is none. May be `async`."""
        return None

    def breakdown(self, metrics: Mapping[str, Metrics]) -> dict[str, Metrics]:
        """More rows for a run's summary, such as one per domain, from the metrics by task id."""
        return {}
