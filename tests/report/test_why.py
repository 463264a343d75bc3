import json

import pytest

from inherit_mas.report.requests import stored_calls
from inherit_store import Store
from tests.scripted import MODEL, Say, Scripted, agent, verdict
from tests.support import PAIR, Quiz, run


def team(first="Find the first fact."):
    def script(asked):
        if asked.kind == "synthesis":
            finders = [agent("researcher", job, ["search"]) for job in (first, "Find the second fact.")]
            return {"agents": [*finders, agent("integrator", "Combine the facts.", reads=[1, 2])]}
        return verdict(asked, 50) if asked.kind == "judge" else None

    return script


def explained(cli, run, round=0):
    """Of each node, in order, and only when it is asked for."""
    sql = """SELECT candidate_id, node_id FROM node_runs JOIN candidates c USING (candidate_id)
             WHERE c.run_id = ? AND round = ? ORDER BY position"""
    return (cli("why", *row.values(), "--json").json for row in cli.sql(sql, run["run_id"], round))


def parts(report):
    return [difference["part"] for difference in report["differences"]]


def test_stored_calls_are_the_requests_that_the_server_received(cli, server):
    cli.run("--candidates", 1)
    nodes = cli.sql("SELECT candidate_id, node_id FROM node_runs ORDER BY position")
    with Store() as store:
        calls = [stored_calls(store, *node.values()) for node in nodes]
        around = stored_calls(store, nodes[0]["candidate_id"], None)
    assert [call["role"] for call in calls[0]] == ["tool", "worker", "tool", "worker"]
    assert [call["role"] for call in around] == ["meta", "judge"]
    sent = [call for node in [*calls, around] for call in node if call["role"] != "tool"]

    def words(messages):
        return [(message["role"], message.get("content") or "") for message in messages]

    assert sorted(words(call["messages"]) for call in sent) == sorted(words(a.messages) for a in server.requests)
    assert sum(c["usage"]["prompt_tokens"] + c["usage"]["completion_tokens"] for c in sent) == server.tokens


@pytest.mark.long
def test_a_first_node_says_so_and_its_rerun_names_the_payer(cli):
    first, second = cli.run("--candidates", 1), cli.run("--candidates", 1)
    paid, inherited = next(explained(cli, first)), next(explained(cli, second))
    assert paid["reason"] == "first"
    assert first["run_id"] in inherited["summary"]
    assert [(p["candidate_id"], p["calls"]) for p in inherited["paid_by"]] == [(paid["candidate_id"], 4)]
    assert "inherited 4 of its 4 calls" in cli("why", inherited["candidate_id"][:8], inherited["node_id"]).out


@pytest.mark.long
def test_an_edited_node_is_compared_with_its_parent(cli):
    run = cli.run("--limit", 4, "--candidates", 3)
    sql = """SELECT c.candidate_id, node_id, c.parent_id FROM node_runs n JOIN candidates c USING (candidate_id)
             WHERE c.run_id = ? AND NOT inherited
               AND (c.parent_id, node_id) IN (SELECT (candidate_id, node_id) FROM node_runs) LIMIT 4"""
    rows = cli.sql(sql, run["run_id"])
    assert rows
    for row in rows:
        report = cli("why", row["candidate_id"], row["node_id"], "--json").json
        assert report["compared_with"]["candidate_id"] == row["parent_id"]
        assert parts(report) and set(parts(report)) <= {"instruction", "input", "tools", "prompt"}


@pytest.mark.long
def test_a_new_instruction_shows_in_its_node_and_as_an_input_of_the_next(cli, server):
    server.script = team()
    cli.run("--candidates", 1)
    server.script = team("Find the \x1b[2Jyear.")
    changed, same, reader = explained(cli, cli.run("--candidates", 1, "--meta-model", "openai/other"))
    before, after = "Find the first fact.", "Find the \x1b[2Jyear."
    assert changed["differences"] == [
        {"part": "instruction", "diff": [f"- {before}", f"+ {after}"], "before": before, "after": after}
    ]
    assert (same["reason"], parts(reader)) == ("inherited", ["input"])
    assert r"+ Find the \x1b[2Jyear." in cli("why", changed["candidate_id"], changed["node_id"]).out


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "part"),
    [
        (["--model", "openai/other"], "model"),
        (["--option", "top_p=0.5"], "options"),
        (["--seed", 7], "seed"),
        (["--reuse", "off"], "reuse"),
    ],
)
def test_a_changed_setting_is_named(cli, server, flags, part):
    server.script = team()
    first = cli.run("--candidates", 1)
    report = next(explained(cli, cli.run("--candidates", 1, *flags)))
    assert (parts(report), report["compared_with"]["run_id"]) == ([part], first["run_id"])


@pytest.mark.long
def test_another_endpoint_is_named(cli, server):
    server.script = team()
    cli.run("--candidates", 1)
    with Scripted(team()) as other:
        report = next(explained(cli, cli.run("--candidates", 1, "--model", MODEL, "--api-base", other.url)))
    assert parts(report) == ["model"] and other.url in report["differences"][0]["diff"][1]


@pytest.mark.slow
def test_changed_data_and_a_changed_task_are_named(cli, server, tmp_path):
    def run(question, sentence):
        record = {"_id": "q", "question": question, "answer": "Paris", "supporting_facts": [["France", 0]]}
        (tmp_path / "q.json").write_text(json.dumps([record | {"context": [["France", [sentence]]]}]))
        return next(explained(cli, cli.run("--candidates", 1, "--data", "q.json", env="hotpotqa")))

    server.script = team()
    run("The capital of France?", "Its capital is Paris.")
    assert parts(run("The capital of France?", "Paris is its capital.")) == ["data", "result"]
    assert parts(run("The largest city of France?", "Paris is its capital.")) == ["task"]


def test_an_earlier_failure_is_named(cli, server):
    usual = team()
    server.script = lambda asked: Say("Cut", finish="length") if asked.tools else usual(asked)
    cli.run("--candidates", 1)
    server.script = usual
    report = next(explained(cli, cli.run("--candidates", 1)))
    assert report["reason"] == "failed_before" and "truncated" in report["earlier_error"]


def test_an_unknown_node_is_refused_with_the_known_ones(cli):
    known = next(explained(cli, cli.run("--candidates", 1)))
    assert known["node_id"] in cli("why", known["candidate_id"], "nobody", status=2).err


def test_a_tool_without_a_fingerprint_is_named_as_the_reason(cli, server):
    for _ in range(2):
        again = run(server, Quiz(fingerprint=None), workflow=PAIR)
    assert [node["reason"] for node in explained(cli, {"run_id": again.run_id})] == ["no_fingerprint", "inherited"]


@pytest.mark.long
def test_after_a_run_that_shared_nothing_another_model_is_the_cause(cli, server):
    server.script = team()
    cli.run("--candidates", 1, "--reuse", "off")
    assert parts(next(explained(cli, cli.run("--candidates", 1, "--model", "openai/other")))) == ["model"]


@pytest.mark.long
def test_a_node_that_only_called_a_tool_is_no_payer(cli, server):
    server.script = team()
    cli.run("--candidates", 1)
    other, again = (cli.run("--candidates", 1, "--model", "openai/other") for _ in range(2))
    report = next(explained(cli, again))
    assert [payer["run_id"] for payer in report["paid_by"]] == [other["run_id"]]
    assert report["paid_by"][0]["calls"] < report["inherited_calls"] == report["calls"]
