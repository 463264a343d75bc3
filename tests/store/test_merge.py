import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from inherit_mas.testing.prompts import usual
from inherit_store import Store, tables
from inherit_store.link import Link
from inherit_store.records import Records
from tests.release.conftest import RELEASES, store_of

pytestmark = pytest.mark.store_file

VIEWS = ("runs", "results", "candidates", "calls", "tool_calls", "node_runs", "actions", "teams", "evaluations")


def content(store="inherit.duckdb"):
    with Store(store) as opened:
        return {view: sorted(map(str, opened.sql(f"FROM {view}").rows)) for view in VIEWS}


def union(*contents):
    return {view: sorted(row for one in contents for row in one[view]) for view in VIEWS}


def in_another_mood(asked):
    """Other replies to the same requests, as a hosted model gives."""
    asked.text += "another mood"
    return usual(asked)


@pytest.mark.slow
def test_each_run_keeps_its_own_replies_and_a_rerun_of_either_is_free(cli, server):
    ours = cli.run("--candidates", 2)
    server.script = in_another_mood
    theirs = cli.run("--candidates", 3, "--store", "theirs.duckdb")
    both, untouched = union(content(), content("theirs.duckdb")), Path("theirs.duckdb").read_bytes()
    [added] = cli("merge", "theirs.duckdb", "--json").json["merged"]
    assert added["new_runs"] == [theirs["run_id"]] and added["rival_replies"] > 0
    assert content() == both and Path("theirs.duckdb").read_bytes() == untouched
    assert "added nothing." in cli("merge", "theirs.duckdb").out and content() == both
    server.reset()
    for run, candidates in (ours, 2), (theirs, 3):
        assert cli.candidates(cli.run("--candidates", candidates)) == cli.candidates(run)
    assert server.served == 0
    cli("check")
    cli("gc", theirs["run_id"])
    cli("check")


@pytest.mark.slow
def test_a_merge_that_dies_at_any_write_leaves_a_sound_store_and_the_next_finishes_it(cli, monkeypatch):
    cli.run("--method", "react")
    cli.run("--store", "theirs.duckdb")
    ours, both, put = content(), union(content(), content("theirs.duckdb")), Link.put

    def once_then_die(link, rows):
        put(link, rows)
        raise KeyboardInterrupt

    with Store(), monkeypatch.context() as patch:  # or each look would open the file anew
        patch.setattr(Link, "put", once_then_die)
        for deaths in itertools.count():
            if not cli("merge", "theirs.duckdb", status=None).status:
                break
            now = content()
            assert now["runs"] == ours["runs"] or now == both
            assert all(set(ours[view]) <= set(now[view]) for view in VIEWS)
            cli("check")
            assert deaths < 20
    assert deaths > 5 and content() == both


KILLED_AT_A_WRITE = """
import itertools, os, signal, sys
from inherit_mas.cli import main
from inherit_store.link import Link

put, writes = Link.put, itertools.count(1)

def put_or_die(link, rows):
    put(link, rows)
    if next(writes) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

Link.put = put_or_die
main(["merge", "theirs.duckdb"])
"""


@pytest.mark.slow
def test_a_merge_whose_process_is_killed_loses_nothing(cli, tmp_path):
    cli.run("--method", "react")
    cli.run("--store", "theirs.duckdb")
    ours, both, kills = content(), union(content(), content("theirs.duckdb")), 0
    env = os.environ | {"TMPDIR": str(tmp_path)}
    while status := subprocess.run([sys.executable, "-c", KILLED_AT_A_WRITE], env=env).returncode:
        assert status == -signal.SIGKILL and (kills := kills + 1) < 10
        assert all(set(ours[view]) <= set(rows) for view, rows in content().items())
        cli("check")
        assert len(list(tmp_path.rglob("source-?"))) == 1
    assert kills > 1 and content() == both and not list(tmp_path.rglob("*source*"))


@pytest.mark.long
@pytest.mark.parametrize("release", RELEASES)
def test_a_released_store_is_merged_whole_and_keeps_its_format(cli, release):
    released = store_of(release)
    for name in ("old.duckdb", "opened.duckdb"):
        Path(name).write_bytes(released)
    cli("merge", "old.duckdb")
    assert content() == content("opened.duckdb") and content()["actions"]
    assert Path("old.duckdb").read_bytes() == released
    assert [path.name for path in Path().glob("*old.duckdb*")] == ["old.duckdb"]
    cli("check")


@pytest.mark.slow
def test_a_run_that_both_have_takes_the_later_state_and_is_refused_if_it_forked(cli, server):
    run = cli.run("--budget-tokens", 3000, "--option", "max_tokens=200", status=3)
    for name in ("earlier", "later", "forked"):
        shutil.copy("inherit.duckdb", name)
    for name in ("later", "forked"):
        cli("resume", "--budget-tokens", 10**6, "--store", name)
    assert cli("merge", "later", "earlier", "--json").json["merged"][0]["updated_runs"] == [run["run_id"]]
    assert content() == content("later")
    assert "went on separately" in cli("merge", "forked", status=2).err
    assert content() == content("later")


@pytest.mark.long
def test_a_write_that_either_store_made_stays_done(cli):
    run = cli.run()
    shutil.copy("inherit.duckdb", "theirs")
    [winner] = cli.sql("SELECT run_id, task_id, candidate_id FROM results WHERE run_id = ?", run["run_id"])
    for name, statuses in ("theirs", ["done", "failed"]), ("inherit.duckdb", ["failed", "done"]):
        with Store(name) as store:
            for position, status in enumerate(statuses):
                write = {"position": position, "tool": "pay", "arguments": "{}", "status": status}
                Records(store).put(tables.Action(id=str(position), **winner, **write))
    cli("merge", "theirs")
    assert [action["status"] for action in cli.sql("FROM actions")] == ["done", "done"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "message"), [("absent", "no store at"), ("notes.txt", "not an inherit-mas store"), ("mine", "merged into")]
)
def test_a_bad_source_is_named_and_nothing_is_merged(cli, name, message):
    cli.run("--candidates", 1, "--store", "good")
    Store("mine", create=True).close()
    Path("notes.txt").write_text("Not a store at all.")
    assert message in cli("merge", "good", name, "--store", "mine", status=2).err
    assert not cli.sql("FROM runs", store="mine")
