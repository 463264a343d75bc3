"""The open file, in the one process that holds it."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import orjson

from inherit_store import queries, schema
from inherit_store.errors import StoreError, StoreFull
from inherit_store.locks import Locks

Record = dict[str, Any]

_REWRITABLE = {"run", "task", "candidate", "action"}
"""In these tables the last row written under an id stands. In the others the first does."""
_SORT_AT_ROWS = 4000
_SORT_AT_BYTES = 4 * 2**20
_LOOKUP_SIZE = 500  # a longer IN list would make DuckDB scan the table


class Closed(Exception):
    """The holder is leaving, so the request must go to the next one."""


class Database:
    """Commits are dear in DuckDB, and dearer for each indexed table they touch; rows are cheap.

    So a commit appends one row to an inbox table. The inbox is mirrored in memory for look-ups, and sorted
    into the real tables in bulk: when it is large, and before any query. Every write can safely be repeated.
    """

    def __init__(self, path: Path, locks: Locks | None) -> None:
        """Without locks, the file is opened read-only."""
        self.path = path
        self._locks = locks
        self._connection = schema.connect(path, read_only=locks is None)
        self._mutex = threading.Lock()
        self._closed = False
        self._readers: set[duckdb.DuckDBPyConnection] = set()
        self._unsorted: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        self._unsorted_bytes = 0
        for (batch,) in self._connection.execute(
            "SELECT batch FROM _private.inbox ORDER BY rowid"
        ).fetchall():
            self._mirror(orjson.loads(batch), len(batch))

    def put(self, rows: Sequence[tuple[str, Record]]) -> None:
        batch = orjson.dumps(rows).decode()
        with self._exclusive():
            self._connection.execute(f"INSERT INTO _private.inbox VALUES ({_literal(batch)})")
            self._mirror(orjson.loads(batch), len(batch))
            count = sum(map(len, self._unsorted.values()))
            if count >= _SORT_AT_ROWS or self._unsorted_bytes >= _SORT_AT_BYTES:
                self._sort()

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
        with self.settled() as connection:
            cursor = connection.cursor()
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

    @contextmanager
    def settled(self) -> Iterator[duckdb.DuckDBPyConnection]:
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
            for cursor in self._readers:
                cursor.interrupt()
            self._connection.close()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._mutex:
            if self._closed:
                raise Closed
            try:
                yield
            except (duckdb.OperationalError, duckdb.FatalException) as error:
                reason = str(error).splitlines()[0]
                raise StoreFull(f"cannot write to {self.path}; is the disk full? ({reason})") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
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
                self._unsorted[table][row["id"]] = row

    def _sort(self) -> None:
        if not self._unsorted_bytes:
            return
        if self._locks is None:
            raise StoreError(f"{self.path} is read-only and was not closed cleanly: query a writable copy")
        with self.transaction():
            for table, rows in self._unsorted.items():
                self._insert(table, dict(rows))
            self._connection.execute("DELETE FROM _private.inbox")
        self._unsorted.clear()
        self._unsorted_bytes = 0

    def _insert(self, table: str, rows: dict[str, Record]) -> None:
        # ON CONFLICT would scan the whole table; look-ups by key stay flat.
        for chunk in _lists(list(rows)):
            found = self._connection.execute(
                f"SELECT id FROM _private.{table} WHERE id IN ({chunk})"
            ).fetchall()
            if found and table in _REWRITABLE:
                self._connection.execute(f"DELETE FROM _private.{table} WHERE id IN ({chunk})")
            else:
                for (key,) in found:
                    del rows[key]
        if rows:
            self._connection.execute(
                f"INSERT INTO _private.{table} BY NAME SELECT unnest(from_json(?, ?), recursive := true)",
                [orjson.dumps(list(rows.values())).decode(), orjson.dumps([self._columns[table]]).decode()],
            )

    @cached_property
    def _columns(self) -> dict[str, dict[str, str]]:
        columns: defaultdict[str, dict[str, str]] = defaultdict(dict)
        sql = "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE schema_name = '_private'"
        for table, name, kind in self._connection.execute(sql).fetchall():
            columns[table][name] = kind
        return columns

    def _mark_killed_runs(self) -> None:
        """A run holds its lock until its last status is written, so one still running without it is dead."""
        running = self._connection.execute("SELECT id FROM _private.run WHERE status = 'running'").fetchall()
        for (run_id,) in running:
            if self._locks and not self._locks.is_taken(run_id):
                sql = "UPDATE _private.run SET status = 'killed', kills = kills + 1 WHERE id = ?"
                self._connection.execute(sql, [run_id])


def _lists(ids: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(ids), _LOOKUP_SIZE):
        yield ",".join(map(_literal, ids[start : start + _LOOKUP_SIZE]))


def _literal(text: str) -> str:
    """For ids and JSON, which hold no NUL. Binding a parameter would double the cost of a look-up."""
    return "'" + text.replace("'", "''") + "'"
