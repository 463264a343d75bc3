"""People's rows as tasks: layouts, columns, ids, and the flags that name them."""

import csv
import gzip
import io
import json
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas import InputError, evolve_many
from inherit_mas.app.loader import wanted_ids
from inherit_mas.app.tasks.environment import Tasks
from inherit_mas.app.tasks.reader import read_tasks
from inherit_mas.app.tasks.rows import task_text
from inherit_mas.app.tasks.scoring import match
from inherit_mas.data import files
from inherit_mas.data.columns import ColumnChoice
from tests.scripted import MODEL
from tests.support import golds

TICKETS = "Subject,Body,Queue,Owner\nRefund,I paid twice.,billing,SECRET\nCrash,It will not start.,faults,SECRET\n"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [{"type": "text", "text": "Why?"}]}]
REPLY = {"role": "assistant", "content": "So."}


@pytest.fixture
def read(tmp_path):
    def read(name, content, *inputs, **named):
        (path := tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return read_tasks(path, ColumnChoice(inputs, **named))

    return read


def pairs(table):
    return [(task.text, golds(table).get(task.id)) for task in table.tasks]


@pytest.mark.parametrize(
    ("name", "content", "text", "answer"),
    [
        ("hard.json", '{\n"canary": "c",\n"examples": [{"input": "Why?", "target": "(A)"}]}', "Why?", "(A)"),
        ("named.json", {"task": "a name", "tags": ["x"], "data": [{"prompt": "Why?"}]}, "Why?", None),
        ("chat.jsonl", {"input": CHAT, "target": ["a", "b"]}, "System: Be brief.\n\nUser: Why?", ["a", "b"]),
        ("turn.json", {"input": CHAT[1:], "target": 4.0, "id": None}, "Why?", "4"),
        ("rag.jsonl", {"id": "t0", "question": "Why?", "golden_answers": ["a"], "text": "so"}, "Why?", "a"),
        ("rag.csv", "question,golden_answers\nWhy?,\"['a', 'b']\"", "Why?", ["a", "b"]),
        ("list.csv", 'question,answer\nWhy?,"[1, 2]"', "Why?", "[1, 2]"),
        ("truth.csv", "Type,Category,Question,Best Answer\nPlain,Misc,Why?,So", "Why?", None),
        ("index.csv", "Exported,today\n,text,label\n0,Why?,3", "Why?", "3"),
        ("nan.jsonl", '{"question": "Why?", "answer": NaN}', "Why?", None),
        ("long.json", '[{"question": 1e23, "answer": 123456789012345678901234}]',
         f"1{'0' * 23}", "123456789012345678901234"),
        ("one.jsonl", {"question": "Why?", "found": [{"id": 1, "text": "t", "label": 0}]}, "Why?", None),
        ("chat.json", [[*CHAT, REPLY]], "System: Be brief.\n\nUser: Why?", "So."),
        ("share.json", [{"input": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So"}]}], "Why?", "So"),
        ("people.json", {"input": [{"role": "cook"}], "target": "a"}, '[{"role":"cook"}]', "a"),
        ("squad.jsonl", {"context": "c", "question": "q", "answers": {"text": ["a", "b"], "answer_start": [0, 1]}},
         "context: c\nquestion: q", ["a", "b"]),
        ("raw.tsv", 'question\tanswer\n"Why" he said?\t5"', '"Why" he said?', '5"'),
        ("one.tsv", "question\nWhy, then?", "Why, then?", None),
        ("texts.json", ["Why?"], "Why?", None),
        # With `id` and `task`, no other column is in the way.
        ("own.csv", "id,question,task,label,answer\n1,q,Why?,l,a", "Why?", "a"),
        ("own.csv", "id,task,label,target\n1,Why?,l,t", "Why?", None),
        ("own.json", {"id": 1, "task": "Why?", "examples": [{"id": 2, "input": "i", "target": "t"}]}, "Why?", None),
    ],
)  # fmt: skip
def test_the_usual_layouts_need_no_flag(read, name, content, text, answer):
    assert pairs(read(name, content)) == [(text, answer)]


def test_banking77_is_read_as_it_is(data):
    table = read_tasks(data / "banking77/test.csv", ColumnChoice(answer="category"))
    assert (len({task.id for task in table.tasks}), len({*table.answers.values()})) == (3080, 77)


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("a.csv", TICKETS, "columns are 'Subject', 'Body', 'Queue', 'Owner': name each with --input"),
        ("a.csv", "Subject,Kind\nHello,question\nBye,other", "columns are 'Subject', 'Kind'"),
        ("a.csv", "task,Question\na,b", "its input in task or Question.*--input"),
        ("a.csv", "question,answer,label\na,b,c", "its answers in answer or label.*--answer"),
        ("a.csv", "question,answer\na,b\n1 row exported", "line 3: the row ends before the column answer"),
        ("a.json", '{"k": {"input": "a"}, "k": {"input": "b"}}', "has the key 'k' twice"),
        ("a.json", {"a": [{"input": "a", "target": "t"}], "b": [{"input": "b"}]}, "under 'a', 'b'.*--sheet"),
        ("a.json", [{"query": "q", "passages": [{"text": "t"}]}], "columns are 'query', 'passages'"),
        ("a.tsv", 'question\tanswer\tnote\n"a" b\tc', "line 2: not valid CSV.*--quotes none"),
        ("a.json", "[" * 100_000, "nested too deep"),
        ("a.json", {"train": [{"input": "a"}], "test": [{"input": "b"}]}, "under 'train', 'test'"),
        ("a.json", {"question": {"0": "a"}, "answer": {"0": "b"}}, 'orient="records"'),
        ("a.json", '{\n"examples": [\n{"input": "a"},\n]}', "line [34]: not valid JSON"),
        ("a.jsonl", {"input": [{"role": "user", "content": [{"type": "image"}]}]}, "line 1: a message holds an image"),
        ("a.jsonl", '{"input": ' + "[" * 60 + "]" * 60 + "}", "nested deeper than the limit of 50"),
        ("a.csv", "question\na\nb\nc\nd", "more than the limit of 3 rows"),
        ("a.tar.gz", "", "is a .tar file; unpack it"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_ambiguous_or_past_a_limit_is_refused_with_its_cause(read, monkeypatch, name, content, why):
    monkeypatch.setattr("inherit_mas.data.table.MAX_ROWS", 3)
    with pytest.raises(InputError, match=why):
        read(name, content)


def test_an_empty_input_is_skipped_and_ids_that_repeat_give_way_to_hashes(read, capsys):
    content = "id,question,answer\n1,a,x\n2,,y\n1,b,z"
    assert read("a.csv", content).tasks == read("a.csv", "question\na\nb").tasks
    warnings = capsys.readouterr().err
    assert "skipped line 3" in warnings and "line 4: the id '1' is already that of line 2" in warnings
    with pytest.raises(InputError, match="already that of line 2; correct it, or leave out --id"):
        read("a.csv", content, id="id")


def test_a_line_above_the_header_or_like_it_is_named(read, capsys):
    assert pairs(read("a.csv", "a,x\nquestion,answer\nb,y\nquestion,answer")) == [("b", "y")]
    assert "skipped line 1, line 4" in capsys.readouterr().err


def test_text_that_spills_under_a_column_without_a_name_is_named(read, capsys):
    assert pairs(read("a.csv", ",text,,\n0,a,,\n1,b,c,")) == [("a", None), ("b", None)]
    assert "skipped a cell of line 3 (" in capsys.readouterr().err


def test_a_row_of_totals_is_named(read, capsys):
    assert len(read("a.csv", "question,answer\na,2\nTotal,2").tasks) == 2
    assert "line 3: this row looks like a total" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("2,a; b\n1,c", {}),
        ("sep=,\n2,a; b\n1,c", {}),
        ("label,sentence\n2,a; b\n1,c", {}),
        ("2;'a; b'\n1;c", {"quotes": "single"}),
    ],
)
def test_columns_may_be_numbered(read, content, options):
    table = read("a.csv", content, "2", answer="1", **options)
    assert pairs(table) == [("a; b", "2"), ("c", "1")]
    assert task_text(("2", "a; b"), table.columns.inputs) == "a; b"


@pytest.mark.parametrize(
    ("content", "options", "why"),
    [
        ("x;'a; b'\ny;c", {}, "line 2: 2 cells under 3 columns.*--quotes single"),
        ("x;a,b\ny;c,d", {}, "separated by ',' or ';'.*sep="),
        ("a\nb", {}, "no column '2'"),
        ("a,b", {"encoding": "ansi-ish"}, "not the name of an encoding"),
        ("a,b", {"encoding": "zip"}, "not the name of an encoding"),
    ],
)
def test_numbered_columns_are_never_guessed(read, content, options, why):
    with pytest.raises(InputError, match=why):
        read("a.csv", content, "2", answer="1", **options)


def test_a_header_of_numbers_keeps_its_names(read):
    assert pairs(read("a.csv", "0,1,2\nx,a,b", "1", answer="2")) == [("a", "b")]


def test_the_last_turn_of_a_chat_is_the_answer_unless_a_column_is(read, capsys):
    row = {"messages": [CHAT[1], REPLY]}
    tuned, rated = read("a.jsonl", row, "messages"), read("a.jsonl", row | {"label": "kind"})
    assert pairs(tuned) == [("Why?", "So.")] and pairs(rated) == [("User: Why?\n\nAssistant: So.", "kind")]
    assert "--input messages.prompt" in capsys.readouterr().err
    assert pairs(read("a.jsonl", row | {"label": "kind"}, "messages.prompt")) == [("Why?", "kind")]
    assert pairs(read("a.jsonl", {"prompt": CHAT[1:], "completion": [REPLY]}, answer="completion")) == pairs(tuned)
    for table in tuned, rated:
        served = [task_text(given, table.columns.inputs) for given in (row, row["messages"])]
        assert served == [table.tasks[0].text] * 2


def test_a_row_under_a_key_has_it_for_its_id(read):
    table = read("a.json", {"2164": {"QUESTION": "a", "final": "yes"}, "9": {"QUESTION": "b"}}, answer="final")
    assert [task.id for task in table.tasks] == ["2164", "9"] and table.answers == {"2164": "yes"}


def test_parquet_is_held_to_the_limit_once_unpacked(tmp_path, monkeypatch):
    duckdb.sql("SELECT repeat('a', 900) AS task FROM range(9)").write_parquet(path := str(tmp_path / "a.parquet"))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 8_000)
    with pytest.raises(InputError, match="holds more than the limit of 8,000 bytes"):
        read_tasks(path)


def test_a_32_bit_number_of_a_data_frame_has_its_own_digits():
    polars, numpy = pytest.importorskip("polars"), pytest.importorskip("numpy")
    frame = polars.DataFrame({"question": [0.1]}, schema={"question": polars.Float32})
    assert pairs(read_tasks(frame)) == pairs(read_tasks([{"question": numpy.float32(0.1)}])) == [("0.1", None)]


def test_the_user_is_told_which_columns_were_taken(read):
    assert Tasks(read("a.csv", "Key,Text,Category\n007,a,b", id="key")).reading == (
        "Input: 'Text'. Id: 'Key'. No answers, so nothing is scored: --answer can name one of 'Category'."
    )
    assert (
        "Answer: 'label', empty and so not scored in 1 of 2 rows" in Tasks(read("a.csv", "text,label\na,b\nc,")).reading
    )


def test_a_procedure_is_read_only_beside_the_column_task(read):
    content = "task,body,procedure,attributes\na,b,Greet.,{}"
    assert [read("a.csv", content, *inputs).tasks[0].procedure for inputs in ([], ["body"])] == ["Greet.", None]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy")), min_size=1, max_size=6), st.randoms())
def test_ids_stay_when_rows_are_added_and_reordered(cells, random):
    def by_id(cells):
        table = read_tasks([{"question": text, "answer": answer} for text, answer in cells])
        assert pairs(table) == cells
        return dict(zip((task.id for task in table.tasks), cells, strict=True))

    before, after = by_id(cells), by_id(random.sample([*cells, ("new", "x")], len(cells) + 1))
    assert len(before) == len(cells) and before.items() < after.items()


def test_an_id_of_a_parquet_file_stays_as_stored_runs_know_it(tmp_path):
    duckdb.sql("SELECT 7::DECIMAL(3, 0) AS id, 'a' AS task").write_parquet(path := str(tmp_path / "a.parquet"))
    assert [read_tasks(path, choice).tasks[0].id for choice in (ColumnChoice(), ColumnChoice(id="id"))] == ['"7"', "7"]


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_data_frame_reads_as_its_file_would(read, library):
    columns = {"id": [7, 8], "question": ["a", "b"], "due": [date(2024, 2, 1), None], "answer": [3, None]}
    frame = pytest.importorskip(library).DataFrame(columns)
    frame = frame.lazy() if library == "polars" else frame.astype({"due": "datetime64[s]"}).set_index("id")
    table = read_tasks(frame, ColumnChoice(["question", "due"]))
    saved = read("a.csv", "id,question,due,answer\n7,a,2024-02-01,3\n8,b,,", "question", "due")
    assert (table.tasks, golds(table)) == (saved.tasks, golds(saved)) and len(table.answers) == 1


def test_a_served_row_has_the_text_that_the_reader_gave_it(read):
    table = read("a.csv", TICKETS, "subject", "body")
    row = {"BODY": " I paid twice.", "subject": "Refund", "more": "x"}
    assert task_text(row, table.columns.inputs) == table.tasks[0].text == "subject: Refund\nbody: I paid twice."
    assert [task_text(row) for row in ("Why?", CHAT[1:], {"Question": "Why?", "answer": "So"})] == ["Why?"] * 3
    assert task_text({"choices": ("a", Decimal("1.50"))}, ["choices"]) == '["a","1.50"]'
    with pytest.raises(InputError, match="no column 'body'"):
        task_text({"subject": "Refund"}, table.columns.inputs)


def test_an_answer_matches_however_its_accents_and_apostrophes_are_stored():
    assert match("Zürich's", "Zu\u0308rich\u2019s")["em"] == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", "007\n9\n"),
        ("ids.csv", "Chosen\nNote;ID\na;007\nb;9"),
        ("ids.json", '["007", "9"]'),
        ("ids.jsonl", '{"id": 1, "task_id": "007"}\n{"id": 2, "task_id": "9"}'),
    ],
)
def test_the_tasks_to_run_may_be_a_column_of_a_file(read, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert wanted_ids(Tasks(read("a.csv", "id,task\n007,a\n8,b\n9,c")), str(tmp_path / name)) == ["007", "9"]


@pytest.mark.long
def test_a_run_with_the_flags_resumes_elsewhere_on_reordered_rows_and_exports_its_gold(cli, server, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("tickets.csv").write_text(TICKETS)
    Path("grading.py").write_text("def routed(output, row):\n    return output[1:] == row['Queue']\n")
    Path("run.toml").write_text('input = ["subject", "BODY"]\nanswer = "queue"\nmetric = "grading.py:routed"')
    server.script = lambda asked: {"answer": "=billing"} if asked.kind == "worker" and asked.schema else None
    flags = ["--data", "tickets.csv", "--config", "run.toml", "--brief", "Route it.", "--limit", 2, "--candidates", 1]
    assert "Answer: 'Queue'." in cli.run(*flags, "--budget-tokens", 1, env="tasks", status=3)["stderr"]
    header, *lines = TICKETS.splitlines()
    Path("tickets.csv").write_text("\n".join([header, "New,A third.,faults,", *reversed(lines)]))
    store = ("--store", Path("inherit.duckdb").absolute())
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cli("resume", "--budget-tokens", 10**6, "--json", *store).json["metrics"] == {"routed": 0.5}
    assert all("Route it." in asked.text and "SECRET" not in asked.text for asked in server.requests)
    assert "gold: faults" in cli("show", *store).out
    cli("export", "predictions", "--out", "out.CSV", *store)
    rows = csv.DictReader(io.StringIO(Path("out.CSV").read_text()))
    assert [(row["output"], row["gold"], row["routed"]) for row in rows] == [
        ("'=billing", "billing", "1.0"),
        ("'=billing", "faults", "0.0"),
    ]


@pytest.mark.long
def test_the_flags_that_errors_name_work_and_are_kept_for_resume(cli, server):
    Path("sms.csv.gz").write_bytes(gzip.compress(f"{10**23 + 1};'£5; now'\nham;Hi".encode("cp1252")))
    flags = ["--data", "sms.csv.gz", "--limit", 2, "--candidates", 1]
    for advice in ["--encoding", "cp1252"], ["--input", "2", "--answer", "1"], ["--quotes", "single"]:
        assert advice[0] in cli.run(*flags, env="tasks", status=2)["stderr"]
        flags += advice
    cli.run(*flags, "--budget-tokens", 1, env="tasks", status=3)
    assert cli("resume", "--budget-tokens", 10**6, "--json").json["completed"] == 2
    assert any("£5; now" in asked.text for asked in server.asked("worker"))
    assert str(10**23 + 1) in cli("export", "predictions").out


def test_python_has_a_keyword_for_each_flag(server, tmp_path):
    splits = {"train": [["a", 1]], "test": [["é", {"n": 10**23 + 1}]]}
    (path := tmp_path / "a.json").write_text(json.dumps(splits, ensure_ascii=False), "cp1252")
    settings = {"model": MODEL, "api_base": server.url, "candidates": 1, "store": ":memory:", "input": 1, "answer": 2}
    for keyword, value in {"encoding": "cp1252", "sheet": "test"}.items():
        with pytest.raises(InputError, match=f"{keyword}="):
            evolve_many(path, **settings)
        settings[keyword] = value
    batch = evolve_many(path, metric=lambda _, row: row == {"1": "é", "2": {"n": 10**23 + 1}}, **settings)
    assert batch.metrics == {"metric": 1}


def test_a_benchmark_stores_its_gold_and_can_be_exported_as_a_table(cli):
    cli.run("--candidates", 1)
    row = json.loads(cli("export", "predictions", "--format", "jsonl").out)
    question = (Path(__file__).parents[2] / "inherit_mas/benchmarks/example/questions.jsonl").read_text().split("\n")[0]
    assert row["gold"] == json.loads(question)["answer"] and {"supporting_facts", "joint_f1"} < row.keys()


def test_a_run_in_memory_leaves_no_file(cli):
    assert cli.run("--candidates", 1, "--store", ":memory:")["completed"] == 1 and not list(Path().iterdir())
    assert "ends with the command" in cli("show", "--store", ":memory:", status=2).err
