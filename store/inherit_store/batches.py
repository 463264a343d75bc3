"""The limits on what is written at once, and on what a row may hold."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

Record = dict[str, Any]
Batch = list[tuple[str, Record]]
"""Rows, each with the name of its table."""

BATCH_BYTES = 4 * 2**20
MAX_BYTES = 32 * 2**20
"""DuckDB needs several times a statement's size in memory, so a larger row might never reach its table."""
MAX_TOKENS = 10**9
"""No call has more, and no sum of such counts overflows."""

_COUNTS = ("prompt_tokens", "completion_tokens", "cached_tokens", "reasoning_tokens")
_FITS: dict[str, Callable[[Any], object]] = {
    "VARCHAR": lambda value: isinstance(value, str),
    "INTEGER": lambda value: type(value) is int and abs(value) < 2**31,
    "BIGINT": lambda value: type(value) is int and abs(value) < 2**63,
    "DOUBLE": lambda value: type(value) in (int, float),
    "BOOLEAN": lambda value: isinstance(value, bool),
    "TIMESTAMP": datetime.fromisoformat,
}


def batches(rows: Iterable[tuple[str, Record]]) -> Iterator[Batch]:
    """The rows in order, in batches of about BATCH_BYTES. A row that is larger is a batch of its own."""
    batch: Batch = []
    total = 0
    for table, row in rows:
        size = 20 * len(row) + sum([len(value) for value in row.values() if type(value) is str])
        if batch and total + size > BATCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append((table, row))
        total += size
    if batch:
        yield batch


def fits(row: Record, required: dict[str, str]) -> bool:
    """Whether each required column, given with its type, has a value of that type."""
    try:
        return all(_FITS[kind](row.get(name)) for name, kind in required.items())
    except (TypeError, ValueError):
        return False


def bounded(usage: Record) -> Record:
    """A call's columns, with an absurd token count moved into range and marked as an estimate."""
    absurd = [name for name in _COUNTS if not 0 <= usage[name] <= MAX_TOKENS]
    if not absurd:
        return usage
    return usage | {name: 0 if usage[name] < 0 else MAX_TOKENS for name in absurd} | {"estimated": True}
