"""Runs whose tasks are split among shards.

Every shard has the same run id and lists all the tasks, but works only on its own. So no row is renamed when they are
joined. The run's settings hold their number as `shards`, and `shard` for as long as the store has only that one.
"""

import json
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from inherit_store.batches import Record
from inherit_store.store import EVERY_ROW, LONG_TIMEOUT, Store

_TASKS = """
SELECT sha256(text), status, task_id IN (SELECT task_id FROM _private.call WHERE run_id = $1)
FROM _private.task WHERE run_id = $1 ORDER BY position
"""
_MOST_NAMED = 20


def deal(texts: Iterable[Hashable], count: int) -> list[int]:
    """Each task's shard, from 1. Tasks are dealt in turn, but equal ones stay together, since they share calls."""
    places: dict[Hashable, int] = {}
    return [places.setdefault(text, len(places)) % count + 1 for text in texts]


@dataclass(frozen=True)
class Standing:
    """How much of a sharded run a store has."""

    run_id: str
    shards: int
    missing: list[int]
    """The shards of which it has no work. One that has no tasks is never missing."""
    unfinished: list[int]
    tasks: int
    pending: int
    failed: int

    @property
    def status(self) -> str:
        return "stopped" if self.pending else "failed" if self.failed else "completed"

    @property
    def message(self) -> str | None:
        """What keeps the run from being complete."""
        lacks = [_named(self.missing, "missing"), _named(self.unfinished, "unfinished")]
        lacks.append(f"{self.failed} of {self.tasks} tasks failed" if self.failed else "")
        return "; ".join(filter(None, lacks)) or None


def counts(store: Store) -> dict[str, int]:
    """The number of shards of each run that has any."""
    sql = "SELECT run_id, (settings ->> 'shards')::INTEGER AS n FROM runs WHERE n NOTNULL AND status <> 'removed'"
    return store.sql(f"{sql} ORDER BY run_id", max_rows=EVERY_ROW).pairs()


def standing(store: Store, run_id: str, count: int) -> Standing:
    rows = store.sql(_TASKS, [run_id], max_rows=EVERY_ROW, timeout=LONG_TIMEOUT).rows
    dealt = list(zip(deal((text for text, *_ in rows), count), rows, strict=True))
    pending = [shard for shard, (_, status, _) in dealt if status == "pending"]
    begun = {shard for shard, (_, status, has_calls) in dealt if has_calls or status != "pending"}
    failed = sum(status == "failed" for _, status, _ in rows)
    missing, unfinished = sorted(set(pending) - begun), sorted(set(pending) & begun)
    return Standing(run_id, count, missing, unfinished, len(rows), len(pending), failed)


def joined(store: Store, *rows: Record) -> Record:
    """The row of the whole run, from the rows of its parts, once their tasks are in the store."""
    first = min(rows, key=lambda row: row["started_at"])
    settings: dict[str, Any] = json.loads(first["settings"]) | {"shard": None}
    if any(json.loads(row["settings"])["code"] != settings["code"] for row in rows):
        settings["code"] = None  # no one version made the whole run
    now = standing(store, first["id"], settings["shards"])
    return first | {
        "status": now.status,
        "message": now.message,
        "settings": first["settings"] if settings == json.loads(first["settings"]) else json.dumps(settings),
        "finished_at": max((row["finished_at"] for row in rows if row["finished_at"]), default=None),
    }


def _named(shards: list[int], state: str) -> str:
    more = f" and {len(shards) - _MOST_NAMED:,} more" if shards[_MOST_NAMED:] else ""
    names = ", ".join(map(str, shards[:_MOST_NAMED])) + more
    return f"shards {names} are {state}" if shards[1:] else f"shard {names} is {state}" if shards else ""
