"""A query's result as CSV that a spreadsheet will not execute."""

import csv
import io
import json
from typing import Any

from inherit_mas.report.plain import plain
from inherit_store import Table


def as_csv(table: Table) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_cell, row) for row in [table.columns, *table.rows])
    return out.getvalue()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return plain(json.dumps(value, ensure_ascii=False))
    return plain(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)
