"""The engine's typed access to a store's private tables."""

from contextlib import AbstractContextManager

from inherit_store.store import EVERY_ROW, Store
from inherit_store.tables import Quirk


class Records:
    """Reads and writes a store's rows. It is for the engine alone, and no part of the public API."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def claim(self, name: str, if_taken: str) -> AbstractContextManager[None]:
        """Be the only one at work on a run or a plan, or raise StoreError with the message `if_taken`."""
        return self._store._link.claim(name, if_taken)

    def refused_features(self) -> list[Quirk]:
        return [Quirk.model_construct(**row) for row in self._store.sql("FROM _private.quirk", max_rows=EVERY_ROW)]
