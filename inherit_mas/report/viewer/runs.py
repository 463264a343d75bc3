"""The list of runs, and one run with its tasks and how it ended."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from inherit_mas.core.errors import InputError
from inherit_mas.report.audit import audit_costs
from inherit_mas.report.summary import summarize, summarize_runs
from inherit_mas.report.viewer.calls import COSTS, NO_COSTS
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_mas.report.viewer.search import search
from inherit_mas.report.viewer.shown import exact, main_metric, outcome, preview, shown_settings

TASK_CHARS = 1000
_CAUSES_SHOWN = 3
_SHORTFALL = re.compile(r"could take \$?([\d,.]+) .*raise --budget-(tokens|usd)")
_KILLED = "Its process ended without closing it, as in a crash or a kill. Every reply that had come is saved."
_AFTER_A_FAILURE = "If the cure is another setting, start a new run: it inherits all that still applies. If not, go on:"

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
        audited = pool.submit(audit_costs, scope.store, run_id)
        if not (tasks := list(map(_task, scope.rows(_TASKS, run_id, is_search)))):
            raise InputError(f"Run {run_id} has no tasks yet.")
        summary, settings = summarize(scope.store, run_id), scope.settings(run_id)
        found = search(scope, summary) if is_search else None
    return {
        "run": summary,
        "running": summary["status"] == "running",
        "ending": _ending(scope, summary, settings, tasks),
        "settings": exact(shown_settings(settings)),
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


def _ending(scope: Scope, run: Row, settings: Row, tasks: Sequence[Row]) -> Row | None:
    """`what` happened, the commonest `causes` of failed tasks, `advice`, and the `command` if there is one."""
    if run["status"] not in ("stopped", "killed", "failed"):
        return None
    message = run["message"] or "no reason was recorded"
    what = f"The run was killed. {_KILLED}" if run["status"] == "killed" else f"The run {run['status']}: {message}"
    causes = Counter(task["error"] for task in tasks if task["error"]).most_common(_CAUSES_SHOWN)
    found = {"what": what.removesuffix(".") + ".", "causes": causes, "command": None}
    if run["method"] == "review":
        return found | {"advice": "To go on, give the same review command again. It inherits what was paid for."}
    if not settings.get("origin"):
        return found | {"advice": "It began in Python. To go on, call it again: it inherits what was paid for."}
    budget = _larger_budget(message, settings)
    advice = _AFTER_A_FAILURE if run["status"] == "failed" else f"To go on{' with a larger budget' * bool(budget)}:"
    return found | {"advice": advice, "command": scope.command("resume", run["run_id"], *budget)}


def _larger_budget(message: str, settings: Row) -> list[str]:
    """Without this flag, a run that its budget stopped would stop again at once."""
    if not (found := _SHORTFALL.search(message)):
        return []
    next_call, unit = float(found[1].replace(",", "")), found[2]
    larger = 2 * (settings[f"budget_{unit}"] + next_call)
    return [f"--budget-{unit}", f"{larger:.0f}" if unit == "tokens" else f"{math.ceil(larger * 100) / 100:.2f}"]
