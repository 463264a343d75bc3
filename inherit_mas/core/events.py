"""Events: what the runtime tells its subscribers, such as a progress display, while a run goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RunEvent:
    """A run has begun or ended. The counts include what it did before it was resumed."""

    run_id: str
    status: str
    finished_tasks: int
    spent_tokens: int
    inherited_tokens: int


@dataclass(frozen=True)
class TaskEvent:
    """A task is `running`, `completed`, `failed`, or `pending` again because the run is stopping."""

    task_id: str
    status: str


@dataclass(frozen=True)
class CandidateEvent:
    """A candidate has been evaluated and saved."""

    task_id: str
    candidate_id: str
    round: int
    score: float | None


@dataclass(frozen=True)
class NodeEvent:
    """A node of a candidate is `running`, `completed` or `failed`."""

    task_id: str
    candidate_id: str
    node_id: str
    status: str


@dataclass(frozen=True)
class CallEvent:
    """A model or tool call has been booked."""

    task_id: str
    candidate_id: str
    node_id: str | None
    role: str
    name: str
    tokens: int
    """With `cost_usd`, what the call cost whoever paid for it."""
    inherited: bool
    call_id: str = ""
    completion_tokens: int = 0
    cost_usd: float | None = None
    seconds: float = 0
    error: str | None = None
    content: Callable[[], tuple[Any, Any]] | None = None
    """Gives what was sent and what came back."""


@dataclass(frozen=True)
class TeamEvent:
    """`optimize` has finished with a team, whose `change` from its parent is given in words."""

    team_id: str
    round: int
    change: str
    status: str
    val_metric: float | None


@dataclass(frozen=True)
class NoteEvent:
    """Something that the user should know while the run goes, such as how far its budget will reach."""

    text: str


Event = RunEvent | TaskEvent | CandidateEvent | NodeEvent | CallEvent | TeamEvent | NoteEvent
Subscriber = Callable[[Event], None]
"""Called on the run's event loop, so it must not block."""
