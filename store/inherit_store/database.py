"""The open file, in the one process that holds it."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import orjson

from inherit_store import garbage, queries, schema
from inherit_store.batches import BATCH_BYTES, MAX_BYTES, Record, batches, bounded, fits
from inherit_store.errors import StoreError, StoreFull
from inherit_store.locks import EXPORT, Locks
from inherit_store.schema import literal

STARTING = "starting"
"""The status of a run whose tasks are still being written. The view `runs` leaves it out."""

_REWRITABLE = {"run", "task", "candidate", "action", "team", "evaluation"}
"""In these tables the last row written under an id stands. In the others the first does."""
_SORT_AT_ROWS = 4000
_LOOKUP_SIZE = 500  # a longer IN list would make DuckDB scan the table


class Closed(Exception):
    """The holder is leaving, so the request must go to the next one."""


class _Shape(NamedTuple):
    types: dict[str, str]
    required: dict[str, str]


class Database:
    """The open DuckDB file.

    Commits are dear in DuckDB, and dearer for each indexed table they touch; rows are cheap.

    So a commit appends one row to an inbox table. The inbox is mirrored in memory for look-ups, and sorted
    into the real tables in bulk: when it is large, and before any query. Every write can safely be repeated.
    """

    def __init__(self, path: Path, locks: Locks | None) -> None:
        """Open the file. Without locks, it is opened read-only."""
        self.path = path
        self._locks = locks
        self._exports = locks.scratch_folder(EXPORT) if locks else None
        self._connection = schema.connect(path, read_only=locks is None, exports=self._exports)
        self._mutex = threading.Condition(threading.Lock())
        self._closed = self._is_invalidated = False
        self._readers: set[duckdb.DuckDBPyConnection] = set()
        self._unsorted: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        self._unsorted_bytes = 0
        self._shapes: dict[str, _Shape] = {}
        try:
            with self._exclusive():
                self._recover()
        except BaseException:
            self._connection.close()
            raise

    def _recover(self) -> None:
        """Read the inbox back, and migrate an old file. Memory is limited last, as format 1 had huge batches."""
        for (number,) in self._connection.execute("SELECT rowid FROM _private.inbox ORDER BY 1").fetchall():
            [(batch,)] = self._connection.execute(f"FROM _private.inbox WHERE rowid = {number}").fetchall()
            self._mirror(orjson.loads(batch), len(batch))
        if self._locks:  # a read-only file is read in the format that it has
            self._sort_if_large()
            if not schema.is_current(self._connection):
                self._sort()  # first, because these rows have the old shape
                schema.migrate(self._connection, self.path)
                self._shapes.clear()
        schema.limit(self._connection, self.path)

    def put(self, rows: Sequence[tuple[str, Record]]) -> None:
        """Commit rows to the inbox. A row that its table would refuse is refused here, or it would block the rest."""
        batch = orjson.dumps(rows)
        if len(batch) > MAX_BYTES:
            raise StoreError(
                f"a {rows[0][0]} of {len(batch) >> 20} MB is over the store's limit of {MAX_BYTES >> 20} MB"
            )
        rows = orjson.loads(batch)
        with self._exclusive():
            for table, row in rows:
                if not fits(row, self._shape(table).required):
                    raise StoreError(f"a {table} row does not fit {self.path}: is another version using it?")
            self._connection.execute(f"INSERT INTO _private.inbox VALUES ({literal(batch.decode())})")
            self._mirror(rows, len(batch))
            self._sort_if_large()

    def get(self, table: str, ids: Sequence[str]) -> dict[str, Record]:
        with self._exclusive():
            unsorted = self._unsorted[table]
            found = {key: unsorted[key] for key in ids if key in unsorted}
            for chunk in _lists([key for key in ids if key not in found]):
                result = self._connection.execute(f"SELECT * FROM _private.{table} WHERE id IN ({chunk})")
                names = [column[0] for column in result.description]
                found |= {row[0]: dict(zip(names, row, strict=True)) for row in result.fetchall()}
            return found

    def query(self, sql: str, parameters: Sequence[Any], max_rows: int, timeout: float) -> str:
        with self._settled() as connection:
            cursor = connection.cursor().execute("USE store")
            self._readers.add(cursor)
        try:  # outside the mutex: a slow query must not hold up a run
            return queries.select(cursor, sql, parameters, max_rows, timeout)
        except StoreError:
            if self._closed:
                raise Closed from None
            raise
        finally:
            with self._mutex:
                self._readers.discard(cursor)
                cursor.close()
                self._mutex.notify_all()

    def collect(self, run_ids: Sequence[str], dry_run: bool, forget_actions: bool) -> dict[str, Any]:
        """Remove runs, unless any run is going.

        None can start meanwhile: a run claims its lock before it reads or writes, and can do neither until this
        returns.
        """
        if self._locks is None:
            raise StoreError(f"{self.path} is read-only")
        with self._settled() as connection, connection.cursor() as cursor:
            if going := self._locks.claimed():
                raise StoreError(f"{going[0]} is still going, and may need what would be removed: wait for it")
            return garbage.collect(cursor.execute("USE store"), run_ids, dry_run, forget_actions)

    def copy(self, folder: str) -> None:
        """Export all rows to a folder. DuckDB does this itself, as nothing else may open the file that it locks."""
        with self._settled() as connection, connection.cursor() as cursor:
            try:
                schema.export_rows(cursor, Path(folder))
            except duckdb.Error as error:
                raise StoreError(f"cannot copy {self.path}: {str(error).splitlines()[0]}") from error

    @contextmanager
    def _settled(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """The connection, with every table up to date and every other writer held off."""
        with self._exclusive():
            self._sort()
            self._mark_killed_runs()
            yield self._connection

    def close(self) -> None:
        with suppress(StoreFull, Closed), self._exclusive():
            self._closed = True
            self._sort()
        with self._mutex, suppress(duckdb.Error):
            while self._readers:  # other processes' queries, which the next holder will be asked
                for cursor in self._readers:
                    cursor.interrupt()
                self._mutex.wait(0.05)
            self._connection.close()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._mutex:
            if self._closed:
                raise Closed
            try:
                if self._is_invalidated and not self._readers:
                    self._reopen()
                yield
            except (duckdb.OperationalError, duckdb.FatalException) as error:
                reason = str(error).splitlines()[0]
                self._is_invalidated |= isinstance(error, duckdb.FatalException) or "invalidated" in reason
                if "corrupt" in reason.lower():
                    raise StoreError(f"{self.path} is damaged: restore it from a snapshot ({reason})") from error
                if isinstance(error, duckdb.OutOfMemoryException):
                    raise StoreFull(f"there is not enough memory to write to {self.path} ({reason})") from error
                raise StoreFull(f"cannot write to {self.path}; is the disk full? ({reason})") from error

    def _reopen(self) -> None:
        """Open the file again. After a failed checkpoint, as on a full disk, DuckDB refuses all work until then."""
        self._connection.close()
        try:
            self._connection = schema.connect(self.path, read_only=self._locks is None, exports=self._exports)
        except StoreError as error:
            raise StoreFull(f"{error}; is the disk full?") from error
        self._unsorted.clear()
        self._unsorted_bytes = 0
        self._recover()
        self._is_invalidated = False

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._connection.begin()
        try:
            yield
            self._connection.commit()
        except BaseException:
            with suppress(duckdb.Error):
                self._connection.rollback()
            raise

    def _mirror(self, rows: Sequence[tuple[str, Record]], size: int) -> None:
        self._unsorted_bytes += size
        for table, row in rows:
            if table in _REWRITABLE or row["id"] not in self._unsorted[table]:
                self._unsorted[table][row["id"]] = bounded(row) if table == "call" else row

    def _sort_if_large(self) -> None:
        if sum(map(len, self._unsorted.values())) >= _SORT_AT_ROWS or self._unsorted_bytes >= BATCH_BYTES:
            self._sort()

    def _sort(self) -> None:
        if not self._unsorted_bytes:
            return
        if self._locks is None:
            raise StoreError(f"{self.path} is read-only and was not closed cleanly: query a writable copy")
        with self._transaction():
            for table, rows in self._unsorted.items():
                for batch in batches((table, row) for row in rows.values()):
                    self._insert(table, {row["id"]: row for _, row in batch})
            self._connection.execute("DELETE FROM _private.inbox")
        self._unsorted.clear()
        self._unsorted_bytes = 0

    def _insert(self, table: str, rows: dict[str, Record]) -> None:
        # ON CONFLICT would scan the whole table; look-ups by key stay flat.
        for chunk in _lists(list(rows)):
            found = self._connection.execute(f"SELECT id FROM _private.{table} WHERE id IN ({chunk})").fetchall()
            if found and table in _REWRITABLE:
                self._connection.execute(f"DELETE FROM _private.{table} WHERE id IN ({chunk})")
            else:
                for (key,) in found:
                    del rows[key]
        if rows:
            self._connection.execute(
                f"INSERT INTO _private.{table} BY NAME SELECT unnest(from_json(?, ?), recursive := true)",
                [orjson.dumps(list(rows.values())).decode(), orjson.dumps([self._shape(table).types]).decode()],
            )

    def _shape(self, table: str) -> _Shape:
        if table not in self._shapes:
            columns = self._connection.execute(f"DESCRIBE _private.{table}").fetchall()
            required = {name: kind for name, kind, nullable, *_ in columns if nullable == "NO"}
            self._shapes[table] = _Shape({name: kind for name, kind, *_ in columns}, required)
        return self._shapes[table]

    def _mark_killed_runs(self) -> None:
        """Mark as killed each run that is still `running` without its lock, which a live run holds to the end."""
        going = f"SELECT id, status FROM _private.run WHERE status IN ('running', '{STARTING}')"
        for run_id, status in self._connection.execute(going).fetchall():
            if not self._locks or self._locks.is_taken(run_id):
                continue
            if status == STARTING:  # it has paid for nothing, and would resume with some of its tasks
                self._connection.execute("DELETE FROM _private.task WHERE run_id = ?", [run_id])
                self._connection.execute("DELETE FROM _private.run WHERE id = ?", [run_id])
            else:
                sql = "UPDATE _private.run SET status = 'killed', kills = kills + 1 WHERE id = ?"
                self._connection.execute(sql, [run_id])


def _lists(ids: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(ids), _LOOKUP_SIZE):
        yield ",".join(map(literal, ids[start : start + _LOOKUP_SIZE]))
