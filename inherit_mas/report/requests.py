"""Stored calls with their requests put together again."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from inherit_mas.models.types import Usage
from inherit_store import Store

CALLS = """FROM _private.call WHERE candidate_id = ? AND node_id IS NOT DISTINCT FROM ?
           ORDER BY role = 'judge', step, created_at"""

_KEPT = ["run_id", "task_id", "candidate_id", "node_id", "role", "step", "name", "request_hash", "error"]
_KEPT += ["source_call_id", "source_run_id", "seconds", "created_at"]


def stored_calls(store: Store, candidate_id: str, node_id: str | None) -> list[dict[str, Any]]:
    """A node's model and tool calls in order or, without a node, the candidate's meta and judge calls.

    A failed attempt comes before its retry, under the same `step`.
    """
    return rebuilt(store, list(store.sql(CALLS, [candidate_id, node_id])))


def rebuilt(store: Store, rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows of the call table, with `setup`, `messages`, `context` and `reply` as data.

    `name` is the model's or the tool's. A tool call has the role `tool`, no messages, and text for a reply.
    """
    turns: dict[str, dict[str, Any]] = {}
    wanted = {row["last_turn"] for row in rows}
    while found := store._link.get("turn", [name for name in wanted if name and name not in turns]):
        turns |= found
        wanted = {turn["previous"] for turn in found.values()}
    names = [row[part] for row in rows for part in ("setup", "reply")]
    values = stored_values(store, [*names, *(turn["message"] for turn in turns.values())])

    def conversation(last: str | None) -> list[Any]:
        messages = []
        while last:
            messages.append(values[turns[last]["message"]])
            last = turns[last]["previous"]
        return messages[::-1]

    return [
        {"call_id": row["id"], "inherited": row["source_call_id"] is not None}
        | {name: row[name] for name in _KEPT}
        | {
            "setup": values[row["setup"]],
            "messages": conversation(row["last_turn"]),
            "context": json.loads(row["context"]),
            "reply": values.get(row["reply"]),
            "usage": {name: row[name] for name in Usage.__dataclass_fields__},
        }
        for row in rows
    ]


def stored_values(store: Store, names: Iterable[str | None]) -> dict[str, Any]:
    found = store._link.get("value", [name for name in set(names) if name])
    return {name: json.loads(row["body"]) for name, row in found.items()}
