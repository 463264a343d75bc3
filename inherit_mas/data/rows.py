"""The one reader of a user's rows: a file of any usual format, a data frame, or a list."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.logs import log
from inherit_mas.data import files
from inherit_mas.data.columns import ColumnChoice
from inherit_mas.data.json_rows import is_chat, read_json_rows
from inherit_mas.data.records import PARQUET, Record, as_float32, read_parquet
from inherit_mas.data.table import Header, Lines, read_csv, records_under, within_limit

PLAIN = "task"
"""The column under which a row is kept that is only a text or a chat."""

_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".7z", ".zst")
_OTHER_SUFFIXES = (".numbers", ".arrow", ".feather", ".pkl", ".pdf", ".docx")
_IN_MEMORY = Path("rows")


@dataclass(frozen=True)
class Rows:
    """A user's rows as records, of which there is at least one. The columns keep the user's names."""

    path: Path
    """What messages call the rows."""
    records: list[Record]
    is_plain: bool = False
    """Whether the rows had no columns, each being a text or a chat."""
    is_text: bool = False
    """Whether every cell is text, as in a table, whatever it stands for."""


def read_rows(source: Any, choice: ColumnChoice) -> Rows:
    """The rows of a path, a data frame or any iterable. `choice` tells the header, sheet or list that is meant."""
    if not isinstance(source, str | os.PathLike):
        return _gathered(_IN_MEMORY, ((f"index {n}", value) for n, value in enumerate(_items(source))))
    path = Path(source).expanduser()
    suffix = (Path(path.stem) if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()
    if suffix in _ARCHIVE_SUFFIXES:
        raise InputError(f"{path} is a {suffix} file; unpack it, and name the file of rows that it holds")
    if suffix in _OTHER_SUFFIXES:
        raise InputError(f"{path} is a {suffix} file; give CSV, TSV, JSON, JSON Lines, Excel or Parquet")
    data, has_sheets = files.read_bytes(path), False
    if suffix in _WORKBOOK_SUFFIXES:
        from inherit_mas.data.workbook import read_workbook

        rows, has_sheets = _table_rows(path, *read_workbook(path, data, choice), "row", choice), True
    elif data.startswith(PARQUET):
        rows = _gathered(path, _within_size(path, read_parquet(path)))
    else:
        remedy = choice.or_else(f"name its encoding, as in {choice.flag('encoding', 'cp1252')} or utf-16")
        text = files.decoded(data, path, choice.encoding, remedy)
        if suffix in _JSON_SUFFIXES or (not suffix and text.startswith(("{", "["))):
            values, has_sheets = read_json_rows(path, text, choice)
            rows = _gathered(path, values)
        else:
            rows = _table_rows(path, *read_csv(path, text, choice.fit, choice), "line", choice)
    if choice.sheet and not has_sheets:
        log().warning(f"{path} has no sheets or splits, so {choice.flag('sheet')} is ignored and all its rows are read")
    return rows


def _table_rows(path: Path, header: Header, lines: Lines, unit: str, choice: ColumnChoice) -> Rows:
    names = [cell.strip() for cell in header.cells]
    if not header.fit:  # the caller will list the columns, which says more than a fault further down would
        return Rows(path, [Record(path, f"{unit} {header.line}", dict.fromkeys(filter(None, names), ""))])
    if choice.positions and header.line:
        log().warning(f"{path}: {unit} {header.line} has the numbers that were named, so it is taken as the header")
    needed = 2 if any(names[1:2]) else 0  # a line without any separator is a note or a total, and no row
    if not (records := within_limit(path, records_under(header, names, lines, path, unit, needed))):
        raise InputError(f"{path} has a header and no tasks")
    return Rows(path, records, is_text=True)


def _within_size(path: Path, rows: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Yield Parquet rows until their texts pass the size limit. The file is compressed, so its own size cannot tell."""
    size = 0
    for place, fields in rows:
        size += sum(len(cell) for cell in fields.values() if isinstance(cell, str | bytes))
        if size > files.MAX_FILE_BYTES:
            raise InputError(f"{path} holds more than the limit of {files.MAX_FILE_BYTES:,} bytes; split it")
        yield place, fields


def as_fields(row: Any) -> dict[str, Any] | None:
    """The columns of a dict, or of a row of a library or a database. A list's are numbered from 1.

    A text, a chat or a single value has none.
    """
    if isinstance(row, BaseModel):
        row = row.model_dump()
    elif hasattr(row, "_asdict"):
        row = row._asdict()
    elif isinstance(row, list | tuple) and not is_chat(row):
        row = dict(enumerate(row, 1))
    return {str(name): row[name] for name in row.keys()} if hasattr(row, "keys") else None  # noqa: SIM118


def _gathered(path: Path, values: Iterable[tuple[str, Any]]) -> Rows:
    kinds = set()

    def record(place: str, value: Any) -> Record:
        fields = as_fields(value)
        kinds.add(fields is None)
        if len(kinds) > 1 or (fields is None and not isinstance(value, str) and not is_chat(value)):
            raise InputError(f"{path}, {place}: rows must all be objects or lists, or all be texts")
        return Record(path, place, {PLAIN: value} if fields is None else fields)

    if not (records := within_limit(path, (record(*pair) for pair in values))):
        raise InputError(f"{path} is empty")
    return Rows(path, records, is_plain=kinds == {True})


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
        narrow = [name for name, kind in frame.schema.items() if "Float32" in str(kind)]
        return (row | {name: as_float32(row[name]) for name in narrow} for row in frame.iter_rows(named=True))
    if not isinstance(source, Iterable):
        raise InputError(f"rows must be a list, a data frame or a file's path, not {type(source).__name__}")
    return source
