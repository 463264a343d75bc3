from pathlib import Path

import pytest

from inherit_mas import InputError, ProviderError, Stopped, Store, Team, evolve, evolve_many, optimize
from inherit_mas.models.types import Usage
from inherit_mas.models.vectors import nearest, packed, reply_with, unpacked
from inherit_mas.runtime import gateway
from inherit_mas.testing import ScriptedModel
from tests.optimizer.tickets import tickets
from tests.scripted import MODEL

NEAREST = {"nodes": [{"id": "a", "role": "planner", "instruction": "Go.", "examples": {"pick": "nearest", "count": 2}}]}


@pytest.fixture
def model(stores_in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedModel() as scripted:
        yield scripted


@pytest.mark.long
@pytest.mark.wire
def test_through_litellm_vectors_go_in_batches_are_booked_exactly_and_never_paid_for_twice(cli, server):
    settings = {"model": MODEL, "api_base": server.url, "embeddings": "openai/other", "workflow": NEAREST, "rounds": 0}
    settings |= {"options": {"max_tokens": 99}, "prices": {"openai/other": (1, 0)}, "val": tickets(3, 1), "test": 0}
    found = optimize(rows := tickets(70, hard=0), **settings)
    assert found.ledger["spent_tokens"] == server.tokens
    assert server.batches <= 6 + 3
    [booked] = cli.sql("SELECT sum(prompt_tokens) AS tokens, sum(cost_usd) AS usd FROM calls WHERE role = 'embedding'")
    assert booked["usd"] == pytest.approx(booked["tokens"] / 1e6)
    # The server lists a batch's vectors last first, so this shows that each went to its own text.
    found.team.run("courier parcel")
    assert server.requests[-1].section("Examples").count("Answer: delivery") == 2

    server.embedded.clear()
    assert optimize(rows, **settings).ledger["spent_tokens"] == 0
    optimize([*rows, {"task": "one more", "answer": "faults"}], **settings)
    assert server.embedded == ["one more"]
    assert cli("check", "--json").json["damage"] == []
    for command in (["audit"], ["show"], ["report", "--out", "r.html"], ["audit", "--verify", 2]):
        cli(*command)


@pytest.mark.long
def test_a_saved_team_finds_the_same_examples_and_embeds_only_the_request(model):
    found = optimize(tickets(30), model=model.name, embeddings=model.name, workflow=NEAREST, rounds=0)
    found.team.save("team.json")
    sent, model.embedded = {asked.task: asked.body for asked in model.requests}, []
    team = Team.load("team.json")
    for task, body in sent.items():
        team.run(task)
        assert model.requests[-1].body == body
    assert model.embedded == list(sent)


def test_many_rows_show_their_progress(model, monkeypatch, capsys):
    monkeypatch.setattr(gateway, "_EMBEDDED_AT_ONCE", 8)
    optimize(tickets(20), val=tickets(3, 1), test=0, model=model.name, embeddings=model.name, rounds=0)
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Embedded")]
    assert lines == [f"Embedded {done} of 20 training rows." for done in (8, 16, 20)]


@pytest.mark.long
def test_documents_are_found_by_meaning_where_no_word_matches(model, monkeypatch):
    Path("docs").mkdir()
    for name, text in {
        "pets": "Hounds may stay.",
        **{f"rule{n}": f"Can guests use room {n}?" for n in range(9)},
    }.items():
        Path("docs", f"{name}.txt").write_text(text)
    vectors = model._vectors
    monkeypatch.setattr(model, "_vectors", lambda texts: vectors([t.replace("dog", "hounds pets " * 9) for t in texts]))

    def evidence(**settings):
        batch = evolve_many(
            ["Can guests bring a dog?", "Is a dog allowed?"], docs="docs", model=model.name, method="react", **settings
        )
        return batch, "".join(asked.section("Evidence") for asked in model.requests)

    assert "Hounds" not in evidence()[1]
    batch, found = evidence(embeddings=model.name)
    assert "Hounds" in found
    assert len(model.embedded) == len(set(model.embedded)) >= 12
    again, _ = evidence(embeddings=model.name)
    assert (again.ledger["spent_tokens"], again.ledger["inherited_tokens"]) == (
        0,
        batch.ledger["spent_tokens"] + batch.ledger["inherited_tokens"],
    )


def test_a_model_that_gives_no_vectors_ends_the_search_before_any_chat(model, monkeypatch):
    monkeypatch.setattr(model, "_vectors", lambda texts: ([[1.0]], Usage(7)))
    with pytest.raises(ProviderError, match="gave no vectors"):
        optimize(tickets(20), model=model.name, embeddings=model.name)
    assert not model.requests
    with pytest.raises(InputError, match="takes local or"):
        evolve("Why?", model=model.name, embeddings="local/some/encoder")


@pytest.mark.long
def test_offline_inherits_and_stops_at_the_first_call_that_would_be_paid_for(model):
    paid = evolve("Why?", model=model.name, candidates=1)
    assert evolve("Why?", model=model.name, candidates=1, offline=True).output == paid.output
    asked = len(model.requests)
    with pytest.raises(Stopped, match="`offline` allows no call"):
        evolve("How?", model=model.name, offline=True)
    assert len(model.requests) == asked
    with Store() as store:
        assert store.sql("SELECT count(*) FROM calls WHERE error IS NOT NULL").rows[0][0] == 0


@pytest.mark.parametrize("tokens", [0, 1, 7, 1000])
def test_the_parts_of_a_batch_add_up_to_its_bill(tokens):
    parts = reply_with([[3, 4], [0, 2], [1, 0]], ["a", "b" * 50, "ccc"], Usage(tokens, cost_usd=tokens / 10)).parts
    assert sum(part.usage.tokens for part in parts) == tokens
    assert sum(part.usage.cost_usd for part in parts) == pytest.approx(tokens / 10)
    assert unpacked([parts[0].message["vector"]])[0] == pytest.approx([0.6, 0.8], abs=1e-3)


@pytest.mark.parametrize("vectors", [[[1, 2]], [[1], [1, 2]], [[0], [1]], [[float("nan")], [1]], [None, None], []])
def test_a_reply_without_a_vector_for_each_text_is_a_failure(vectors):
    assert reply_with(vectors, ["a", "b"], Usage(2)).error


def test_of_equally_near_vectors_the_earliest_comes_first():
    vectors = unpacked([packed(row) for row in ([0, 1], [1, 0], [0.6, 0.8], [1, 0])])
    assert [nearest(vectors, packed([1, 0]), count) for count in (1, 3, 9)] == [[1], [1, 3, 2], [1, 3, 2, 0]]


@pytest.mark.slow
def test_the_local_encoder_classifies_by_meaning_and_costs_no_token(model):
    rows = tickets(40, hard=0)
    found = optimize(rows, model=model.name, embeddings="local", rounds=1)
    assert (found.best["test"], found.best["tokens_per_task"], found.best["usd_per_task"]) == (1, 0, 0)
    assert found.ledger["spent_tokens"] == model.tokens
    assert found.team.run("I want my money back, I paid too much") == "billing"
