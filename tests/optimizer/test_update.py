import json
from pathlib import Path

import pytest

from inherit_mas import InputError, ProviderError, Store, Team, optimize
from inherit_mas.testing import Fail, ScriptedModel
from tests.optimizer.tickets import LABELS, cheap_and_dear, guessing, tickets

OLD = tickets(30, hard=0)


def copying(asked):
    """Answers as the last example does."""
    return (
        {"answer": asked.section("Examples").rpartition("Answer: ")[2] or "faults"} if asked.kind == "worker" else None
    )


def saved(path="team.json"):
    return json.loads(Path(path).read_text())


@pytest.fixture(params=["examples", "vectors", "classifier"])
def old(request, model):
    """A saved team that has learned OLD in one of three ways."""
    model.script = guessing if request.param == "classifier" else copying
    nearest = {"id": "a", "role": "planner", "instruction": "Route.", "examples": {"pick": "nearest", "count": 2}}
    start = {"rounds": 1} if request.param == "classifier" else {"rounds": 0, "workflow": {"nodes": [nearest]}}
    embeddings = None if request.param == "examples" else model.name
    optimize(OLD, model=model.name, embeddings=embeddings, temperature=0.5, **start).team.save("team.json")
    return saved()


@pytest.mark.long
def test_an_update_keeps_all_that_the_team_knew_and_a_served_request_sees_its_correction(old, model):
    first = old["examples"][0]
    corrected = {"task": first["task"].upper(), "answer": next(x for x in LABELS if x != first["answer"])}
    novel = [{"task": f"warranty extension {n}", "answer": "cover"} for n in range(2)]
    rows = [corrected, *novel, *OLD[:10], *tickets(15, 1, hard=0)]
    found = optimize(rows, workflow="team.json", rounds=0, store="another.duckdb")
    found.team.save("new.json")
    new = saved("new.json")

    assert [team["origin"] for team in found.teams] == ["old", "update"]
    assert new["settings"] == old["settings"]
    assert new["output_schema"]["properties"]["answer"]["enum"] == [*LABELS, "cover"]
    assert [e["task"].lower() for e in new["examples"][: len(old["examples"])]] == [e["task"] for e in old["examples"]]
    assert len(new["examples"]) > len(old["examples"])
    with Store("another.duckdb") as store:
        held_out = {task.lower() for (task,) in store.sql("SELECT task FROM evaluations WHERE split = 'test'").rows}
    assert held_out
    assert held_out.isdisjoint(example["task"].lower() for example in new["examples"])
    assert Team.load("new.json").run(first["task"]) == corrected["answer"]
    assert Team.load("new.json").run("warranty extension") == "cover"


@pytest.mark.long
def test_the_old_team_is_compared_as_it_was_saved(old, model):
    rows = [{"task": "warranty extension", "answer": "cover"}, *tickets(15, 1, hard=0)]
    optimize(rows, workflow="team.json", rounds=0)
    with Store() as store, Team.load("team.json", store=store) as team:
        sql = "SELECT task FROM evaluations JOIN teams USING (team_id) WHERE origin = 'old' AND split = 'test'"
        assert {team.respond(task).ledger["spent_tokens"] for (task,) in store.sql(sql).rows} == {0}


@pytest.mark.long
def test_two_corrections_are_enough_to_update_a_team(old, model):
    rows = [{"task": old["examples"][1]["task"], "answer": "cover"}, {"task": "invoice refund", "answer": "Faults"}]
    found = optimize(rows, workflow="team.json")
    assert [found.team.run(row["task"]) for row in rows] == ["cover", "faults"]
    assert (found.first["val"], found.best["val"], found.gain) == (0, 1, None)


@pytest.mark.long
def test_a_new_label_that_is_nearly_an_old_one_brings_a_warning(model, capsys):
    model.script = copying
    optimize(OLD, model=model.name, rounds=0).team.save("team.json")
    found = optimize([{"task": "late parcel", "answer": "delivary"}], workflow="team.json")
    assert "'delivary' is a new label. Is it a slip for 'delivery'?" in capsys.readouterr().err
    assert (found.best["tokens_per_task"], found.frontier) == (None, [found.best["team_id"]])


@pytest.mark.long
def test_a_few_corrections_change_the_team_only_for_a_clear_gain(model):
    model.script = copying
    optimize(OLD, model=model.name, rounds=0).team.save("team.json")
    model.script = guessing  # so that the team that does not reason is as good, and cheaper
    found = optimize(tickets(15, 1), workflow="team.json", rounds=1)
    assert (found.teams[2]["status"], found.best["round"]) == ("validated", 1)


@pytest.mark.long
def test_another_embedding_model_makes_the_vectors_anew(model):
    optimize(OLD, model=model.name, embeddings=model.name, rounds=1).team.save("team.json")
    with ScriptedModel() as newer:
        found = optimize(tickets(15, 1, hard=0), workflow="team.json", replace_model={model.name: newer.name}, rounds=0)
        found.team.save("new.json")
        assert model.name not in Path("new.json").read_text()
        assert {example["task"] for example in saved()["examples"]} <= set(newer.embedded)
        assert Team.load("new.json").run("courier parcel") == "delivery"


@pytest.mark.slow
def test_a_retired_model_is_replaced_as_the_error_says_and_the_thresholds_stay(model):
    with cheap_and_dear() as (cheap, dear, settings), ScriptedModel(dear.script) as successor:
        optimize(tickets(12), val=tickets(16, 1), test=0, rounds=3, **settings).team.save("team.json")
        dear.script = lambda asked: Fail(404, "this model is gone")
        with pytest.raises(ProviderError, match=f"replace_model={{'{dear.name}': 'NEW'}}"):
            Team.load("team.json").run("puzzling matter 2")
        replacing = {"replace_model": {dear.name: successor.name}}
        assert Team.load("team.json", **replacing).run("puzzling matter 2") == "delivery"

        team = optimize([{"task": "late invoice 3", "answer": "faults"}], workflow="team.json", **replacing).team
        thresholds = [node.get("threshold") for node in saved()["workflow"]["nodes"]]
        assert [(n.model, n.threshold) for n in team.workflow.nodes] == [(None, thresholds[0]), (successor.name, None)]
        team.save("same.json")
        Team.load("team.json", replace_model={cheap.name: successor.name}).save("stale.json")
        assert ["stale_thresholds" in saved(name) for name in ("same.json", "stale.json")] == [False, True]
        with pytest.raises(InputError, match="and not gpt-2"):
            Team.load("team.json", replace_model={"gpt-2": "gpt-3"})
