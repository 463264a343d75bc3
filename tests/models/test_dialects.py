"""Whole runs through real litellm, against servers that speak each provider's own format."""

import asyncio
import errno
import json
import os
import socket
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from pydantic import create_model

from inherit_mas.app.doctor import examine
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.core.errors import ProviderError, Stopped
from inherit_mas.core.settings import Settings
from inherit_mas.models import client, local
from inherit_mas.models.model import Model
from inherit_mas.models.types import Usage
from inherit_store import Store
from tests.models import dialects as d
from tests.models.dialects import DROP, require
from tests.runtime.test_yes_no import ask_in_turn
from tests.support import PAIR, Quiz

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:pydantic")]

FACT = "2028399"
OPTIONAL_YEAR = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "optional_year": {"type": "integer"}},
    "required": ["query"],
}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """No SDK may look for credentials of its own, or connect to anything but these tests' servers."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    connect, strays = socket.socket.connect, []

    def guarded(self, address):
        if self.family != socket.AF_UNIX and not (address[0] == "127.0.0.1" and address[1] in d.PORTS):
            strays.append(address)
            raise ConnectionRefusedError
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)
    yield
    assert not strays


class Census(Quiz):
    max_turns = 2  # so that the node is told to conclude

    def __init__(self, question="How many live in the capital?"):
        super().__init__([question])
        self.tool = replace(self.tool, parameters=OPTIONAL_YEAR, function=lambda **_: f"{FACT} people")


def solve(provider, environment=None, options=None, **settings):
    """One node with a tool reports to another, which gives the structured output."""
    environment = environment or Census()
    usual = {"model": provider.model, "api_base": provider.url, "workflow": PAIR, "candidates": 1, "retries": 2}
    chosen = Settings(**usual | settings, options=provider.options | (options or {}))
    with Store("inherit.duckdb", create=True) as store:
        runner = EvolutionRun(store, Job.of(environment, environment.tasks(), chosen))
        asyncio.run(runner.run())
        mine = "WHERE run_id = ?"
        runner.calls = list(store.sql(f"FROM calls {mine} AND role <> 'tool' ORDER BY created_at", [runner.run_id]))
        runner.output = str(list(store.sql(f"SELECT output FROM candidates {mine}", [runner.run_id])))
    runner.errors = [call["error"] for call in runner.calls if call["error"]]
    return runner


def booked(run):
    return sum(call["prompt_tokens"] + call["completion_tokens"] for call in run.calls if not call["inherited"])


def once(change):
    left = [change]
    return lambda *arguments: left.pop()(*arguments) if left else None


def refuse(message, status=400, **fields):
    return lambda asked: require(False, message, status, lesson=True, **fields)


HOSTED = [d.OpenAI, d.Azure, d.Anthropic, d.Gemini, d.Bedrock, d.Mistral, d.Groq, d.DeepSeek, d.OpenRouter]


@pytest.mark.parametrize("dialect", [*HOSTED, d.Responses, d.Ollama, d.OllamaGenerate])
def test_a_task_with_tools_and_a_structured_output_is_solved_booked_and_inherited(dialect):
    with dialect() as provider:
        run = solve(provider)
        assert not run.problem
        assert FACT in run.output
        assert run.ledger.spent_tokens == booked(run) == provider.tokens > 0
        assert not any(call["estimated"] for call in run.calls)
        seen = len(provider.requests), len(provider.refusals)
        assert solve(provider).ledger.inherited_tokens == provider.tokens
        assert (len(provider.requests), len(provider.refusals)) == seen


@pytest.mark.parametrize("dialect", HOSTED)
def test_a_wrong_key_names_the_providers_variables(dialect):
    named = {d.Bedrock: "AWS_ACCESS_KEY_ID"}.get(dialect, f"{dialect.__name__.upper()}_API_KEY")
    with dialect() as provider:
        run = solve(provider, options={"aws_access_key_id" if dialect is d.Bedrock else "api_key": "wrong-one"})
    assert isinstance(run.problem, ProviderError)
    assert named in str(run.problem)


WITH_LOGPROBS = {
    d.OpenAI: "gpt-4o-mini",
    d.Compatible: "a-name-of-no-provider",
    d.AzureChat: "azure/our-deployment",
    d.Gemini: "gemini/gemini-2.0-flash",
    d.Groq: "groq/llama-3.3-70b-versatile",
    d.DeepSeek: "deepseek/deepseek-chat",
    d.OpenRouter: "openrouter/meta-llama/llama-3.1-8b-instruct",
}


def yes_or_no(provider):
    provider.model = WITH_LOGPROBS.get(type(provider), provider.model)
    return ask_in_turn("One?", "Two?", model=provider.model, api_base=provider.url, options=provider.options)


def without_logprobs(asked, reply):
    for choice in reply.get("choices") or reply["candidates"]:
        choice.pop("logprobs", None)
        choice.pop("logprobsResult", None)


@pytest.mark.parametrize("dialect", WITH_LOGPROBS)
@pytest.mark.parametrize(("case", "answer", "paid"), [("given", 0.75, 2), ("left out", None, 1), ("refused", None, 0)])
def test_logprobs_are_read_or_their_lack_is_learnt_once_and_a_rerun_sends_nothing(dialect, case, answer, paid):
    with dialect() as provider:
        if case == "left out":
            provider.after = without_logprobs
        if case == "refused":
            provider.before = refuse("Logprobs is not enabled for this model")
        first, again = yes_or_no(provider), yes_or_no(provider)
    assert first.answers == again.answers == pytest.approx([answer] * 2)
    assert (len(provider.requests), len(provider.refusals)) == (paid, case == "refused")
    assert first.spent == booked(first) == again.inherited == provider.tokens
    assert [bool(call["error"]) for call in first.calls] == ([False] * paid or [True])
    assert again.spent == 0


@pytest.mark.parametrize(
    "logprobs",
    [
        {"tokens": ["Yes"], "token_logprobs": [-0.1]},
        {"content": [{"token": "Yes", "logprob": -0.1}]},
        {"content": [{"token": "Yes", "logprob": None, "top_logprobs": [{"token": "Yes", "logprob": None}]}]},
    ],
)
def test_logprobs_in_another_form_count_as_none_and_are_paid_for_once(logprobs):
    with d.Compatible() as provider:
        provider.after = lambda _, reply: reply["choices"][0].update(logprobs=logprobs)
        first, again = yes_or_no(provider), yes_or_no(provider)
    assert first.answers == again.answers == [None, None]
    assert (len(provider.requests), first.spent) == (1, provider.tokens)


@pytest.mark.parametrize("dialect", [d.Anthropic, d.Bedrock, d.Mistral, d.Ollama, d.OllamaGenerate])
def test_a_provider_without_logprobs_is_sent_nothing_even_if_litellm_would_drop_them(dialect, monkeypatch):
    monkeypatch.setattr(client.litellm(), "drop_params", True)
    with dialect() as provider:
        provider.model = provider.model.replace("small", "tiny")  # a Mistral that does not reason
        asked = yes_or_no(provider)
    assert (asked.answers, asked.calls, provider.requests, provider.refusals) == ([None, None], [], [], [])


def test_the_embedded_model_is_asked_for_one_plain_token_and_one_reply_without_logprobs_proves_nothing(monkeypatch):
    Path("tiny.gguf").write_bytes(b"GGUF")
    with d.Compatible() as provider:
        monkeypatch.setattr(local, "weights", lambda name: local.Weights(Path("tiny.gguf"), "hash"))
        monkeypatch.setattr(local, "serve", lambda weights: local.Server(provider.url, d.KEY))
        provider.after = once(without_logprobs)
        assert ask_in_turn("One?", "Two?", model="local").answers == pytest.approx([None, 0.75])
    assert [(asked.body["max_tokens"], "grammar" in asked.body) for asked in provider.requests] == [(1, False)] * 2


def test_a_reasoning_model_whose_name_hides_it_is_not_paid_for_logprobs():
    with d.Azure() as provider:
        assert yes_or_no(provider).answers == [None, None]
    assert (provider.tokens, len(provider.refusals)) == (0, 1)


def test_anthropic_gets_its_thinking_back_and_its_cache_is_used_with_no_change_to_the_key():
    with d.Anthropic() as provider:
        run = solve(provider, options={"thinking": {"type": "enabled", "budget_tokens": 1024}})
    assert FACT in run.output
    assert all(call["cached_tokens"] == 20 for call in run.calls if not call["error"])
    assert "cache_control" in json.dumps(provider.requests[0].body["messages"][-1])
    with Store("inherit.duckdb") as store:
        assert not store.sql("FROM _private.value WHERE body LIKE '%cache_control%'").rows


def test_a_schema_that_anthropic_refuses_turns_structured_output_off_for_that_schema_alone():
    class Wide(Census):
        output = create_model("Wide", **{f"field{number}": (str | None, ...) for number in range(17)})

    with d.Anthropic() as provider:
        assert FACT in solve(provider, Wide()).output
        assert solve(provider, Wide()).ledger.spent_tokens == 0
        assert len(provider.refusals) == 1
        provider.requests.clear()
        solve(provider)
    assert any(asked.schema and "answer" in asked.schema["properties"] for asked in provider.requests)


def test_a_thinking_model_gets_the_thinking_cap_and_gemini_3_no_default_temperature():
    with d.Gemini() as provider:
        solve(provider)
    config = provider.requests[0].body["generationConfig"]
    assert (config["max_output_tokens"], config.get("temperature", 1)) == (16_384, 1)


def test_azure_is_asked_by_the_name_it_wants_for_the_cap_and_a_users_cap_is_kept():
    with d.Azure() as provider:
        solve(provider, options={"judge.max_tokens": 700, "worker.max_tokens": 700})
    assert {asked.body["max_completion_tokens"] for asked in provider.requests} == {700}


def vllm(asked):
    cap = asked.body["max_tokens"]
    said = f"This model's maximum context length is 4096 tokens. However, you requested {cap} output tokens and your "
    require(cap + 300 <= 4096, f"{said}prompt contains at least 300 input tokens.", lesson=True)


@pytest.mark.parametrize(("dialect", "rule"), [(d.Compatible, vllm), (d.Groq, None), (d.Bedrock, None)])
def test_a_default_cap_that_leaves_no_room_is_lowered_and_a_users_is_named(dialect, rule, capsys):
    with dialect() as provider:
        provider.before = rule or provider.before
        run = solve(provider, workflow=None)
        assert any(call["role"] == "meta" and not call["error"] for call in run.calls)
        assert "is too high, so lowering it" in capsys.readouterr().err
        assert "lower --option max_tokens" in str(solve(provider, options={"max_tokens": 9000}).problem)


@pytest.mark.parametrize(
    ("dialect", "refusal"),
    [
        (d.Groq, refuse("Failed to call a function. Please adjust your prompt.", code="tool_use_failed")),
        (d.Groq, refuse("Generated JSON does not match the expected schema.", code="json_validate_failed")),
        (d.OpenRouter, refuse('google/gemini requires moderation on Google. Your input was flagged for "x"', 403)),
    ],
)
def test_a_generation_that_is_refused_fails_only_its_node(dialect, refusal):
    with dialect() as provider:
        provider.before = once(refusal)
        run = solve(provider)
    assert not run.problem
    assert sum(error.startswith("refused by the provider") for error in run.errors) == 1


def test_ollama_has_room_for_a_long_task_and_says_when_it_has_not():
    with d.Ollama() as provider:
        assert FACT in solve(provider, Census("How many? " * 2000)).output
        assert "raise --option num_ctx" in solve(provider, Census("How many? " * 2000), {"num_ctx": 2048}).errors[0]


def test_geminis_malformed_function_call_is_booked_and_fails_its_node():
    with d.Gemini() as provider:
        provider.after = once(lambda _, reply: reply | {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})
        run = solve(provider)
    assert not run.problem
    assert ["MALFORMED_FUNCTION_CALL" in error for error in run.errors] == [True]
    assert not any(asked.results for asked in provider.requests)
    assert booked(run) == provider.tokens


def quota(name, delay):
    details = [{"violations": [{"quotaId": name}]}, {"retryDelay": delay}]
    return refuse("You exceeded your current quota. Please retry later.", 429, details=details)


@pytest.mark.parametrize(
    ("refusal", "why"),
    [
        (quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "3s"), "exhausted"),
        (refuse("Your prepayment credits are depleted.", 429), "exhausted"),
        (quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "300s"), "asks to wait 300 s"),
    ],
)
def test_geminis_quotas_stop_the_run_and_its_delay_is_read(refusal, why):
    with d.Gemini() as provider:
        provider.before = refusal
        run = solve(provider)
    assert isinstance(run.problem, Stopped)
    assert why in str(run.problem)
    assert len(provider.refusals) == 1


def test_thinking_that_is_counted_only_in_the_total_is_booked_and_priced():
    def hide(asked, reply):
        reply["usage"] = {name: count for name, count in reply["usage"].items() if name.endswith("_tokens")}
        reply["usage"]["completion_tokens"] -= 11_000

    with d.OpenAI() as provider:
        provider.thought, provider.after = 11_000, hide
        run = solve(provider)
    assert run.ledger.spent_tokens == provider.tokens
    assert all(call["reasoning_tokens"] == 11_000 and call["cost_usd"] > 11_000 * 0.6e-6 for call in run.calls)


@pytest.mark.parametrize("dialect", [d.Compatible, d.OpenRouter, d.DeepSeek])
@pytest.mark.parametrize("ending", ["error", "abort"])
def test_half_a_reply_is_booked_retried_and_never_inherited(dialect, ending):
    half = {"index": 0, "message": {"role": "assistant", "content": "It is 20"}, "finish_reason": ending}
    with dialect() as provider:
        provider.after = once(lambda _, reply: reply | {"choices": [half]})
        run = solve(provider)
        assert booked(run) == provider.tokens
        assert FACT in run.output
        assert FACT in solve(provider).output


@pytest.mark.parametrize("dialect", [d.Compatible, d.OpenRouter, d.Mistral])
def test_content_in_parts_is_read_as_its_text(dialect):
    def in_parts(asked, reply):
        message = reply["choices"][0]["message"]
        if text := message["content"]:
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
            message["content"] = [thought, {"type": "text", "text": text[:9]}, {"type": "text", "text": text[9:]}]

    with dialect() as provider:
        provider.after = in_parts
        run = solve(provider)
    assert FACT in run.output
    assert booked(run) == provider.tokens


@pytest.mark.parametrize("dialect", [d.OpenAI, d.Anthropic, d.Gemini, d.Bedrock, d.Ollama])
def test_a_connection_that_drops_is_booked_as_an_estimate(dialect):
    with dialect() as provider:
        provider.after = once(lambda *_: DROP)
        run = solve(provider)
    assert FACT in run.output
    assert [call["prompt_tokens"] > 0 for call in run.calls if call["estimated"]] == [True]
    assert booked(run) >= provider.tokens


def test_openrouter_falls_back_to_steps_and_its_own_cost_is_booked():
    with d.OpenRouter() as provider:
        provider.before = lambda a: require(not a.tools, "No endpoints found that support tool use.", 404, lesson=True)
        run = solve(provider)
    assert FACT in run.output
    assert run.ledger.spent_usd == pytest.approx(provider.tokens / 1e6)


def test_openais_refusal_is_quoted():
    message = {"role": "assistant", "content": None, "refusal": "I cannot help with that."}
    with d.OpenAI() as provider:
        provider.after = once(lambda _, reply: reply | {"choices": [{"message": message, "finish_reason": "stop"}]})
        assert solve(provider).errors == ["refused by the model: I cannot help with that."]


@pytest.mark.parametrize("name", ["gpt-5-pro", "openai/responses/gpt-4o-mini", "o3-pro"])
def test_the_responses_api_gets_lenient_tools_and_its_commentary_is_no_part_of_an_answer(name):
    with d.Responses() as provider:
        run = solve(provider, model=name)
    assert FACT in run.output
    assert [tool["strict"] for tool in provider.requests[0].body["tools"]] == [False]
    [writer] = [asked for asked in provider.requests if asked.schema and "answer" in asked.schema["properties"]]
    assert "I will check" not in json.dumps(writer.body)


CUT_SHORT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
REFUSAL = {"type": "refusal", "refusal": "I cannot help with that."}
FAILED = {"status": "failed", "error": {"code": "server_error", "message": "No response."}, "output": []}


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda output: {"output": output[:1]}, "empty reply: the model wrote nothing but its reasoning"),
        (lambda output: {"output": output[:2]}, "empty reply: no text and no tool call"),
        (lambda output: FAILED, "failed at the provider: server_error: No response."),
        (lambda output: {"output": [output[1] | {"phase": None, "content": [REFUSAL]}]}, "refused by the model: I"),
        (lambda output: CUT_SHORT | {"output": output[:1]}, "truncated at 16384 tokens"),
    ],
)
def test_a_response_without_an_answer_is_booked_as_billed_named_and_not_retried(change, error):
    with d.Responses() as provider:
        provider.after = once(lambda _, reply: reply | change(reply["output"]))
        run = solve(provider)
    [failed] = [call for call in run.calls if call["error"] and call["prompt_tokens"]]
    assert failed["error"].startswith(error)
    assert (failed["reasoning_tokens"], failed["estimated"], failed["cost_usd"] > 0) == (45, False, True)
    assert booked(run) == provider.tokens
    assert not any(asked.results for asked in provider.requests)


@pytest.mark.parametrize(("dialect", "field"), [(d.Anthropic, "stop_reason"), (d.Bedrock, "stopReason")])
def test_a_reply_that_fills_the_context_window_is_an_overflow(dialect, field):
    with dialect() as provider:
        provider.after = once(lambda _, reply: reply | {field: "model_context_window_exceeded"})
        run = solve(provider)
    assert [error.partition(":")[0] for error in run.errors] == ["context overflow"]
    assert booked(run) == provider.tokens


@pytest.mark.parametrize("dialect", [d.OpenAI, d.AzureChat])
def test_a_session_that_the_program_gave_litellm_is_used_and_left_open(dialect, monkeypatch):
    sent = []

    async def note(request):
        sent.append(request)

    session = httpx.AsyncClient(event_hooks={"request": [note]})
    monkeypatch.setattr(client.litellm(), "aclient_session", session)
    with dialect() as provider:
        assert [solve(provider, Census(question)).problem for question in ("One?", "Two?")] == [None, None]
    assert (session.is_closed, len(sent)) == (False, len(provider.requests))


@pytest.mark.parametrize(
    "name",
    [
        "bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock/invoke/us.amazon.nova-lite-v1:0",
        "ft:gpt-4o-mini-2024-07-18:acme::a1b2",
        "openai/ft:gpt-4.1-mini-2025-04-14:acme:support:a1b2",
        "dashscope/qwen-flash",
        "dashscope/qwen3-max",
    ],
)
@pytest.mark.parametrize("prompt", [1000, 150_000])
def test_a_routed_fine_tuned_or_tiered_model_has_litellms_price(name, prompt):
    ours = client.price(Model.for_role("worker", Settings(model=name)), Usage(prompt, 100))
    assert 0 < ours == pytest.approx(sum(client.litellm().cost_per_token(name, prompt, 100)))


@pytest.mark.parametrize("name", ["hosted_vllm/gpt-4o", "openai/acme/gpt-4o", "openai/claude-haiku-4-5", "nobody/x"])
def test_a_model_that_only_resembles_a_listed_one_has_no_price(name):
    assert client.price(Model.for_role("worker", Settings(model=name)), Usage(1000, 100)) is None


def test_an_address_that_a_script_sets_on_litellm_is_in_the_key(monkeypatch):
    for _ in range(2):
        with d.Compatible() as provider:
            monkeypatch.setattr(client.litellm(), "api_base", provider.url)
            assert solve(provider, api_base=None).ledger.spent_tokens == provider.tokens > 0
            assert solve(provider, api_base=None).ledger.spent_tokens == 0


def test_a_secret_option_is_sent_and_keyed_but_not_stored(tmp_path):
    with d.Compatible() as provider:
        provider.parameters |= {"adapter_key"}
        for secret, is_new in [("first-adapter", True), ("second-adapter", True), ("first-adapter", False)]:
            run = solve(provider, options={"extra_body": {"adapter_key": secret}})
            assert bool(run.ledger.spent_tokens) == is_new
    assert provider.requests[-1].body["adapter_key"] == "second-adapter"
    with Store("inherit.duckdb") as store:
        assert "-adapter" not in str([store.sql(f"FROM _private.{table}").rows for table in ("value", "run", "call")])


@pytest.mark.parametrize("dialect", [*HOSTED, d.Ollama, d.OllamaGenerate])
def test_the_doctor_finds_that_a_run_would_work(dialect):
    with dialect() as provider:
        found = asyncio.run(examine(Settings(model=provider.model, api_base=provider.url, options=provider.options)))
    assert found.ok, found.checks
    assert found.checks[1].status == "ok"
    assert found.spent_tokens == provider.tokens


@pytest.mark.parametrize("dialect", [d.OpenAI, d.Anthropic])
def test_a_socket_that_cannot_be_opened_for_want_of_descriptors_is_named_as_that(dialect, monkeypatch):
    create = socket.socket.__init__

    def starved(self, family=-1, *arguments, fileno=None, **more):
        if family == socket.AF_INET and fileno is None:
            raise OSError(errno.EMFILE, "Too many open files")
        create(self, family, *arguments, **more, **({} if fileno is None else {"fileno": fileno}))

    with dialect() as provider, monkeypatch.context() as patch:
        patch.setattr(socket.socket, "__init__", starved)
        run = solve(provider)
    assert isinstance(run.problem, Stopped)
    assert "run out of file descriptors" in str(run.problem)
