"""The rules of models/providers.py that need no wire: how requests resolve, and what errors' wordings mean."""

import errno

import pytest

from inherit_mas.core.errors import ProviderError, Stopped
from inherit_mas.core.schemas import record
from inherit_mas.core.settings import Settings
from inherit_mas.models.faults import classify
from inherit_mas.models.model import Model
from inherit_mas.models.responses import usage_of
from inherit_mas.models.types import ModelFailure, Request, Unsupported, Usage, system, user

OPENING = [system("Be brief."), user("Where?")]
TOOLS = [{"name": "find", "description": "Find.", "parameters": record()}]
STRUCTURED = Request(OPENING, record(answer={"type": "string"}))


def model(name="openai/x", role="meta", **options):
    return Model.for_role(role, Settings(model=name, options=options))


def fault(status, message, request=STRUCTURED, **options):
    error, asked = Exception(message), model(**options)
    error.status_code = status
    return classify(error, asked, asked.resolve(request, ()).features)


def test_an_ordinary_request_resolves_as_it_did_in_the_first_release():
    resolved = model("gpt-4o-mini", api_key="k", top_p=0.5).resolve(Request(OPENING), ())
    assert resolved.setup == {
        "model": "gpt-4o-mini",
        "endpoint": "",
        "temperature": 0,
        "max_tokens": 8192,
        "top_p": 0.5,
    }


def test_notes_after_tool_results_join_the_last_result():
    results = [{"role": "tool", "tool_call_id": name, "content": name} for name in "ab"]
    messages = [*OPENING, {"role": "assistant", "content": None}, *results, user("One."), user("Two.")]
    resolved = model().resolve(Request(messages, tools=TOOLS), ())
    assert [message["content"] for message in resolved.messages[3:]] == ["a", "b\n\nOne.\n\nTwo."]
    assert results[1]["content"] == "b"


def test_a_model_that_cannot_be_made_to_call_can_still_be_made_to_conclude():
    calling, concluding = (
        Request(OPENING, tools=TOOLS, must_call=True),
        Request(OPENING, tools=TOOLS, must_conclude=True),
    )
    assert model().resolve(calling, ()).setup["tool_choice"] == "required"
    lacks = {fault(400, "Thinking may not be enabled when tool_choice forces tool use.", calling).feature}
    assert "tool_choice" not in model().resolve(calling, lacks).setup
    assert model().resolve(concluding, lacks).setup["tool_choice"] == "none"


@pytest.mark.parametrize(
    ("names", "cap"),
    [
        (
            "o3-mini azure/o4-mini gpt-5-mini gemini/gemini-2.5-flash deepseek/deepseek-reasoner groq/qwen/qwen3-32b",
            16_384,
        ),
        # Only litellm's list knows these.
        ("moonshot/kimi-k2.5 bedrock/converse/us.deepseek.r1-v1:0 ft:o4-mini-2025-04-16:acme::a1b2", 16_384),
        ("gpt-4o gpt-5-chat-latest claude-3-5-haiku claude-haiku-4-5 deepseek/deepseek-chat openai/qwen3-coder", 4096),
    ],
)
def test_a_model_that_thinks_by_default_gets_the_thinking_cap(names, cap):
    assert {model(name, "worker").output_cap for name in names.split()} == {cap}


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "You passed 500 input tokens and requested 8192 output tokens. The context length is only 8192 tokens"),
        (400, "'max_tokens' is too large: 8192. This model's maximum context length is 4096 tokens"),
        (400, "max_tokens=8192 cannot be greater than max_model_len=4096"),
        (400, "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens"),
        (400, "max_tokens is too large: 8192. This model supports at most 4096 completion tokens"),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]"),
        (400, "The maximum tokens you requested exceeds the model limit of 4096"),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9100"),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 300 `inputs` tokens"),
    ],
)
def test_a_default_cap_that_is_too_high_is_halved_and_a_users_is_named(status, message):
    refusal = fault(status, message)
    assert isinstance(refusal, Unsupported)
    assert model().resolve(STRUCTURED, {refusal.feature}).setup["max_tokens"] == 4096
    named = fault(status, message, max_tokens=8192)
    assert isinstance(named, ProviderError)
    assert "--option max_tokens" in str(named)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "maximum context length is 8192 tokens: 90000 in the messages, 8192 in the completion"),
        (400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 50000"),
    ],
)
def test_a_long_prompt_lowers_no_cap(status, message):
    assert isinstance(fault(status, message), ModelFailure)


@pytest.mark.parametrize(
    ("message", "others_keep_it"),
    [
        ("Schemas contains too many parameters with union types", True),
        ("The compiled grammar is too large", True),
        ("Invalid schema for response_format 'reply': 'uniqueItems' is not permitted", True),
        ("Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model", False),
    ],
)
def test_a_refusal_of_one_schema_is_told_from_a_refusal_of_all(message, others_keep_it):
    lacks = {fault(400, message).feature}
    assert "json_schema" not in model().resolve(STRUCTURED, lacks).features
    assert ("json_schema" in model().resolve(Request(OPENING, record()), lacks).features) == others_keep_it


@pytest.mark.parametrize(
    ("hint", "seconds"), [("try again in 1m2.5s", 62.5), ("try again in 250ms", 0.25), ('"retryDelay": "34s"', 34)]
)
def test_a_wait_is_read_from_the_message(hint, seconds):
    assert fault(429, f"Slow down: {hint}.").wait == seconds


def test_running_out_of_file_descriptors_is_named_as_that():
    class ConnectError(Exception):
        pass

    error = ConnectError("Cannot connect to host")
    error.__cause__ = OSError(errno.EMFILE, "Too many open files")
    named = classify(error, model(), ())
    assert isinstance(named, Stopped)
    assert "file descriptors" in str(named)


def test_usage_is_the_total_less_the_prompt_and_an_absurd_count_is_not_believed():
    counts = {"prompt_tokens": 4000, "completion_tokens": 34, "total_tokens": 37_034}
    assert usage_of(counts) == Usage(4000, 33_034, reasoning_tokens=33_000)
    assert usage_of(counts | {"completion_tokens": 10**30}) is usage_of(counts | {"prompt_tokens": -1}) is None
