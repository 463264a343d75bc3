"""The list of runs, and one run with its tasks."""

from concurrent.futures import ThreadPoolExecutor

from inherit_mas.core.errors import InputError
from inherit_mas.report.audit import audit
from inherit_mas.report.summary import summarize, summarize_runs
from inherit_mas.report.viewer.answers import exact, main_metric, outcome, preview
from inherit_mas.report.viewer.calls import COSTS, NO_COSTS
from inherit_mas.report.viewer.ending import ending
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_mas.report.viewer.search import search
from inherit_mas.report.viewer.settings import shown

TASK_CHARS = 1000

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
# A task that stopped early keeps its best score in later rounds, or stopping at 100 would lower the curve.
_ROUNDS = """
WITH tried AS (
    SELECT task_id, round, score, (metrics -> '$.*')[1]::DOUBLE AS metric
    FROM candidates WHERE run_id = $1 AND status <> 'draft'
),
rounds AS (SELECT round, count(*) AS tasks, avg(score) AS score, avg(metric) AS metric FROM tried GROUP BY round),
so_far AS (
    SELECT r.round, task_id, max(t.score) AS best FROM rounds r JOIN tried t ON t.round <= r.round GROUP BY ALL
)
FROM rounds JOIN (SELECT round, avg(best) AS best FROM so_far GROUP BY round) USING (round) ORDER BY round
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
        audited = pool.submit(audit, scope.store, run_id)
        if not (tasks := list(map(_task, scope.rows(_TASKS, run_id, is_search)))):
            raise InputError(f"Run {run_id} has no tasks yet.")
        summary, settings = summarize(scope.store, run_id), scope.settings(run_id)
        found = search(scope, summary) if is_search else None
    return {
        "run": summary,
        "running": summary["status"] == "running",
        "ending": ending(scope, summary, settings, tasks),
        "settings": exact(shown(settings)),
        "audit": audited.result(),
        "rounds": [] if is_search else scope.rows(_ROUNDS, run_id),
        "search": found,
        "tasks": tasks,
    }


def _task(row: Row) -> Row:
    return {
        **only(row, "task_id", "position", "task", "status", "error", "score", "returned", "rounds"),
        **(NO_COSTS if row["spent"] is None else only(row, *NO_COSTS)),
        "outcome": outcome(row, invalid=bool(row["invalid"])),
        "output": preview(row["output"]),
        "gold": preview(row.get("gold")),
        "metric": main_metric(row["metrics"]),
        "metrics": row["metrics"] or {},
        "scores": row["scores"] or [],
    }
