"""What providers do wrong or refuse, through real litellm."""

import socket
import time

import pytest

from inherit_mas.core.errors import ProviderError, Stopped
from inherit_mas.core.settings import Settings
from inherit_mas.models.faults import Rejected, classify
from inherit_mas.models.model import Model
from inherit_mas.models.types import ModelFailure, Transient, Unsupported
from tests.scripted import HANG_UP, MODEL, Fail, Say
from tests.support import PAIR, SOLO, TOOLLESS, Quiz, first, run

pytestmark = [pytest.mark.wire, pytest.mark.usefixtures("cli")]


def refusing(feature, message):
    return lambda asked: Fail(400, message) if feature in str(asked.body) else None


def refusals(server):
    return [asked for asked in server.requests if isinstance(asked.reply, Fail)]


@pytest.mark.long
def test_a_refused_schema_moves_into_the_prompt_once_and_for_all(cli, server):
    server.script = refusing("json_schema", "response_format json_schema is not supported by this model")
    assert cli.run()["status"] == cli.run("--tasks", "example-2")["status"] == "completed"
    assert len(refusals(server)) == 1
    assert server.asked("judge")[0].body["response_format"] == {"type": "json_object"}
    assert not cli.sql("FROM candidates WHERE score IS NULL")
    assert cli.run()["tokens"]["spent"] == 0


@pytest.mark.long
def test_a_model_with_no_json_mode_either_is_asked_in_words(cli, server):
    server.script = refusing("response_format", "Unknown field: response_format")
    cli.run()
    assert len(refusals(server)) == 2
    assert not cli.sql("FROM candidates WHERE score IS NULL")


def test_a_model_without_tool_calls_takes_json_steps(cli, server):
    quiz, server.script = Quiz(), refusing("'function'", "this model does not support tools")
    run(server, quiz, workflow=SOLO)
    assert quiz.lookups
    assert f"facts on {quiz.lookups[0]}" in server.requests[2].text
    assert cli.sql("SELECT valid FROM candidates") == [{"valid": True}]


@pytest.mark.long
def test_a_default_temperature_is_given_up_and_an_explicit_one_is_an_error(cli, server):
    server.script = refusing("temperature", "Unsupported value: 'temperature' does not support 0 with this model")
    assert cli.run()["status"] == "completed"
    assert len(refusals(server)) == 1
    assert "leave out --temperature" in cli.run("--temperature", 0.3, status=1)["stderr"]


@pytest.mark.long
def test_a_temperature_that_litellm_refuses_before_sending_is_given_up_too(cli, server):
    assert cli.run("--model", "o3-mini")["status"] == "completed"
    assert not any("temperature" in asked.body for asked in server.requests)
    assert "leave out --temperature" in cli.run("--model", "o3-mini", "--temperature", 0.3, status=1)["stderr"]


@pytest.mark.long
def test_an_error_that_only_quotes_a_feature_teaches_the_store_nothing(cli, server):
    server.script = lambda asked: Fail(400, "bad input: {'temperature': 0, 'top_z': 1}")
    cli.run(status=1)
    server.script = None
    cli.run()
    assert server.requests[-1].body["temperature"] == 0


@pytest.mark.long
def test_a_refusal_that_comes_late_loses_nothing_that_was_paid_before_it(cli, server):
    def script(asked):
        if asked.kind == "worker" and "json_schema" in str(asked.body):
            return Fail(400, "Invalid schema for response_format")
        return Fail(402) if asked.kind == "edit" else None

    server.script = script
    before = cli.candidates(cli.run(status=3))
    server.script = None
    resumed = cli("resume", "--json").json
    assert cli.candidates(resumed)[0]["workflow"] == before[0]["workflow"]
    assert len(server.asked("synthesis")) == 1
    assert cli.run()["tokens"]["spent"] == 0


@pytest.mark.long
def test_a_refusal_that_an_option_causes_does_not_bind_runs_without_it(cli, server):
    server.script = lambda a: (
        Fail(400, "no temperature with top_z") if {"top_z", "temperature"} <= a.body.keys() else None
    )
    cli.run("--option", "top_z=1")
    cli.run()
    assert server.requests[-1].body["temperature"] == 0


def test_a_model_that_refuses_tool_choice_keeps_its_tool_calls(cli, server):
    class Brief(Quiz):
        max_turns = 2

    server.script = refusing("tool_choice", "this provider does not support tool_choice=none")
    assert not run(server, Brief(), workflow=PAIR).problem
    assert server.requests[3].tools
    assert cli.sql("SELECT feature FROM _private.quirk ORDER BY 1") == [
        {"feature": "tool_choice"},
        {"feature": "tool_required"},
    ]


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status_code = status


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "You have reached your specified API usage limits.", Stopped),
        (429, f"You exceeded your current quota. {'Details. ' * 60} Please retry in 34.5s.", Transient),
        (429, "Request too large on tokens per min: Limit 30000, Requested 41000", ModelFailure),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)", ModelFailure),
        (400, "max_tokens is too large: 8192. This model's maximum context length is 8192", ProviderError),
        (400, "maximum context length is 9000: 5000 in the messages, 8192 in the completion", ModelFailure),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', Unsupported),
        (405, "Method Not Allowed", Rejected),
        (409, "Conflict", Transient),
    ],
)
def test_errors_are_told_apart_by_their_wording(status, message, kind):
    fault = classify(Refused(status, message), Model.for_role("meta", Settings(model=MODEL)), ["tools", "tool_choice"])
    assert type(fault) is kind
    assert getattr(fault, "wait", 0) == (34.5 if "retry in" in message else 0)
    assert getattr(fault, "feature", "tools") == "tools"


@pytest.mark.slow
def test_an_unknown_rejection_in_mid_run_fails_tasks_in_the_open_and_then_stops_the_run(cli, server):
    flags = ["--limit", 4, "--candidates", 1, "--concurrency", 1]
    clean = cli.run(*flags, "--store", "clean.duckdb")
    server.script = lambda asked: None if "polonium born" in asked.prompt else Fail(400, "Account under review")
    broken = cli.run(*flags, status=None)
    assert (broken["completed"], broken["failed"], len(cli.candidates(broken))) == (1, 3, 1)
    server.script = None
    assert cli.candidates(cli("resume", "--json").json) == cli.candidates(clean, "clean.duckdb")


def test_a_malformed_option_is_not_retried(cli):
    assert "--option" in cli.run("--option", "extra_headers=5", status=1)["stderr"]


def test_calls_that_never_return_cannot_overrun_the_budget(cli, server):
    server.script = lambda asked: time.sleep(0.5) or HANG_UP
    assert "--budget-tokens" in cli.run("--timeout", 0.2, "--budget-tokens", 12_000, status=3)["stderr"]
    assert cli.sql("SELECT completion_tokens, estimated FROM calls") == [{"completion_tokens": 8192, "estimated": True}]


@pytest.mark.long
def test_a_truncation_that_litellm_makes_out_of_an_error_is_an_estimate(cli, server):
    server.script = first(
        1, Fail(400, "Could not finish the message because max_tokens or model output limit was reached.")
    )
    run(server, workflow=PAIR, model="gpt-4o-mini")
    assert cli.sql("SELECT estimated FROM calls WHERE error IS NOT NULL") == [{"estimated": True}]


@pytest.mark.long
def test_a_seed_that_is_refused_only_salts_the_key(server):
    server.script = refusing("seed", "Unrecognized request argument: seed")
    assert not run(server, seed=1).problem
    assert run(server, seed=2).ledger.inherited_tokens == 0
    assert run(server, seed=1).ledger.spent_tokens == 0


@pytest.mark.parametrize("fault", [Fail(429), Fail(500), Fail(503), HANG_UP, "silence"])
@pytest.mark.slow
def test_a_passing_fault_is_retried_in_one_layer_and_changes_no_candidate(cli, server, fault):
    clean = cli.run("--store", "clean.duckdb")
    requests, faulty = server.served, first(2, fault, lambda asked: asked.kind == "judge")
    server.reset()
    server.script = lambda asked: time.sleep(2.5) or HANG_UP if (reply := faulty(asked)) == "silence" else reply
    shaken = cli.run("--timeout", 2 if fault == "silence" else 60)
    assert cli.candidates(shaken) == cli.candidates(clean, "clean.duckdb")
    assert server.served == requests + 2
    failures = cli.sql("SELECT estimated, prompt_tokens > 0 AS booked FROM calls WHERE error IS NOT NULL")
    unanswered = fault in ("silence", HANG_UP)
    assert failures == [{"estimated": unanswered, "booked": unanswered}] * 2


@pytest.mark.long
def test_retry_after_is_honoured(server):
    times, fault = [], first(1, Fail(429, headers={"Retry-After": "1"}))
    server.script = lambda asked: times.append(time.monotonic()) or fault(asked)
    run(server, workflow=SOLO)
    assert times[1] - times[0] >= 1


@pytest.mark.slow
def test_concurrency_is_capped_and_backs_off_on_429(server):
    quiz = Quiz([f"{n}?" for n in range(24)])
    server.latency, server.script = 0.25, lambda asked: {"answer": "x"}
    run(server, quiz, workflow=SOLO, concurrency=4)
    assert server.peak == 4
    server.reset()
    server.latency, server.script = 0.05, lambda asked: Fail(429) if server.in_flight > 2 else {"answer": "x"}
    assert not run(server, quiz, workflow=SOLO, concurrency=16, seed=1).problem
    assert 0 < len(refusals(server)) < 40


@pytest.mark.parametrize(
    "fault", [Fail(500), Fail(429, "You exceeded your current quota", code="insufficient_quota"), Fail(402)]
)
@pytest.mark.slow
def test_spent_retries_or_quota_stop_the_run_and_mark_no_workflow_down(cli, server, fault):
    clean = cli.run("--store", "clean.duckdb")
    server.reset()
    server.script = lambda asked: fault if asked.kind == "judge" else None
    stopped = cli.run("--retries", 2, status=3)
    assert len(refusals(server)) == (3 if fault.status == 500 else 1)
    assert f"inherit-mas resume {stopped['run_id']}" in stopped["stderr"]
    assert (stopped["status"], cli.candidates(stopped)) == ("stopped", [])
    server.script = None
    assert cli("resume", "--json").json["tokens"] == clean["tokens"]
    assert cli.candidates(stopped) == cli.candidates(clean, "clean.duckdb")


@pytest.mark.long
def test_one_request_that_always_fails_leaves_the_other_tasks_to_finish(cli, server):
    server.script = lambda asked: Fail(500) if "polonium born" in asked.prompt else None
    assert cli.run("--limit", 3, "--candidates", 1, "--concurrency", 1, status=3)["completed"] == 2


def test_an_outage_stops_the_run_without_trying_every_task(server):
    server.script = lambda asked: Fail(503)
    assert run(server, Quiz([f"{n}?" for n in range(50)]), concurrency=1, retries=1).problem.exit_status == 3
    assert server.served == 6


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (Fail(401), "OPENAI_API_KEY"),
        (Fail(404, "The model does not exist"), "--model"),
        (Fail(400, "bad top_z"), "--option"),
    ],
)
def test_a_wrong_setting_stops_the_run_at_once_and_is_named(cli, server, fault, remedy):
    server.script = lambda asked: fault
    assert remedy in cli.run("--limit", 4, "--concurrency", 1, status=1)["stderr"]
    assert server.served == 1


def test_nothing_listening_names_the_flag(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        failed = cli.run("--api-base", f"http://127.0.0.1:{unused.getsockname()[1]}/v1", status=1)
    assert "check --api-base" in failed["stderr"]
    assert len(cli.sql("FROM calls")) == 1


@pytest.mark.long
def test_a_model_of_no_known_provider_is_named_unless_an_address_is_given(cli):
    assert "check --model" in cli("run", "example", "--model", "no-such-model", status=1).err
    assert cli.run("--model", "no-such-model")["status"] == "completed"


def test_context_overflow_fails_the_node_with_a_warning_and_the_run_goes_on(cli, server):
    server.script = first(1, Fail(400, "This model's maximum context length is 8192 tokens"))
    assert not run(server, workflow=PAIR).problem
    (only,) = cli.sql("FROM candidates")
    assert only["valid"]
    assert "node finder failed: context overflow" in only["findings"][0]["message"]


def test_a_dollar_budget_needs_a_price(cli, server):
    assert f"--price {MODEL}=" in cli.run("--budget-usd", 1, status=2)["stderr"]
    assert not server.requests


def test_a_known_model_is_priced_by_litellms_list_and_an_unknown_one_is_null(cli, server):
    server.script = lambda asked: Say('{"answer": "x"}', usage={"prompt_tokens": 1000, "completion_tokens": 100})
    for model in ("gpt-4o-mini", MODEL):
        run(server, workflow=TOOLLESS, model=model)
    costs = [row["cost_usd"] for row in cli.sql("FROM calls ORDER BY created_at")]
    assert costs == [pytest.approx((1000 * 0.15 + 100 * 0.60) / 1e6), None]
