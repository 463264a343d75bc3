"""Rows from JSON and JSON Lines, in the layouts that data sets come in."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.data.columns import ColumnChoice, column_key, is_squad
from inherit_mas.data.files import lines_of, parse_json
from inherit_mas.data.table import HEADER_WITHIN_ROWS, within_limit

MAX_LEVELS = 3
"""Of lists of rows inside other rows. SQuAD has two."""

Values = list[tuple[str, Any]]
"""Rows, each with its place, such as "line 3"."""


def read_json_rows(path: Path, text: str, choice: ColumnChoice) -> tuple[Values, bool]:
    """Read the rows of a JSON text, and say whether they were under a key, which the user can choose like a sheet."""
    lines = ((number, line.rstrip()) for number, line in enumerate(lines_of(text), 1) if line.strip())
    start = list(islice(lines, 2))
    if not start:
        return [], False
    # The content tells JSON Lines from JSON, since either is found under the other's suffix.
    if len(start) == 2 and start[0][1][-1] in '}]"' and start[1][1].lstrip()[0] not in ",]}":
        values = ((f"line {number}", parse_json(line, path, number, _loads)) for number, line in chain(start, lines))
        return _unnested(within_limit(path, values), choice), False
    document = parse_json(text, path, loads=_loads)
    if isinstance(document, list) and not is_chat(document):
        return _unnested(_numbered(within_limit(path, document)), choice), False
    alone = [(f"line {start[0][0]}", document)]
    if not isinstance(document, dict) or (
        ".json" not in map(str.lower, path.suffixes) and choice.has_input(_keys(alone))
    ):
        return alone, False
    sheets = {key: _unnested(rows, choice) for key, value in document.items() if (rows := _rows_in(value))}
    keys, own = {key: _keys(rows) for key, rows in sheets.items()}, _keys(alone)
    if not any(map(choice.has_input, keys.values())) and (inner := _unnested(alone, choice)) is not alone:
        return inner, False
    best = max(map(choice.fit, keys.values()), default=0)
    if sheets and (choice.sheet or best > choice.fit(own) or best == choice.fit(own) <= 1):
        return sheets[choice.choose_sheet(keys, path)], True
    if (rows := _rows_in(document)) and not choice.has_input(own):
        return rows, False
    if document and all(isinstance(value, list | dict) and not is_chat(value) for value in document.values()):
        raise InputError(f'{path} holds no list of rows: save one object for each row, as orient="records" does')
    return alone, False


def is_chat(value: object) -> bool:
    """Whether it is a list of chat messages, with OpenAI's `role` and `content` or ShareGPT's `from` and `value`."""
    if not isinstance(value, list) or not all(isinstance(message, Mapping) for message in value):
        return False
    if all(message.get("from") in ("system", "human", "gpt") and "value" in message for message in value):
        return bool(value)
    return all("role" in message for message in value) and any("content" in message for message in value)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((twice, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {twice[:40]!r} twice")
    return fields


# Not orjson, which rounds a long integer, refuses the NaN of a missing value, and keeps one of two rows with one key.
_loads = json.JSONDecoder(object_pairs_hook=_unique).decode


def _numbered(rows: list[Any]) -> Values:
    return [(f"record {number}", row) for number, row in enumerate(rows, 1)]


def _rows_in(value: Any) -> Values:
    """The rows of a list, or of an object that holds each under its id. Any other value has none."""
    if isinstance(value, list) and value and isinstance(value[0], dict | list) and not is_chat(value):
        return _numbered(value)
    if not isinstance(value, dict) or not all(isinstance(row, dict) for row in value.values()):
        return []
    if all(name.isdigit() for row in value.values() for name in row):  # these are columns, by the number of the row
        return []
    return [
        (f"key {key[:40]!r}", row if "id" in map(column_key, row) else {"id": key} | row) for key, row in value.items()
    ]


def _keys(rows: Values) -> set[str]:
    """The keys of the first rows' columns."""
    first = [row for _, row in rows[:HEADER_WITHIN_ROWS]]
    named = {column_key(name) for row in first if isinstance(row, dict) for name in row}
    return named | {str(number + 1) for row in first if isinstance(row, list) for number in range(len(row))}


def _unnested(rows: Values, choice: ColumnChoice, levels: int = MAX_LEVELS) -> Values:
    """The rows themselves or, if the input is only found in a list inside them, the rows of that list."""
    if not levels or choice.has_input(_keys(rows)) or not all(isinstance(row, dict) for _, row in rows):
        return rows
    first = [row for _, row in rows[:HEADER_WITHIN_ROWS]]
    lists = dict.fromkeys(name for row in first for name, value in row.items() if isinstance(value, list))
    inner = (_unnested(list(_inner_rows(rows, name)), choice, levels - 1) for name in lists)
    # A usual name alone is too little to go by: `text` may be one of a question's passages.
    found = [rows for rows in inner if (choice.has_input if choice.inputs else is_squad)(_keys(rows))]
    return found[0] if len(found) == 1 else rows


def _inner_rows(rows: Values, name: str) -> Iterator[tuple[str, Any]]:
    """The objects in each row's list `name`, with the row's other columns. A row without such a list stays one."""
    for place, row in rows:
        outer, inner = {key: value for key, value in row.items() if key != name}, row.get(name)
        if isinstance(inner, list) and all(isinstance(item, dict) for item in inner):
            yield from ((f"{place}.{number}", outer | item) for number, item in enumerate(inner, 1))
        else:
            yield place, outer
