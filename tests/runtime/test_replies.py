"""Whatever a model replies, the run goes on and the books stay right."""

import json

import pytest

from inherit_mas.runtime.agent import CONCLUDE
from inherit_mas.runtime.evidence import REPEATED
from tests.scripted import NO_CHOICES, Say, usual
from tests.support import PAIR, SOLO, TOOLLESS, Quiz, first, run

pytestmark = pytest.mark.usefixtures("cli")


@pytest.mark.long
@pytest.mark.parametrize(
    "wrapping", ["```json\n%s\n```", "Here it is: %s", '<think>{"draft": 1}</think>%s', 'Say {"draft": 1}.</think>\n%s']
)
def test_the_final_object_is_read_through_fences_prose_and_reasoning(cli, server, wrapping):
    server.script = lambda asked: wrapping % json.dumps(usual(asked)) if asked.schema else None
    run(server, candidates=2)
    assert not any(asked.is_repair for asked in server.requests)
    assert len(cli.sql("FROM candidates WHERE valid AND score IS NOT NULL AND error IS NULL")) == 2


@pytest.mark.long
@pytest.mark.parametrize(
    "text",
    [
        "Looks fine.",
        '{"critique": "x", "score": NaN}',
        '{"critique": "x", "score": 110}',
        '{"critique": "x", "score": true}',
    ],
)
def test_a_bad_judgement_gets_one_repair_and_then_no_score(cli, server, text):
    server.script = lambda asked: text if asked.kind == "judge" else None
    runner = run(server)
    (only,) = cli.sql("FROM candidates")
    assert (only["score"], only["critique"], only["selected"]) == (None, text, True)
    assert len(server.asked("judge")) == 2
    assert runner.ledger.spent_tokens == server.tokens


def test_a_long_critique_is_no_error(cli, server):
    server.script = lambda asked: {"critique": "Long. " * 999, "score": 5} if asked.kind == "judge" else None
    run(server)
    assert cli.sql("SELECT score FROM candidates") == [{"score": 5}]


@pytest.mark.long
@pytest.mark.parametrize(
    ("reply", "name"),
    [
        (Say("The capital is", finish="length"), "truncated"),
        (Say("The", finish="content_filter"), "content filter"),
        (Say(None), "empty reply"),
        (Say(" \n"), "empty reply"),
        (Say("<think>Hm.</think>"), "empty reply"),
        (NO_CHOICES, "no choices"),
    ],
)
@pytest.mark.wire
def test_an_unusable_reply_is_named_booked_and_never_inherited(cli, server, reply, name):
    server.script = first(1, reply)
    assert run(server, workflow=PAIR).ledger.spent_tokens == server.tokens
    (candidate,) = cli.sql("FROM candidates")
    ((severity, message),) = (finding.values() for finding in candidate["findings"])
    assert (severity, candidate["valid"]) == ("warning", True)
    assert name in message
    failed = server.requests[0].body
    server.reset()
    run(server, workflow=PAIR)
    assert server.requests[0].body == failed


@pytest.mark.wire
def test_null_content_with_tool_calls_runs_them_all_and_sends_no_empty_text(server):
    quiz = Quiz()
    server.script = first(1, Say("", [("atlas_lookup", {"query": "a"}), ("atlas_lookup", {"query": "b"})]))
    run(server, quiz, workflow=PAIR)
    assert server.requests[1].results == ["facts on a", "facts on b"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("call", "observation"),
    [
        (("atlas_lookup", '{"query": "a'), "the JSON is broken"),
        (("atlas_lookup", "[1]"), "not an object"),
        (("atlas_lookup", {"place": "a"}), "no argument 'place'"),
        (("atlas_burn", {"query": "a"}), "you have no tool 'atlas_burn'"),
    ],
)
def test_a_bad_tool_call_becomes_an_observation_and_the_tool_is_not_run(cli, server, call, observation):
    quiz, server.script = Quiz(), first(1, Say(calls=[call]))
    run(server, quiz, workflow=PAIR)
    assert observation in server.requests[1].results[0]
    assert not quiz.lookups
    assert cli.sql("SELECT findings FROM candidates") == [{"findings": []}]


def test_at_a_cap_the_tools_stay_and_a_conclusion_is_asked_for(cli, server):
    server.script = lambda a: (
        Say(calls=[("search", {"query": f"{len(a.results)} {n}"}) for n in range(3)]) if a.may_call else None
    )
    cli.run("--candidates", 1)
    capped = next(asked for asked in server.requests if asked.body.get("tool_choice") == "none")
    assert capped.tools
    assert [result.startswith("Error: not run") for result in capped.results] == [False] * 4 + [True] * 2


def test_a_worker_that_only_repeats_itself_is_asked_to_conclude(server):
    server.script = lambda asked: Say(calls=[("atlas_lookup", {"query": "a"})]) if asked.may_call else None
    run(server, workflow=PAIR)
    assert server.requests[2].results == ["facts on a", f"{REPEATED}\n\n{CONCLUDE()}"]
    assert not server.requests[2].may_call


def test_an_output_node_with_tools_needs_no_extra_call_when_it_replies_in_json(cli, server):
    server.script = lambda asked: {"answer": "Lima"} if asked.results else None
    run(server, workflow=SOLO)
    assert (server.served, cli.sql("SELECT output FROM results")) == (2, [{"output": {"answer": "Lima"}}])


def test_an_output_that_never_parses_makes_the_candidate_invalid(cli, server):
    server.script = lambda asked: "Lima, I think."
    run(server, workflow=PAIR)
    (only,) = cli.sql("FROM candidates")
    assert (only["valid"], only["output"], only["findings"][0]["severity"]) == (False, None, "error")


@pytest.mark.wire
def test_missing_usage_is_estimated_marked_and_still_budgeted(cli, server):
    server.script = lambda asked: Say('{"answer": "x"}', usage=False)
    runner = run(
        server, Quiz([f"{n}?" for n in range(20)]), workflow=SOLO, budget_tokens=1000, options={"max_tokens": 50}
    )
    calls = cli.sql("FROM calls")
    assert all(call["estimated"] and call["prompt_tokens"] and call["completion_tokens"] for call in calls)
    assert runner.problem.exit_status == 3
    assert 0 < server.tokens <= runner.ledger.spent_tokens <= 1000


@pytest.mark.wire
def test_cached_and_reasoning_tokens_are_booked(cli, server):
    details = {"prompt_tokens_details": {"cached_tokens": 7}, "completion_tokens_details": {"reasoning_tokens": 3}}
    server.script = lambda asked: Say('{"answer": "x"}', usage=details)
    run(server, workflow=TOOLLESS)
    assert cli.sql("SELECT cached_tokens, reasoning_tokens FROM calls") == [{"cached_tokens": 7, "reasoning_tokens": 3}]


@pytest.mark.long
@pytest.mark.wire
def test_lone_surrogates_nul_and_markup_are_stored_and_shown_as_text(cli, server):
    nasty = "a\ud800b\x00c\x1b[31m[bold]"

    def script(asked):
        if asked.kind == "judge":
            return {"critique": nasty, "score": 1}
        if asked.may_call and not asked.results:
            return Say(nasty, [("atlas_lookup", {"query": nasty})])
        if asked.kind == "worker":
            return {"answer": nasty} if asked.schema else nasty

    server.script = script
    assert not run(server, Quiz([nasty]), candidates=2).problem
    assert cli.sql("SELECT output FROM results") == [{"output": {"answer": nasty.replace("\ud800", "\ufffd")}}]
    shown = cli("show", "", "q0").out + cli("sql", "SELECT output FROM node_runs").out
    assert "a\ufffdb\\x00c\\x1b[31m[bold]" in shown
    assert not {"\x00", "\x1b"} & set(shown)
    assert run(server, Quiz([nasty]), candidates=2).ledger.spent_tokens == 0
