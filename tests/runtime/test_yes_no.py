"""P(yes) from one token, in the process. tests/models/test_dialects.py has each provider's format."""

import asyncio
import secrets
from types import SimpleNamespace

import pytest

from inherit_mas.core.settings import Settings
from inherit_mas.models.connections import CONNECTIONS
from inherit_mas.models.model import models_for
from inherit_mas.models.types import system, user
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite, Ledger
from inherit_mas.runtime.yes_no import probability_of_yes
from inherit_mas.testing import Fail, Say, ScriptedModel
from inherit_store import Store
from inherit_store.journal import Journal


def ask_in_turn(*questions, **settings):
    """Ask the judge each question, as one run in the current folder's store."""
    chosen = Settings(**settings)

    async def ask(store):
        async with Journal(store) as journal, CONNECTIONS.kept():
            ledger = Ledger(journal, secrets.token_hex(6))
            gateway = Gateway(chosen, models_for(chosen), ledger, Capabilities(store))
            site, brief = CallSite("task", ledger.run_id, "judge"), system("Say yes or no.")
            return ledger, [await probability_of_yes(gateway, site, [brief, user(text)]) for text in questions]

    with Store("inherit.duckdb", create=True) as store:
        ledger, answers = asyncio.run(ask(store))
        calls = list(store.sql("FROM calls WHERE run_id = ? ORDER BY step", [ledger.run_id]))
    return SimpleNamespace(answers=answers, calls=calls, spent=ledger.spent_tokens, inherited=ledger.inherited_tokens)


@pytest.fixture(autouse=True)
def folder(stores_in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_spellings_are_summed_and_a_rerun_gives_the_same_numbers_for_nothing():
    replies = {
        "Scripted?": 0.25,
        "Spelled?": Say("Yes", finish="length", probabilities={"Yes": 0.4, " yes": 0.2, "NO": 0.2, "not": 0.1}),
        "Only no?": Say("no", probabilities={"no": 0.9}),
        "Neither?": Say("\n", finish="length", probabilities={"\n": 0.6, "yesterday": 0.3}),
        "Filtered?": Say(finish="content_filter"),
        "Too long?": Fail(400, "This model's maximum context length is 8192 tokens"),
        "Still asked?": 1,
    }
    with ScriptedModel(lambda request: replies[request.prompt], logprobs=True) as model:
        first = ask_in_turn(*replies, model="openai/other", judge_model=model.name)
        assert first.answers == pytest.approx([0.25, 0.75, 0, None, None, None, 1])
        assert first.spent == model.tokens
        assert [bool(call["error"]) for call in first.calls] == [False] * 4 + [True, True, False]
        again = ask_in_turn(*list(replies)[:4], model=model.name)
    assert (again.answers, again.spent) == (first.answers[:4], 0)
    assert {request.body["max_tokens"] for request in model.requests} == {1}


def test_a_model_without_them_is_not_called_and_nothing_is_booked(capsys):
    with ScriptedModel() as model:
        asked = ask_in_turn("One?", "Two?", model=model.name)
    assert (asked.answers, asked.calls, model.requests, capsys.readouterr().err) == ([None, None], [], [], "")


@pytest.mark.parametrize(("name", "options"), [("scripted/o3", {}), (None, {"reasoning_effort": "low"})])
def test_a_reasoning_model_is_not_asked(name, options):
    with ScriptedModel(name=name, logprobs=True) as model:
        assert ask_in_turn("One?", model=model.name, options=options).answers == [None]
    assert not model.requests


def test_a_number_that_was_paid_for_outlives_a_later_refusal():
    replies = {"One?": 0.9, "Two?": Fail(400, "logprobs is not supported")}
    with ScriptedModel(lambda request: replies[request.prompt], logprobs=True) as model:
        for _ in range(2):
            asked = ask_in_turn("One?", "Two?", "Three?", model=model.name)
            assert asked.answers == pytest.approx([0.9, None, None])
    assert len(model.requests) == 2


@pytest.mark.parametrize("words", ["Extra inputs are not permitted", "The valid range of max_tokens is [16, 4096]"])
def test_a_refusal_in_other_words_stops_nothing_and_is_not_stored_until_the_model_replies(words):
    with ScriptedModel(lambda request: Fail(400, words), logprobs=True) as model:
        assert ask_in_turn("One?", "Two?", model=model.name).answers == [None, None]
        assert len(model.requests) == 1
        model.script = lambda request: 0.5
        assert ask_in_turn("One?", model=model.name).answers == [0.5]
