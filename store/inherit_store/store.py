"""A store, as its users see it."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from inherit_store.errors import QueryError, StoreError
from inherit_store.link import Link, MemoryLink
from inherit_store.queries import Table
from inherit_store.schema import MEMORY

MAX_ROWS = 100_000
EVERY_ROW = 10**9
TIMEOUT = 30.0
LONG_TIMEOUT = 3600
"""Seconds for a query that reads a whole table, as a check or a merge does."""


def locate(path: str | os.PathLike[str]) -> Path:
    """The absolute path of a store, which need not exist. Raises StoreError if no store could be there."""
    try:
        found = Path(path).expanduser().resolve()
        str(found).encode()  # DuckDB takes only UTF-8
        with suppress(FileNotFoundError):
            found.stat()
    except (OSError, RuntimeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StoreError(f"cannot use {str(path)[:200]!r} as a store: {reason}") from error
    if "?" in str(found):  # DuckDB takes the rest for a URL's query, and misplaces its log
        raise StoreError(f"a store's path cannot hold a question mark, as {found} does: use --store")
    return found


class Store:
    """An open store: the DuckDB file that holds runs, candidates and every call.

    Any number of threads and processes may have it open at once, and it survives a fork.

    Args:
        path: The DuckDB file, or ":memory:" for a new store in memory, which is lost when it is closed.
        create: Make the store if there is none.

    Raises:
        StoreError: There is no store at `path`, or it cannot be opened.

    Example:
        with Store("inherit.duckdb") as store:
            runs = list(store.sql("SELECT run_id FROM runs"))
    """

    def __init__(self, path: str | os.PathLike[str] = "inherit.duckdb", *, create: bool = False) -> None:
        self.path = MEMORY if str(path) == str(MEMORY) else locate(path)
        if not (in_memory(self) or self.path.is_file()) and (self.path.exists() or not create):
            raise StoreError(f"there is no store at {path}: `inherit-mas run` makes one, --store names one")
        self._link = MemoryLink() if in_memory(self) else Link(self.path)
        """For this package alone: it writes, and reads the private tables."""

    def sql(
        self, query: str, parameters: Sequence[Any] = (), *, max_rows: int = MAX_ROWS, timeout: float = TIMEOUT
    ) -> Table:
        """Run one SELECT statement over the store's SQL views.

        Args:
            query: The statement, with `?` for each parameter.
            parameters: The values of those parameters.
            max_rows: The most rows that the result may have. A larger result is an error.
            timeout: Seconds until the query is interrupted.

        Returns:
            The result. Iterating over it gives a dict for each row.

        Raises:
            QueryError: The query is wrong, is not a SELECT, or ran past a limit.

        Example:
            store.sql("SELECT task_id, score FROM results WHERE run_id = ?", [run_id]).pairs()
        """
        try:
            json.dumps([query, parameters], ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError:
            raise QueryError("the query holds bytes that are not UTF-8") from None
        return Table(**json.loads(self._link.request("query", query, parameters, max_rows, timeout)))

    def close(self) -> None:
        """Stop using the store. The process's last user waits for the queries under way, and closes the file."""
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def in_memory(store: Store) -> bool:
    """Whether the store leaves no file."""
    return store.path == MEMORY
