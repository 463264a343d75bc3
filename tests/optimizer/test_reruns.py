"""Repeating a search, going on with it, and giving it more rows or a price."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from experiments import planted_model
from inherit_mas import Store, optimize
from inherit_mas.core.errors import Stopped
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.split import split_rows
from inherit_mas.testing import Say
from inherit_store.records import Records
from tests.optimizer.conftest import ROWS, path_of, rows
from tests.scripted import MODEL


def outcome(found):
    """All of a result but the ids, which are new in each run."""
    teams = [{name: value for name, value in team.items() if not name.endswith("_id")} for team in found.teams]
    return teams, found.first["test"], found.best["test"], found.gain, found.verdict, found.team.workflow


def parts(split):
    return {row.task.text: row.split for row in split.rows}


@pytest.mark.parametrize("seed", range(8))
def test_the_same_call_again_pays_nothing_and_returns_the_same(model, seed):
    def uneven(asked):  # so that estimates are wrong, and some budgets end in the middle of a step
        costly = asked.random().random() < 0.15
        reply = planted_model.script(asked)
        return Say(json.dumps(reply), usage={"completion_tokens": 900}) if costly and asked.schema else reply

    model.script, rng = uneven, random.Random(seed)
    budget = round(1500 * 1.45**seed * rng.uniform(1, 1.45))
    limit = rng.choice([{"budget_tokens": budget}, {"budget_usd": budget / 1e6, "prices": {model.name: (1, 1)}}])
    call = {"val": 0.5, "model": model.name, "seed": seed, "options": {"max_tokens": 900}, **limit}
    first = optimize(ROWS[:30], concurrency=rng.choice([1, 3, 16]), **call)
    paid = len(model.requests)
    again = optimize(ROWS[:30], concurrency=rng.choice([1, 3, 16]), **call)
    assert first.ledger["spent_tokens"] == model.tokens <= budget
    assert (len(model.requests), outcome(again)) == (paid, outcome(first))


@pytest.mark.long
def test_a_price_that_is_added_values_every_team_and_changes_no_step(model):
    def terse_but_wrong(asked):  # without reasoning, a team is much cheaper in dollars but hardly in tokens
        if asked.kind != "worker" or not asked.schema:
            return planted_model.script(asked)
        usage = {"prompt_tokens": 1000, "completion_tokens": 50 if "reasoning" in asked.schema["properties"] else 5}
        return Say(json.dumps({"answer": "north"}), usage=usage)

    model.script, call = terse_but_wrong, {"val": planted_model.rows(80, 1), "model": model.name, "rounds": 1}
    unpriced = optimize(ROWS[:10], **call)
    priced = optimize(ROWS[:10], prices={model.name: (1, 100)}, **call)
    assert (priced.ledger["spent_tokens"], path_of(priced.teams)) == (0, path_of(unpriced.teams))
    assert [team["usd_per_task"] for team in unpriced.teams] == [None, None]
    assert [team["usd_per_task"] for team in priced.teams] == pytest.approx([0.006, 0.0015])
    assert unpriced.teams[1]["status"] == "raced_out"
    assert priced.frontier == [priced.teams[0]["team_id"]]


@pytest.mark.slow
def test_resume_never_falls_back_to_an_earlier_team(search, cli, monkeypatch):
    found = search("--rounds", 3, "--json").json
    assert found["best"]["round"] > 1

    def kept():
        return Path("team.json").read_text(), cli.sql("FROM teams ORDER BY round"), cli.sql("FROM results ORDER BY ALL")

    before = kept()
    assert "--rounds is a total" in cli("resume", "--rounds", 1, status=2).err
    assert (kept(), cli.sql("SELECT status FROM runs")) == (before, [{"status": "completed"}])

    async def until_the_second_team(self, trial, rows):
        if trial.round == 1:
            raise Stopped("interrupted")
        await evaluate(self, trial, rows)

    evaluate = Search.evaluate
    with monkeypatch.context() as patch:
        patch.setattr(Search, "evaluate", until_the_second_team)
        assert f"So far, team {found['best']['round']} leads" in cli("resume", "--rounds", 5, status=3).out
    assert kept() == before

    with monkeypatch.context() as patch:
        patch.setattr("inherit_mas.optimizer.propose.FREE_EDITS", ("nearest {last}",))
        assert "no longer takes the path" in cli("resume", status=2).err
    assert kept() == before

    cli("resume", "--rounds", 3, "--price", f"{MODEL}=1,1")
    teams = cli.sql("FROM teams WHERE tokens_per_task > 0")
    assert [team["round"] for team in teams if team["selected"]] == [found["best"]["round"]]
    assert all(team["usd_per_task"] == pytest.approx(team["tokens_per_task"] / 1e6, rel=0.01) for team in teams)


@pytest.mark.long
def test_a_row_keeps_its_split_when_rows_are_added_or_taken_away(model):
    def split_of(data, **more):
        found = optimize(data, model=model.name, rounds=0, budget_tokens=0, **more)
        with Store() as store:
            [[sizes]] = store.sql("SELECT settings -> 'rows' FROM runs WHERE run_id = ?", [found.run_id]).rows
            names = [name for name, size in sizes.items() for _ in range(size)]
            return dict(zip(Records(store).task_texts(found.run_id), names, strict=True))

    data = planted_model.rows(340)
    before, after = split_of(data[:300]), split_of(data)
    assert before.items() <= after.items()
    assert Counter(after.values()) == {"train": 181, "val": 91, "test": 68}
    assert split_of(data[100:]).items() <= after.items()
    assert list(split_of(data[:300]).items()) == list(before.items())
    assert Counter(split_of(data, test=0.5).values())["test"] == 170
    only_tested = [row for row in data if row["task"] in {text for (_, text), part in before.items() if part == "test"}]
    assert Counter(split_of(only_tested).values()) == {"train": 32, "val": 16, "test": 12}


@pytest.mark.parametrize("seed", range(3))
def test_even_in_a_new_store_added_rows_bring_no_training_row_into_the_test(seed):
    data = rows(planted_model.rows(340))
    before, after = (parts(split_rows(some, None, None, seed)) for some in (data[:300], data))
    moves = Counter((before[text], after[text]) for text in before if before[text] != after[text])
    assert moves["train", "test"] == 0
    assert moves.total() < 20
