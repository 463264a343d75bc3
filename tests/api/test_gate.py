import json
from pathlib import Path

import pytest

from inherit_mas import GateFailed, InputError, Stopped, Team, optimize
from tests.optimizer.conftest import write
from tests.optimizer.tickets import guessing, knowing, tickets
from tests.scripted import MODEL

ROWS = tickets(16, 1)


@pytest.fixture
def teams(cli, server):
    """good.json is always right, and poor.json, on another model, guesses."""
    server.script = lambda asked: (knowing if asked.body["model"] == "scripted" else guessing)(asked)
    for name, model in (("good", MODEL), ("poor", "openai/other")):
        optimize(tickets(16), model=model, api_base=server.url, rounds=0).team.save(f"{name}.json")
    write("rows.csv", ROWS)
    return lambda *flags, status=0: cli("eval", *flags, "--data", "rows.csv", "--api-base", server.url, status=status)


@pytest.mark.long
def test_the_command_fails_under_a_figure_or_on_a_loss_and_offline_pays_nothing(teams, server):
    assert "allows no call" in teams("good.json", "--offline", status=3).err
    poor = teams("poor.json", "--json", "--fail-under", 0.9, status=4).json
    assert (poor["metric"], poor["passed"], poor["score"] < 0.6) == ("em", False, True)
    assert teams("poor.json", "--json", "--fail-under", poor["score"]).json["passed"]

    lost = teams("poor.json", "--against", "good.json", "--price", "openai/other=1,1", "--json", status=4).json
    assert (lost["against"]["score"], lost["gain"]["mean"], lost["gain"]["high"] < 0) == (1, poor["score"] - 1, True)
    asked = len(server.requests)
    assert "+0." in teams("good.json", "--against", "poor.json", "--offline", "--fail-under", 1).out
    assert len(server.requests) == asked


@pytest.mark.long
def test_a_model_is_replaced_only_in_the_team_that_names_it(teams):
    found = teams("poor.json", "--against", "good.json", "--replace-model", f"openai/other={MODEL}", "--json").json
    assert (found["score"], found["against"]["score"]) == (1, 1)
    assert "and not nothing" in teams("poor.json", "--replace-model", f"nothing={MODEL}", status=2).err


@pytest.mark.long
def test_python_gives_the_commands_figures(teams, server):
    good, poor = (Team.load(f"{name}.json", api_base=server.url) for name in ("good", "poor"))
    with pytest.raises(Stopped):
        poor.evaluate(ROWS, offline=True)
    batch = poor.evaluate(ROWS, metric="macro_f1")
    assert [result.output for result in batch] == [poor.run(row["task"]) for row in ROWS]
    assert batch.metrics == teams("poor.json", "--metric", "macro_f1", "--offline", "--json").json["metrics"]
    assert good.evaluate("rows.csv", against=poor, fail_under=1).metrics["em"] == 1
    with pytest.raises(GateFailed) as failure:
        poor.evaluate(ROWS, against=good)
    assert failure.value.batch.metrics["em"] == batch.metrics["em"]
    checked = Team.load("good.json", api_base=server.url, check=lambda label: label != "billing")
    assert checked.evaluate(ROWS).metrics["em"] == sum(row["answer"] != "billing" for row in ROWS) / len(ROWS)


@pytest.mark.long
def test_what_cannot_be_gated_is_refused_before_any_call(teams, server):
    asked = len(server.requests)
    Path("workflow.json").write_text(json.dumps(json.loads(Path("good.json").read_text())["workflow"]))
    assert "not a team" in teams("workflow.json", status=2).err
    assert "from 0 to 1" in teams("good.json", "--fail-under", 90, status=2).err
    with pytest.raises(InputError, match="no answers"):
        Team.load("good.json", api_base=server.url).evaluate([row["task"] for row in ROWS])
    assert len(server.requests) == asked
