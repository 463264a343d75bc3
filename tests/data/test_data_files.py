import csv
import gzip
import io
import json
import os

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.errors import InputError
from inherit_mas.data import data_folder, files, read_records, read_table, read_text

RECORDS = [{"id": "1", "text": "Zürich\u2028lake"}, {"id": "2", "text": "b"}]
LINES = "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS)
ROWS = [{"id": "007", "due_date": "1,5; two\nlines"}, {"id": "8", "due_date": ""}]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "sample"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def test_text_loses_its_byte_order_mark_and_carriage_returns(saved):
    assert read_text(saved("\ufeffa\r\nb\rc")) == "a\nb\nc"


@pytest.mark.parametrize("read", [read_text, read_records, lambda path: read_table(path, ["id"])])
def test_a_file_that_cannot_be_read_is_named_with_the_cause(read, saved, tmp_path):
    for path, cause in [
        (tmp_path / "absent", "does not exist"),
        (tmp_path, "is a folder"),
        (saved(LINES.encode("utf-16")), "is not UTF-8"),
    ]:
        with pytest.raises(InputError) as caught:
            list(read(path))
        assert str(caught.value).startswith(f"{path} {cause}")


def test_a_file_or_line_past_its_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(files, "MAX_LINE_CHARS", 10)
    with pytest.raises(InputError, match="larger than the limit of 10 bytes"):
        read_text(saved(LINES))
    with pytest.raises(InputError, match="line 1: longer than the limit"):
        list(read_records(saved(LINES)))


def test_a_compressed_file_is_held_to_the_limits_once_unpacked_and_must_be_whole(saved, monkeypatch):
    packed = gzip.compress(LINES.encode() + b"\n" * 10_000)
    assert [record.fields for record in read_records(saved(packed))] == RECORDS
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_text(saved(packed[:-10]))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1_000)
    with pytest.raises(InputError, match="larger than the limit of 1,000 bytes"):
        read_text(saved(packed))


@pytest.mark.parametrize(
    ("content", "places"),
    [
        (json.dumps(RECORDS), ["record 1", "record 2"]),
        ("\ufeff\r\n" + json.dumps(RECORDS, indent=2), ["record 1", "record 2"]),
        (LINES, ["line 1", "line 2"]),
        ("\ufeff" + LINES.replace("\n", "\r\n  \r\n") + "\r\n", ["line 1", "line 3"]),
    ],
)
def test_records_are_the_same_however_saved_and_know_their_places(saved, content, places):
    records = list(read_records(saved(content)))
    assert [record.fields for record in records] == RECORDS
    assert [record.place for record in records] == places


def test_parquet_is_read_by_its_exact_name_and_must_be_whole(saved, tmp_path):
    path = tmp_path / "part[1].parquet"
    duckdb.sql("SELECT 1 AS id, {'title': ['a']} AS context").write_parquet(str(path))
    duckdb.sql("SELECT 2 AS id").write_parquet(str(tmp_path / "part1.parquet"))
    assert [record.fields for record in read_records(path)] == [{"id": 1, "context": {"title": ["a"]}}]
    with pytest.raises(InputError, match="not a whole Parquet file"):
        list(read_records(saved(path.read_bytes()[:-20])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" []", "is empty"),
        ('{"a": 1}\n{"a": ', "line 2: not valid JSON"),
        ('[{"a": 1},\n{"a": 2},\n{"a"', "line 3: not valid JSON"),
        ('[{"a": 1}, 7]', "record 2: a record must be a JSON object"),
        ('{\n"a": 1\n}', "line 1: put each record on one line"),
        ("[" * 5000, "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_records_are_refused_with_their_place(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(read_records(saved(content)))


@pytest.mark.parametrize(
    "content",
    [
        'id,due_date\n007,"1,5; two\nlines"\n8,\n',
        '\ufeffID; Due Date \r\n007;"1,5; two\r\nlines"\r\n;\r\n\r\n8;\r\n',
        '"id"\t"due-date"\n"007"\t"1,5; two\nlines"\n8',
        '"id", "due date"\n007, "1,5; two\nlines"\n8, ',
        'sep=;\nid;deadline;;\n007;"1,5; two\nlines";;\n8;;;',
        'ID,\nExported today\n\nid,due_date\n007,"1,5; two\nlines"\nid,due_date\n8,',
    ],
)
def test_a_table_is_the_same_however_a_spreadsheet_saved_it(saved, content):
    assert [row.fields for row in read_table(saved(content), ["id"], {"deadline": "due_date"})] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        ("id,text\n1,a\nTotal", "line 3: the row ends before the column text"),
        ("id,name\n1,a", "has no column text"),
        ("id,text,Text\n1,a,b", "line 1: two columns are named text"),
        ('id,text\n1,"a\nb"\n2,c,d', "line 4: 3 cells under 2 columns"),
        ('id,text\n1,a\n2,"b\n3,c', "line 3: not valid CSV"),
    ],
)
def test_a_malformed_table_is_refused_with_its_line(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(read_table(saved(content), ["id", "text"]))


@given(st.lists(st.text(',;\t|"\n a1é'), max_size=5), st.sampled_from(",;"))
def test_any_cells_survive_any_separator(tmp_path_factory, cells, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "text"), *enumerate(cells)])
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(text.getvalue().encode())
    assert [row["text"] for row in read_table(path, ["id", "text"])] == cells


def test_the_data_folder_is_the_variable_or_else_the_users_own(monkeypatch, tmp_path):
    monkeypatch.setenv("INHERIT_MAS_DATA", str(tmp_path))
    assert data_folder() == tmp_path
    monkeypatch.setenv("INHERIT_MAS_DATA", "")
    assert data_folder().parts[-2:] == ("inherit-mas", "data")


def test_records_in_a_pipe_are_refused_by_name_and_not_read_in_part(tmp_path):
    os.mkfifo(tmp_path / "rows")
    with pytest.raises(InputError, match="is a pipe"):
        list(read_records(tmp_path / "rows"))
