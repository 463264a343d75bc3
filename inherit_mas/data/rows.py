"""The one reader of a user's rows: a file of any usual format, a data frame, or a list."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel

from inherit_mas.core.errors import InputError, explain
from inherit_mas.data.files import parse_json, read_text
from inherit_mas.data.records import Record, first_bytes, read_values
from inherit_mas.data.table import Fit, column_key, read_csv, records_under

MAX_ROWS = 1_000_000
PLAIN = "task"
"""The column under which a row is kept that is only a text or a chat."""

_RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OTHER_SUFFIXES = (".numbers", ".gz", ".zip", ".bz2", ".xz", ".zst", ".arrow", ".feather", ".pkl", ".pdf", ".docx")
_IN_MEMORY = Path("rows")

_Values = Iterable[tuple[str, Any]]
"""Each with its place, such as "line 3"."""


@dataclass(frozen=True)
class Rows:
    """At least one record, with its columns named as the user named them."""

    path: Path
    """What messages call the rows."""
    records: list[Record]
    is_plain: bool = False
    """Whether the rows had no columns, each being a text or a chat."""


def read_rows(source: Any, fit: Fit) -> Rows:
    """The rows of a path, a data frame or any iterable. `fit` tells the header, sheet or list that is meant."""
    if not isinstance(source, str | os.PathLike):
        return _gathered(_IN_MEMORY, ((f"index {n}", value) for n, value in enumerate(_items(source))))
    path = Path(source).expanduser()
    if (suffix := path.suffix.lower()) in _OTHER_SUFFIXES:
        raise InputError(f"{path} is a {suffix} file; give CSV, TSV, JSON, JSON Lines, Excel or Parquet")
    if suffix in _RECORD_SUFFIXES:
        return _gathered(path, _json(path, fit) if suffix == ".json" else read_values(path))
    if suffix in _WORKBOOK_SUFFIXES:
        from inherit_mas.data.workbook import read_workbook

        (header, lines), unit = read_workbook(path, fit), "row"
    else:
        (header, lines), unit = read_csv(path, fit), "line"
    names = [cell.strip() for cell in header.cells]
    if not header.fit:  # the caller will list the columns, which says more than a fault further down would
        return Rows(path, [Record(path, f"{unit} {header.line}", dict.fromkeys(filter(None, names), ""))])
    needed = 2 if any(names[1:2]) else 0  # a line without any separator is a note or a total, and no row
    if not (records := _within_limit(path, records_under(header, names, lines, path, unit, needed))):
        raise InputError(f"{path} has a header and no tasks")
    return Rows(path, records)


def is_chat(value: object) -> bool:
    """Whether it is a list of chat messages."""
    return isinstance(value, list) and bool(value) and all(isinstance(m, Mapping) and "role" in m for m in value)


def as_fields(row: Any) -> dict[str, Any] | None:
    """The columns of a dict, or of a row of a library or a database. None for anything else."""
    if isinstance(row, BaseModel):
        row = row.model_dump()
    elif hasattr(row, "_asdict"):
        row = row._asdict()
    return {str(name): row[name] for name in row.keys()} if hasattr(row, "keys") else None  # noqa: SIM118


def _gathered(path: Path, values: _Values) -> Rows:
    kinds = set()

    def record(place: str, value: Any) -> Record:
        fields = as_fields(value)
        kinds.add(fields is None)
        if len(kinds) > 1 or (fields is None and not isinstance(value, str) and not is_chat(value)):
            raise InputError(f"{path}, {place}: rows must all be objects with named columns, or all be texts")
        return Record(path, place, {PLAIN: value} if fields is None else fields)

    if not (records := _within_limit(path, (record(*pair) for pair in values))):
        raise InputError(f"{path} is empty")
    return Rows(path, records, is_plain=kinds == {True})


def _within_limit(path: Path, records: Iterator[Record]) -> list[Record]:
    if len(first := list(islice(records, MAX_ROWS + 1))) > MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows; split it")
    return first


def _json(path: Path, fit: Fit) -> _Values:
    """A list, an object with one list of rows under a key, one row alone, or JSON Lines under the wrong suffix."""
    if not first_bytes(path).startswith(b"{"):
        return read_values(path)
    text = read_text(path)
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError:
        if text.lstrip().partition("\n")[0].rstrip().endswith("}"):
            return read_values(path)
        document = parse_json(text, path)
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict) and not is_chat(value)
    }
    fits = {key: fit({*map(column_key, rows[0])}) for key, rows in lists.items()}
    own, best = fit({*map(column_key, document)}), max(fits.values(), default=0)
    if lists and (best > own or best == own <= 1):
        keys = [key for key in lists if fits[key] == best]
        if len(keys) > 1:
            raise InputError(f"{path} has lists of rows under {', '.join(map(repr, keys))}: keep only one of them")
        return ((f"record {number}", value) for number, value in enumerate(lists[keys[0]], 1))
    if document and all(isinstance(value, list | dict) and not is_chat(value) for value in document.values()):
        raise InputError(f'{path} holds no list of rows: save one object for each row, as orient="records" does')
    return [("record 1", document)]


def _items(source: Any) -> Iterable[Any]:
    if isinstance(source, Mapping | bytes):
        raise InputError("rows must be a list with a text or a dict for each row, a data frame or a file's path")
    if isinstance(source, list | tuple):
        return source
    import narwhals

    if any(getattr(getattr(source, "index", None), "names", ())) and hasattr(source, "columns"):
        source = source.reset_index(drop=any(name in source.columns for name in source.index.names))  # pandas
    try:
        frame = narwhals.from_native(source, pass_through=True)
        if isinstance(frame, narwhals.LazyFrame):
            frame = frame.collect()
    except Exception as error:
        raise InputError(f"rows: the data frame cannot be read: {' '.join(explain(error).split())}") from None
    if isinstance(frame, narwhals.DataFrame):
        return frame.iter_rows(named=True)
    if not isinstance(source, Iterable):
        raise InputError(f"rows must be a list, a data frame or a file's path, not {type(source).__name__}")
    return source
