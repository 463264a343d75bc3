"""Where a run's tokens and dollars went, and who paid for what it inherited."""

from typing import Any

from inherit_store import Store

_SUMS = """
count(*) FILTER (NOT inherited) AS paid_calls,
count(*) FILTER (inherited) AS inherited_calls,
coalesce(sum(tokens) FILTER (NOT inherited), 0) AS spent_tokens,
coalesce(sum(tokens) FILTER (source_run_id = run_id), 0) AS inherited_within_run,
coalesce(sum(tokens) FILTER (source_run_id <> run_id), 0) AS inherited_from_earlier_runs,
if(bool_or(NOT inherited AND cost_usd IS NULL), NULL, coalesce(sum(if(inherited, 0, cost_usd)), 0)) AS spent_usd,
if(bool_or(inherited AND cost_usd IS NULL), NULL, coalesce(sum(if(inherited, cost_usd, 0)), 0)) AS saved_usd
"""

_BREAKDOWN = f"""
WITH booked AS (SELECT *, prompt_tokens + completion_tokens AS tokens FROM calls WHERE run_id = $1),
-- Calls of a candidate that has not been judged yet belong to the round after its task's last.
rounds AS (SELECT id AS candidate_id, task_id, round FROM _private.candidate WHERE run_id = $1),
upcoming AS (SELECT task_id, max(round) + 1 AS round FROM rounds GROUP BY ALL)
SELECT role, model, round, {_SUMS}
FROM (
    SELECT b.*, coalesce(r.round, u.round, 0) AS round
    FROM booked b LEFT JOIN rounds r USING (candidate_id) LEFT JOIN upcoming u ON u.task_id = b.task_id
)
GROUP BY GROUPING SETS ((role), (model), (round), ()) ORDER BY role DESC, model, round
"""

_SOURCES = """
SELECT source_run_id, count(*) AS calls, sum(prompt_tokens + completion_tokens) AS tokens
FROM calls WHERE run_id = ? AND inherited GROUP BY ALL ORDER BY tokens DESC, source_run_id
"""

_DOUBTS = """
SELECT count(*) FILTER (estimated) AS estimated_calls,
       coalesce(sum(prompt_tokens + completion_tokens) FILTER (estimated), 0) AS estimated_tokens,
       count(error) AS failed_calls, coalesce(sum(cached_tokens) FILTER (NOT inherited), 0) AS cached_tokens,
       coalesce(list(DISTINCT model) FILTER (cost_usd IS NULL), []) AS unpriced_models
FROM calls WHERE run_id = ?
"""


def audit(store: Store, run_id: str) -> dict[str, Any]:
    rows = list(store.sql(_BREAKDOWN, [run_id]))
    keys = ("role", "model", "round")

    def grouped_by(key: str | None) -> list[dict[str, Any]]:
        chosen = (row for row in rows if all((row[other] is not None) == (other == key) for other in keys))
        return [
            {name: value for name, value in row.items() if name == key or name not in keys} for row in chosen
        ]

    (run,) = store.sql("SELECT run_id, status, kills FROM runs WHERE run_id = ?", [run_id])
    (doubts,) = store.sql(_DOUBTS, [run_id])
    return {
        "run_id": run_id,
        "status": run["status"],
        "total": grouped_by(None)[0],
        **{f"by_{key}": grouped_by(key) for key in keys},
        "sources": list(store.sql(_SOURCES, [run_id])),
        "notes": _notes(run, doubts),
    }


def _notes(run: dict[str, Any], doubts: dict[str, Any]) -> list[str]:
    """Everything that makes a figure less than exact, or easy to misread."""
    notes = {
        "The run is still going.": run["status"] == "running",
        f"The run was killed ({run['kills']}x): calls in flight then may have been billed unseen.": run[
            "kills"
        ],
        f"{doubts['estimated_tokens']:,} tokens in {doubts['estimated_calls']:,} calls are estimates: "
        "no reply came, or it had no usage.": doubts["estimated_calls"],
        f"{doubts['failed_calls']:,} calls failed. They are booked, and never inherited.": doubts[
            "failed_calls"
        ],
        f"{doubts['cached_tokens']:,} of the spent tokens came from the provider's prefix cache.": doubts[
            "cached_tokens"
        ],
        f"No price is known for {', '.join(sorted(doubts['unpriced_models']))}: give one with --price.": doubts[
            "unpriced_models"
        ],
    }
    return [note for note, applies in notes.items() if applies]
