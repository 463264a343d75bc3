"""Rows under a header, from CSV as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from inherit_mas.core.errors import InputError
from inherit_mas.data.files import MAX_FILE_BYTES, read_text
from inherit_mas.data.records import Record

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30

Lines = Iterable[tuple[int, list[str]]]
"""The rows that are not empty, each with its number."""
Fit = Callable[[set[str]], int]
"""How sure it is that a row with these column keys is the header. At 1, a row of data could have them by chance."""


class Header(NamedTuple):
    """A row that may be a table's header. Of two, the one with the higher rank is."""

    rank: tuple[int, ...]
    line: int
    cells: list[str]

    @property
    def fit(self) -> int:
        return self.rank[0]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name in lower case with underscores, so that "Due Date" and `due_date` are the same."""
    return re.sub(r"[\s_-]+", "_", normalize("NFC", name).strip().lower())


def read_table(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> Iterator[Record]:
    """The rows under the header that has the `required` columns, each cell as the text it holds.

    Columns are named by their keys. `aliases` maps other keys of a column to the one wanted. A header with nothing
    under it is a table of no rows.
    """
    wanted = aliases or {}
    header, lines = read_csv(path, lambda keys: 2 * len({*required} & {wanted.get(key, key) for key in keys}))
    names = [wanted.get(key, key) for key in map(column_key, header.cells)]
    if missing := [name for name in required if name not in names]:
        raise InputError(f"{path} has no column {', '.join(missing)}; its header needs {', '.join(required)}")
    needed = max(map(names.index, required), default=0) + 1
    return records_under(header, names, lines, path, "line", needed)


def read_csv(path: Path, fit: Fit) -> tuple[Header, Lines]:
    """The header, under the separator that suits it best, and every row."""
    if not (text := read_text(path)).strip():
        raise InputError(f"{path} is empty")
    # The module's limit on a cell is 131,072 characters, and can only be raised for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    separators = declared[1] if declared else "\t" * (path.suffix.lower() == ".tsv") + SEPARATORS
    headers = {mark: find_header(_readable_lines(path, text, mark), fit) for mark in separators}
    separator, header = max(headers.items(), key=lambda pair: pair[1].rank)
    # Spaces after separators are padding only if the header is typed that way too.
    padded = f"{separator} " in text.split("\n", header.line)[header.line - 1]
    lines = _lines(path, text, separator, padded=padded)
    return header, _no_wider_than(header, _tabbed(lines, text, header) if separator == "\t" else lines, path, separator)


def find_header(lines: Lines, fit: Fit) -> Header:
    """The row that fits best or, if none fits, the first that has several cells.

    A title may fit too, so the widest wins a tie. A row that fits only by chance must be wider than all above it.
    """
    best, widest = Header((0,), 1, []), 0
    for line, cells in islice(lines, HEADER_WITHIN_ROWS):
        keys = list(filter(None, map(column_key, cells)))
        sure = fit({*keys})
        if sure == 1 and len(keys) <= widest:
            sure = 0
        best = max(best, Header((sure, len(keys) if sure else min(len(keys), 2), -line, len(keys)), line, cells))
        widest = max(widest, len(keys))
    return best


def records_under(
    header: Header, names: Sequence[str], lines: Lines, path: Path, unit: str, needed: int = 0
) -> Iterator[Record]:
    """The rows after the header, each with at least `needed` cells. A column without a name is left out."""
    if twice := [key for key, count in Counter(map(column_key, names)).items() if key and count > 1]:
        raise InputError(f"{path}, {unit} {header.line}: two columns are named {twice[0]}; rename one")
    header_cells = None
    for line, cells in lines:
        if line == header.line:
            header_cells = cells
        if line <= header.line or cells == header_cells:
            continue
        if len(cells) < needed:
            raise InputError(f"{path}, {unit} {line}: the row ends before the column {names[needed - 1]}")
        fields = {name: cell for name, cell in zip_longest(names, cells, fillvalue="") if name}
        yield Record(path, f"{unit} {line}", fields)


def _tabbed(quoted: Lines, text: str, header: Header) -> Lines:
    """Many programs write tabs and never quote. If the quotes do not pair up and every line is whole, they are text."""
    try:
        return list(quoted)
    except InputError:
        lines = [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        if any(len(cells) != len(header.cells) for number, cells in lines if number > header.line):
            raise
        return lines


def _no_wider_than(header: Header, lines: Lines, path: Path, separator: str) -> Lines:
    width = len(header.cells)
    for line, cells in lines:
        if line > header.line and any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {width} columns; "
                f"put a cell that holds {separator!r} in double quotes"
            )
        yield line, cells


def _readable_lines(path: Path, text: str, separator: str) -> Lines:
    with suppress(InputError):  # under the wrong separator, quotes seem misplaced
        yield from _lines(path, text, separator, padded=True)


def _lines(path: Path, text: str, separator: str, *, padded: bool) -> Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV ({error}); check its double quotes") from None
