"""The commands, as a user types them."""

import bz2
import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from inherit_store import Store
from tests.scripted import MODEL
from tests.support import write_questions


def test_run_prints_the_contracts_fields(cli):
    summary = cli.run("--limit", 2)
    assert (summary["status"], summary["tasks"], list(summary["tokens"])) == ("completed", 2, ["spent", "inherited"])
    assert list(summary["metrics"])[:2] == ["em", "f1"]
    assert len(summary["metrics"]) == 12


def test_a_run_ends_by_saying_what_to_type_next(cli, server, monkeypatch):
    monkeypatch.setenv("INHERIT_MAS_MODEL", MODEL)
    ran = cli("run", "example", "--api-base", server.url, "--limit", 1, "--candidates", 1, "--store", "my store.duckdb")
    (listed,) = cli("runs", "--store", "my store.duckdb", "--json").json
    assert f"inherit-mas show {listed['run_id']} --store 'my store.duckdb'" in ran.out
    assert f"{server.tokens:,} spent" in ran.out


@pytest.mark.long
def test_show_draws_each_edit_drop_score_and_inherited_node(cli):
    rounds = cli.candidates(cli.run("--candidates", 5, "--limit", 2))
    shown = cli("show").out
    assert shown.count("★ selected") == 2
    assert "  inherited" in shown
    assert any(candidate["dropped"] for candidate in rounds)
    for candidate in rounds:
        assert f"score {candidate['score']:g}" in shown
        assert all(f"drop {node}" in shown for node in candidate["dropped"])
    assert "critique: Checked." in cli("show", "", "example-2").out
    assert len(cli("show", "--json").json["tasks"][0]["candidates"]) == 5


def test_exported_predictions_score_as_the_run_did(cli, server):
    answer = {"answer": "Warsaw city", "supporting_facts": [{"title": "Marie Curie", "sentence": 0}]}
    server.script = lambda asked: answer if asked.kind == "worker" and asked.schema else None
    summary = cli.run("--limit", 4, "--candidates", 1)
    cli("export", "predictions", "--out", "p.json")
    assert cli("score", "example", "p.json", "--json").json == pytest.approx(summary["metrics"])
    assert summary["metrics"]["f1"] == pytest.approx(2 / 3 / 4)


@pytest.mark.parametrize("what", ["predictions", "workflow"])
def test_an_export_never_replaces_the_store(cli, what):
    run = cli.run("--candidates", 1)
    assert "is the store" in cli("export", what, "--out", Path.cwd() / "inherit.duckdb", status=2).err
    assert run["run_id"] in cli("runs").out


@pytest.mark.long
@pytest.mark.parametrize("name", ["dev_distractor.json", "dev_fullwiki.json"])
def test_score_matches_the_official_script(cli, data, name):
    checks = data / "hotpotqa/checks"
    scored = cli(
        "score", "hotpotqa", checks / "baseline_predictions.json", "--data", data / "hotpotqa" / name, "--json"
    )
    assert scored.json == pytest.approx(json.loads((checks / "baseline_expected.json").read_text())[name], abs=1e-9)


def test_scores_by_type_stand_beside_the_overall_score(cli):
    records = [{"_id": kind, "question": "?", "answer": "a lake", "type": kind} for kind in ("bridge", "comparison")]
    Path("q.json").write_text(json.dumps(records))
    Path("p.json").write_text('{"answer": {"bridge": "Lake"}}')
    lines = [line.split() for line in cli("score", "hotpotqa", "p.json", "--data", "q.json").out.splitlines()]
    assert ["bridge", "comparison", "all"] in lines
    assert ["em", "1.000", "0.000", "0.500"] in lines


@pytest.mark.long
@pytest.mark.parametrize(
    "listed", ["example-3\nexample-1\n", '\ufeff"example-3"\r\n\r\n example-1 \r\n', "example-3;example-1"]
)
def test_tasks_may_be_listed_in_a_file(cli, listed):
    Path("ids.txt").write_text(listed, "utf-8")
    cli.run("--tasks", "ids.txt", "--limit", 9, "--candidates", 1)
    assert [row["task_id"] for row in cli.sql("FROM results ORDER BY position")] == ["example-3", "example-1"]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (None, "q.json"),
        ("", "q.json"),
        ("[{", "q.json"),
        ('[{"_id": "a", "question": "?", "context": []}, {"_id": "b"}]', "record 2"),
    ],
)
def test_a_bad_data_file_gets_one_line(cli, server, content, named):
    if content is not None:
        Path("q.json").write_text(content)
    (line,) = cli.run("--data", "q.json", env="hotpotqa", status=2)["stderr"].splitlines()
    assert "q.json" in line
    assert named in line
    assert not server.requests
    assert not Path("inherit.duckdb").exists()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--candidates", 0], "candidates"),
        (["--stop-at", "soon"], "stop"),
        (["--stop-at", "nan"], "stop"),
        (["--reuse", "some"], "reuse"),
        (["--method", "magic"], "magic"),
        (["--tasks", "example-9"], "example-9"),
        (["--tasks", "paper"], "paper"),
        (["--api-base", "localhost:8000"], "--api-base"),
        (["--api-base", "http://me:hunter2@127.0.0.1/v1"], "credential"),
        (["--option", "stream=true"], "stream"),
        (["--option", "boss.top_p=1"], "boss"),
        (["--option", "max_tokens=lots"], "max_tokens"),
        (["--price", "other=1,2"], "other"),
        (["--price", "1,2"], "MODEL=IN,OUT"),
        (["--store", "nowhere/a.duckdb"], "nowhere"),
    ],
)
def test_a_bad_flag_is_named_before_any_token_is_spent(cli, server, flags, named):
    (line,) = cli.run(*flags, status=2)["stderr"].splitlines()
    assert named in line
    assert not server.requests


def test_reading_commands_make_no_store_and_name_what_is_missing(cli):
    assert "no store" in cli("runs", status=2).err
    assert not list(Path().iterdir())
    cli.run("--candidates", 1)
    assert "no run starts with 'zz'" in cli("show", "zz", status=2).err
    assert "no task starts with 'zz'" in cli("show", "", "zz", status=2).err


@pytest.mark.long
def test_a_run_resumes_from_another_folder(cli, monkeypatch):
    cli.run(
        "--data", write_questions("q.json", ("1", "Which?", "This.")), "--budget-tokens", 1, env="hotpotqa", status=3
    )
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cli("resume", "--store", "../inherit.duckdb", "--budget-tokens", 10**6, "--json").json["completed"] == 1


def test_redirected_output_is_utf_8_whatever_the_code_page(cli):
    Store(create=True).close()
    with redirect_stdout(io.TextIOWrapper(file := io.BytesIO(), "cp1252", write_through=True)):
        cli("sql", "SELECT '東京' AS city", "--format", "csv")
        assert file.getvalue().decode() == "city\n東京\n"


def test_an_output_file_may_be_named_from_the_home_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cli.run()
    cli("export", "workflow", "--out=~/flow.json")
    assert (tmp_path / "flow.json").stat().st_size


def test_a_compressed_document_is_not_taken_for_wikipedia(cli, tmp_path):
    (tmp_path / "notes.txt.bz2").write_bytes(bz2.compress(b"A note."))
    assert "unpack it" in cli("index", "notes.txt.bz2", "--out", "index", status=2).err
