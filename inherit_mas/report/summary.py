"""Summaries of runs: their status, progress, mean metrics and costs."""

from typing import Any

from inherit_mas.core.grades import MACRO_F1
from inherit_mas.report.costs import SPENT_AND_INHERITED, SPENT_USD
from inherit_mas.report.scores import score_of, scored_results
from inherit_store import Store

TITLE = """
if(environment = 'tasks', coalesce(parse_filename(settings ->> '$.origin.source.data'), environment), environment)
"""
"""What a row of `runs` is called: by its file if it ran on the user's own, and else by its environment."""

_RUNS = f"""
WITH chosen AS (FROM runs WHERE {{where}}),
progress AS (
    SELECT run_id, count(*) AS tasks, count(*) FILTER (status = 'completed') AS completed,
           count(*) FILTER (status = 'failed') AS failed
    FROM results WHERE {{where}} GROUP BY ALL
),
scores AS (
    SELECT run_id, position, m.key AS name, m.id AS place, m.value::DOUBLE AS value,
           coalesce((metrics::JSON::MAP(TEXT, DOUBLE))[m.key || ':weight'], 1) AS weight
    FROM (FROM results WHERE {{where}} AND metrics IS NOT NULL), json_each(metrics) m
    WHERE NOT ends_with(m.key, ':weight')
),
means AS (
    SELECT run_id, to_json(map(list(name ORDER BY place, name), list(mean ORDER BY place, name))) AS metrics
    FROM (
        SELECT run_id, name, min(place) AS place,
               coalesce(fsum(value * weight ORDER BY position) / nullif(fsum(weight ORDER BY position), 0), 0) AS mean
        FROM scores GROUP BY ALL
    ) GROUP BY ALL
),
books AS (SELECT run_id, {SPENT_AND_INHERITED} AS tokens, {SPENT_USD} AS usd FROM calls WHERE {{where}} GROUP BY run_id)
SELECT run_id, environment, method, settings ->> 'model' AS model, status, message, started_at, tasks,
       completed, failed, coalesce(metrics, json_object()) AS metrics,
       coalesce(tokens, struct_pack(spent := 0, inherited := 0)) AS tokens,
       if(books.run_id IS NULL, 0, usd) AS spent_usd, settings ->> 'headline' AS headline,
       {TITLE} AS title
FROM chosen JOIN progress USING (run_id) LEFT JOIN means USING (run_id) LEFT JOIN books USING (run_id)
ORDER BY started_at DESC
"""
# A message begins with its cause.
_SETBACKS = """
SELECT kind, left(split_part(error, ': ', 1), 100) AS cause, count(*) AS count FROM (
    SELECT 'failed_calls' AS kind, error FROM calls WHERE run_id = $1 AND error IS NOT NULL
    UNION ALL SELECT 'fallbacks', error FROM candidates WHERE run_id = $1 AND origin = 'fallback'
) GROUP BY ALL ORDER BY count DESC, cause
"""


def summarize_runs(store: Store) -> list[dict[str, Any]]:
    """Summarize every run, the latest first. Metrics are means over the tasks that have finished."""
    return _summaries(store, "true", [])


def summarize(store: Store, run_id: str) -> dict[str, Any]:
    return _summaries(store, "run_id = $1", [run_id])[0]


def _summaries(store: Store, where: str, parameters: list[str]) -> list[dict[str, Any]]:
    summaries = list(store.sql(_RUNS.format(where=where), parameters))
    for summary in summaries:
        if summary.pop("headline") == MACRO_F1 and (rows := scored_results(store, summary["run_id"])):
            summary["metrics"] = {MACRO_F1: score_of(list(rows.values()))} | summary["metrics"]
        if summary["method"] == "optimize" and summary["status"] != "completed":
            summary["metrics"] = {}  # its results may be those of a team that has since lost the lead
    return summaries


def setbacks(store: Store, run_id: str) -> dict[str, dict[str, int]]:
    """Counts by cause of the run's `failed_calls`, and of its `fallbacks` to one node when synthesis failed."""
    counts: dict[str, dict[str, int]] = {"failed_calls": {}, "fallbacks": {}}
    for kind, cause, count in store.sql(_SETBACKS, [run_id]).rows:
        counts[kind][cause] = count
    return counts
