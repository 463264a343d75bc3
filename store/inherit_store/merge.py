"""Adding another store's runs and calls to a store.

Rows are written after those that they refer to, and only where they differ. So the store is sound at every moment,
a merge that was killed is finished by the next, and a second one writes nothing.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from inherit_store import schema, shards
from inherit_store.batches import Record, batches
from inherit_store.errors import StoreError
from inherit_store.locks import Locks
from inherit_store.store import EVERY_ROW, LONG_TIMEOUT, Store, locate

MERGING = "merging"
"""The status of a new run until all its rows are here. The view `runs` leaves it out."""

_PAGE_ROWS = 500
_CALLS = "SELECT id, run_id, task_id, hash(reply, error, created_at) FROM _private.call WHERE run_id IN ({})"
_TASKS = "SELECT task_id, status FROM _private.task WHERE run_id IN ({})"
_STAGES = {"failed": 1, "completed": 2}
_OF_RUNS = "SELECT unnest(?::JSON::VARCHAR[])"


@dataclass(frozen=True)
class Merged:
    """What one source added."""

    new_runs: list[str]
    updated_runs: list[str]
    calls: int
    rival_replies: int
    """Requests to which one of its runs got another reply than the store reuses."""


@contextmanager
def opened_copies(paths: Sequence[Path], target: Path) -> Iterator[dict[Path, Store]]:
    """Open a private copy of each source, since opening a store may change its format. Raises StoreError.

    The copies lie in the target's lock folder, where the next merge removes them if this one is killed.
    """
    for path in paths:
        if not (found := locate(path)).is_file():
            raise StoreError(f"there is no store at {path}")
        if target.exists() and found.samefile(target):
            raise StoreError(f"{path} is the store that is being merged into: name another with --store")
    with Locks(target).scratch("merge", f"another merge into {target} is going on") as folder, ExitStack() as stack:
        copies = {path: folder / f"source-{number}" for number, path in enumerate(paths)}
        yield {path: stack.enter_context(Store(_copied(locate(path), copy))) for path, copy in copies.items()}


def _copied(source: Path, copy: Path) -> Path:
    try:
        with schema.connect(source, read_only=True):  # refuses what is no store, or is being written
            for suffix in (".wal", "") if Path(f"{source}.wal").exists() else ("",):
                shutil.copyfile(f"{source}{suffix}", f"{copy}{suffix}")
    except OSError as error:
        raise StoreError(f"cannot copy {source} to {copy.parent}: {error.strerror}") from error
    return copy


def merge(target: Store, source: Store) -> Merged:
    """Add the runs and calls of `source`, which is one of `opened_copies`, to `target`.

    Raises StoreError, before anything is written, if a run that both have went on differently in each.
    The shards of a run are joined, and there that holds for each task.
    """
    with ExitStack() as claims:
        return _Merge(target, source).run(claims)


class _Merge:
    def __init__(self, target: Store, source: Store) -> None:
        self._target, self._source = target, source
        statuses = "SELECT id, status FROM _private.run"
        self._ours, self._theirs = (store.sql(statuses, max_rows=EVERY_ROW).pairs() for store in (target, source))
        self._sharded = shards.counts(source)
        self._further_here: set[tuple[str, str]] = set()
        """The tasks of sharded runs, by run and id, whose rows the source must not replace."""

    def run(self, claims: ExitStack) -> Merged:
        new = [run for run in self._theirs if self._ours.get(run, MERGING) == MERGING]
        ahead = self._ahead_in_source([run for run in self._theirs if run not in new and run not in self._sharded])
        ahead += (run for run in self._sharded if run not in new)
        for run in ahead:
            claims.enter_context(self._target._link.claim(run, f"run {run} is still going: merge when it has ended"))
        other_shards = [run for run in self._sharded if self._compare_tasks(run)]
        self._copy("run", runs=new, key="id", but={"status": MERGING})
        for table in ("value", "turn", "quirk"):
            self._copy(table)
        calls = self._copy("call", order="source_call_id IS NOT NULL")
        self._copy("memo")
        # A task and its winner refer to each other, so the task goes first without it.
        self._copy("task", runs=new + ahead, but={"status": "pending", "candidate_id": None})
        changed = [self._copy("candidate", runs=new + ahead, order="round", overwrite=True)]
        changed += (self._copy(table, runs=new + ahead, overwrite=True) for table in ("task", "team", "evaluation"))
        self._copy_actions()
        rivals = self._note_preferences([run for run in new + ahead if self._theirs[run] == "completed"])
        whole = [run for run in new + ahead if run not in self._sharded]
        changed.append(self._copy("run", runs=whole, key="id", overwrite=True))
        changed += ({run: 1} for run in self._sharded if self._join(run, is_other_shard=run in other_shards))
        updated = sorted({row for rows in (calls, *changed) for row in rows}.intersection(ahead))
        listed = sorted(run for run in new if self._theirs[run] not in ("removed", MERGING))
        return Merged(listed, updated, sum(calls.values()), rivals)

    def _ahead_in_source(self, shared: Sequence[str]) -> list[str]:
        """Of the runs that both stores have, return those that are at least as far on in the source."""
        ours, theirs = (self._calls(store, shared) for store in (self._target, self._source))
        ahead = []
        for run in shared:
            here, there = ours[run], theirs[run]
            if _forked(here, there, is_removed="removed" in (self._ours[run], self._theirs[run])):
                raise StoreError(f"run {run} went on separately in both stores: `gc` it from a copy of one of them")
            is_behind = self._theirs[run] in ("removed", MERGING) or not here.keys() <= there.keys()
            if not is_behind and (self._ours[run] != "completed" or self._theirs[run] == "completed"):
                ahead.append(run)
        return ahead

    def _compare_tasks(self, run: str) -> bool:
        """Note the tasks of a sharded run that are further on here. Returns whether the source has only other work."""
        ours, theirs = (self._calls(store, [run], by_task=True) for store in (self._target, self._source))
        is_other_work = bool(theirs) and ours.keys().isdisjoint(theirs)
        our_stage, their_stage = (
            {task: _STAGES.get(status, 0) for task, status in _rows(store, _TASKS, [run])}
            for store in (self._target, self._source)
        )
        for task in their_stage:
            here, there = ours[task], theirs[task]
            if _forked(here, there, is_removed=self._ours.get(run) == "removed"):
                raise StoreError(
                    f"task {task} of run {run} was run separately in both stores, as when a shard is run twice: "
                    "a run has each task once, so leave one of the two out"
                )
            if (len(here), our_stage.get(task, 0)) > (len(there), their_stage[task]):
                self._further_here.add((run, task))
        return is_other_work

    def _join(self, run: str, *, is_other_shard: bool) -> bool:
        """Write the row of a sharded run as its tasks now stand. Returns whether that changed it."""
        here, there = (_get(store, "run", [run])[run] for store in (self._target, self._source))
        parts = [there] if here["status"] in ("removed", MERGING) else [here, there]
        kills = [part["kills"] for part in parts]
        row = shards.joined(self._target, *parts) | {"kills": sum(kills) if is_other_shard else max(kills)}
        self._put("run", [row] * (row != here))
        return row != here

    def _calls(self, store: Store, runs: Sequence[str], *, by_task: bool = False) -> defaultdict[str, dict[str, int]]:
        """A hash of each call by its id, for each run or else each task."""
        found: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for call, run, task, content in _rows(store, _CALLS, runs):
            found[task if by_task else run][call] = content
        return found

    def _pages(
        self, table: str, runs: Sequence[str] | None = None, key: str = "run_id", order: str = "0 = 0"
    ) -> Iterator[list[Record]]:
        """The source's rows, in the order in which they were written."""
        where, parameters = ("true", []) if runs is None else (f"{key} IN ({_OF_RUNS})", [_json(runs)])
        sql = f"SELECT id FROM _private.{table} WHERE {where} ORDER BY {order}, rowid"
        ids = [name for (name,) in self._source.sql(sql, parameters, max_rows=EVERY_ROW, timeout=LONG_TIMEOUT).rows]
        for start in range(0, len(ids), _PAGE_ROWS):
            rows = _get(self._source, table, page := ids[start : start + _PAGE_ROWS])
            yield [rows[name] for name in page]

    def _copy(
        self,
        table: str,
        *,
        runs: Sequence[str] | None = None,
        key: str = "run_id",
        order: str = "0 = 0",
        but: Record | None = None,
        overwrite: bool = False,
    ) -> dict[str, int]:
        """Write the rows that are missing and, with `overwrite`, those that differ. Counts them by run."""
        counts: defaultdict[str, int] = defaultdict(int)
        for page in self._pages(table, runs, key, order):
            here = _get(self._target, table, [row["id"] for row in page])
            wanted = [row for row in page if row["id"] not in here or (overwrite and self._replaces(row, here))]
            self._put(table, [row | (but or {}) for row in wanted])
            for row in wanted:
                counts[row.get(key, "")] += 1
        return counts

    def _replaces(self, row: Record, here: dict[str, Record]) -> bool:
        return row != here[row["id"]] and (row.get("run_id"), row.get("task_id")) not in self._further_here

    def _copy_actions(self) -> None:
        """Copy the records of writes. Of two for one write, keep the one that best prevents a repeat."""

        def weight(row: Record) -> tuple[int, str]:
            return ["failed", "started", "skipped", "done"].index(row["status"]), row["updated_at"]

        for page in self._pages("action"):
            here = _get(self._target, "action", [row["id"] for row in page])
            self._put("action", [row for row in page if row["id"] not in here or weight(row) > weight(here[row["id"]])])

    def _note_preferences(self, runs: Sequence[str]) -> int:
        count = 0
        for page in self._pages("call", runs):
            calls = [call for call in page if call["role"] != "tool" and call["error"] is None]
            memos = _get(self._target, "memo", [call["request_hash"] for call in calls])
            usual = _get(self._target, "call", [memo["call_id"] for memo in memos.values()])
            replies = {request: usual[memo["call_id"]]["reply"] for request, memo in memos.items()}
            rivals = {
                f"{call['run_id']}-{call['request_hash']}": {
                    "run_id": call["run_id"],
                    "request_hash": call["request_hash"],
                    "call_id": call["source_call_id"] or call["id"],
                }
                for call in calls
                if replies.get(call["request_hash"], call["reply"]) != call["reply"]
            }
            here = _get(self._target, "preference", list(rivals))
            self._put("preference", new := [{"id": name} | row for name, row in rivals.items() if name not in here])
            count += len(new)
        return count

    def _put(self, table: str, rows: Sequence[Record]) -> None:
        for batch in batches((table, row) for row in rows):
            self._target._link.put(batch)


def _forked(here: dict[str, int], there: dict[str, int], *, is_removed: bool) -> bool:
    """Whether neither set of calls is an earlier state of the other. A removed run has only some of its calls."""
    clashes = any(there.get(call, content) != content for call, content in here.items())
    return clashes or not (is_removed or here.keys() <= there.keys() or there.keys() <= here.keys())


def _get(store: Store, table: str, ids: Sequence[str]) -> dict[str, Record]:
    """Read rows by id, with times as text, as they are when they come from another process."""
    rows: dict[str, Record] = orjson.loads(orjson.dumps(store._link.get(table, ids)))
    return rows


def _rows(store: Store, sql: str, runs: Sequence[str]) -> Sequence[Sequence[Any]]:
    return store.sql(sql.format(_OF_RUNS), [_json(runs)], max_rows=EVERY_ROW, timeout=LONG_TIMEOUT).rows


def _json(ids: Sequence[str]) -> str:
    return orjson.dumps(ids).decode()
