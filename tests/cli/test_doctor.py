"""`doctor` says what works with a model, the cure for what does not, and what it spent."""

import pytest

from tests.scripted import MODEL, Fail, Say


def healthy(asked):
    return f"It is {asked.results[0]}" if asked.results else None


@pytest.fixture
def doctor(cli, server):
    def examine(script, *flags, status=0):
        server.script = lambda asked: script(asked) or healthy(asked)
        found = cli("doctor", "--model", MODEL, "--api-base", server.url, "--json", *flags, status=status).json
        return found | {check["name"]: f"{check['status']}: {check['detail']}" for check in found["checks"]}

    return examine


def test_a_healthy_model_passes_and_the_spending_is_the_servers_count(doctor, server, tmp_path):
    found = doctor(healthy, "--price", f"{MODEL}=2,2")
    assert [check["status"] for check in found["checks"]] == ["ok"] * 5
    assert (found["ok"], found["calls"], found["spent_tokens"]) == (True, server.served, server.tokens)
    assert found["spent_usd"] == pytest.approx(server.tokens * 2e-6)
    assert doctor(healthy)["spent_tokens"] == found["spent_tokens"]  # nothing is inherited
    assert not list(tmp_path.iterdir())


def test_a_bad_key_is_named_after_one_call(doctor, server):
    found = doctor(lambda asked: Fail(401), status=1)
    assert "OPENAI_API_KEY" in found["key"]
    assert [check["status"] for check in found["checks"]] == ["failed", *["skipped"] * 4]
    assert (found["ok"], server.served, found["spent_tokens"]) == (False, 1, 0)


@pytest.mark.parametrize(
    ("script", "check", "said"),
    [
        (lambda asked: asked.tools and "No idea.", "tools", "called no tool"),
        (lambda asked: asked.tools and Say(calls=[("population", "{")]), "tools", "wrongly"),
        (lambda asked: asked.results and Fail(400, "Unexpected role"), "tools", "--option"),
        (lambda asked: asked.schema and "Paris", "structured output", "try another model"),
        (lambda asked: asked.schema and Say("{", finish="length"), "structured output", "--option meta.max_tokens"),
    ],
)
def test_what_would_ruin_a_run_fails_its_own_check_alone(doctor, script, check, said):
    found = doctor(script, status=1)
    assert [each["name"] for each in found["checks"] if each["status"] == "failed"] == [check]
    assert said in found[check]


def test_what_a_run_can_do_without_is_a_warning(doctor):
    def script(asked):
        if "json_schema" in str(asked.body):
            return Fail(400, "json_schema is not supported")
        return Say("Hello.", usage=False) if "hello" in asked.prompt else None

    found = doctor(script)
    assert found["structured output"].startswith("warning: schemas were refused")
    assert found["usage"].startswith("warning")
    assert f"--price {MODEL}=IN,OUT" in found["price"]
    assert (found["ok"], found["unsupported"], found["spent_usd"]) == (True, ["json_schema"], None)


def test_it_prints_a_line_for_each_check_and_refuses_bad_flags_before_any_call(cli, server):
    flags = ["doctor", "--model", MODEL, "--api-base", server.url]
    assert "--price names other" in cli(*flags, "--price", "other=1,1", status=2).err
    assert not server.served
    printed = cli(*flags).out
    assert [line.split()[0] for line in printed.splitlines()[:5]] == ["key", "tools", "structured", "usage", "price"]
    assert f"Spent {server.tokens:,} tokens" in printed
