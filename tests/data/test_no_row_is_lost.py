"""Every reader of rows gives each row as it was saved, says which it skipped, or names the option that it needs."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
from contextlib import redirect_stderr
from dataclasses import replace

import duckdb
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from inherit_mas import InputError
from inherit_mas.app.tasks.reader import read_tasks
from inherit_mas.data.columns import ColumnChoice
from tests.support import golds

NAMES = ["question", "answer"]
CELLS = ["a", "b c", '"d', 'e"', 'f "g" h', "i, j", "k;l", "'m", "1", "2", "é", "n\no", "p\tq", "r|s"]


def separated(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def objects(rows):
    return [dict(zip(NAMES, row, strict=True)) for row in rows]


def workbook(rows):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        for name, cells in {"train": [["other", "rows"]], "test": rows}.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate([NAMES, *cells]):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def chats(rows):
    turns = ([{"role": "user", "content": said}, {"role": "assistant", "content": reply}] for said, reply in rows)
    return "\n".join(json.dumps({"messages": chat}) for chat in turns)


def squad(rows):
    questions = [{"question": question, "answers": [{"text": answer, "answer_start": 0}]} for question, answer in rows]
    return json.dumps({"data": [{"paragraphs": [{"context": "c", "qas": [question]} for question in questions]}]})


NUMBERED = {"inputs": ["1"], "answer": "2"}
# How each file is written, and the options that its user would give when an error names them.
FILES = {
    "a.csv": (lambda rows: separated([NAMES, *rows]), {}),
    "excel.csv": (lambda rows: separated([NAMES, *rows], delimiter=";").encode("cp1252"), {"encoding": "cp1252"}),
    "unicode.txt": (lambda rows: separated([NAMES, *rows], delimiter=",").encode("utf-16"), {"encoding": "utf-16"}),
    "quoted.tsv": (lambda rows: separated([NAMES, *rows], delimiter="\t"), {"quotes": "double"}),
    "unquoted.tsv": (lambda rows: "\n".join(map("\t".join, [NAMES, *rows])), {"quotes": "none"}),
    "no-header.tsv": (lambda rows: "\n".join(map("\t".join, rows)), NUMBERED | {"quotes": "none"}),
    "a.jsonl": (lambda rows: "\n".join(map(json.dumps, objects(rows))), {}),
    "pairs.json": (lambda rows: json.dumps(rows), NUMBERED),
    "chats.jsonl": (chats, {}),
    "keyed.json": (lambda rows: json.dumps({f"k{n}": row for n, row in enumerate(objects(rows))}, indent=1), {}),
    "splits.json": (lambda rows: json.dumps({"train": objects([NAMES]), "test": objects(rows)}), {"sheet": "test"}),
    "squad.json": (squad, {}),
    "sheets.xlsx": (workbook, {"sheet": "test"}),
}
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lambda data: lzma.compress(data, preset=0)}


def read_as_advised(path, options):
    choice = ColumnChoice()
    while True:
        try:
            return read_tasks(path, choice)
        except InputError as error:
            assert "\n" not in str(error)
            flags = re.findall(r"--(\w+)", str(error))
            advised = {
                name: value for name, value in options.items() if name.removesuffix("s") in flags or name in flags
            }
            assert choice != replace(choice, **advised), error
            choice = replace(choice, **advised)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=25)
@given(data=st.data(), packed=st.sampled_from(list(PACKERS)))
def test_no_row_is_lost_without_a_warning(tmp_path_factory, name, data, packed):
    write, options = FILES[name]
    cells = [cell for cell in CELLS if options.get("quotes") != "none" or not {"\t", "\n"} & {*cell}]
    rows = data.draw(st.lists(st.tuples(st.sampled_from([*cells, ""]), st.sampled_from(cells)), max_size=6))
    rows.insert(0, ("first", "row"))
    content = write(rows)
    path = tmp_path_factory.getbasetemp() / f"{name}{packed}"
    path.write_bytes(PACKERS[packed](content.encode() if isinstance(content, str) else content))
    with redirect_stderr(io.StringIO()) as warnings:
        table = read_as_advised(path, options)
    found = [
        (task.text.removeprefix("context: c").removeprefix("\nquestion: "), golds(table)[task.id])
        for task in table.tasks
    ]
    assert [row for row in found if row[0]] == [row for row in rows if row[0]]
    assert ("skipped" in warnings.getvalue()) == (len(found) < len(rows))


@pytest.mark.long
@pytest.mark.parametrize("columns", [1, 2, 3])
@given(data=st.data())
def test_quotes_never_join_the_rows_of_an_unquoted_tsv_in_silence(tmp_path_factory, columns, data):
    row = st.lists(st.sampled_from(["a", '"b', 'c"']), min_size=columns, max_size=columns)
    rows = data.draw(st.lists(row, min_size=1, max_size=5))
    path = tmp_path_factory.getbasetemp() / "raw.tsv"
    path.write_text("\n".join(map("\t".join, [[*NAMES, "note"][:columns], *rows])))
    assert [list(row.values()) for row in read_as_advised(path, {"quotes": "none"}).rows.values()] == rows


@pytest.mark.parametrize("packed", ["", ".gz"])
def test_parquet_gives_each_value_as_it_was_saved(tmp_path, packed):
    question = "{'at': TIMESTAMPTZ '2024-02-01 12:00:00+02', 'shares': [0.7::FLOAT, NULL], 'exact': 0.1::DOUBLE}"
    duckdb.sql(f"SELECT {question} AS question, 0.1::FLOAT AS answer").write_parquet(str(plain := tmp_path / "a"))
    (path := tmp_path / f"a.parquet{packed}").write_bytes(PACKERS[packed](plain.read_bytes()))
    table = read_tasks(path)
    assert json.loads(table.tasks[0].text) == {"at": "2024-02-01 10:00:00+00:00", "shares": [0.7, None], "exact": 0.1}
    assert list(map(str, table.answers.values())) == ["0.1"]
