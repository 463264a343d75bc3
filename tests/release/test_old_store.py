"""A store that a release wrote."""

import os
from pathlib import Path

import pytest

from inherit_mas import InheritError
from inherit_store import Store
from tests.release import program, surface
from tests.release.conftest import FIRST, SINCE_TEAMS
from tests.release.test_surface import lost

pytestmark = pytest.mark.usefixtures("old_folder")

RUN_AS_RELEASED = ["--no-free-edits", "--no-confidence"]
"""The flags that switch off whatever `run` has gained since the last release and would pay for."""


@pytest.mark.long
def test_it_opens_with_every_value_of_every_view_and_passes_the_check(released, cli):
    with Store() as store:
        assert lost(released["columns"], surface.columns(store)) == []
        assert lost(released["contents"], surface.contents(store)) == []
    assert cli("check", "--json").json["damage"] == []


@pytest.mark.long
def test_a_run_that_it_stopped_resumes_and_keeps_its_finished_task(released, cli, model):
    run_id = released["runs"]["stopped"]

    def finished_task():
        query = "FROM {} WHERE run_id = ? AND task_id = 'example-1' ORDER BY ALL"
        return [cli.sql(query.format(view), run_id) for view in ("results", "candidates", "calls")]

    before, spent = finished_task(), cli("audit", run_id, "--json").json["total"]["spent_tokens"]
    resumed = cli("resume", run_id, "--json").json
    assert (resumed["run_id"], resumed["status"], resumed["completed"]) == (run_id, "completed", 2)
    assert resumed["tokens"]["spent"] == spent + model.tokens > spent
    assert all(before) and finished_task() == before
    assert cli("check", "--json").json["damage"] == []


@pytest.mark.long
@FIRST
def test_its_unfinished_task_starts_again_with_the_old_candidates_set_aside(released, cli, model):
    run_id = released["runs"]["stopped"]
    query = (
        "SELECT candidate_id, status, round FROM candidates WHERE run_id = ? AND task_id = 'example-2' ORDER BY round"
    )
    old = cli.sql(query, run_id)
    assert "1 unfinished task started again" in cli("resume", run_id).out
    now = cli.sql(query, run_id)
    assert old and now[: len(old)] == [row | {"status": "draft", "round": row["round"] - len(old)} for row in old]
    assert (now[len(old)]["round"], now[len(old)]["status"]) == (0, "completed")
    assert "set aside" in cli("show", run_id, "example-2").out


@pytest.mark.long
def test_a_write_that_it_applied_is_not_made_again(released, cli, model):
    refunded, settings = [], {"model": model.name, "api_base": released["api_base"]}
    (applied,) = cli.sql("SELECT DISTINCT c.output FROM actions JOIN candidates c USING (candidate_id)")
    model.script = lambda asked: applied["output"] if asked.kind == "worker" and not asked.may_call else None
    same = program.refund_an_order(refunded, **settings)
    assert same.plan and same.apply() == []

    applied["output"]["actions"][0]["arguments"]["amount"] += 1
    with pytest.raises(InheritError, match="has applied another plan"):
        program.refund_an_order(refunded, seed=1, **settings).apply()
    assert refunded == []


@pytest.mark.long
@SINCE_TEAMS
@pytest.mark.parametrize(("name", "command"), [("finished", program.FINISHED), ("own rows", program.OWN_ROWS)])
def test_a_run_inherits_all_of_it_and_takes_the_same_path(released, cli, model, model_flags, name, command):
    again = cli(*command, *model_flags, *RUN_AS_RELEASED, "--json").json
    assert (again["status"], again["tokens"]["spent"], model.requests) == ("completed", 0, [])
    query = "SELECT task_id, round, status, output, score, selected FROM candidates WHERE run_id = ? ORDER BY ALL"
    assert cli.sql(query, again["run_id"]) == cli.sql(query, released["runs"][name]) != []


@pytest.mark.long
@SINCE_TEAMS
def test_a_search_inherits_it_up_to_the_editor_who_is_now_told_more(released, cli, model, model_flags):
    query = """SELECT round, status, workflow, val_metric FROM teams WHERE run_id = $1
               AND round < (SELECT coalesce(min(round), 99) FROM teams WHERE run_id = $1 AND origin = 'refinement')"""
    before = cli.sql(f"{query} ORDER BY round", released["runs"]["search"])
    again = cli(*program.SEARCH, *model_flags, "--out", "again.json", "--json").json
    assert (again["status"], len(before)) == ("completed", 4)
    assert cli.sql(f"{query} ORDER BY round", again["run_id"]) == before
    paid = """SELECT min(round) AS round FROM calls JOIN evaluations USING (run_id, candidate_id)
              JOIN teams USING (team_id) WHERE calls.run_id = ? AND split = 'val' AND NOT inherited"""
    assert (cli.sql(paid, again["run_id"])[0]["round"] or 99) >= len(before)
    assert not [asked for asked in model.requests if asked.kind == "synthesis"]


@pytest.mark.long
def test_a_read_only_one_is_shown_and_audited_in_the_format_that_it_has(released, cli, monkeypatch):
    run_id, before = released["runs"]["finished"], Path("inherit.duckdb").read_bytes()
    with monkeypatch.context() as patched:
        patched.setattr(os, "access", lambda path, mode: mode != os.W_OK)
        shown, audited = cli("show", run_id).out, cli("audit", run_id, "--json").json
    assert Path("inherit.duckdb").read_bytes() == before
    assert "selected" in shown and audited == cli("audit", run_id, "--json").json
