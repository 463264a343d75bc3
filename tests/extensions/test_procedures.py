"""Any task with a procedure: pruning, the tools that are left, and authentication."""

import asyncio
import json
import threading
from pathlib import Path

import pytest

import inherit_mas
from inherit_mas import InheritError, InputError, Node, Workflow, tool
from tests.scripted import MODEL, Say
from tests.test_docs import ROOT, blocks

PROSE = "Look at the delivery. If it is lost, refund gold customers and give all others a voucher."
GOLD = {"tier": "gold", "order": "A-17"}


def delivery(order: str) -> dict:
    return {"status": "lost"}


def opening_hours() -> str:
    return "nine to five"


@tool(writes=True)
def refund(order: str) -> None: ...


@tool(writes=True)
def voucher(order: str) -> None: ...


@pytest.fixture(scope="module")
def lost_parcel():
    """The manual's own example."""
    names = {}
    exec(blocks(ROOT / "docs/related.md", "python")[0][1].partition("result =")[0], names)
    return names["LOST_PARCEL"]


@pytest.fixture
def evolve(server, tmp_path):
    usual = {"model": MODEL, "api_base": server.url, "store": tmp_path / "s.duckdb", "candidates": 1}
    usual |= {"tools": [delivery, opening_hours, refund, voucher], "attributes": GOLD, "procedure": PROSE}
    return lambda task="My parcel never came.", **more: inherit_mas.evolve(task, **usual | more)


def is_pruning(asked):
    return "procedure" in (asked.schema or {}).get("properties", {})


def pruning(*replies):
    left = list(replies)
    return lambda asked: (left.pop(0) if left[1:] else left[0]) if is_pruning(asked) else None


def sent(server):
    return json.dumps([asked.body for asked in server.requests if not is_pruning(asked)])


def test_code_prunes_a_structured_procedure_as_the_manual_shows(server, evolve, lost_parcel):
    evolve(procedure=lost_parcel)
    shown = blocks(ROOT / "docs/related.md", "text")[0][1].strip()
    assert all(shown in asked.prompt and not is_pruning(asked) for asked in server.requests)
    assert "voucher" not in sent(server) and "opening_hours" in sent(server)


@pytest.mark.long
def test_prose_is_pruned_by_one_call_that_like_customers_share(server, evolve):
    server.script = pruning({"procedure": "Call delivery. If it is lost, pay it back.", "tools": ["refund"]})
    first, second = evolve(), evolve("Where is my order?", attributes=dict(reversed(GOLD.items())))
    assert sum(map(is_pruning, server.requests)) == 1
    assert first.ledger["spent_tokens"] + second.ledger["spent_tokens"] == server.tokens
    assert "voucher" not in sent(server) and "opening_hours" not in sent(server)
    assert [tool["name"] for tool in server.asked("worker")[1].tools] == ["delivery"], "named, though not listed"
    evolve(attributes=GOLD | {"tier": "basic"})
    assert sum(map(is_pruning, server.requests)) == 2


def test_pruning_cannot_add_a_tool_and_its_failure_loses_nothing(server, evolve):
    server.script = pruning({"procedure": "Wire the money.", "tools": ["wire"]})
    evolve()
    assert "there is no tool 'wire'" in server.requests[1].text
    prompt = server.asked("synthesis")[0].prompt
    assert PROSE in prompt and '"tier":"gold"' in prompt and "voucher" in sent(server) and "Wire" not in sent(server)


@pytest.mark.parametrize("given", [{"attributes": None}, {"procedure": None}])
def test_either_alone_is_shown_and_costs_no_call(server, evolve, given):
    evolve(**given)
    assert not any(map(is_pruning, server.requests))
    assert (PROSE in sent(server), "A-17" in sent(server)) == ("attributes" in given, "procedure" in given)


def test_pruning_overlaps_authentication_and_fulfilment_waits_for_both(server, evolve):
    both_under_way, seen_meanwhile = threading.Barrier(2, timeout=30), []

    def authenticate():
        both_under_way.wait()
        threading.Event().wait(0.3)
        seen_meanwhile.extend(server.requests)
        return True

    def script(asked):
        if is_pruning(asked):
            both_under_way.wait()

    server.script = script
    evolve(authenticate=authenticate)
    assert list(map(is_pruning, seen_meanwhile)) == [True] and server.asked("worker")


async def _declined():
    await asyncio.sleep(0)
    return False


@pytest.mark.long
@pytest.mark.parametrize("authenticate", [lambda: False, _declined, lambda: None, lambda: "wrong code", lambda: 1 / 0])
def test_nothing_is_fulfilled_unless_authentication_returns_true(server, evolve, authenticate, tmp_path):
    with pytest.raises(InheritError, match=r"authentication did not pass|ZeroDivisionError"):
        evolve(authenticate=authenticate)
    assert list(map(is_pruning, server.requests)) == [True]
    with inherit_mas.Store(tmp_path / "s.duckdb") as store:
        booked = "SELECT sum(spent_tokens), (SELECT count(*) FROM tool_calls) FROM savings"
        assert tuple(store.sql(booked).rows[0]) == (server.tokens, 0)


def test_an_inherited_run_authenticates_again(evolve):
    evolve(procedure=None, attributes=None, authenticate=lambda: True)
    with pytest.raises(InheritError, match="authentication did not pass"):
        evolve(procedure=None, attributes=None, authenticate=lambda: False)


def test_a_given_workflow_loses_the_pruned_tools_and_still_evolves(server, evolve):
    server.script = pruning({"procedure": "Say sorry.", "tools": ["delivery"]})
    given = Workflow(nodes=[Node(id="a", role="researcher", instruction="Go.", tools=["delivery", "opening_hours"])])
    result = evolve(workflow=given, candidates=3, restart=False, stop_at=None)
    assert result.lineage[0]["workflow"]["nodes"][0]["tools"] == ["delivery"]
    assert "completed" in [candidate["status"] for candidate in result.lineage[1:]]


def test_two_customers_with_the_same_words_each_get_their_writes(server, evolve, lost_parcel):
    def script(asked):
        order = "A-17" if "A-17" in asked.prompt else "B-2"
        return Say(json.dumps({"answer": "Done.", "actions": [{"tool": "refund", "arguments": {"order": order}}]}))

    server.script = script
    alone = Workflow(nodes=[Node(id="a", role="integrator", instruction="Go.")])
    for order in ("A-17", "B-2"):
        made = evolve(procedure=lost_parcel, attributes=GOLD | {"order": order}, workflow=alone).apply()
        assert [seen.arguments for seen in made] == [{"order": order}]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"procedure": {"steps": ["wire(order = order)"]}}, "calls wire, but the tools are: delivery"),
        ({"procedure": {"steps": ["delivery(order"]}}, "task 1: step 1 of the procedure"),
        ({"procedure": ["a", "list"]}, "text or a dict"),
        ({"attributes": "gold"}, "attributes are a dict"),
        ({"attributes": {"since": object()}}, "must be JSON data"),
        ({"procedure": "x" * 1_000_001}, "at most 1,000,000"),
        ({"authenticate": True}, "must be a function"),
    ],
)
def test_bad_input_is_refused_before_any_call(server, evolve, given, message):
    with pytest.raises(InputError, match=message):
        evolve(**given)
    assert not server.requests


def test_a_task_file_names_procedures_and_resume_notices_a_change(cli, server):
    Path("desk").mkdir()
    Path("desk/greet.txt").write_bytes(b"\xef\xbb\xbfGreet gold customers.\r\nThen answer.\r\n")
    rows = ["id;task;Procedure_File;Attributes", 'a;Hello;greet.txt;"{""tier"": ""gold""}"', "b;Hello;greet.txt;"]
    Path("desk/tasks.csv").write_text("\n".join(rows))
    Path("gate.py").write_text("def gold(task): return task.attributes.get('tier') == 'gold'")
    flags = ["--data", "desk/tasks.csv", "--limit", 2, "--candidates", 1, "--authenticate", "gate.py:gold"]
    cli.run(*flags, env="tasks", status=1)
    assert [tuple(row.values()) for row in cli.sql("SELECT task_id, status, error FROM results ORDER BY 1")] == [
        ("a", "completed", None),
        ("b", "failed", "authentication did not pass, so no agent was started"),
    ]
    assert server.requests[0].section("Procedure") == "Greet gold customers.\nThen answer."
    Path("desk/greet.txt").write_text("Greet no one.")
    assert "task a has changed" in cli("resume", status=2).err


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"attributes": [1]}, "line 1: attributes must be a JSON object"),
        ({"attributes": "tier=gold"}, "attributes, line 1: not valid JSON"),
        ({"procedure_file": "none.txt"}, "none.txt does not exist"),
        ({"procedure_file": "p.txt", "procedure": "Go."}, "not both"),
    ],
)
def test_a_bad_task_file_says_why(cli, fields, message):
    Path("t.jsonl").write_text(json.dumps({"id": 1, "task": "Hello", "procedure": "", "attributes": {}} | fields))
    assert message in cli.run("--data", "t.jsonl", env="tasks", status=2)["stderr"]


@pytest.mark.long
@pytest.mark.parametrize("column", ["procedure", "procedure_file", "attributes"])
def test_one_such_column_alone_is_the_users_own_and_reaches_no_model(cli, server, column):
    Path("t.csv").write_text(f"id,task,{column}\n1,Hello,the worked solution\n")
    assert f"{column} is ignored" in cli.run("--data", "t.csv", "--candidates", 1, env="tasks")["stderr"]
    assert server.requests
    assert not any("worked solution" in asked.text for asked in server.requests)
