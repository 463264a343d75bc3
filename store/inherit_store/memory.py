"""A store that is kept in memory. It has no file, and no other process can reach it."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from inherit_store.database import Closed, Database
from inherit_store.errors import StoreError
from inherit_store.holder import perform
from inherit_store.link import Link
from inherit_store.locks import Locks
from inherit_store.schema import MEMORY


class MemoryLink(Link):
    """The one way to a database of its own, which is gone once this is closed or freed."""

    def __init__(self) -> None:
        self._locks = _MemoryLocks()
        self._database = Database(MEMORY, self._locks)

    def claim(self, name: str, if_taken: str) -> AbstractContextManager[None]:
        return self._locks.holding(name, if_taken)

    def request(self, operation: str, *arguments: Any) -> Any:
        try:
            return perform(self._database, operation, list(arguments))
        except Closed:
            raise StoreError("the store in memory has been closed") from None

    def close(self) -> None:
        self._database.close()


class _MemoryLocks(Locks):
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._mutex = threading.Lock()

    def is_taken(self, name: str) -> bool:
        return name in self._taken

    def claimed(self) -> list[str]:
        return list(self._taken)

    @contextmanager
    def holding(self, name: str, if_taken: str) -> Iterator[None]:
        with self._mutex:
            if name in self._taken:
                raise StoreError(if_taken)
            self._taken.add(name)
        try:
            yield
        finally:
            self._taken.remove(name)
