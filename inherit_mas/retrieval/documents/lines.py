"""The lines of a printed page: which only repeat in its margins, and which are the cells of one row."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

MAX_CELL_LINES = 6
MAX_MARGIN_CHARS = 200

_NUMBER = re.compile(r"\d{1,5}")
_PAGE_NUMBER = re.compile(r"\W*(?:(?:page|p|seite|p[aá]gina)\.? ?)?\d+(?: ?(?:/|of|von|de|di|sur) ?\d+)?\W*", re.I)


class Line(NamedTuple):
    """A line of text, or a table's row, with its place in points. A higher line has a greater baseline."""

    cells: tuple[str, ...]
    page: int
    left: float
    right: float
    baseline: float
    size: float
    bold: bool

    @property
    def text(self) -> str:
        return " ".join(self.cells)

    @property
    def is_row(self) -> bool:
        return len(self.cells) > 1


def without_margins(pages: list[list[Line]], body_size: float) -> tuple[list[list[Line]], list[str]]:
    """The pages without their running headers, footers and numbers; and what those say, once each."""
    outer = [list(_outermost(page, body_size)) for page in pages]
    seen = Counter(sign for rows in outer for sign in {sign for row in rows for sign in _signs(row)})
    enough = 2 if len(pages) < 4 else 3
    kept, said = [], dict[str, str]()
    for page, rows in zip(pages, outer, strict=True):
        running = set()
        for row in rows:
            if signs := [sign for sign in _signs(row) if seen[sign] >= enough]:
                running.update(row)
                text = " ".join(line.text for line in row)
                if not _PAGE_NUMBER.fullmatch(text):
                    said.setdefault(_unnumbered(text, row[0].page, signs), text)
        kept.append([line for line in page if line not in running])
    return kept, list(said.values())


def _outermost(page: list[Line], body_size: float) -> Iterator[list[Line]]:
    """The two highest and the two lowest rows, unless they are large or long."""
    heights = sorted({round(line.baseline, 0) for line in page})
    for height in sorted({*heights[:2], *heights[-2:]}, reverse=True):
        row = [line for line in page if round(line.baseline, 0) == height]
        if row[0].size < 1.15 * body_size and sum(len(line.text) for line in row) <= MAX_MARGIN_CHARS:
            yield row


def _signs(row: list[Line]) -> Iterator[tuple[float, str | int]]:
    """Yield what a running header or footer shares with other pages: its height, and its text or its numbering."""
    height, text = round(row[0].baseline, 0), " ".join(line.text for line in row)
    if not (len(row) > 1 and row[0].bold):  # a table's header is needed on each page
        yield height, text
    for number in map(int, _NUMBER.findall(text)):
        if number <= row[0].page or text.isdigit():  # a greater one may be an invoice's
            yield height, number - row[0].page


def _unnumbered(text: str, page: int, signs: list[tuple[float, str | int]]) -> str:
    offsets = {offset for _, offset in signs}
    return _NUMBER.sub(lambda number: "" if int(number[0]) - page in offsets else number[0], text)


def with_rows(page: list[Line]) -> list[Line]:
    """The page with each row of a table as one line. A file gives a row cell by cell, and a cell line by line."""
    lines: list[Line] = []
    before = None
    for line in page:
        rise = (line.baseline - before.baseline) / line.size if before else 0
        if before and line.left > before.right and -0.9 < rise < 1.5 * MAX_CELL_LINES:
            cell = [lines.pop()]
            while not cell[0].is_row and lines and _starts_cell(lines[-1], line) and len(cell) < MAX_CELL_LINES:
                cell.insert(0, lines.pop())
            cells = cell[0].cells if cell[0].is_row else ("\n".join(part.text for part in cell),)
            lines.append(cell[0]._replace(cells=(*cells, line.text), right=line.right, bold=cell[0].bold and line.bold))
        elif before and lines[-1].is_row and -1.7 < rise < 0 and _under(before, line, lines[-1]):
            *cells_before, last = lines[-1].cells
            lines[-1] = lines[-1]._replace(cells=(*cells_before, f"{last}\n{line.text}"))
        else:
            lines.append(line)
        before = line
    return lines


def _starts_cell(earlier: Line, next_cell: Line) -> bool:
    level = earlier.baseline < next_cell.baseline + 0.9 * next_cell.size
    return level and earlier.right < next_cell.left and not earlier.is_row


def _under(before: Line, line: Line, row: Line) -> bool:
    return line.left > row.left + 2 * line.size and before.left < line.right and before.left - line.size < line.left
