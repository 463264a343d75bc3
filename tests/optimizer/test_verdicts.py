"""A search claims no more than it has shown, and says what its mean scores hide."""

import json
import random
import unicodedata
from functools import cache
from pathlib import Path

import pytest

from experiments import planted_model
from inherit_mas import Node, ProviderError, Store, Team, Workflow, optimize
from inherit_mas.report.scores import paired_interval
from inherit_mas.testing import Fail, Say
from tests.optimizer.conftest import ROWS

FEW = ROWS[:15]


def always_right(asked):
    return {"answer": planted_model.label_of(asked.task)} if asked.kind == "worker" else None


def test_where_no_team_is_better_at_most_one_verdict_in_twenty_says_that_one_is():
    @cache
    def names_a_winner(gains, copies):
        found = paired_interval([(f"row {n}", gain) for n, gain in enumerate(gains) for _ in range(copies)])
        return found.low > 0 or found.high < 0

    rng, draws = random.Random(0), 2000
    for inputs, copies, right in (3, 1, 0.5), (8, 1, 0.5), (8, 10, 0.5), (20, 1, 0.8):
        drawn = ([(rng.random() < right) - (rng.random() < right) for _ in range(inputs)] for _ in range(draws))
        assert sum(names_a_winner(tuple(sorted(gains)), copies) for gains in drawn) <= draws / 20


def test_the_interval_finds_a_real_gain_and_is_as_wide_as_the_rows_demand():
    def interval(gains):
        return paired_interval((f"row {n}", gain) for n, gain in enumerate(gains))

    assert interval([1] * 3) == (1, -1, 1)
    assert interval([1] * 7 + [0] * 13).low > 0 == interval([1] * 4 + [0] * 16).low
    # The normal approximation gives 0.2 and 0.083 on either side.
    assert interval([1] * 60 + [-1] * 20 + [0] * 120) == pytest.approx((0.2, 0.117, 0.283), abs=0.01)


@pytest.mark.long
def test_a_search_counts_equal_inputs_as_one(model):
    model.script = lambda asked: always_right(asked) if asked.section("Examples") else {"answer": "north"}
    inputs = [row for row in planted_model.rows(30) if row["answer"] != "north"][:14]
    inputs.append({"task": "A parcel for the pole.", "answer": "north"})
    found = optimize(inputs * 4, model=model.name, rounds=2)
    assert found.gain == {"mean": 1, "low": -1, "high": 1}
    assert "no gain is shown" in found.verdict


@pytest.mark.long
def test_a_race_goes_by_inputs_and_not_by_their_copies(model):
    def worse_without_reasoning(asked):
        return always_right(asked) if "reasoning" in asked.schema["properties"] else {"answer": "north"}

    model.script = worse_without_reasoning
    found = optimize(ROWS[12:], val=ROWS[:12] * 2, test=0, model=model.name, rounds=1)
    assert (found.teams[1]["status"], found.teams[1]["val_rows"]) == ("raced_out", 8 * 2)


def test_an_output_that_fails_its_check_scores_zero(model):
    model.script = always_right
    found = optimize(FEW, check=lambda output: "not allowed", model=model.name, rounds=0)
    assert (found.best["val"], found.best["test"]) == (0, 0)
    assert [(failure["cause"], failure["count"]) for failure in found.failures] == [("it failed a check", 7)]
    with Store() as store:
        assert store.sql("SELECT DISTINCT metrics.em::DOUBLE FROM results").rows[0][0] == 0


@pytest.mark.long
@pytest.mark.parametrize("part", ["val", "test"])
def test_a_row_that_the_provider_always_rejects_scores_zero_and_is_named(model, part):
    model.script = lambda asked: Fail(400, "no thanks") if "poison" in asked.text else planted_model.script(asked)
    held_out = [{"id": "bad", "task": "A parcel of poison.", "answer": "north"}]
    held_out += [row | {"id": f"good-{number}"} for number, row in enumerate(ROWS[-3:])]
    for _ in range(2):  # the second time, the rejections are the only live calls
        found = optimize(FEW, model=model.name, rounds=3, concurrency=1, **{part: held_out})
        assert found.best[part] <= 3 / 4
        assert [failure["rows"] for failure in found.failures] == [["bad"]]
        assert "rejected the request), on these rows: bad." in found.verdict


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Say("{", finish="length"), r"in 12 tries.* 12 of .*truncated"), (Fail(400), "4 of .*rejected")],
)
def test_a_search_with_no_usable_reply_is_an_error_with_the_count_and_cause(model, reply, cause):
    model.script = lambda asked: reply
    with pytest.raises(ProviderError, match=cause):
        optimize(FEW, model=model.name, rounds=2)


@pytest.mark.long
def test_a_budget_that_ends_before_any_team_is_validated_writes_no_file(search, cli):
    ran = search("--budget-tokens", 100, status=3)
    assert "The budget of 100 tokens ended the search. To go on" in ran.out
    assert not Path("team.json").exists()
    assert cli("resume", "--budget-tokens", 10**6, "--rounds", 0, "--json").json["best"]["test"] is not None
    assert Path("team.json").exists()


@pytest.mark.long
def test_a_budget_that_ends_before_a_second_team_is_not_a_comparison(model):
    verdict = optimize(ROWS, model=model.name, budget_tokens=5000, options={"max_tokens": 100}).verdict
    assert verdict.startswith("No second team was scored, so nothing was compared. The budget of 5,000 tokens")


def test_a_label_that_the_winner_never_gets_right_is_named_with_figures(search, server):
    Path("rare.csv").write_text(
        "task,answer\n" + "".join(f"Payment {n},{'fine' if n % 20 else 'fraud'}\n" for n in range(100))
    )
    server.script = lambda asked: {"answer": "fine"}
    found = search("--data", "rare.csv", "--rounds", 0, "--json").json
    assert found["best"]["test"] == 0.95
    assert [(row["label"], row["test_rows"], row["test"]) for row in found["labels"]] == [
        ("fraud", 1, 0),
        ("fine", 19, 1),
    ]
    assert "gets no held-out row right whose answer is 'fraud'" in found["verdict"]


@pytest.mark.long
def test_the_meta_model_sees_every_column_of_a_long_row_and_no_worker_a_part_of_an_example(model):
    model.script = lambda asked: {"answer": "north"} if asked.kind == "worker" else planted_model.script(asked)
    data = [
        {
            "context": f"Start. {'filler ' * 400}End.",
            "question": row["task"],
            "more": "x" * 2000,
            "answer": row["answer"],
        }
        for row in FEW
    ]
    optimize(data, input=["context", "question", "more"], model=model.name, rounds=3)
    meta = [asked for asked in model.requests if asked.kind != "worker"]
    assert {asked.kind for asked in meta} == {"synthesis", "edit"}
    assert all(asked.text.count("End.\nquestion: Parcel") == 4 and len(asked.text) < 10_000 for asked in meta)
    assert not any(asked.section("Examples") for asked in model.requests)


@pytest.mark.long
@pytest.mark.parametrize("pick", ["fixed", "nearest"])
def test_an_example_is_whole_and_is_not_the_task_in_another_unicode_form(model, pick):
    task = "Où est le café 42?"
    texts = [unicodedata.normalize("NFD", task), "Où est le café \uff14\uff12?", "le café " * 300, "Le café est là."]
    node = {"id": "a", "role": "planner", "instruction": "Go.", "examples": {"pick": pick, "count": 4}}
    optimize(ROWS[:12], model=model.name, workflow={"nodes": [node]}, rounds=0).team.save("team.json")
    team = json.loads(Path("team.json").read_text()) | {"examples": [{"task": text, "answer": "x"} for text in texts]}
    Path("team.json").write_text(json.dumps(team))
    Team.load("team.json").run(task)
    assert model.requests[-1].section("Examples") == "Task: Le café est là.\nAnswer: x"


@pytest.mark.long
@pytest.mark.parametrize(
    ("columns", "quoted", "is_refused"),
    [
        ({"subject": "Hello {}", "body": "My parcel number {} never came."}, "my parcel number {} never came", True),
        ({"task": "我的第{}张卡丢了。"}, "我的第{}张卡丢了", True),
        ({"subject": "Hello {}", "ask": "Which way should this parcel go?"}, "Which way should this parcel go?", False),
    ],
)
def test_an_instruction_may_not_quote_a_column_that_tells_rows_apart(model, columns, quoted, is_refused):
    def quoting(asked):
        if asked.kind == "worker":
            return {"answer": "unsure"}
        return planted_model.script(asked) | {"instruction": " / ".join(map(quoted.format, range(15)))}

    model.script = quoting
    data = [{name: text.format(n) for name, text in columns.items()} | {"answer": f"way {n}"} for n in range(15)]
    first = Workflow(nodes=[Node(id="desk", role="integrator", instruction="Route it.", reasoning=False)])
    edited = optimize(data, input=list(columns), workflow=first, model=model.name, rounds=2).teams[-1]
    assert edited["origin"] == "refinement"
    assert ("quotes a task" in (edited["error"] or "")) == is_refused


@pytest.mark.long
@pytest.mark.parametrize(("needed", "tried", "kept"), [(0, [0, 0], 0), (3, [0, 0, 6, 3, 1], 3)])
def test_once_validation_is_perfect_only_cheaper_teams_are_tried(model, needed, tried, kept):
    def right_with_enough_examples(asked):
        return always_right(asked) if asked.section("Examples").count("Task:") >= needed else {"answer": "north"}

    model.script = right_with_enough_examples
    found = optimize(ROWS[:24], model=model.name)
    counts = [getattr(Workflow(**team["workflow"]).output.examples, "count", 0) for team in found.teams]
    assert (counts, getattr(found.team.workflow.output.examples, "count", 0)) == (tried, kept)
    assert {asked.kind for asked in model.requests} == {"worker"}
