"""What the page shows of tasks: their candidates, each with its nodes and every call."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

from inherit_mas.core.workflow.edits import Edit, change_text
from inherit_mas.report.requests import rebuilt
from inherit_mas.report.viewer.prefetched import IN_BATCH, Prefetched, Row
from inherit_mas.report.why import explain_node
from inherit_store import Store
from inherit_store.store import EVERY_ROW

_BATCH = 200

_TASKS = """
SELECT run_id, task_id, text AS task, status, metrics::JSON AS metrics, error,
       lag(task_id) OVER (ORDER BY position) AS previous, lead(task_id) OVER (ORDER BY position) AS next
FROM _private.task WHERE run_id = $1 QUALIFY $2::VARCHAR IS NULL OR task_id = $2 ORDER BY position
"""
_CANDIDATES = f"""
SELECT c.* EXCLUDE (run_id) REPLACE (c.output::VARCHAR AS output), stored.nodes::JSON AS nodes
FROM (FROM candidates WHERE run_id = $1 AND {IN_BATCH}) c
JOIN _private.candidate stored ON stored.id = c.candidate_id ORDER BY c.round
"""


class Values:
    """Messages, replies and tool schemas repeat, so a call holds their numbers and each is sent once."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def number(self, value: Any) -> int:
        return self._numbers.setdefault(json.dumps(value, separators=(",", ":")), len(self._numbers))

    def texts(self) -> list[str]:
        return list(self._numbers)


def task_pages(store: Store, run_id: str, values: Values, task_id: str | None = None) -> Iterator[Row]:
    """Every task of the run, or the one named."""
    tasks = list(store.sql(_TASKS, [run_id, task_id], max_rows=EVERY_ROW))
    for start in range(0, len(tasks), _BATCH):
        batch = tasks[start : start + _BATCH]
        candidates = _candidates(store, run_id, [task["task_id"] for task in batch], values)
        yield from (task | {"candidates": candidates[task["task_id"]]} for task in batch)


def _candidates(store: Store, run_id: str, task_ids: Sequence[str], values: Values) -> dict[str, list[Row]]:
    # Candidates first: in a live run, those read later might lack the calls read before them.
    candidates = store.sql(_CANDIDATES, [run_id, json.dumps(task_ids)], max_rows=EVERY_ROW)
    prefetched = Prefetched(store, run_id, task_ids)
    reader = cast(Store, prefetched)
    stored = rebuilt(reader, prefetched.calls)
    sources = prefetched.get("call", [call["source_call_id"] for call in stored if call["inherited"]])
    calls: defaultdict[str, list[Row]] = defaultdict(list)
    # Related values next to each other compress far better.
    for call in sorted(stored, key=lambda call: call["task_id"]):
        calls[call["candidate_id"]].append(_call(call, sources.get(call["source_call_id"]), values))

    by_task: defaultdict[str, list[Row]] = defaultdict(list)
    for candidate in candidates:
        name, edit = candidate["candidate_id"], candidate.pop("edit")
        steps = change_text(candidate["dropped"], edit and Edit(**edit))
        nodes = [_node(node, explain_node(reader, name, node["node_id"])) for node in candidate["nodes"]]
        by_task[candidate["task_id"]].append(candidate | {"steps": steps, "nodes": nodes, "calls": calls[name]})
    return by_task


def _node(node: Row, why: Row) -> Row:
    own = _only(node, "node_id", "inherited", "verdict", "error")
    return own | _only(why, "summary", "differences") | {"earlier_error": why.get("earlier_error")}


def _call(call: Row, source: Row | None, values: Values) -> Row:
    return {
        **_only(call, "node_id", "role", "name", "inherited", "error"),
        **call["usage"],
        "seconds": round(call["seconds"], 2),
        "source": source and _only(source, "run_id", "task_id", "candidate_id", "node_id", "role"),
        "setup": values.number(call["setup"]),
        "messages": [values.number(message) for message in call["messages"]],
        "reply": values.number(call["reply"]),
    }


def _only(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}
