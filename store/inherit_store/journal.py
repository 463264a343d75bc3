"""Async access to a store. The reads and writes of many tasks are grouped, and made on one other thread."""

import asyncio
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from inherit_store.batches import Batch, Record, batches
from inherit_store.database import STARTING
from inherit_store.errors import StoreError
from inherit_store.records import R
from inherit_store.store import Store
from inherit_store.tables import Row, Run, Task

_LINGER_SECONDS = 0.25

_Found = dict[str, dict[str, Record]]


class Journal:
    """Reads and writes rows for any number of event loops.

    Whatever is asked in one turn of an event loop, or while an exchange with the store is under way, goes together in
    the next exchange. So the busier a loop is, the fewer commits it pays for.
    Rows are committed in the order they were given, so a row never outlives a kill without its forerunners.
    Rows that could not be written are kept, and every later exchange tries them first.
    """

    def __init__(self, store: Store) -> None:
        self._link = store._link
        self._state = threading.Condition()
        self._rows: Batch = []
        self._due = math.inf
        """When the rows must be written, by the monotonic clock."""
        self._wanted: defaultdict[str, set[str]] = defaultdict(set)
        self._next: Future[_Found] | None = None
        self._is_working = self._is_behind = False
        self._must_write = self._may_start = False
        """Whether the next exchange is to commit, and whether it has stopped waiting for company."""

    def add(self, *rows: Row) -> None:
        """Commit soon. For rows that cost nothing to make again."""
        self._put([row.as_record() for row in rows], time.monotonic() + _LINGER_SECONDS)

    async def commit(self, *rows: Row) -> None:
        """Return once these rows, and all added before them, are on disk."""
        await self._after_this_turn(self._next_commit(rows))

    def flush(self) -> Future[_Found]:
        """Start to commit the rows that have been added, for a caller without an event loop."""
        self._start(exchange := self._next_commit(()))
        return exchange

    def _next_commit(self, rows: Iterable[Row]) -> Future[_Found]:
        with self._state:
            self._rows += [row.as_record() for row in rows]
            self._must_write = True
            return self._next_exchange()

    async def catch_up(self) -> None:
        """If a write has failed, try it again. Raises StoreError if it still cannot be made."""
        if self._is_behind:
            await self.commit()

    async def begin(self, run: Run, tasks: Iterable[Task]) -> None:
        """Commit a new run. Its tasks may take many batches, and the run appears only with all of them."""
        table, record = run.as_record()
        self._put([(table, record | {"status": STARTING}), *(task.as_record() for task in tasks)], math.inf)
        await self.commit(run)

    async def get(self, table: type[R], key: str) -> R | None:
        name = str(table.__tablename__)
        with self._state:
            self._wanted[name].add(key)
            exchange = self._next_exchange()
        found = (await self._after_this_turn(exchange))[name].get(key)
        return table.from_record(found) if found else None

    def _put(self, rows: Batch, due: float) -> None:
        with self._state:
            self._rows += rows
            if due < self._due:
                self._due = due
                self._wake()

    def _next_exchange(self) -> Future[_Found]:
        if not self._next:
            self._next = Future()
            self._next.set_running_or_notify_cancel()  # it is shared, so no one waiter may cancel it
        return self._next

    def _after_this_turn(self, exchange: Future[_Found]) -> asyncio.Future[_Found]:
        asyncio.get_running_loop().call_soon(self._start, exchange)
        return asyncio.wrap_future(exchange)

    def _start(self, exchange: Future[_Found]) -> None:
        with self._state:
            if exchange is self._next and not self._may_start:
                self._may_start = True
                self._wake()

    def _wake(self) -> None:
        self._state.notify()
        if not self._is_working:
            self._is_working = True
            threading.Thread(target=self._work, name="journal", daemon=True).start()

    def _work(self) -> None:
        """Make exchanges until there is nothing to wait for."""
        while True:
            with self._state:
                while not self._may_start and 0 < (wait := self._due - time.monotonic()) < math.inf:
                    self._state.wait(wait)
                if not self._may_start and self._due == math.inf:
                    self._is_working = False
                    return
                rows: Batch = []
                if self._is_behind or self._must_write or self._due <= time.monotonic():
                    rows, self._rows, self._due = self._rows, [], math.inf
                exchange, wanted = self._next or Future(), self._wanted
                self._next, self._wanted = None, defaultdict(set)
                self._must_write = self._may_start = False
            try:
                self._write(rows)
                exchange.set_result({table: self._link.get(table, list(ids)) for table, ids in wanted.items()})
            except Exception as error:
                exchange.set_exception(error)

    def _write(self, rows: Batch) -> None:
        written = 0
        try:
            for batch in batches(rows):
                self._link.put(batch)
                written += len(batch)
        finally:
            with self._state:
                self._rows[:0] = rows[written:]
                self._is_behind = written < len(rows)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(*[StoreError] * self._is_behind):  # whoever met that failure has reported it
            await self.commit()


class NoJournal:
    """Stands in for a `Journal` where there is no store: it keeps nothing and finds nothing."""

    def add(self, *rows: Row) -> None:
        pass

    async def commit(self, *rows: Row) -> None:
        pass

    async def catch_up(self) -> None:
        pass

    async def get(self, table: type[R], key: str) -> R | None:
        return None
