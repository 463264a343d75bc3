import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.hashing import canonical, digest
from inherit_mas.models.endpoints import endpoint_of, redact, without_secrets
from inherit_mas.models.replies import final_object
from inherit_mas.runtime.keys import key_of

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)
objects = st.dictionaries(st.text(), values, max_size=4)


def test_golden_hashes_never_change():
    """If these change, every store stops inheriting: raise KEY_VERSION instead."""
    assert (
        canonical({"b": [1.0, 0.1, 1e-7, 2**70], "a": "é\n"}) == '{"a":"é\\n","b":[1,0.1,1e-07,1180591620717411303424]}'
    )
    key = key_of({"model": "m", "temperature": 0}, [{"role": "user", "content": "hi"}], {"seed": None})
    assert (key.hash, key.setup, key.last_turn) == (
        "baf566ad3f75709a6da7c227e006d1fa",
        "46fe299fece7acb9392b1e8e52bdee79",
        "af736951d68ea0221dcfb9ba61ad0e25",
    )


@pytest.mark.long
@given(values)
def test_the_canonical_text_keeps_the_value(value):
    assert json.loads(canonical(value)) == value


@pytest.mark.long
@given(objects)
def test_the_order_of_keys_does_not_count(value):
    assert digest(value) == digest(dict(reversed(value.items())))


def test_the_order_of_a_schemas_properties_counts():
    assert digest({"properties": {"a": {}, "b": {}}}) != digest({"properties": {"b": {}, "a": {}}})


def test_values_that_encoders_confuse_stay_apart():
    assert len({digest(value) for value in [None, float("nan"), "1", 1, True, [1], 2**64, 2**64 + 1]}) == 8
    assert digest(1) == digest(1.0)


@given(st.lists(st.text(), min_size=2, max_size=5, unique=True), st.randoms())
def test_a_key_follows_the_order_of_messages(texts, rng):
    shuffled = rng.sample(texts, len(texts))
    first, second = (key_of({}, [{"content": text} for text in order], {}).hash for order in (texts, shuffled))
    assert (first == second) == (texts == shuffled)


@pytest.mark.long
@given(
    objects,
    st.sampled_from(["{}", "```json\n{}\n```", "So, {{x}}: {} Done.", '{{"a": 1}}</think>{}', "<think>{{</think>\n{}"]),
)
def test_the_final_object_is_found_in_any_wrapping(value, wrapping):
    assert final_object(wrapping.format(json.dumps(value))) == value


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"a": 1}</think>No idea.',
        '{"a": NaN}',
        '{"a": {"b": 1}, "c": ',
        '{"a":' * 5000,
        '{"a":' * 99 + "1" + "}" * 99,
    ],
)
def test_what_is_no_final_object_is_refused(text):
    with pytest.raises(ValueError, match=r"JSON|number"):
        final_object(text)


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("gpt-4o-mini", "OPENAI_BASE_URL"),
        ("openai/x", "OPENAI_API_BASE"),
        ("claude-x", "ANTHROPIC_API_BASE"),
        ("hosted_vllm/x", "HOSTED_VLLM_API_BASE"),
        ("ollama_chat/x", "OLLAMA_API_BASE"),
        ("azure/x", "AZURE_API_VERSION"),
        ("bedrock/x", "AWS_REGION_NAME"),
        ("vertex_ai/x", "VERTEXAI_LOCATION"),
        ("command-r", "COHERE_API_BASE"),
    ],
)
def test_a_variable_that_routes_a_model_is_in_its_endpoint(monkeypatch, model, variable):
    endpoints = set()
    for port in (1, 2):
        monkeypatch.setenv(variable, f"http://user:hunter2@127.0.0.1:{port}/v1")
        endpoints.add(endpoint_of(model, None))
    assert len(endpoints) == 2
    assert "hunter2" not in str(endpoints)


@pytest.mark.parametrize(("model", "variable"), [("command-r", "SLACK_WEBHOOK_URL"), ("bedrock/x", "AWS_QUEUE_URL")])
def test_an_unrelated_variable_is_never_spelled_out(monkeypatch, model, variable):
    monkeypatch.setenv(variable, "http://127.0.0.1/hooks/hunter2")
    assert "hunter2" not in endpoint_of(model, None)


@pytest.mark.parametrize("options", [{"api_key": 123456}, {"h": {"accessToken": "123456"}}, {"l": [{"key": "123456"}]}])
def test_a_secret_is_known_however_it_is_spelled(options):
    assert "123456" not in str(without_secrets(options)) + redact("bad key 123456", options)


def test_secrets_are_left_out_of_options_at_any_depth():
    options = {
        "api_key": "k",
        "extra_headers": {"Authorization": "k"},
        "max_tokens": 5,
        "extra_body": {"eos_token": "."},
    }
    assert without_secrets(options) == {"max_tokens": 5, "extra_body": {"eos_token": "."}}
