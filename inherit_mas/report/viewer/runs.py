"""The list of runs, and one run with its tasks and how it ended."""

from concurrent.futures import ThreadPoolExecutor

from inherit_mas.core.errors import InputError
from inherit_mas.report.audit import audit_costs
from inherit_mas.report.ending import ending
from inherit_mas.report.judge_audit import audit_judge
from inherit_mas.report.summary import summarize, summarize_runs
from inherit_mas.report.viewer.calls import COSTS, NO_COSTS
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_mas.report.viewer.search import search
from inherit_mas.report.viewer.shown import TASK_CHARS, exact, main_metric, outcome, preview, shown_settings

# By `*`, since a read-only store of format 1 has no column `gold`. $2 is true for a search, whose candidates and
# costs are counted by team.
_TASKS = f"""
WITH tried AS (
    SELECT task_id, list(score ORDER BY round) AS scores, count(*) AS rounds, max(round) FILTER (selected) AS returned,
           bool_or(selected AND NOT valid) AS invalid
    FROM candidates WHERE run_id = $1 AND status <> 'draft' AND NOT $2 GROUP BY ALL
), costs AS (SELECT task_id, {COSTS} FROM calls WHERE run_id = $1 AND NOT $2 GROUP BY task_id)
SELECT * EXCLUDE (first_metrics, last_metrics, best_metrics) REPLACE (left(task, {TASK_CHARS}) AS task)
FROM results LEFT JOIN tried USING (task_id) LEFT JOIN costs USING (task_id)
WHERE run_id = $1 ORDER BY position
"""
# A task that stopped early keeps its best score and its last metric in later rounds, or stopping would lower the curve.
# One that failed with no scored candidate counts as its result does.
_ROUNDS = """
WITH tried AS (SELECT task_id, round, score, metrics FROM candidates WHERE run_id = $1 AND status <> 'draft'),
rounds AS (SELECT round, count(*) AS tasks, avg(score) AS score FROM tried GROUP BY round),
so_far AS (
    SELECT r.round, o.task_id, max(t.score) AS best, coalesce(arg_max(t.metrics, t.round), any_value(o.metrics)) AS own
    FROM rounds r CROSS JOIN (SELECT task_id, metrics FROM results WHERE run_id = $1) o
    LEFT JOIN tried t ON t.task_id = o.task_id AND t.round <= r.round GROUP BY r.round, o.task_id
),
weighed AS (
    SELECT round, best, (own -> '$.*')[1]::DOUBLE AS metric,
           coalesce((own::JSON::MAP(TEXT, DOUBLE))[json_keys(own)[1] || ':weight'], 1) AS weight
    FROM so_far
)
FROM rounds JOIN (
    SELECT round, avg(best) AS best, weighted_avg(metric, weight) AS metric FROM weighed GROUP BY round
) USING (round) ORDER BY round
"""


def runs(scope: Scope) -> Row:
    """Every run with its costs, and the commands that would `start` one."""
    costs = {row["run_id"]: row for row in scope.rows(f"SELECT run_id, {COSTS} FROM calls GROUP BY run_id")}
    found = [run for run in summarize_runs(scope.store) if not scope.absence(run["run_id"])]
    return {
        "runs": [run | costs.get(run["run_id"], NO_COSTS) for run in found],
        "running": any(run["status"] == "running" for run in found),
        "start": {
            "example": scope.command("run", "example"),
            "tasks": scope.command("run", "tasks", "--data", "rows.csv"),
            "optimize": scope.command("optimize", "tasks", "--data", "rows.csv"),
        },
    }


def run(scope: Scope, run_id: str) -> Row:
    """One run. If it is of `optimize`, it has a `search` in place of `rounds`."""
    is_search = scope.is_search(run_id)
    with ThreadPoolExecutor() as pool:  # the audit is much of the work, and DuckDB can do it alongside
        audited = pool.submit(audit_costs, scope.store, run_id)
        if not (tasks := list(map(_task, scope.rows(_TASKS, run_id, is_search)))):
            raise InputError(f"Run {run_id} has no tasks yet.")
        summary, settings = summarize(scope.store, run_id), scope.settings(run_id)
        found = search(scope, summary) if is_search else None
    return {
        "run": summary,
        "running": summary["status"] == "running",
        "ending": ending(scope.store, run_id, scope.store_flag),
        "settings": exact(shown_settings(settings)),
        "audit": audited.result(),
        "rounds": [] if is_search else scope.rows(_ROUNDS, run_id),
        "search": found,
        "judge": None if is_search else audit_judge(scope.store, run_id),
        # Until a search has completed, its results may be those of a team that has since lost the lead.
        "tasks": [] if is_search and summary["status"] != "completed" else tasks,
    }


def _task(row: Row) -> Row:
    return {
        **only(row, "task_id", "position", "task", "status", "error", "score", "returned", "rounds"),
        **(NO_COSTS if row["spent"] is None else only(row, *NO_COSTS)),
        "outcome": outcome(row, invalid=bool(row["invalid"])),
        "output": preview(row["output"]),
        "gold": preview(row.get("gold")),
        "confidence": row.get("confidence"),
        "metric": main_metric(row["metrics"]),
        "metrics": row["metrics"] or {},
        "scores": row["scores"] or [],
    }
