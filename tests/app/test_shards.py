"""Shards, joined, must be the run that one process would have made."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from inherit_mas import InputError, Task, evolve, evolve_many
from inherit_store.link import Link
from tests.scripted import MODEL, Fail, Say
from tests.store.test_merge import content
from tests.support import Quiz

ROOT = Path(__file__).parents[2]
QUESTIONS = ["Why?", "How?", "Why?", "When?", "Who?"]


def write_rows(questions=QUESTIONS, answer="yes"):
    rows = (f"t{number},{question},{answer}\n" for number, question in enumerate(questions))
    Path("rows.csv").write_text("id,question,answer\n" + "".join(rows))


@pytest.fixture
def run(cli):
    write_rows()
    return lambda *flags, **more: cli.run("--data", "rows.csv", "--limit", 9, *flags, env="tasks", **more)


def shards(run, *flags, numbers=(1, 2, 3), count=3):
    return [run("--shard", f"{k}/{count}", "--store", f"s{k}", *flags) for k in numbers]


def spent(cli, store="inherit.duckdb"):
    return cli.sql("SELECT sum(spent_tokens)::BIGINT AS n FROM savings", store=store)[0]["n"]


def statuses(cli, store="inherit.duckdb"):
    return "".join(row["status"][0] for row in cli.sql("SELECT status FROM results ORDER BY position", store=store))


@pytest.mark.store_file
@pytest.mark.slow
def test_three_shards_merged_are_the_unsharded_run_and_their_ledger_is_the_bill(cli, server, run):
    whole = run("--temperature", 1, "--store", "whole")
    server.reset()
    parts = shards(run, "--temperature", 1)
    assert [(part["status"], part["completed"]) for part in parts] == [("completed", n) for n in (3, 1, 1)]
    [joined] = cli("merge", "s1", "s2", "s3", "--json").json["sharded_runs"]
    assert (joined["status"], joined["missing"]) == ("completed", []) and len(cli.sql("FROM runs")) == 1
    assert cli.candidates(joined) == cli.candidates(whole, "whole")
    results = "SELECT * EXCLUDE (run_id, candidate_id) FROM results ORDER BY position"
    assert cli.sql(results) == cli.sql(results, store="whole")
    assert spent(cli) == server.tokens == whole["tokens"]["spent"]

    before = content()
    assert cli("merge", "s2", "s1").out.count("added nothing") == 2 and content() == before
    cli("merge", "s2", "s1", "--store", "s3")
    assert content("s3") == before

    for command in ("check", "audit", "show"):
        cli(command)
    server.reset()
    assert cli.candidates(run("--temperature", 1)) == cli.candidates(joined) and server.served == 0
    cli("gc", joined["run_id"])
    assert run("--temperature", 1, "--shard", "2/3")["completed"] == 1 and server.served == 0
    cli("check")


@pytest.mark.slow
def test_a_missing_shard_is_named_and_can_be_merged_later_or_resumed(cli, server, run):
    shards(run)
    assert "hard 2 is missing" in cli("merge", "s3", "s1").out
    assert statuses(cli) == "cpccc" and cli.sql("SELECT status FROM runs") == [{"status": "stopped"}]
    shutil.copy("inherit.duckdb", "resumed")
    cli("merge", "s2")
    resumed = cli("resume", "--store", "resumed", "--json").json
    assert cli.candidates(resumed, "resumed") == cli.candidates(resumed) and spent(cli, "resumed") == spent(cli)
    assert statuses(cli) == "ccccc" and resumed["status"] == cli.sql("FROM runs")[0]["status"] == "completed"
    before = content("resumed")
    cli("merge", "s1", "--store", "resumed")
    assert "s2: task t1" in cli("merge", "s2", "--store", "resumed", status=2).err  # it was run twice
    assert content("resumed") == before


@pytest.mark.store_file
@pytest.mark.slow
def test_a_request_that_two_shards_paid_for_is_booked_twice(cli, server):
    rows = Quiz()
    rows.tasks = lambda: [Task(text, text, procedure="Greet. If vip, bow.", attributes={"vip": 1}) for text in "ab"]
    given = {"model": MODEL, "api_base": server.url, "candidates": 1, "progress": False}
    for k in (1, 2):
        evolve_many(rows, shard=f"{k}/2", store=f"s{k}", **given)
    cli("merge", "s1", "s2")
    assert cli.sql("SELECT 1 FROM calls WHERE NOT inherited GROUP BY request_hash HAVING count(*) = 2")
    assert spent(cli) == server.tokens
    cli("check")
    assert evolve_many(rows, **given).ledger["spent_tokens"] == 0


@pytest.mark.slow
def test_a_shard_has_its_part_of_the_budget_and_its_later_state_replaces_the_earlier(cli, server, run):
    flags = ["--shard", "1/3", "--store", "s1", "--option", "max_tokens=200"]
    stopped = run(*flags, "--budget-tokens", 5000, status=3)
    assert 0 < stopped["tokens"]["spent"] <= 3000
    shutil.copy("s1", "earlier")
    [joined] = cli("merge", "s1", "--json").json["sharded_runs"]
    assert (joined["unfinished"], joined["missing"]) == ([1], [2, 3])
    assert run(*flags)["run_id"] == stopped["run_id"]
    cli("merge", "s1", "earlier")
    assert statuses(cli) == "cpcpc" and spent(cli) == server.tokens


@pytest.mark.long
def test_shards_that_take_turns_in_one_store_make_one_run_and_leave_each_others_failures(cli, server, run):
    server.script = lambda asked: Say("Half", finish="length") if "How?" in asked.text else None
    failed = cli.candidates(run("--shard", "2/3", status=1))
    server.script = None
    assert run("--shard", "1/3")["message"] == "shard 3 is missing; 1 of 5 tasks failed"
    assert [row for row in cli.candidates(run("--shard", "3/3")) if row["task_id"] == "t1"] == failed
    assert cli("resume", "--json").json["completed"] == 5 and len(cli.sql("FROM runs")) == 1


@pytest.mark.long
def test_only_shards_of_the_same_settings_and_rows_share_a_run(run):
    def run_id(*flags):
        return run("--shard", "9/9", *flags)["run_id"]  # which has no tasks

    shutil.copy("rows.csv", "moved.csv")
    assert (first := run_id()) == run_id("--shard", "8/9", "--concurrency", 2, "--data", "moved.csv")
    others = [run_id(*flags) for flags in (["--seed", 1], ["--shard", "8/8"], ["--limit", 4], ["--brief", "Be terse"])]
    for change in ({"answer": "no"}, {"questions": QUESTIONS[::-1]}):
        write_rows(**change)
        others.append(run_id())
    assert len({first, *others}) == 7


@pytest.mark.long
def test_python_gets_the_rows_of_its_shard_and_again_for_nothing(cli, server):
    given = {"model": MODEL, "api_base": server.url, "candidates": 2, "progress": False}
    rows = ["Why?", "How?", "When?"]
    batch = evolve_many(rows, shard="1/2", **given)
    assert [row.get("task") or row.get("input") for row in batch.rows()] == ["Why?", "When?"]
    before = cli.candidates({"run_id": batch.run_id})
    server.reset()
    again = evolve_many(rows, shard="1/2", **given)
    assert again.rows() == batch.rows() and all(result.valid for result in again) and server.served == 0
    assert cli.candidates({"run_id": again.run_id}) == before
    assert len(evolve_many(rows, shard="4/4", **given)) == 0
    for other in ({"output": int}, {"check": bool}):
        assert evolve_many(rows, shard="4/4", **given, **other).run_id != evolve_many(rows, shard="4/4", **given).run_id
    with pytest.raises(InputError, match="evolve_many"):
        evolve("Why?", shard="1/2")


@pytest.mark.parametrize("shard", ["0/3", "4/3", "1/0", "1", "-1/3", "a/b", "1/3/5", ""])
def test_a_bad_shard_is_refused_before_there_is_a_store(run, shard):
    assert "K/N" in run(f"--shard={shard}", status=2)["stderr"] and not Path("inherit.duckdb").exists()


def test_a_shard_refuses_an_unknown_metric_before_any_call(run, server):
    assert "no metric 'f2'" in run("--shard", "1/2", "--metric", "f2", status=2)["stderr"]
    assert not server.requests


@pytest.mark.slow
def test_a_join_that_dies_at_any_write_is_finished_by_the_next(cli, run, monkeypatch):
    shards(run, numbers=(1, 2), count=2)
    cli("merge", "s1", "s2", "--store", "clean")
    put = Link.put

    def once_then_die(link, rows):
        put(link, rows)
        raise KeyboardInterrupt

    monkeypatch.setattr(Link, "put", once_then_die)
    for deaths in itertools.count():
        if not cli("merge", "s1", "s2", status=None).status:
            break
        cli("check")
        assert deaths < 30
    assert deaths > 10 and content() == content("clean")


@pytest.mark.slow
def test_a_killed_shard_resumes(cli, server, run):
    whole = run("--store", "whole")
    server.reset()
    flags = "--candidates 2 --no-free-edits --no-confidence --stop-at never --concurrency 1 --shard 1/3 --store s1"
    command = [sys.executable, "-m", "inherit_mas", "run", "tasks", "--data", "rows.csv", *flags.split()]
    count, dead = itertools.count(1), threading.Event()

    def kill_at_the_fifth(asked):
        if next(count) == 5:
            process.kill()
            dead.wait(30)
            return Fail(502)

    server.script = kill_at_the_fifth
    process = subprocess.Popen([*command, "--model", MODEL, "--api-base", server.url])
    assert process.wait(120) == -signal.SIGKILL
    dead.set()
    resumed = cli("resume", "--store", "s1", "--json").json
    assert statuses(cli, "s1") == "cpcpc"
    shards(run, numbers=(2, 3))
    cli("merge", "s2", "s1", "s3", "s1")
    assert cli.candidates(resumed) == cli.candidates(whole, "whole") and spent(cli) == server.tokens
    assert cli.sql("SELECT status, kills FROM runs") == [{"status": "completed", "kills": 1}]


@pytest.mark.slow
def test_the_dask_example_makes_one_complete_run(cli, server):
    pytest.importorskip("distributed")
    env = os.environ | {"INHERIT_MAS_MODEL": MODEL, "OPENAI_BASE_URL": server.url}
    subprocess.run([sys.executable, ROOT / "examples/dask_shards.py"], env=env, check=True, timeout=300)
    assert statuses(cli, "joined.duckdb") == "c" * 40 and spent(cli, "joined.duckdb") == server.tokens
    assert cli.sql("SELECT status FROM runs", store="joined.duckdb") == [{"status": "completed"}]
