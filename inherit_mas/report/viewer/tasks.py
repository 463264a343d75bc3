"""What the page shows of tasks: their candidates, each with its nodes and every call."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from inherit_mas.core.workflow.edits import Edit, change_text
from inherit_mas.report.batch import TaskBatch
from inherit_mas.report.why import explain
from inherit_store import Store
from inherit_store.records import AMONG_TASKS
from inherit_store.store import EVERY_ROW
from inherit_store.tables import Call

Row = dict[str, Any]

_BATCH = 200

_TASKS = """
SELECT run_id, task_id, task, status, metrics, error,
       lag(task_id) OVER (ORDER BY position) AS previous, lead(task_id) OVER (ORDER BY position) AS next
FROM results WHERE run_id = $1 QUALIFY $2::VARCHAR IS NULL OR task_id = $2 ORDER BY position
"""
_CANDIDATES = f"""
SELECT * EXCLUDE (run_id) REPLACE (output::VARCHAR AS output) FROM candidates
WHERE run_id = $1 AND {AMONG_TASKS} ORDER BY round
"""


class Values:
    """Numbers the messages, replies and tool schemas of calls. They repeat, and so each is sent only once."""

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
    batch = TaskBatch(store, run_id, task_ids)
    calls: defaultdict[str, list[Row]] = defaultdict(list)
    # Related values next to each other compress far better.
    for call in sorted(batch.calls, key=lambda call: call["task_id"]):
        calls[call["candidate_id"]].append(_call(call, batch.sources.get(call["source_call_id"]), values))

    by_task: defaultdict[str, list[Row]] = defaultdict(list)
    for candidate in candidates:
        name, edit = candidate["candidate_id"], candidate.pop("edit")
        steps = change_text(candidate["dropped"], edit and Edit(**edit))
        why = {n.node_id: explain(batch, n) for n in batch.nodes[candidate["task_id"]] if n.candidate.id == name}
        nodes = [_node(node, why[node["node_id"]]) for node in json.loads(batch.candidates[name].nodes)]
        by_task[candidate["task_id"]].append(candidate | {"steps": steps, "nodes": nodes, "calls": calls[name]})
    return by_task


def _node(node: Row, why: Row) -> Row:
    own = _only(node, "node_id", "inherited", "verdict", "error")
    return own | _only(why, "summary", "differences") | {"earlier_error": why.get("earlier_error")}


def _call(call: Row, source: Call | None, values: Values) -> Row:
    return {
        **_only(call, "node_id", "role", "name", "inherited", "error"),
        **call["usage"],
        "seconds": round(call["seconds"], 2),
        "source": source and _only(vars(source), "run_id", "task_id", "candidate_id", "node_id", "role"),
        "setup": values.number(call["setup"]),
        "messages": [values.number(message) for message in call["messages"]],
        "reply": values.number(call["reply"]),
    }


def _only(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}
