"""A digest of tool results, for the judge and for nodes that read another's report.

Most of the saving loses nothing: rows go under one header, and what repeats is said once. An output may rest
on a count, a comparison or an absence, so every row and every short cell stays. Long text is cut only where
the output picked some rows of a result and this row shares no telling word with the output or the task.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.text import cut, well_formed
from inherit_mas.core.tool import Observation

LONG_CELL_CHARS = 100
KEPT_CELL_CHARS = 40
MAX_CHARS = 60_000
"""The usual room for a digest. Past it, only rows that share a word with the output are added."""

_WORD = re.compile(r"\w+(?:[.@+-]\w+)*")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")

_Row = tuple[str, ...]


@dataclass(frozen=True)
class _Result:
    """A table, or without columns, lines of text."""

    columns: _Row
    rows: Sequence[_Row]
    note: str = ""
    """What the tool said beside the table, such as that there are more rows."""


def digest_observations(task: str, output: Any, observations: Sequence[Observation], room: int = MAX_CHARS) -> str:
    """Write the tool results as one compact text, which shows each once and marks every cut."""
    calls: dict[str, dict[str, None]] = defaultdict(dict)
    for seen in observations:
        calls[seen.result][seen.call] = None
    results = [_parse(text) for text in calls]
    data = output.model_dump(mode="json") if isinstance(output, BaseModel) else output
    empty_plan = isinstance(data, dict) and data.get("actions") == []
    used = _words(*(text for _, text in leaves(data)))
    asked = {word for word in _words(task) if len(word) > 3}
    whole = {row for result in results for row in (result.rows if empty_plan else _relied_on(result, used, asked))}
    writer = _Writer(results, whole, used, room)
    for same_calls, result in zip(calls.values(), results, strict=True):
        writer.add("; ".join(same_calls), result)
    return well_formed("\n".join(writer.lines))


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """The strings and numbers in JSON data, each with the name of the field that holds it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, name)
    elif value is not None and not isinstance(value, bool):
        yield name, str(value)


def unescaped(text: str) -> str:
    """Replace each escaped line break or tab with a space, or its letter would join the next word."""
    return re.sub(r"\\[nrt]", " ", text)


def shortened(cell: str) -> str:
    return cut(cell, KEPT_CELL_CHARS) if len(cell) > LONG_CELL_CHARS else cell


def _words(*texts: str) -> set[str]:
    return set(_WORD.findall(unescaped(" ".join(texts)).lower()))


def _relied_on(result: _Result, used: set[str], asked: set[str]) -> Sequence[_Row]:
    """Return the rows that the output may rest on: all, unless it singles some out.

    A word that every row has singles out none.
    """
    words = {row: _words(*row) for row in result.rows}
    common = set.intersection(*words.values()) if words else set()
    picked = used - common
    if all(picked.isdisjoint(row_words) for row_words in words.values()):
        return result.rows
    telling = picked | (asked - common)
    return [row for row in result.rows if not telling.isdisjoint(words[row])]


def _parse(text: str) -> _Result:
    with suppress(ValueError, RecursionError):
        if result := _compacted(json.loads(text)):
            return result
    return _Result((), [(line,) for line in text.split("\n")])


def _compacted(value: Any) -> _Result | None:
    """Return a shorter form of a list of like objects, of columns with rows, or of numbers by day. Else None."""
    match value:
        case [dict() as first, *_] if first and all(
            isinstance(row, dict) and row.keys() == first.keys() for row in value
        ):
            return _table(list(first), [[row[name] for name in first] for row in value])
        case {"columns": [_, *_] as columns, "rows": [_, *_] as rows, **rest} if rest.keys() <= {"note"} and all(
            isinstance(row, list) and len(row) == len(columns) for row in rows
        ):
            return replace(_table(columns, rows), note=str(rest.get("note", "")))
        case dict() if value and all(_DAY.fullmatch(k) and isinstance(v, int | float) for k, v in value.items()):
            months = groupby(value, lambda day: day[:7])
            series = (f"{month} by day: {' '.join(f'{d[8:]}={value[d]}' for d in days)}" for month, days in months)
            return _Result((), [("\n".join(series),)])
    return None


def _table(columns: list[Any], rows: list[list[Any]]) -> _Result:
    def cell(value: Any) -> str:
        plain = isinstance(value, str) and "|" not in value and "\n" not in value
        return value if plain else json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    return _Result(tuple(map(cell, columns)), [tuple(map(cell, row)) for row in rows])


class _Writer:
    """Writes the lines of a digest, and remembers the rows that it has shown."""

    def __init__(self, results: Sequence[_Result], whole: set[_Row], used: set[str], room: int) -> None:
        self.lines: list[str] = []
        self._whole, self._used = whole, used
        self._room = room
        self._shown: set[tuple[_Row, _Row]] = set()
        distinct = {(result.columns, row) for result in results if result.columns for row in result.rows}
        self._first_cells = Counter(row[0] for _, row in distinct)

    def add(self, calls: str, result: _Result) -> None:
        columns, rows = result.columns, result.rows
        any_new = not all(self._is_above(columns, row) for row in rows)
        # What all the rows agree on is said once. The first cell stays, since it names the row.
        agreed = (i for i in range(1, len(columns)) if len({row[i] for row in rows}) == 1)
        same = set(agreed if any_new and len(rows) > 1 else ())
        varying = [i for i in range(len(columns) or 1) if i not in same]
        body = []
        for row in rows:
            if self._room < 0 and self._used.isdisjoint(_words(*row)):
                continue
            if self._is_above(columns, row):
                body.append(f"{row[0]} as above")
            else:
                body.append("|".join(row[i] if row in self._whole else shortened(row[i]) for i in varying))
                self._shown.add((columns, row))
            self._room -= len(body[-1]) + 1
        if left_out := len(rows) - len(body):
            body.append(f"[cut: {left_out} of {len(rows)} {'rows' if columns else 'lines'}, for lack of room]")
        if columns:
            heading = f"{len(rows)} row{'s' * (len(rows) > 1)}"
            if same:
                heading += ", all with " + ", ".join(f"{columns[i]}={rows[0][i]}" for i in sorted(same))
            body[:0] = [heading, "|".join(columns[i] for i in varying)] if any_new else [heading]
        self.lines.append(f"{calls} -> " + "\n".join([*body, *([f"({result.note})"] if result.note else [])]))

    def _is_above(self, columns: _Row, row: _Row) -> bool:
        """Whether the row has been shown, and its first cell is enough to find it."""
        return len(columns) > 1 and (columns, row) in self._shown and self._first_cells[row[0]] == 1
