"""Rows from the workbooks of Excel and LibreOffice, with numbers and dates in their usual formats."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineSheet, PasswordError, SheetTypeEnum, SheetVisibleEnum, load_workbook

from inherit_mas.core.errors import InputError
from inherit_mas.data.cell_text import cell_text
from inherit_mas.data.columns import ColumnChoice, column_key, listed
from inherit_mas.data.files import MAX_FILE_BYTES
from inherit_mas.data.table import Header, Lines, find_header

MAX_CELLS = 20_000_000
"""In the rectangle from A1 to a sheet's last cell."""

# A workbook names these by number. 14 and 22 are left out: they are the short date of whoever opens the file.
# fmt: off
_BUILT_IN_CODES = {
    "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%", "15": "d-mmm-yy", "16": "d-mmm",
    "17": "mmm-yy", "18": "h:mm AM/PM", "19": "h:mm:ss AM/PM", "20": "h:mm", "21": "h:mm:ss", "45": "mm:ss",
}
# fmt: on


def read_workbook(path: Path, data: bytes, choice: ColumnChoice) -> tuple[Header, Lines]:
    """The header and the rows of the sheet that the user named, or of the one visible sheet that has the input."""
    with _explained(path):
        archive = ZipFile(io.BytesIO(data)) if is_zipfile(io.BytesIO(data)) else None
        if archive and sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"{path} holds more than the limit of {MAX_FILE_BYTES:,} bytes; split it")
        if archive and (damaged := archive.testzip()):  # as is one that understates its size
            raise ValueError(f"{damaged!r} is damaged")
        workbook = load_workbook(io.BytesIO(data))
        shown = {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        }
        if choice.sheet and choice.sheet not in shown:
            raise InputError(f"{path} has no sheet {choice.sheet!r}. Its sheets are {listed(shown)}")
        names = [choice.sheet] if choice.sheet else filter(shown.get, shown)
        sheets = {name: list(_lines(path, archive, workbook.get_sheet_by_name(name))) for name in names}
    headers = {name: find_header(lines, choice.fit, choice.positions) for name, lines in sheets.items() if lines}
    if not headers:
        raise InputError(f"{path} is empty" + f" in the sheet {choice.sheet!r}" * bool(choice.sheet))
    name = choice.choose_sheet({name: {*map(column_key, header.cells)} for name, header in headers.items()}, path)
    return headers[name], sheets[name]


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except PasswordError:
        raise InputError(f"{path} has a password; save a copy without it") from None
    except BaseException as error:  # a damaged file fails in many ways, among them a panic, which is no Exception
        why = " ".join(str(error).split())[:200]
        if why.startswith("Cell limit"):
            raise InputError(f"{path} has a sheet that spans more than the limit of {MAX_CELLS:,} cells") from None
        raise InputError(f"{path} cannot be read as a workbook ({why}); open it and save it again") from None


def _lines(path: Path, archive: ZipFile | None, sheet: CalamineSheet) -> Lines:
    if not sheet.end:
        return
    if (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
        raise InputError(f"{path}, sheet {sheet.name!r}: it spans more than the limit of {MAX_CELLS:,} cells")
    codes = _format_codes(archive, sheet.name) if archive else {}
    grid = [
        [value if isinstance(value, str) else cell_text(value, codes.get((y, x), "")) for x, value in enumerate(row)]
        for y, row in enumerate(sheet.to_python(skip_empty_area=False))
    ]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # such a cell is seen beside each of its rows
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row) and any(row):
                row[left] = grid[top][left]
    yield from ((number, cells) for number, cells in enumerate(grid, 1) if any(cell.strip() for cell in cells))


def _format_codes(archive: ZipFile, sheet_name: str) -> dict[tuple[int, int], str]:
    """The format codes of an .xlsx sheet's cells, by row and column from 0. Calamine gives only the values."""
    if not {"xl/workbook.xml", "xl/styles.xml"} <= {*archive.namelist()}:
        return {}

    def elements(member: str, pattern: str) -> list[dict[str, str]]:
        found = ElementTree.fromstring(archive.read(f"xl/{member}")).iterfind(pattern)
        return [{name.rpartition("}")[2]: value for name, value in element.items()} for element in found]

    own = {code["numFmtId"]: code["formatCode"] for code in elements("styles.xml", "{*}numFmts/*")}
    known = _BUILT_IN_CODES | own
    styles = enumerate(elements("styles.xml", "{*}cellXfs/*"))
    codes = {str(n): known[style["numFmtId"]] for n, style in styles if style.get("numFmtId") in known}
    if not codes:
        return {}
    links = {link["Id"]: link["Target"] for link in elements("_rels/workbook.xml.rels", "*")}
    target = {sheet["name"]: links[sheet["id"]] for sheet in elements("workbook.xml", "{*}sheets/*")}[sheet_name]
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as member:
        cells = _styled_cells(element for _, element in ElementTree.iterparse(member))
        return {place: codes[style] for place, style in cells if style in codes}


def _styled_cells(elements: Iterator[ElementTree.Element]) -> Iterator[tuple[tuple[int, int], str]]:
    """Each cell's row, column and style. One that does not name its place follows the one before."""
    y = -1
    for row in elements:
        if row.tag.rpartition("}")[2] == "row":
            x, y = -1, int(row.get("r", y + 2)) - 1
            for cell in row:
                letters = reversed(cell.get("r", "").rstrip("0123456789"))
                x = (sum((int(letter, 36) - 9) * 26**power for power, letter in enumerate(letters)) or x + 2) - 1
                yield (y, x), cell.get("s", "0")
            row.clear()
