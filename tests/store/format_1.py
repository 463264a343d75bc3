"""Stores as the first release left them."""

import json

import duckdb

from inherit_store import schema

WHEN = "2026-01-01T00:00:00"


def make(path, *, tables=(), inbox=()):
    """A store of format 1, with rows in its tables and one batch that waits in its inbox."""
    with duckdb.connect(path) as connection:
        connection.execute(schema.MIGRATIONS[0].read_text() + "UPDATE _private.format SET version = 1;")
        connection.execute("CREATE VIEW runs AS SELECT id AS run_id, status FROM _private.run")
        for table, row in tables:
            marks = ", ".join("?" * len(row))
            connection.execute(f"INSERT INTO _private.{table} ({', '.join(row)}) VALUES ({marks})", [*row.values()])
        if inbox:
            connection.execute("INSERT INTO _private.inbox VALUES (?)", [json.dumps(inbox)])
    return path


def run(name, status="completed", method="inherit"):
    fixed = {"environment": "python", "method": method, "settings": "{}", "kills": 0, "started_at": WHEN}
    return "run", {"id": name, "status": status} | fixed


def task(run_id, text, task_id="task", **more):
    row = {"id": f"{run_id}-{task_id}", "run_id": run_id, "task_id": task_id, "position": 0, "text": text}
    return "task", row | {"status": "completed"} | more


def winner(run_id, actions, task_id="task"):
    row = {"id": f"{run_id}-{task_id}", "run_id": run_id, "task_id": task_id, "round": 0, "origin": "given"}
    row |= {"status": "judged", "dropped": "[]", "nodes": "[]", "valid": True, "findings": "[]"}
    return "candidate", row | {"output": json.dumps({"actions": actions})}


def call(name, run_id, prompt_tokens, completion_tokens=1):
    row = dict.fromkeys(["task_id", "candidate_id", "name", "request_hash", "setup", "context"], "x")
    row |= dict.fromkeys(["step", "cached_tokens", "reasoning_tokens", "seconds"], 0)
    row |= {"id": name, "run_id": run_id, "role": "worker", "estimated": False, "created_at": WHEN}
    return "call", row | {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
