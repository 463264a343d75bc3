"""Rebuilding stored calls, whose requests the store keeps in pieces."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from inherit_mas.models.types import Usage
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.tables import Call, Turn, Value

_KEPT = ["run_id", "task_id", "candidate_id", "node_id", "role", "step", "name", "request_hash", "error"]
_KEPT += ["source_call_id", "source_run_id", "seconds"]


def stored_calls(store: Store, candidate_id: str, node_id: str | None) -> list[dict[str, Any]]:
    """A node's model and tool calls in order or, without a node, the candidate's meta and judge calls.

    A failed attempt comes before its retry, under the same `step`.
    """
    return rebuilt(store, Records(store).calls_of_node(candidate_id, node_id))


def rebuilt(store: Store, rows: Sequence[Call]) -> list[dict[str, Any]]:
    """Rows of the call table, with `setup`, `messages`, `context` and `reply` as data.

    `name` is the model's or the tool's. A tool call has the role `tool`, no messages, and text for a reply.
    """
    turns: dict[str, Turn] = {}
    wanted = {row.last_turn for row in rows}
    while found := Records(store).get(Turn, wanted - turns.keys()):
        turns |= found
        wanted = {turn.previous for turn in found.values()}
    names = [name for row in rows for name in (row.setup, row.reply)]
    values = stored_values(store, [*names, *(turn.message for turn in turns.values())])

    def conversation(last: str | None) -> list[Any]:
        messages = []
        while last:
            messages.append(values[turns[last].message])
            last = turns[last].previous
        return messages[::-1]

    return [
        {"call_id": row.id, "inherited": row.source_call_id is not None}
        | {name: getattr(row, name) for name in _KEPT}
        | {
            "setup": values[row.setup],
            "messages": conversation(row.last_turn),
            "context": json.loads(row.context),
            "reply": values[row.reply] if row.reply else None,
            "usage": {name: getattr(row, name) for name in Usage.__dataclass_fields__},
        }
        for row in rows
    ]


def stored_values(store: Store, names: Iterable[str | None]) -> dict[str, Any]:
    return {name: json.loads(row.body) for name, row in Records(store).get(Value, names).items()}
