"""The engine's connection to a store, which works from any thread and any process of the store's owner."""

import atexit
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from inherit_store.batches import Record
from inherit_store.database import Closed, Database
from inherit_store.errors import StoreError
from inherit_store.holder import Holder, ask_holder, perform
from inherit_store.locks import HOLDER, Locks, MemoryLocks
from inherit_store.schema import MEMORY

_HANDOVER_SECONDS = 60


class Link:
    """One `Store`'s handle on the connection that its process shares. It creates the store if there is none."""

    def __init__(self, path: Path) -> None:
        with _registering:
            self._shared = _shared.setdefault(path, _Shared(path))
        self._shared.join(self)

    def put(self, rows: Sequence[tuple[str, Record]]) -> None:
        """Commit rows, each with the name of its table, all or none."""
        self.request("put", rows)

    def get(self, table: str, ids: Sequence[str]) -> dict[str, Record]:
        found: dict[str, Record] = self.request("get", table, ids)
        return found

    def claim(self, name: str, if_taken: str) -> AbstractContextManager[None]:
        """Lock a run or a plan, so that no one else works on it. `gc` refuses to run meanwhile."""
        if self._shared.locks is None:
            raise StoreError(f"{self._shared.path} is read-only")
        return self._shared.locks.holding(name, if_taken)

    @property
    def locks(self) -> Locks | None:
        """None if the store is read-only."""
        return self._shared.locks

    def request(self, operation: str, *arguments: Any) -> Any:
        """Have the holder do something. If it leaves or dies, another takes over and it is asked again."""
        lost_at = None
        while True:
            try:
                return self._shared.request(self, operation, list(arguments))
            except Closed:
                lost_at = lost_at or time.monotonic()
                if time.monotonic() - lost_at > _HANDOVER_SECONDS:
                    raise StoreError(f"the process that holds {self._shared.path} does not answer") from None
                time.sleep(0.02)

    def close(self) -> None:
        self._shared.leave(self)


class MemoryLink(Link):
    """The connection to a store in memory, which is gone once this is closed or freed."""

    def __init__(self) -> None:
        self._locks = MemoryLocks()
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


class _Shared:
    """A process's one connection to a store: the open file, or else sockets to the process that holds it.

    It is dropped when its last user leaves, and never under a request.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.locks: Locks | None = None
        self._state = threading.Condition()
        self._users: set[Link] = set()
        self._requests = 0
        self._pausing = False
        self._holder: Holder | None = None
        self._database: Database | None = None
        self._sockets: list[Any] = []

    def join(self, user: Link) -> None:
        with self._state:
            if not self._users and not self._database:
                path = self.path
                writable = not path.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
                self.locks = Locks(path) if writable else None
            self._connect()
            self._users.add(user)

    def leave(self, user: Link) -> None:
        with self._state:
            self._users.discard(user)
            self._state.wait_for(lambda: self._users or not self._requests)
            if not self._users:
                self._disconnect()

    def drop_if_idle(self) -> None:
        with self._state:
            if not self._requests:
                self._disconnect()

    def request(self, user: Link, operation: str, arguments: list[Any]) -> Any:
        with self._state:
            self._state.wait_for(lambda: not self._pausing)
            if user not in self._users:
                raise StoreError(f"{self.path} has been closed")
            if not self._sockets:  # an idle one means that another process held the file a moment ago
                self._connect()
            self._requests += 1
        try:
            if self._database:
                return perform(self._database, operation, arguments)
            assert self.locks
            return ask_holder(self.locks, self._sockets, operation, arguments)
        finally:
            with self._state:
                self._requests -= 1
                self._state.notify_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Let go of the file and the sockets, and keep every thread out. The next request connects again."""
        with self._state:
            self._pausing = True
            try:
                self._state.wait_for(lambda: not self._requests)
                self._disconnect()
                yield
            finally:
                self._pausing = False
                self._state.notify_all()

    def _connect(self) -> None:
        """Open the file, unless this process or another has it."""
        if self._database:
            return
        if not self.locks:
            self._database = Database(self.path, None)
        elif lock := self.locks.take(HOLDER):
            self._holder = Holder(self.path, self.locks, lock)
            self._database = self._holder.database

    def _disconnect(self) -> None:
        held, self._holder, self._database = self._holder or self._database, None, None
        while self._sockets:
            self._sockets.pop().close()
        if held:
            held.close()


_shared: dict[Path, _Shared] = {}
_registering = threading.Lock()
_pauses = ExitStack()


def _pause_all() -> None:
    _registering.acquire()
    _pauses.callback(_registering.release)
    for shared in _shared.values():
        _pauses.enter_context(shared.paused())


def _resume_all() -> None:
    _pauses.pop_all().close()


@atexit.register
def _close_all() -> None:
    """For stores that were left open. One that a daemon thread is still using is left to recover as from a kill."""
    for shared in list(_shared.values()):
        shared.drop_if_idle()


# A child could neither use an inherited DuckDB instance nor open the file beside it, so it inherits none.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all)
