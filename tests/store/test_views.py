"""What the views make of the private rows."""

import json

from inherit_store import Store
from tests.store import format_1


def judge_call(name, candidate_id, step, text):
    _, call = format_1.call(name, "run", 1)
    reply = {"id": name, "body": json.dumps({"role": "assistant", "content": text})}
    return [
        ("value", reply),
        ("call", call | {"role": "judge", "candidate_id": candidate_id, "step": step, "reply": name}),
    ]


def test_an_old_store_learns_the_node_at_fault_from_its_judges_replies(tmp_path):
    cases = {
        "fenced": ("It misread.", ['```json\n{"at_fault": "b"}\n```'], "b"),
        "repaired": ("It misread.", ['{"at_fault": "b"', '{"at_fault":"a"}'], "a"),
        "flawless": ("None.", ['{"at_fault": "a"}'], None),
        "invented": ("It misread.", ['{"at_fault": "nobody"}'], None),
        "silent": ("It misread.", ["{}"], None),
    }
    rows = [format_1.run("run")]
    for name, (defect, replies, _) in cases.items():
        _, row = format_1.winner("run", [], name)
        nodes = json.dumps([{"node_id": "a"}, {"node_id": "b", "error": "it broke"}])
        rows.append(("candidate", row | {"nodes": nodes, "score": 40, "defect": defect}))
        for step, text in enumerate(replies):
            rows += judge_call(f"{name}-{step}", row["id"], step, text)
    with Store(format_1.make(tmp_path / "old.duckdb", tables=rows)) as store:
        blamed = store.sql("SELECT task_id, at_fault FROM candidates").pairs()
        assert blamed == {name: node for name, (*_, node) in cases.items()}
        nodes = store.sql("SELECT DISTINCT node_id, kind, status FROM node_runs ORDER BY ALL").rows
        assert nodes == [["a", "agent", "completed"], ["b", "agent", "failed"]]
        assert store.sql("SELECT DISTINCT confidence, signals, reason FROM candidates").rows == [[None] * 3]


def test_messages_are_what_the_server_was_sent_and_then_what_it_replied(cli, server):
    cli.run("--candidates", 1)
    said = """SELECT list([m.role, content] ORDER BY position) AS said, list(position ORDER BY position) AS positions
              FROM messages m JOIN calls USING (call_id) WHERE NOT inherited GROUP BY call_id"""
    calls = cli.sql(said)
    assert all(call["positions"] == list(range(len(call["said"]))) for call in calls)

    def as_text(message):
        tools = ["{name}({arguments})".format(**call["function"]) for call in message.get("tool_calls") or ()]
        return [message["role"], "\n".join(filter(None, [message.get("content"), *tools]))]

    sent = [list(map(as_text, asked.body["messages"])) for asked in server.requests]
    assert sorted(call["said"][:-1] for call in calls) == sorted(sent)
    replies = [call["said"][-1] for call in calls]
    assert all(role == "assistant" and content for role, content in replies)
    assert any(content.startswith("search({") for _, content in replies)
