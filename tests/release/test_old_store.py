"""A store that the release wrote."""

import pytest

from inherit_mas import InheritError
from inherit_store import Store
from tests.release import program, surface
from tests.release.test_surface import lost

pytestmark = pytest.mark.usefixtures("old_store")


def test_it_opens_with_every_value_of_every_view_and_passes_the_check(released, cli):
    with Store() as store:
        assert lost(released["columns"], surface.columns(store)) == []
        assert lost(released["contents"], surface.contents(store)) == []
    assert cli("check", "--json").json["damage"] == []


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
