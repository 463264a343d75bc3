"""A store that the release wrote."""

import pytest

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


def test_a_rerun_inherits_every_model_call_and_repeats_no_write(released, cli, model, model_flags):
    """It holds only as long as the prompts are those of the release."""
    tokens = cli(*program.FINISHED, *model_flags, "--json").json["tokens"]
    result = program.refund_an_order(refunded := [], model=model.name, api_base=released["api_base"])
    assert model.requests == []
    assert tokens["spent"] == result.ledger["spent_tokens"] == 0
    assert tokens["inherited"] > 0 and result.ledger["inherited_tokens"] > 0
    assert result.plan and result.apply() == refunded == []
