import json
import math
import random
from pathlib import Path

import pytest

from inherit_mas import Abstained, InputError, Store, Team, evolve_many, optimize
from inherit_mas.optimizer.thresholds import escalation_threshold, precision_threshold
from inherit_mas.runtime.token_confidence import output_probability
from inherit_mas.testing import Say
from tests.optimizer.conftest import write
from tests.optimizer.tickets import cheap_and_dear, guessing, knowing, tickets, unsure_of_the_hard
from tests.scripted import MODEL

EASY, HARD = "invoice refund 1", "puzzling matter 2"


@pytest.mark.long
@pytest.mark.parametrize("logprobs", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_cheap_model_answers_where_it_is_sure_and_the_dear_one_takes_the_rest(model, logprobs):
    with cheap_and_dear(logprobs=logprobs) as (cheap, dear, settings):
        settings |= {"val": tickets(24, 1), "test": (test := tickets(24, 3)), "rounds": 3}
        found = optimize(tickets(12), **settings)
        alone = next(team for team in found.teams if team["change"].endswith(f"to {dear.name}"))
        assert [node.model for node in found.team.workflow.nodes] == [None, dear.name]
        assert found.best["test"] >= (0.98 if logprobs else 0.95)  # three guesses agree one time in sixteen
        assert sum(stage["usd_per_task"] for stage in found.stages) < alone["usd_per_task"] / 2
        hard = sum("puzzling" in row["task"] for row in test) / len(test)
        assert [stage["share"] for stage in found.stages] == pytest.approx([1 - hard, hard], abs=0.05)
        assert found.ledger["spent_tokens"] == cheap.tokens + dear.tokens

        # The cascade is made of calls that the search had paid for already.
        with Store() as store:
            paid = """SELECT count(*) FROM calls JOIN evaluations USING (candidate_id)
                      WHERE team_id = ? AND split = 'val' AND NOT inherited"""
            assert store.sql(paid, [found.best["team_id"]]).rows[0][0] == 0
        again = optimize(tickets(12), **settings)
        assert (again.ledger["spent_tokens"], again.team.workflow) == (0, found.team.workflow)

        found.team.save("team.json")
        team, (first, second) = Team.load("team.json"), (node.id for node in found.team.workflow.nodes)
        easy, hard = team.respond(EASY), team.respond(HARD)
        assert (easy.output, easy.nodes, easy.confidence >= 0.9) == ("billing", [first], True)
        assert (hard.output, hard.nodes, hard.abstained) == ("delivery", [first, second], False)


@pytest.mark.long
def test_where_escalating_hurts_it_is_not_chosen(model):
    with cheap_and_dear(dear=guessing) as (_, _, settings):
        found = optimize(tickets(40), rounds=3, **settings)
    assert [(node.model, node.threshold) for node in found.team.workflow.nodes] == [(None, None)]


@pytest.mark.slow
def test_a_tolerance_buys_the_cheaper_team(model):
    with cheap_and_dear() as (_, _, settings):
        exact, loose = (
            optimize(tickets(12), val=tickets(24, 1), test=0, rounds=3, tolerance=allowed, **settings)
            for allowed in (0, 0.4)
        )
    assert exact.best["val"] - 0.4 <= loose.best["val"] < exact.best["val"]
    assert loose.best["usd_per_task"] < exact.best["usd_per_task"] / 2


@pytest.mark.long
def test_a_classifier_can_win_and_is_served_with_no_language_model(model):
    model.script = guessing
    found = optimize(tickets(40, hard=0), model=model.name, embeddings=model.name)
    assert [node.kind for node in found.team.workflow.nodes] == ["classifier"]
    assert (found.best["val"], len(found.teams)) == (1, 2)  # nothing can beat it, so nothing more is tried
    assert found.ledger["spent_tokens"] == model.tokens
    assert len(model.embedded) == len(set(model.embedded)) == 40

    found.team.save("team.json")
    asked = len(model.requests)
    reply = Team.load("team.json").respond("courier parcel")
    assert (reply.output, reply.nodes, len(model.requests)) == ("delivery", ["classifier"], asked)
    assert 0.5 < reply.confidence <= 1
    assert "vector" not in (text := Path("team.json").read_text())
    assert len(json.loads(text)["examples"]) == 32  # in the end it learns the validation rows too, but no test row
    assert Team.load("team.json", model="local/never/fetched").run("courier parcel") == "delivery"
    with pytest.raises(InputError, match="vectors are those of"):
        Team.load("team.json", embeddings="openai/other")
    with pytest.raises(InputError, match="run as it is"):
        evolve_many(["parcel"], workflow="team.json")


@pytest.mark.long
def test_a_classifier_goes_before_a_model_that_knows_the_hard_rows(model):
    model.script = knowing
    found = optimize(
        tickets(40), val=tickets(30, 1), test=tickets(10, 2), model=model.name, embeddings=model.name, rounds=1
    )
    assert [node.kind for node in found.team.workflow.nodes] == ["classifier", "agent"]
    assert found.best["test"] >= 0.96
    assert found.best["tokens_per_task"] < found.first["tokens_per_task"] / 2


@pytest.mark.long
@pytest.mark.parametrize("labels", [(False, True), (3, 7), ("ja", "nein", "どちらでも")])
def test_a_classifier_gives_labels_of_their_own_type(model, labels):
    rows = [{"task": f"kind{n % len(labels)} {n}", "answer": labels[n % len(labels)]} for n in range(36)]
    team = optimize(rows, model=model.name, embeddings=model.name, rounds=1).team
    assert [(type(got := team.run(f"kind{n}")), got) for n in range(len(labels))] == [(type(x), x) for x in labels]


@pytest.mark.slow
def test_a_team_with_a_precision_abstains_where_it_is_unsure(search, cli, server):
    server.script, server.logprobs = unsure_of_the_hard, True
    write("rows.csv", tickets(20))
    write("val.csv", tickets(70, 1))
    write("test.csv", test := tickets(20, 2))
    flags = "--val", "val.csv", "--test", "test.csv", "--rounds", 1, "--min-precision"
    found = search(*flags, 0.9, "--json").json
    assert found["abstained"] == sum("puzzling" in row["task"] for row in test) / 20
    assert (found["precision"], found["best"]["test"]) == (1, 1 - found["abstained"])
    assert cli.sql("SELECT avg(abstained::INT) AS share FROM results") == [{"share": found["abstained"]}]
    assert f"answers {1 - found['abstained']:.0%}" in cli("show").out

    team = Team.load("team.json", api_base=server.url)
    reply = team.respond(HARD)
    assert (reply.output, reply.abstained, team.run(EASY)) == (None, True, "billing")
    with pytest.raises(Abstained):
        team.run(HARD)

    gate = "eval", "team.json", "--data", "val.csv", "--api-base", server.url, "--fail-under", 0, "--json"
    assert cli(*gate).json["precision"] == 1
    server.script = lambda asked: Say('{"answer": "faults"}', confidence=1)  # sure of everything
    ran = cli(*gate, "--model", "openai/other", "--limit", 20, status=4)
    assert (ran.json["precision"] < 0.5, "fitted to another model" in ran.err) == (True, True)

    unshown = search(*flags, 0.99, "--json").json
    assert unshown["abstained"] is None
    assert "No threshold could be shown" in unshown["verdict"]


@pytest.mark.long
@pytest.mark.parametrize(("precision", "rows"), [(0.95, 150), (0.95, 600), (0.9, 60), (0.98, 1000)])
def test_a_precision_that_was_shown_holds_on_new_rows(precision, rows):
    def outcomes(rng, count):
        sure = [1 - 0.7 * rng.random() ** 6 for _ in range(count)]
        return [(one, float(rng.random() < one)) for one in sure]

    shown = held = 0
    new = outcomes(random.Random(-1), 10_000)
    for seed in range(40):
        if threshold := precision_threshold(outcomes(random.Random(seed), rows), precision):
            answered = [right for sure, right in new if sure >= threshold]
            shown, held = shown + 1, held + (sum(answered) / len(answered) >= precision)
    assert shown >= 20
    assert shown - held <= 2


def test_rows_of_an_earlier_stage_or_without_an_output_set_no_threshold():
    assert precision_threshold([(math.inf, 1)] * 100 + [(1, 0)] * 20, 0.9) is None
    assert precision_threshold([(0.8, 1)] * 100 + [(0, 0)], 0.9) == 0.8


def test_chance_seldom_makes_a_cascade_of_a_stage_that_leads():
    def is_made(rng):
        cheap = [(rng.random(), float(rng.random() < 0.85)) for _ in range(60)]
        return escalation_threshold(cheap, [float(rng.random() < 0.65) for _ in cheap], 0) is not None

    assert sum(is_made(random.Random(seed)) for seed in range(200)) <= 10


@pytest.mark.parametrize(
    ("tokens", "probability"),
    [
        ([('{"', 0.1), ("answer", 0.1), ('":', 0.1), (' "', 0.1), ("card", 0.5), ("_lost", 0.8), ('"}', 0.1)], 0.4),
        ([('{"reasoning": "', 0.1), ('a \\"b\\": c', 0.1), ('", "answer":', 0.1), (" 7", 0.5), ("}", 0.1)], 0.5),
        ([('{"answer": "card"}', 0.3)], 0.3),
        ([], None),
    ],
)
def test_only_the_tokens_of_the_output_count_towards_confidence(tokens, probability):
    assert output_probability([(text, math.log(p)) for text, p in tokens], "reasoning") == probability


@pytest.mark.long
@pytest.mark.wire
@pytest.mark.parametrize("logprobs", [True, False])
def test_a_stage_measures_its_confidence_through_litellm_with_an_exact_ledger(cli, server, logprobs):
    server.script, server.logprobs = unsure_of_the_hard, logprobs
    node = {"id": "a", "role": "planner", "instruction": "Route it.", "reasoning": False, "threshold": 0}
    Path("stage.json").write_text(json.dumps({"nodes": [node]}))
    settings = {"model": MODEL, "api_base": server.url, "workflow": "stage.json", "candidates": 1, "seed": 1}
    easy, hard = batch = evolve_many([EASY, HARD], **settings)
    assert easy.confidence >= 0.9 > 0.7 > hard.confidence > 0
    assert batch.ledger["spent_tokens"] == server.tokens
    again = evolve_many([EASY, HARD], **settings)
    assert ([one.confidence for one in again], again.ledger["spent_tokens"]) == ([easy.confidence, hard.confidence], 0)


@pytest.mark.long
@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda team: team["classifier"]["weights"].pop(), "weights of one length"),
        (lambda team: team["classifier"]["weights"].__setitem__(0, "not base64"), "pattern"),
        (lambda team: team.pop("classifier"), "only its team holds"),
        (lambda team: team["settings"].pop("embeddings"), "do not name the embeddings"),
    ],
)
def test_a_damaged_classifier_is_refused_when_it_is_loaded(model, change, problem):
    optimize(tickets(24, hard=0), model=model.name, embeddings=model.name, rounds=1).team.save("team.json")
    change(team := json.loads(Path("team.json").read_text()))
    Path("team.json").write_text(json.dumps(team))
    with pytest.raises(InputError, match=problem):
        Team.load("team.json")
