"""Running SQL that cannot write, read other files or run away."""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import duckdb

from inherit_store.errors import QueryError

MAX_QUERY_CHARS = 100_000
MAX_RESULT_BYTES = 256 * 2**20

# Table functions are listed by name because some change the instance (`checkpoint`, `enable_logging`),
# and because DuckDB lets `read_blob` open the store's own file, which silently drops its lock.
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree", "pragma_table_info"}
_TABLE_FUNCTIONS |= {"duckdb_columns", "duckdb_tables", "duckdb_views", "duckdb_functions", "duckdb_types"}
# DuckDB reads a table name with a dot in it as a file's.
_NOT_A_FILE = re.compile(r"(_private\.|information_schema\.)?[^./\\]+", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The result of a query. Values are JSON data; iterating gives a dict for each row."""

    columns: list[str]
    rows: list[list[Any]]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows)

    def pairs(self) -> dict[Any, Any]:
        """Return a dict that maps each row's first value to its second."""
        return {row[0]: row[1] for row in self.rows}

    def __len__(self) -> int:
        return len(self.rows)


def select(
    cursor: duckdb.DuckDBPyConnection, sql: str, parameters: Sequence[Any], max_rows: int, timeout: float
) -> str:
    """Run a query and return its result as JSON text.

    No single guard is enough, so the query is inspected, run in a read-only transaction and timed, on top of the guards
    in `schema`.
    """
    timer = threading.Timer(timeout, cursor.interrupt)
    timer.daemon = True
    try:
        _inspect(cursor, sql)
        timer.start()
        cursor.execute("BEGIN TRANSACTION READ ONLY")
        result = cursor.sql(sql, params=list(parameters) or None)
        cells = ", ".join(f"#{number}" for number in range(1, len(result.columns) + 1))
        # Closed, because in an error's traceback an unfinished result would keep the file open.
        with closing(result.project(f"json_array({cells})")) as arrays:
            rows = _fetch(arrays, max_rows)
        return f'{{"columns":{json.dumps(_distinct(result.columns))},"rows":[{",".join(rows)}]}}'
    except duckdb.InterruptException:
        raise QueryError(f"the query was interrupted after {timeout:g} s: narrow it or raise --timeout") from None
    except (duckdb.Error, RecursionError) as error:
        raise QueryError(str(error).partition("\n\n")[0].replace("\n", " ")) from None
    finally:
        timer.cancel()
        if timer.is_alive():  # it must not interrupt a cursor that is being closed
            timer.join()


def _inspect(cursor: duckdb.DuckDBPyConnection, sql: str) -> None:
    if len(sql) > MAX_QUERY_CHARS:
        raise QueryError(f"a query has at most {MAX_QUERY_CHARS:,} characters")
    # This only parses, and gives a tree for nothing but SELECT.
    tree = json.loads(cursor.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()[0][0])
    if tree.get("error_type") == "parser":
        raise QueryError(tree["error_message"])
    if tree["error"] or len(tree["statements"]) != 1:
        raise QueryError("the store is read-only: give exactly one SELECT statement")
    for node in _nodes(tree):
        if node.get("type") == "TABLE_FUNCTION":
            if (name := node["function"].get("function_name", "").lower()) not in _TABLE_FUNCTIONS:
                raise QueryError(f"{name}() is not allowed: a query reads the store's views and nothing else")
        elif str(node.get("function_name")).lower() == "json_serialize_plan":  # it binds SQL of its own
            raise QueryError("json_serialize_plan() is not allowed: a query reads the views and nothing else")
        elif node.get("type") == "BASE_TABLE":
            name = ".".join(filter(None, [node["catalog_name"], node["schema_name"], node["table_name"]]))
            if not _NOT_A_FILE.fullmatch(name):
                raise QueryError(f"{name} is not a view: a query reads the store's views and nothing else")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    stack = [tree]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            yield item
            stack.extend(item.values())
        elif isinstance(item, list):
            stack.extend(item)


def _fetch(result: duckdb.DuckDBPyRelation, max_rows: int) -> list[str]:
    rows: list[str] = []
    size = 0
    while batch := result.fetchmany(256):
        rows += (row for (row,) in batch)
        size += sum(len(row) for (row,) in batch)
        if len(rows) > max_rows:
            raise QueryError(f"the result has more than {max_rows:,} rows: add a LIMIT or raise --max-rows")
        if size > MAX_RESULT_BYTES:
            raise QueryError(f"the result is over {MAX_RESULT_BYTES >> 20} MB: use `inherit-mas export store`")
    return rows


def _distinct(names: Sequence[str]) -> list[str]:
    """Number repeated column names, so that a row as a dict loses nothing."""
    distinct: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" if number else name for number in range(len(names)))
        distinct[next(option for option in numbered if option not in distinct)] = None
    return list(distinct)
