"""A task's candidates, each with its nodes and what it cost."""

from typing import Any

from inherit_store import Store

_CANDIDATES = """
WITH cost AS (
    SELECT candidate_id, {
        'spent': sum(if(inherited, 0, prompt_tokens + completion_tokens)),
        'inherited': sum(if(inherited, prompt_tokens + completion_tokens, 0))} AS tokens
    FROM calls WHERE run_id = $1 AND task_id = $2 GROUP BY ALL
), nodes AS (
    SELECT candidate_id, list({
        'node_id': node_id, 'role': role, 'inherited': inherited, 'verdict': verdict, 'error': error
    } ORDER BY position) AS nodes
    FROM node_runs WHERE run_id = $1 AND task_id = $2 GROUP BY ALL
)
SELECT c.*, coalesce(nodes, []) AS nodes, coalesce(tokens, {'spent': 0, 'inherited': 0}) AS tokens
FROM candidates c LEFT JOIN cost USING (candidate_id) LEFT JOIN nodes USING (candidate_id)
WHERE run_id = $1 AND task_id = $2 ORDER BY round
"""


def task_lineage(store: Store, run_id: str, task_id: str) -> dict[str, Any]:
    """The task's row of `results`, with its rows of `candidates` in order."""
    result = next(iter(store.sql("FROM results WHERE run_id = ? AND task_id = ?", [run_id, task_id])))
    return result | {"candidates": list(store.sql(_CANDIDATES, [run_id, task_id]))}
