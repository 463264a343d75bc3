"""The store as an event loop sees it: reads and writes of many tasks, grouped, on another thread."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from inherit_store.batches import Record, batches
from inherit_store.database import STARTING
from inherit_store.records import R
from inherit_store.store import Store
from inherit_store.tables import Row, Run, Task

_LINGER_SECONDS = 0.25

_Found = dict[str, dict[str, Record]]


class Journal:
    """Reads and writes rows for an event loop.

    Whatever is asked while one exchange with the store is under way goes together in the next.
    Rows are committed in the order they were given, so a row never outlives a kill without its forerunners.
    """

    def __init__(self, store: Store) -> None:
        self._link = store._link
        self._thread = ThreadPoolExecutor(1, "journal")
        self._rows: list[tuple[str, Record]] = []
        self._due = False
        self._wanted: defaultdict[str, set[str]] = defaultdict(set)
        self._waiting: list[asyncio.Future[_Found]] = []
        self._pump: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._failure: Exception | None = None

    def add(self, *rows: Row) -> None:
        """Commit soon. For rows that cost nothing to make again."""
        self._rows += (row.as_record() for row in rows)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._flush)

    async def commit(self, *rows: Row) -> None:
        """Return once these rows, and all added before them, are on disk."""
        self._rows += (row.as_record() for row in rows)
        self._due = True
        await self._next_exchange()

    async def begin(self, run: Run, tasks: Iterable[Task]) -> None:
        """Commit a new run. Its tasks may take many batches, and the run appears only with all of them."""
        table, record = run.as_record()
        self._rows.append((table, record | {"status": STARTING}))
        self._rows += (task.as_record() for task in tasks)
        await self.commit(run)

    async def get(self, table: type[R], key: str) -> R | None:
        name = str(table.__tablename__)
        self._wanted[name].add(key)
        found = (await self._next_exchange())[name].get(key)
        return table.from_record(found) if found else None

    def _flush(self) -> None:
        self._timer, self._due = None, True
        self._start()

    async def _next_exchange(self) -> _Found:
        self._waiting.append(asyncio.get_running_loop().create_future())
        self._start()
        return await self._waiting[-1]

    def _start(self) -> None:
        if not self._pump or self._pump.done():
            self._pump = asyncio.create_task(self._exchange_until_idle())

    async def _exchange_until_idle(self) -> None:
        while self._waiting or self._due:
            rows, self._rows = (self._rows, []) if self._due else ([], self._rows)
            wanted, waiting = self._wanted, self._waiting
            self._wanted, self._waiting, self._due = defaultdict(set), [], False
            found: _Found = {}
            try:
                # After a failed write nothing more is written, or the order would have a hole.
                if not self._failure:
                    found = await asyncio.wrap_future(self._thread.submit(self._exchange, rows, wanted))
            except Exception as error:
                self._failure = error
            for outcome in waiting:
                if outcome.cancelled():
                    continue
                if self._failure:
                    outcome.set_exception(self._failure)
                else:
                    outcome.set_result(found)
            await asyncio.sleep(0)  # lets those just woken join the next exchange

    def _exchange(self, rows: list[tuple[str, Record]], wanted: dict[str, set[str]]) -> _Found:
        for batch in batches(rows):
            self._link.put(batch)
        return {table: self._link.get(table, list(ids)) for table, ids in wanted.items()}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if not self._failure:
                await self.commit()
        finally:
            if self._timer:
                self._timer.cancel()
            self._thread.shutdown(wait=False)


class NoJournal:
    """Stands in for a `Journal` where there is no store: it keeps nothing and finds nothing."""

    def add(self, *rows: Row) -> None:
        pass

    async def commit(self, *rows: Row) -> None:
        pass

    async def get(self, table: type[R], key: str) -> R | None:
        return None
