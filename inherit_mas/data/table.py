"""Rows from CSV, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from inherit_mas.core.errors import InputError
from inherit_mas.data.files import MAX_FILE_BYTES, read_text
from inherit_mas.data.records import Record

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30


class _Header(NamedTuple):
    separator: str
    line: int
    names: list[str]


def read_table(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> Iterator[Record]:
    """The rows under the header that has the `required` columns, each cell as the text it holds.

    Columns are named in lower case with underscores, so "Due Date" is `due_date`. `aliases` maps other
    names of a column to the one wanted. A header with nothing under it is a table of no rows.
    """
    text = read_text(path)
    # The module's limit on a cell is 131,072 characters, and can only be raised for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    header = _find_header(path, text, required, aliases or {})
    names = header.names
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f"{path}, line {header.line}: two columns are named {twice}; rename one")
    # Spaces after separators are padding only if the header is typed that way too.
    padded = f"{header.separator} " in text.split("\n", header.line)[header.line - 1]
    needed = max(map(names.index, required), default=0) + 1
    header_cells = None
    for line, cells in _rows(path, text, header.separator, padded=padded):
        if line == header.line:
            header_cells = cells
        if line <= header.line or cells == header_cells:
            continue
        if len(cells) < needed:
            raise InputError(f"{path}, line {line}: the row ends before the column {names[needed - 1]}")
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(names)} columns; "
                f"put a cell that holds {header.separator!r} in double quotes"
            )
        fields = {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}
        yield Record(path, f"line {line}", fields)


def _find_header(path: Path, text: str, required: Sequence[str], aliases: Mapping[str, str]) -> _Header:
    """The row with the most required names. A title may be such a name too, so the widest wins a tie."""
    if not text.strip():
        raise InputError(f"{path} is empty")
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    rows = []
    for separator in declared[1] if declared else SEPARATORS:
        with suppress(InputError):  # under the wrong separator, quotes seem misplaced
            for line, cells in islice(_rows(path, text, separator, padded=True), HEADER_WITHIN_ROWS):
                names = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
                rows.append(_Header(separator, line, [aliases.get(name, name) for name in names]))
    header = max(
        rows,
        key=lambda row: (len({*required} & {*row.names}), sum(map(bool, row.names)), -row.line),
        default=_Header(",", 1, []),
    )
    if missing := [name for name in required if name not in header.names]:
        raise InputError(f"{path} has no column {', '.join(missing)}; its header needs {', '.join(required)}")
    return header


def _rows(path: Path, text: str, separator: str, *, padded: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line it starts on."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV ({error}); check its double quotes") from None
