"""The folder beside a store through which processes agree on who does what."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from inherit_store.errors import StoreError

HOLDER, EXPORT = "holder", "export"


class Locks:
    """A store's lock files, in a folder that only its owner may enter. A lock dies with its process."""

    def __init__(self, store: Path) -> None:
        self.folder = store.with_name(f".{store.name}.locks")
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self.folder.chmod(0o700)
        except OSError as error:
            raise StoreError(f"cannot use the store {store}: {self.folder}: {error.strerror}") from error

    def take(self, name: str, wait: float = 0) -> BaseFileLock | None:
        try:
            lock = FileLock(self.folder / f"{name}.lock", thread_local=False)
            lock.acquire(timeout=wait)
        except Timeout:
            return None
        except OSError as error:
            raise StoreError(f"cannot use {self.folder}: {error.strerror}") from error
        return lock

    def is_taken(self, name: str) -> bool:
        if lock := self.take(name):
            lock.release()
        return lock is None

    def claimed(self) -> list[str]:
        """The names of the runs and plans that some process is at work on."""
        names = (file.stem for file in self.folder.glob("*.lock"))
        return [name for name in names if name != HOLDER and self.is_taken(name)]

    @contextmanager
    def holding(self, name: str, if_taken: str) -> Iterator[None]:
        # The wait outlasts another process's `is_taken`.
        if not (lock := self.take(name, wait=0.5)):
            raise StoreError(if_taken)
        try:
            yield
        finally:
            lock.release()

    def scratch_folder(self, name: str) -> Path:
        return self.folder / f"{name}.scratch"

    @contextmanager
    def scratch(self, name: str, if_taken: str) -> Iterator[Path]:
        """Hold the lock, with an empty folder that goes at the end. What a killed process left there goes first."""
        with self.holding(name, if_taken):
            shutil.rmtree(folder := self.scratch_folder(name), ignore_errors=True)
            try:
                folder.mkdir()
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)


class MemoryLocks(Locks):
    """The locks of a store that has no file, and that no other process can reach."""

    def __init__(self) -> None:
        self.folder = Path()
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
