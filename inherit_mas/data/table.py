"""Rows under a header, from CSV as spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple, TypeVar

from inherit_mas.core.errors import InputError
from inherit_mas.core.logs import log
from inherit_mas.data.columns import QUOTES, ColumnChoice, column_key
from inherit_mas.data.files import MAX_FILE_BYTES, lines_of, read_text
from inherit_mas.data.records import Record

MAX_ROWS = 1_000_000
SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30

_OFTEN_UNQUOTED = "\t|"
"""Many programs write these separators and quote nothing."""

Row = TypeVar("Row")
Lines = Iterable[tuple[int, list[str]]]
"""The rows that are not empty, each with its number."""
Fit = Callable[[set[str]], int]
"""How sure it is that a row with these column keys is the header. At 1, a row of data could have them by chance."""


class Header(NamedTuple):
    """A row that may be a table's header. The one with the highest `rank` is taken."""

    rank: tuple[int, ...]
    line: int
    """It is 0 for a table without a header, whose columns are numbered."""
    cells: list[str]

    @property
    def fit(self) -> int:
        return self.rank[0]


class _Malformed(InputError):
    """A fault in a table that other quotes may explain."""


def read_table(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> Iterator[Record]:
    """The rows under the header that has the `required` columns, each cell as the text it holds.

    Columns are named by their keys. `aliases` maps other keys of a column to the one wanted. A header with nothing
    under it is a table of no rows.
    """
    wanted = aliases or {}

    def fit(keys: set[str]) -> int:
        return 2 * len({*required} & {wanted.get(key, key) for key in keys})

    header, lines = read_csv(path, read_text(path), fit, ColumnChoice(spelling=""))
    names = [wanted.get(key, key) for key in map(column_key, header.cells)]
    if missing := [name for name in required if name not in names]:
        raise InputError(f"{path} has no column {', '.join(missing)}; its header needs {', '.join(required)}")
    needed = max(map(names.index, required), default=0) + 1
    return records_under(header, names, lines, path, "line", needed)


def read_csv(path: Path, text: str, fit: Fit, choice: ColumnChoice) -> tuple[Header, Lines]:
    """Find the separator and the header of a CSV text. Return the header and, if it fits, every row."""
    if not text.strip():
        raise InputError(f"{path} is empty")
    # The module's limit on a cell is 131,072 characters, and can only be raised for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    separators = "\t" * (".tsv" in map(str.lower, path.suffixes)) + SEPARATORS
    if declared := re.match(r'"?sep=([^"\'\n]).*', text, re.IGNORECASE):
        separators, text = declared[1], text[declared.end() :]
    elif choice.positions and (separators[0] == "\t" or all("\t" in line for line in lines_of(text.strip("\n")))):
        separators = "\t"
    headers = {mark: find_header(_first_lines(path, text, mark, choice), fit, choice.positions) for mark in separators}
    separator, header = max(headers.items(), key=lambda pair: pair[1].rank)
    rivals = [mark for mark, other in headers.items() if other.rank == header.rank]
    if not header.line and len(header.cells) > 1 and len(rivals) > 1:
        marks = " or ".join(map(repr, rivals))
        raise InputError(f"{path} could be separated by {marks}: say which in a first line, such as sep={separator}")
    return header, _rows(path, text, separator, header, choice) if header.fit else []


def _rows(path: Path, text: str, separator: str, header: Header, choice: ColumnChoice) -> Lines:
    """Parse every row, with the quotes that the user named or else the only ones that can be meant."""
    as_typed = "".join(islice(lines_of(text), max(0, header.line - 1), header.line))
    # Spaces after separators are padding only if the header is typed that way too.
    read = partial(_lines, path, text, separator, padded=f"{separator} " in as_typed)
    may_be_unquoted = separator in _OFTEN_UNQUOTED and not choice.quotes and '"' not in as_typed

    def is_whole(quotes: str, fewest: int = min(2, len(header.cells))) -> bool:
        with suppress(_Malformed):
            widths = {len(cells) for line, cells in read(quotes) if line > header.line}
            return all(fewest <= width <= len(header.cells) for width in widths) if header.line else len(widths) == 1
        return False

    try:
        lines = _no_wider_than(header, read(choice.quotes or "double"), path, separator)
        rows = within_limit(path, lines, HEADER_WITHIN_ROWS)
    except _Malformed as error:
        if may_be_unquoted and is_whole("none", len(header.cells)):
            return within_limit(path, _no_wider_than(header, read("none"), path, separator), HEADER_WITHIN_ROWS)
        better = next(filter(is_whole, reversed(QUOTES)), None)
        remedy = choice.or_else(f"add {choice.flag('quotes', better)}") if better else ""
        raise InputError(f"{error}{remedy}") from None
    if may_be_unquoted and (line := _swallowing_line(rows, text, separator, len(header.cells))):
        remedy = f"say which with {choice.flag('quotes', 'double')} or {choice.flag('quotes', 'none')}"
        raise InputError(
            f"{path}, line {line}: a double quote may open a cell that holds what follows, or be text; "
            f"save the file as CSV{choice.or_else(remedy)}"
        )
    return rows


def _swallowing_line(rows: Lines, text: str, separator: str, width: int) -> int | None:
    """The first line with a quoted cell that would also read well as several cells or rows."""
    joiner = separator if width > 1 else "\n"
    doubtful = [(line, "".join(cells).count("\n")) for line, cells in rows if joiner in "".join(cells)]
    widths = [line.count(separator) + 1 for line in lines_of(text)] if doubtful else []
    for line, breaks in doubtful:
        if all(min(2, width) <= widths[line - 1 + end] <= width for end in (0, breaks)):
            return line
    return None


def within_limit(path: Path, rows: Iterable[Row], spare: int = 0) -> list[Row]:
    """Collect rows into a list, refusing more than `MAX_ROWS`. `spare` allows some more for a title and a header."""
    if len(first := list(islice(rows, MAX_ROWS + spare + 1))) > MAX_ROWS + spare:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows; split it")
    return first


def find_header(lines: Lines, fit: Fit, positions: Sequence[str] = ()) -> Header:
    """Find a table's header: the row that fits best or, if none fits, the first that has several cells.

    A title may fit too, so the widest wins a tie. A row that fits only by chance must be wider than all above it.
    With `positions`, the columns are numbered instead, unless the first row has those very numbers for names.
    """
    lines = list(islice(lines, HEADER_WITHIN_ROWS))
    if positions and lines and not {*positions} <= {*map(column_key, lines[0][1])}:
        widths = Counter(len(cells) for _, cells in lines if len(cells) > 1)
        width, alike = max(widths.items(), key=lambda pair: pair[1], default=(1, 0))
        return Header((1, alike), 0, [str(number + 1) for number in range(width)])
    best, widest = Header((0,), 1, []), 0
    for line, cells in lines:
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
    header_cells, unread, unnamed = None, [], []
    first = next((column for column, name in enumerate(names) if name), 0)  # before it, pandas numbers the rows
    for line, cells in lines:
        if line == header.line:
            header_cells = cells
            continue
        if line < header.line or cells == header_cells:
            unread.append(line)
            continue
        if len(cells) < needed:
            raise InputError(f"{path}, {unit} {line}: the row ends before the column {names[needed - 1]}")
        pairs = list(zip_longest(names, cells, fillvalue=""))
        if any(not name and cell.strip() for name, cell in pairs[first:]):
            unnamed.append(f"a cell of {unit} {line}")
        yield Record(path, f"{unit} {line}", {name: cell for name, cell in pairs if name})
    if unnamed:
        warn_skipped(path, unnamed, "its column has no name")
    if unread:
        warn_skipped(
            path, [f"{unit} {line}" for line in unread], f"above the header in {unit} {header.line}, or like it"
        )


def warn_skipped(path: Path, places: Sequence[str], why: str) -> None:
    more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
    log().warning(f"{path}: skipped {', '.join(places[:5])}{more} ({why})")


def _no_wider_than(header: Header, lines: Lines, path: Path, separator: str) -> Lines:
    """Yield the rows, refusing one that is wider than the header.

    Without a header, a narrower row is refused too, because it may be the only one that is right.
    """
    width = len(header.cells)
    for line, cells in lines:
        if line > header.line and (any(map(str.strip, cells[width:])) or (not header.line and len(cells) < width)):
            raise _Malformed(
                f"{path}, line {line}: {len(cells)} cells under {width} columns; "
                f"put a cell that holds {separator!r} in double quotes"
            )
        yield line, cells


def _first_lines(path: Path, text: str, separator: str, choice: ColumnChoice) -> Lines:
    lines: list[tuple[int, list[str]]] = []
    try:
        lines += islice(_lines(path, text, separator, choice.quotes or "double", padded=True), HEADER_WITHIN_ROWS)
    except _Malformed:  # under the wrong separator or quotes, the quotes seem misplaced
        if choice.positions:
            return _lines(path, text, separator, "none", padded=True)
    return lines


def _lines(path: Path, text: str, separator: str, quotes: str, *, padded: bool) -> Lines:
    mark = QUOTES[quotes]  # with None, the module takes quotes for text
    reader = csv.reader(lines_of(text), delimiter=separator, quotechar=mark, skipinitialspace=padded, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _Malformed(f"{path}, line {line}: not valid CSV ({error}); check its quotes") from None
