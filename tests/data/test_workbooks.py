"""Workbooks: the text that each cell shows, the sheet that is meant, and files that cannot be read."""

from datetime import date, datetime, time, timedelta
from zipfile import ZipFile

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas import InputError
from inherit_mas.data import workbook
from inherit_mas.data.cell_text import cell_text
from inherit_mas.data.columns import ColumnChoice
from inherit_mas.data.rows import read_rows

DAY, MOMENT = date(2024, 2, 1), datetime(2024, 2, 1, 15, 4, 4, 999_000)


def rows_of(path, **options):
    return [record.fields for record in read_rows(path, ColumnChoice(["id"], **options)).records]


@pytest.fixture
def path(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.XLSX") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["Read", "me", "first", "please", "do", "it", "now"])
        (old := book.add_worksheet("Old")).write_column(0, 0, ["id", "x"])
        old.hide()
        sheet = book.add_worksheet("Rows")
        sheet.write("B2", "A title")
        sheet.write_row("Z4", ["ID", "Due", "Share", "Queue"])
        sheet.write_row("Z7", ["008", None, 0.1 + 0.2])
        for cell, value, code in [("Z5", 7, "000"), ("AA5", DAY, "dd/mm/yyyy"), ("AB5", 0.25, 9), ("AA7", DAY, 14)]:
            sheet.write(cell, value, book.add_format({"num_format": code}))
        sheet.merge_range("AC5:AC7", "billing")
    return path


def test_the_sheet_with_the_columns_is_read_as_it_is_seen(path):
    assert rows_of(path) == [
        {"ID": "007", "Due": "01/02/2024", "Share": "25%", "Queue": "billing"},
        {"ID": "008", "Due": "2024-02-01", "Share": "0.3", "Queue": "billing"},
    ]


def test_a_sheet_that_is_not_read_is_named_and_a_hidden_one_can_be_chosen(path, capsys):
    assert rows_of(path) and "not those under 'Notes'" in capsys.readouterr().err
    assert rows_of(path, sheet="Old") == [{"id": "x"}]
    with pytest.raises(InputError, match=r"no sheet 'New'\. Its sheets are 'Notes', 'Old', 'Rows'"):
        rows_of(path, sheet="New")


def test_a_built_in_currency_or_bracket_format_gives_the_plain_number(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        (sheet := book.add_worksheet()).write("A1", "id")
        for row, code in enumerate([5, 7, 37, 39, 44], 1):
            sheet.write(row, 0, -1234.5, book.add_format({"num_format": code}))
    assert {row["id"] for row in rows_of(path)} == {"-1234.5"}


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_FILE_BYTES"])
def test_a_workbook_past_a_limit_is_refused(path, monkeypatch, limit):
    monkeypatch.setattr(workbook, limit, 100)
    with pytest.raises(InputError, match="the limit of 100"):
        rows_of(path)


def test_one_cell_in_the_far_corner_is_refused_without_filling_the_sheet(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        (sheet := book.add_worksheet()).write("A1", "id")
        sheet.write("XFD20000", "x")
    with pytest.raises(InputError, match="the limit of 20,000,000 cells"):
        rows_of(path)


@pytest.mark.parametrize("damaged", [None, "xl/workbook.xml", "xl/styles.xml", "xl/worksheets/sheet3.xml"])
def test_a_damaged_workbook_is_one_line(path, damaged):
    with ZipFile(path) as whole, ZipFile(copy := path.with_name("copy.xlsx"), "w") as archive:
        for name in whole.namelist():
            archive.writestr(
                name, content[: len(content) // 2] if (content := whole.read(name)) and name == damaged else content
            )
    if not damaged:
        copy.write_bytes(copy.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"copy.xlsx cannot be read as a workbook \(.*\); open it and save it again$"):
        rows_of(copy)


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (12345678901.0, "General", "12345678901"),
        (42, '"INV-"00000', "INV-00042"),
        (5551234, r"000\-0000", "555-1234"),
        (1234.565, "[$€-407] #,##0.00", "€ 1,234.57"),
        (-1234, "#,##0_);[Red](#,##0)", "(1,234)"),
        (-2.5, "0.0#", "-2.5"),
        (0.5, "# ?/?", "0.5"),
        (12000, "0.00E+00", "12000"),
        (True, "0", "TRUE"),
        (DAY, r"[$-409]dddd, mmmm d\, yy;@", "Thursday, February 1, 24"),
        (DAY, "[$-F800]dddd, mmmm dd, yyyy", "2024-02-01"),
        (MOMENT, "m/d/yyyy h:mm:ss AM/PM", "2/1/2024 3:04:05 PM"),
        (time(0, 3, 9), "mm:ss", "03:09"),
        (timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
        (timedelta(minutes=-30), "[h]:mm", "-0:30"),
        (timedelta(minutes=90), "[mm]:ss", "90:00"),
    ],
)
def test_a_cell_is_written_by_its_format_code(value, code, text):
    assert cell_text(value, code) == text


@given(st.floats() | st.dates() | st.times(), st.text('0#.,%;"\\[]$_ymdhs/ ', max_size=12))
def test_any_format_code_gives_some_text(value, code):
    assert cell_text(value, code)
