"""`sql`."""

import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from inherit_mas.cli.options import DEFAULT_STORE, Json, StoreFile, open_store
from inherit_mas.cli.terminal import cell, complain, one_line, print_json, print_table

_TABLE_ROWS = 1000
_CELL_CHARS = 300


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def sql(
    query: Annotated[str, Argument(help='One SELECT over the views. "SHOW TABLES" lists them.')],
    form: Annotated[Format, Option("--format", case_sensitive=False, help="How to print the result.")] = Format.table,
    max_rows: Annotated[int, Option(metavar="N", min=1, help="Fail if the result has more than N rows.")] = 100_000,
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.01, max=86_400, help="Stop the query after this many seconds.")
    ] = 10,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Run a SQL query on the store. It can only read, and it works while a run is going."""
    from inherit_mas.report.export import as_csv

    with open_store(store) as opened:
        result = opened.sql(query, max_rows=max_rows, timeout=timeout)
    if json or form is Format.json:
        print_json(list(result))
    elif form is Format.csv:
        sys.stdout.write(as_csv(result))
    else:
        print_table(
            result.columns, ([one_line(cell(v), _CELL_CHARS) for v in row] for row in result.rows[:_TABLE_ROWS])
        )
        if len(result) > _TABLE_ROWS:
            complain(f"{_TABLE_ROWS:,} of {len(result):,} rows shown. --format csv or json gives them all.")
