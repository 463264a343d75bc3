"""A store, as its users see it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from inherit_store.errors import QueryError, StoreError
from inherit_store.link import Link
from inherit_store.queries import Table

MAX_ROWS = 100_000
EVERY_ROW = 10**9
TIMEOUT = 30.0


class Store:
    """An open store. Any number of threads and processes may have it open at once."""

    def __init__(self, path: str | os.PathLike[str] = "inherit.duckdb", *, create: bool = False) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.is_file() and (self.path.exists() or not create):
            raise StoreError(f"there is no store at {path}: `inherit-mas run` makes one, --store names one")
        if "?" in str(self.path):  # DuckDB takes the rest for a URL's query, and misplaces its log
            raise StoreError(f"a store's path cannot hold a question mark, as {self.path} does: use --store")
        self._link = Link(self.path)
        """For the engine alone: it writes, and reads the private tables."""

    def sql(
        self, query: str, parameters: Sequence[Any] = (), *, max_rows: int = MAX_ROWS, timeout: float = TIMEOUT
    ) -> Table:
        """Run one SELECT over the views, with `?` for each parameter."""
        try:
            json.dumps([query, parameters], ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError:
            raise QueryError("the query holds bytes that are not UTF-8") from None
        return Table(**json.loads(self._link.request("query", query, parameters, max_rows, timeout)))

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
