"""The SQL box: its starter queries, and a query's result."""

import json
from importlib.resources import files
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.report.export import as_csv
from inherit_mas.report.plain import plain
from inherit_mas.report.viewer.scope import Row
from inherit_store import QueryError, Store, Table

QUERY_SECONDS = 10
SHOWN_ROWS = 500
CELL_CHARS = 1000

_ADVICE = {
    "narrow it or raise --timeout": "narrow it with WHERE or LIMIT",
    "add a LIMIT or raise --max-rows": "add a LIMIT, or sum the rows up with GROUP BY",
    "use `inherit-mas export store`": "select fewer rows or columns",
}
"""The store's advice is for the command line. This is the page's in its place."""


def starters() -> Row:
    blocks = files("inherit_mas.report").joinpath("queries.sql").read_text("utf-8").strip().split("\n\n")
    titled = (block.split("\n", 1) for block in blocks)
    return {"starters": [{"title": title.removeprefix("-- "), "query": query} for title, query in titled]}


def result(store: Store, query: str, *, with_csv: bool = False) -> Row:
    """Run a query, and return its first rows as text, since JavaScript would round large integers.

    The `csv` has all the rows, with the same values.
    """
    table = _run(store, query)
    shown = table.rows[:SHOWN_ROWS]
    return {
        "columns": table.columns,
        "numeric": [any(type(row[at]) in (int, float) for row in shown) for at in range(len(table.columns))],
        "rows": [list(map(_cell, row)) for row in shown],
        "total": len(table),
        "csv": as_csv(table) if with_csv else None,
    }


def _run(store: Store, query: str) -> Table:
    try:
        return store.sql(query, timeout=QUERY_SECONDS)
    except QueryError as error:
        message = str(error)
        for theirs, ours in _ADVICE.items():
            message = message.replace(theirs, ours)
        raise InputError(message) from error


def _cell(value: Any) -> str | None:
    if value is None:
        return None
    text = plain(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return text if len(text) <= CELL_CHARS else f"{text[:CELL_CHARS]}…"
