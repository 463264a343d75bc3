"""Where a run's tokens and dollars went, and who paid for what it inherited."""

from typing import Any

from inherit_mas.report import costs
from inherit_mas.report.judge_audit import audit_judge
from inherit_mas.report.optimization import is_optimization
from inherit_store import Store
from inherit_store.garbage import VERIFICATION
from inherit_store.schema import TOKENS

_SUMS = f"""
count(*) FILTER (NOT inherited) AS paid_calls, count(*) FILTER (inherited) AS inherited_calls,
{costs.SPENT} AS spent_tokens, {costs.WITHIN_RUN} AS inherited_within_run,
{costs.FROM_EARLIER_RUNS} AS inherited_from_earlier_runs,
coalesce(inherited_within_run / nullif({costs.tokens()}, 0), 0) AS share_within_run,
{costs.SPENT_USD} AS spent_usd, {costs.SAVED_USD} AS saved_usd
"""

_BREAKDOWN = f"""
-- Calls of a candidate that has not been judged yet belong to the round after its task's last.
WITH rounds AS (SELECT candidate_id, task_id, round FROM candidates WHERE run_id = $1 {{teams}}),
upcoming AS (SELECT task_id, max(round) + 1 AS round FROM rounds GROUP BY ALL)
SELECT role, model, round, {_SUMS}
FROM (
    SELECT b.*, coalesce(r.round, u.round, 0) AS round
    FROM calls b LEFT JOIN rounds r USING (candidate_id) LEFT JOIN upcoming u ON u.task_id = b.task_id
    WHERE b.run_id = $1
)
GROUP BY GROUPING SETS ((role), (model), (round), ()) ORDER BY role DESC, model, round
"""

_TEAMS = "UNION ALL SELECT team_id, '', round FROM teams WHERE run_id = $1"

_SOURCES = f"""
SELECT source_run_id, count(*) AS calls, {costs.tokens()} AS tokens
FROM calls WHERE run_id = ? AND inherited GROUP BY ALL ORDER BY tokens DESC, source_run_id
"""

_DOUBTS = f"""
SELECT count(*) FILTER (estimated) AS estimated_calls, {costs.tokens("estimated")} AS estimated_tokens,
       count(error) AS failed_calls, coalesce(sum(cached_tokens) FILTER (NOT inherited), 0) AS cached_tokens,
       string_agg(DISTINCT model, ', ' ORDER BY model) FILTER (cost_usd IS NULL) AS unpriced_models
FROM calls WHERE run_id = ?
"""

# A task is counted as on an empty store. A recalled one is spared the synthesis that its lineage began with.
_RECALL = f"""
WITH RECURSIVE firsts AS (
    SELECT task_id, parent_id, origin = 'recall' AS recalled FROM candidates WHERE run_id = $1 AND round = 0
    AND task_id IN (SELECT task_id FROM results WHERE run_id = $1 AND status = 'completed')
), ancestors(candidate_id) AS (
    SELECT parent_id FROM firsts WHERE recalled
    UNION ALL SELECT parent_id FROM ancestors JOIN candidates USING (candidate_id) WHERE parent_id IS NOT NULL
), by_task AS (
    SELECT task_id, sum(tokens) AS tokens FROM (
        SELECT task_id, max({TOKENS}) AS tokens FROM calls WHERE run_id = $1 GROUP BY task_id, request_hash
    ) GROUP BY task_id
)
SELECT count_if(recalled)::INT AS recalled, count_if(NOT recalled)::INT AS synthesized,
       avg(tokens) FILTER (recalled) AS tokens_per_recalled_task,
       avg(tokens) FILTER (NOT recalled) AS tokens_per_synthesized_task,
       (SELECT {costs.tokens("role = 'meta'")} FROM ancestors JOIN calls USING (candidate_id)
        WHERE candidate_id IN (SELECT candidate_id FROM candidates WHERE origin = 'synthesis')
       ) AS synthesis_tokens_saved
FROM firsts JOIN by_task USING (task_id)
"""

_VERIFIED = (
    f"SELECT count(*) AS calls, {costs.tokens()} AS tokens, {costs.dollars()} AS usd FROM calls WHERE run_id = ?"
)

# Everything that makes a figure less than exact, or easy to misread, by the fact that calls for it.
_NOTES = {
    "going": "The run is still going.",
    "kills": "The run was killed ({kills}x): calls in flight then may have been billed unseen.",
    "estimated_calls": "{estimated_tokens:,} tokens in {estimated_calls:,} calls are estimates: "
    "no reply came, or it had no usage.",
    "failed_calls": "{failed_calls:,} calls failed. They are booked, and never inherited.",
    "cached_tokens": "{cached_tokens:,} of the spent tokens came from the provider's prefix cache.",
    "unpriced_models": "No price is known for {unpriced_models}: give one with --price.",
    "verifying": "Verifying has spent {verifying:,} tokens more, booked apart as " + VERIFICATION + "{run_id}.",
}


def audit(store: Store, run_id: str) -> dict[str, Any]:
    """Audit a run's costs, and add the audit of its judge under `judge`."""
    return audit_costs(store, run_id) | {"judge": audit_judge(store, run_id)}


def _recall(store: Store, run_id: str) -> dict[str, Any] | None:
    """Count the tasks of a `--recall` run that were and were not recalled, and their tokens. None for other runs."""
    if not store.sql("FROM runs WHERE run_id = ? AND (settings ->> 'recall') = 'true'", [run_id]).rows:
        return None
    return next(iter(store.sql(_RECALL, [run_id])))


def audit_costs(store: Store, run_id: str) -> dict[str, Any]:
    # A read-only store of format 1 has no such view.
    rows = list(store.sql(_BREAKDOWN.format(teams=_TEAMS * is_optimization(store, run_id)), [run_id]))
    keys = ("role", "model", "round")

    def grouped_by(key: str | None) -> list[dict[str, Any]]:
        chosen = (row for row in rows if all((row[other] is not None) == (other == key) for other in keys))
        return [{name: value for name, value in row.items() if name == key or name not in keys} for row in chosen]

    (run,) = store.sql("SELECT run_id, status, status = 'running' AS going, kills FROM runs WHERE run_id = ?", [run_id])
    (doubts,) = store.sql(_DOUBTS, [run_id])
    (verifying,) = store.sql(_VERIFIED, [VERIFICATION + run_id])
    facts = run | doubts | {"verifying": verifying["tokens"]}
    return {
        "run_id": run_id,
        "status": run["status"],
        "total": grouped_by(None)[0],
        **{f"by_{key}": grouped_by(key) for key in keys},
        "sources": list(store.sql(_SOURCES, [run_id])),
        "recall": _recall(store, run_id),
        "spent_on_verifying": verifying,
        "notes": [note.format(**facts) for fact, note in _NOTES.items() if facts[fact]],
    }
