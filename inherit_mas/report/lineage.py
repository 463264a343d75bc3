"""A task's candidates, each with its nodes and what it cost."""

from collections.abc import Sequence
from typing import Any

from inherit_store import Store
from inherit_store.store import EVERY_ROW

_TASKS_AT_ONCE = 1000
_RESULTS = "FROM results WHERE run_id = $1 AND task_id BETWEEN $2 AND $3"
_CANDIDATES = """
WITH cost AS (
    SELECT candidate_id, {
        'spent': sum(if(inherited, 0, prompt_tokens + completion_tokens)),
        'inherited': sum(if(inherited, prompt_tokens + completion_tokens, 0))} AS tokens
    FROM calls WHERE run_id = $1 AND task_id BETWEEN $2 AND $3 GROUP BY ALL
), nodes AS (
    SELECT candidate_id, list({
        'node_id': node_id, 'role': role, 'inherited': inherited, 'verdict': verdict, 'error': error
    } ORDER BY position) AS nodes
    FROM node_runs WHERE run_id = $1 AND task_id BETWEEN $2 AND $3 GROUP BY ALL
)
SELECT c.*, coalesce(nodes, []) AS nodes, coalesce(tokens, {'spent': 0, 'inherited': 0}) AS tokens
FROM candidates c LEFT JOIN cost USING (candidate_id) LEFT JOIN nodes USING (candidate_id)
WHERE run_id = $1 AND task_id BETWEEN $2 AND $3 ORDER BY round
"""


def task_lineage(store: Store, run_id: str, task_id: str) -> dict[str, Any]:
    """The task's row of `results`, with its rows of `candidates` in order."""
    return task_lineages(store, run_id, [task_id])[0]


def task_lineages(store: Store, run_id: str, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """`task_lineage` for all the tasks of a run, or for one, in far fewer queries than tasks."""
    found: dict[str, dict[str, Any]] = {}
    ordered = sorted(task_ids)
    for start in range(0, len(ordered), _TASKS_AT_ONCE):
        span = [run_id, ordered[start], ordered[start : start + _TASKS_AT_ONCE][-1]]
        found |= {row["task_id"]: row | {"candidates": []} for row in store.sql(_RESULTS, span, max_rows=EVERY_ROW)}
        for candidate in store.sql(_CANDIDATES, span, max_rows=EVERY_ROW):
            found[candidate["task_id"]]["candidates"].append(candidate)
    return [found[task_id] for task_id in task_ids]
