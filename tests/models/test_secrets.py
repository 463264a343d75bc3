"""What counts as a secret, and how secrets and routes enter the key."""

import pytest

from inherit_mas.models.endpoints import is_secret, redact, without_secrets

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
