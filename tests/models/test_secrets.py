"""What counts as a secret, and how secrets and routes enter the key."""

import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.settings import Settings
from inherit_mas.models.endpoints import endpoint_of, is_secret, keyed_options, redact, without_secrets
from inherit_mas.models.model import Model
from inherit_mas.models.types import Request, system

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"


@pytest.mark.parametrize(
    "name", ["PGPASSWORD", "MYSQL_PWD", "DB_PASS", "X-Amz-Signature", "x-jwt", "SECRET_KEY_BASE", "GITHUBTOKEN"]
)
def test_a_secret_is_known_by_its_name(name):
    assert without_secrets({"headers": {name: "hunter22"}}) == {}
    assert redact("bad hunter22", {name: "hunter22"}) == "bad [secret]"


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        (JWT, JWT),
        ("Bearer hunter2222", "hunter2222"),
        ("postgresql://me:hunter22@127.0.0.1/db", "hunter22"),
        ("host=127.0.0.1 password=hunter22", "hunter22"),
        ("{'api-key': 'hunter22'}", "hunter22"),
    ],
)
def test_a_secret_is_known_by_its_value(value, secret):
    assert without_secrets({"x-user": value, "list": [value, "a"]}) == {"list": ["a"]}
    assert secret not in redact(f"bad {value}", {"x-user": value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/home/me"),
        ("max_tokens", 5),
        ("PASSWORD_FILE", "/run/p"),
        ("user", "Basic arithmetic"),
        ("stop", "a=b"),
    ],
)
def test_an_ordinary_value_is_no_secret(name, value):
    assert not is_secret(name, value)


def setup_with(**options):
    return (
        Model.for_role("worker", Settings(model="openai/x", options=options)).resolve(Request([system("Hi")]), ()).setup
    )


@pytest.mark.long
@pytest.mark.parametrize(
    "place",
    [
        lambda secret: {"adapter_key": secret},
        lambda secret: {"extra_body": {"adapter_key": secret}},
        lambda secret: {"extra_body": {"api_key": secret}},
        lambda secret: {"extra_headers": {"X-Signature": secret}},
        lambda secret: {"extra_headers": {"X-User": JWT + secret}},
    ],
)
def test_a_secret_that_is_not_the_providers_credential_enters_the_key_as_a_digest(place):
    first, second = (setup_with(**place(secret)) for secret in ("hunter22", "hunter33"))
    assert first == setup_with(**place("hunter22")) != second
    assert "hunter" not in f"{first}{second}"


@given(st.text(), st.sampled_from(["Authorization", "api-key", "X-Api-Key"]))
def test_the_providers_own_credentials_stay_out_of_the_key(secret, header):
    options = {"api_key": secret, "aws_access_key_id": secret, "extra_headers": {header: secret}, "top_p": 1}
    assert keyed_options(options) == {"top_p": 1}


@pytest.mark.parametrize("text", ["{'X-Own': 'hunter22'}", "{X-Own: hunter22}", '{"X-Own": "hunter22",}'])
def test_a_dict_that_is_not_json_is_refused_without_being_quoted_or_stored(cli, tmp_path, text):
    said = cli.run("--option", f"extra_headers={text}", status=2)["stderr"]
    assert "double quotes" in said
    assert "hunter22" not in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("api_base", [None, "http://127.0.0.1:1/v1"])
def test_what_a_script_sets_on_litellm_is_in_the_endpoint(monkeypatch, api_base):
    def endpoint(**settings):
        monkeypatch.setitem(sys.modules, "litellm", SimpleNamespace(**settings))
        return endpoint_of("ollama_chat/x", api_base)

    monkeypatch.delitem(sys.modules, "litellm", raising=False)
    plain = endpoint_of("ollama_chat/x", api_base)
    assert "litellm" not in sys.modules
    assert plain == endpoint(api_base=None, api_key="k", headers={"Authorization": "k"}, model_alias_map={"y": "z"})
    changes = [{"api_base": "a"}, {"api_base": "b"}, {"api_version": "1"}, {"headers": {"X-Token": "hunter22"}}]
    changes += [{"model_alias_map": {"ollama_chat/x": "z"}}, {"drop_params": True}]
    endpoints = {plain, *(endpoint(**change) for change in changes)}
    assert len(endpoints) == len(changes) + 1
    assert "hunter22" not in str(endpoints)
