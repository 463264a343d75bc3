from pathlib import Path

import pytest

from inherit_mas import InputError, Store, evolve, evolve_many
from inherit_mas.extensions.recall import likeness
from inherit_mas.testing import Fail, ScriptedModel
from inherit_mas.testing.prompts import agent, verdict
from tests.scripted import MODEL

NAMES = ["nadia", "sofia", "Kofi Mensah", "lena", "raj", "amir", "olga", "chen", "ines", "yuki"]
TASKS = [f"Count the open orders of {name} in week {week}" for week, name in enumerate(NAMES, 11)]
PATH = """SELECT c.task_id, c.round, c.origin, c.workflow, c.output, p.task_id AS parent
          FROM candidates c LEFT JOIN candidates p ON p.candidate_id = c.parent_id WHERE c.run_id = ? ORDER BY ALL"""


def script(asked):
    if asked.kind == "synthesis":
        whose = asked.task.partition(" of ")[2]
        return {"team": {"single": agent("planner", f"List the orders of {whose}. Skip order 7731. Count them."[:100])}}
    if asked.kind == "judge":
        return verdict(asked, 20)
    return {"answer": "12"} if asked.kind == "worker" else None


@pytest.fixture
def model(stores_in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedModel(script) as scripted:
        yield scripted


def path_of(run_id, store=None):
    with Store(store or "inherit.duckdb") as opened:
        return opened.sql(PATH, [run_id]).rows


@pytest.mark.long
def test_later_waves_start_from_a_winner_that_has_been_fitted_to_their_own_task(model):
    batch = evolve_many(TASKS, model=model.name, recall=True)
    assert [result.lineage[0]["origin"] for result in batch] == ["synthesis"] * 4 + ["recall"] * 6
    assert len([asked for asked in model.requests if asked.kind == "synthesis"]) == 4
    winners = [result.lineage[0]["candidate_id"] for result in batch]
    for position, (result, task) in enumerate(zip(batch, TASKS, strict=True)):
        if position >= 4:
            assert result.lineage[0]["parent_id"] in winners[: 4 if position < 8 else 8]
            assert result.workflow.output.instruction == f"List the orders of {task.partition(' of ')[2]}. Count them."


@pytest.mark.long
def test_an_unlike_task_or_an_unsure_winner_is_not_recalled_and_gold_plays_no_part(model):
    def origin(task):
        return evolve(task, model=model.name, recall=True).lineage[0]["origin"]

    evolve_many([{"task": TASKS[0], "answer": "12"}], model=model.name, candidates=1)  # right, but scored 20
    assert origin(TASKS[1]) == "synthesis"
    assert origin("Write a haiku about autumn") == "synthesis"
    evolve_many([{"task": "Name three rivers that flow through Peru", "answer": "other"}], model=model.name)
    assert origin("Name three rivers that flow through Chad") == "recall"
    with pytest.raises(InputError, match="leave out `shard`"):
        evolve_many(TASKS, model=model.name, recall=True, shard="1/2")


@pytest.mark.long
def test_neither_the_concurrency_nor_a_rerun_nor_more_tasks_change_the_path(model):
    first = evolve_many(TASKS[:9], model=model.name, recall=True, concurrency=1)
    assert path_of(
        evolve_many(TASKS[:9], model=model.name, recall=True, store="b.duckdb").run_id, "b.duckdb"
    ) == path_of(first.run_id)
    evolve("Count the open orders of raj in week 99", model=model.name)  # which would now be the most similar
    longer = evolve_many(TASKS, model=model.name, recall=True)
    assert [result.ledger["spent_tokens"] > 0 for result in longer] == [False] * 9 + [True]


@pytest.mark.slow
def test_a_stopped_run_resumes_on_the_same_path_and_its_audit_shows_what_recall_saved(cli, server):
    Path("rows.csv").write_text("\n".join(["task", *TASKS[:6]]))
    command = "run", "tasks", "--data", "rows.csv", "--model", MODEL, "--api-base", server.url, "--recall", "--json"
    server.script = lambda asked: Fail(503) if "sofia" in asked.task else script(asked)
    assert cli(*command, "--retries", 0, status=3).json["completed"] == 3
    server.script = script
    resumed = cli("resume", "--json").json["run_id"]
    assert path_of(resumed) == path_of(cli(*command, "--store", "b.duckdb").json["run_id"], "b.duckdb")

    recall = cli("audit", "--json").json["recall"]
    syntheses = {asked.tokens for asked in server.asked("synthesis") if asked.tokens}
    assert (recall["recalled"], recall["synthesized"]) == (2, 4)
    assert 2 * min(syntheses) <= recall["synthesis_tokens_saved"] <= 2 * max(syntheses)
    assert f"{recall['synthesis_tokens_saved']:,}" in cli("audit").out

    later = cli("solve", TASKS[9], *command[4:]).json["run_id"]
    for arguments in (
        ["show", later],
        ["report", later, "--out", "r.html"],
        ["gc", resumed],
        ["check"],
        ["show", later],
    ):
        cli(*arguments)


def test_a_digit_does_not_make_one_word_of_a_text_without_spaces():
    assert likeness("2024年の売上を教えて", "2023年の売上を教えて") > 0.8
    assert likeness("Mail a.b@example.com", "Mail a.c@example.com") == 0.5
