"""The engine's way to a store, from any thread of any of its owner's processes."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from inherit_store.database import Closed, Database, Record
from inherit_store.errors import StoreError
from inherit_store.holder import Holder, ask_holder, perform
from inherit_store.locks import HOLDER, Locks

_HANDOVER_SECONDS = 60


class Link:
    def __init__(self, path: Path) -> None:
        """Makes the store if there is none."""
        self._path = path
        writable = not path.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
        self._locks = Locks(path) if writable else None
        self._database = None if writable else Database(path, None)
        self._holder: Holder | None = None
        self._connections: list[Any] = []
        self._election = threading.Lock()
        self._open = True
        self._stand_for_holder()

    def put(self, rows: Sequence[tuple[str, Record]]) -> None:
        """Commit rows, each with the name of its table, all or none."""
        self.request("put", rows)

    def get(self, table: str, ids: Sequence[str]) -> dict[str, Record]:
        found: dict[str, Record] = self.request("get", table, ids)
        return found

    def claim(self, name: str, if_taken: str) -> AbstractContextManager[None]:
        """Be the only one at work on a run or a plan. `gc` refuses meanwhile."""
        if self._locks is None:
            raise StoreError(f"{self._path} is read-only")
        return self._locks.holding(name, if_taken)

    def request(self, operation: str, *arguments: Any) -> Any:
        """Have the holder do something. If it leaves or dies, another takes over and it is asked again."""
        lost_at = None
        while self._open:
            try:
                if self._database:
                    return perform(self._database, operation, list(arguments))
                assert self._locks
                return ask_holder(self._locks, self._connections, operation, list(arguments))
            except Closed:
                lost_at = lost_at or time.monotonic()
                if self._stand_for_holder():
                    continue
                if time.monotonic() - lost_at > _HANDOVER_SECONDS:
                    raise StoreError(f"the process that holds {self._path} does not answer") from None
                time.sleep(0.02)
        raise StoreError(f"{self._path} has been closed")

    def _stand_for_holder(self) -> bool:
        with self._election:
            if self._open and not self._holder and self._locks and (lock := self._locks.take(HOLDER)):
                self._holder = Holder(self._path, self._locks, lock)
                self._database = self._holder.database
            return self._holder is not None

    def close(self) -> None:
        with self._election:
            if self._open and (held := self._holder or self._database):
                held.close()
            self._open = False
        while self._connections:
            self._connections.pop().close()
