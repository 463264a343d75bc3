"""The private tables, as the engine writes them. The migrations create them; a test holds the two equal.

Every table has the one key `id`, because DuckDB uses an index only for a look-up by the whole key. There
are no foreign keys, because they block updates. A JSON field is held as text and typed by the views.
Rows that are made for every call or task use `model_construct`, which is five times quicker than the ORM's way.
"""

from datetime import UTC, datetime
from functools import cache
from typing import Any, Self, cast

from sqlalchemy import BigInteger, DateTime, Double, MetaData
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _tokens() -> Any:
    return Field(default=0, sa_type=BigInteger)


def _moment() -> Any:
    return Field(default_factory=now, sa_type=DateTime)


# A registry of our own, so that a user's SQLModel tables and `create_all` never meet these.
_REGISTRY = registry(metadata=MetaData(schema="_private"))


class Row(SQLModel, registry=_REGISTRY):
    """A row of a private table."""

    id: str = Field(primary_key=True)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """A stored row, for reading. Times come as text from a query or from another process."""
        times = {name: datetime.fromisoformat(str(record[name])) for name in _times(cls) if record.get(name)}
        columns: dict[str, Any] = record | times
        return cast(Self, cls.model_construct(**columns))

    def as_record(self) -> tuple[str, dict[str, Any]]:
        """The name of its table, and its columns."""
        columns = vars(self).copy()  # far quicker than `model_dump`
        columns.pop("_sa_instance_state", None)
        return str(self.__tablename__), columns


@cache
def _times(table: type[Row]) -> list[str]:
    return [name for name, field in table.model_fields.items() if field.annotation in (datetime, datetime | None)]


class Value(Row, table=True):
    """JSON text, stored once under its hash."""

    body: str


class Turn(Row, table=True):
    """A message and the conversation before it. Chained, so that a growing conversation adds one row."""

    previous: str | None
    message: str


class Booking(Row):
    """A model call or, with the role `tool`, a tool call. Without the ORM's hooks it is far quicker to make."""

    __tablename__ = "call"

    run_id: str
    task_id: str
    candidate_id: str
    node_id: str | None
    role: str
    step: int
    name: str
    request_hash: str
    setup: str
    """The value that holds all of the request but its messages."""
    last_turn: str | None
    context: str
    reply: str | None = None
    error: str | None = None
    source_call_id: str | None = None
    source_run_id: str | None = None
    prompt_tokens: int = _tokens()
    completion_tokens: int = _tokens()
    cached_tokens: int = _tokens()
    reasoning_tokens: int = _tokens()
    estimated: bool = False
    cost_usd: float | None = Field(default=None, sa_type=Double)
    seconds: float = Field(default=0, sa_type=Double)
    created_at: datetime = _moment()


class Call(Booking, table=True):
    """The table of bookings."""

    __tablename__ = "call"


class Memo(Row, table=True):
    """From a request's hash to the call that paid for a reusable result."""

    call_id: str


class Preference(Row, table=True):
    """The call that a merged run used for a request, where the memo leads to another reply."""

    run_id: str
    request_hash: str
    call_id: str


class Quirk(Row, table=True):
    """A feature that a model on an endpoint turned out not to support."""

    model: str
    endpoint: str
    feature: str


class Run(Row, table=True):
    """One run of a method over some tasks."""

    environment: str
    method: str
    status: str
    settings: str
    message: str | None = None
    kills: int = 0
    started_at: datetime = _moment()
    finished_at: datetime | None = Field(default=None, sa_type=DateTime)


class Task(Row, table=True):
    """A task of a run and, once it is finished, its winner."""

    run_id: str
    task_id: str
    position: int
    text: str
    status: str = "pending"
    candidate_id: str | None = None
    error: str | None = None
    metrics: str | None = None
    gold: str | None = None


class Candidate(Row, table=True):
    """A workflow that was tried on a task. Its nodes are inside the row, so that it is committed whole."""

    run_id: str
    task_id: str
    parent_id: str | None
    round: int
    origin: str
    status: str
    edit: str | None
    dropped: str
    rationale: str | None
    workflow: str | None
    nodes: str
    """An object for each node that has a result. Without `kind` it is an agent, and without `skipped` it ran."""
    output: str | None
    valid: bool
    findings: str
    changes: str | None
    score: float | None = Field(sa_type=Double)
    critique: str | None
    defect: str | None
    error: str | None
    metrics: str | None
    confidence: float | None = Field(default=None, sa_type=Double)
    """From 0 to 1, or None if nothing could be measured."""
    signals: str | None = None
    """The parts of the confidence, as a JSON object of numbers."""
    at_fault: str | None = None
    """The node that the judge blamed."""
    reason: str | None = None
    """Why it replaced, or did not replace, the best candidate before it."""
    abstained: bool | None = None
    """Whether the team withheld its output."""


class Action(Row, table=True):
    """A write of a winning plan, recorded before it is made and again after."""

    run_id: str
    task_id: str
    candidate_id: str
    position: int
    tool: str
    arguments: str
    status: str
    result: str | None = None
    updated_at: datetime = _moment()
    series: int | None = None
    """Counts the times that the user had the task applied again. None, from format 1, stands for 0."""


class Team(Row, table=True):
    """A workflow that `optimize` tried on many tasks."""

    run_id: str
    parent_id: str | None
    round: int
    origin: str
    status: str
    edit: str | None
    dropped: str
    rationale: str | None
    workflow: str | None
    error: str | None
    val_metric: float | None = Field(sa_type=Double)
    tokens_per_task: float | None = Field(sa_type=Double)
    usd_per_task: float | None = Field(sa_type=Double)
    selected: bool
    file: str | None = None
    """The team file, for the best team of a search that has ended."""


class Evaluation(Row, table=True):
    """What one team's output on one task was worth. Its id is that of the candidate which holds the output."""

    run_id: str
    team_id: str
    split: str
    metric: float = Field(sa_type=Double)
    feedback: str | None
    fields: str | None = None
    """The metric of each field of the output, as a JSON object."""


_REGISTRY.configure()  # or the fields of a row from `model_construct` could not be read
