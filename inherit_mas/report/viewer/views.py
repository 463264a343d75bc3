"""The data behind each view, as JSON data."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.report.audit import audit
from inherit_mas.report.compare import compare_runs
from inherit_mas.report.summary import summarize, summarize_runs
from inherit_mas.report.viewer.tasks import Row, Values, task_pages
from inherit_store import Store, Table
from inherit_store.store import EVERY_ROW

MAX_COMPARED = 20
SHOWN_ROWS = 500
CELL_CHARS = 1000

# An environment lists its headline metric first.
_HEADLINE = "(metrics -> '$.*')[1]::DOUBLE"

_UNSHOWN = ("origin", "designer", "roles")

_TASKS = f"""
WITH tried AS (
    SELECT task_id, list(score ORDER BY round) AS scores, count(*) AS rounds, max(round) FILTER (selected) AS returned
    FROM candidates WHERE run_id = $1 AND status <> 'draft' GROUP BY ALL
), cost AS (
    SELECT task_id, sum(if(inherited, 0, prompt_tokens + completion_tokens)) AS spent,
           sum(if(inherited, prompt_tokens + completion_tokens, 0)) AS inherited
    FROM calls WHERE run_id = $1 GROUP BY task_id
)
SELECT task_id, position, left(task, {CELL_CHARS}) AS task, status, error, {_HEADLINE} AS metric, score, returned,
       rounds, coalesce(scores, []) AS scores, coalesce(spent, 0) AS spent, coalesce(inherited, 0) AS inherited
FROM results LEFT JOIN tried USING (task_id) LEFT JOIN cost USING (task_id)
WHERE run_id = $1 ORDER BY position
"""
# A task that stopped early keeps its best score in later rounds, or stopping at 100 would lower the curve.
_ROUNDS = f"""
WITH tried AS (
    SELECT task_id, round, score, {_HEADLINE} AS metric FROM candidates WHERE run_id = $1 AND status <> 'draft'
),
rounds AS (SELECT round, count(*) AS tasks, avg(score) AS score, avg(metric) AS metric FROM tried GROUP BY round),
so_far AS (
    SELECT r.round, task_id, max(t.score) AS best FROM rounds r JOIN tried t ON t.round <= r.round GROUP BY ALL
)
FROM rounds JOIN (SELECT round, avg(best) AS best FROM so_far GROUP BY round) USING (round) ORDER BY round
"""
_ON_THE_SAME_TASKS = """
SELECT list(run_id ORDER BY started_at) FROM runs JOIN (
    SELECT run_id, sum(hash(task_id, task)) AS tasks FROM results
    GROUP BY run_id HAVING bool_or(status <> 'pending')
) USING (run_id)
WHERE run_id IN (SELECT unnest(?::VARCHAR[]))
GROUP BY environment, tasks HAVING count(*) > 1 ORDER BY max(started_at) DESC
"""


def runs(store: Store, run_ids: Sequence[str] | None = None) -> Row:
    return {"runs": [run for run in summarize_runs(store) if run_ids is None or run["run_id"] in run_ids]}


def run(store: Store, run_id: str) -> Row:
    stored = store.sql("SELECT settings FROM runs WHERE run_id = ? AND status <> 'removed'", [run_id])
    if not stored.rows:
        raise InputError(f"The store has no run {run_id}.")
    # Paths of its owner's machine do not belong in a report.
    settings = {name: value for name, value in stored.rows[0][0].items() if name not in _UNSHOWN}
    return {
        "run": summarize(store, run_id),
        "settings": json.dumps({name: value for name, value in settings.items() if value not in (None, {})}),
        "audit": audit(store, run_id),
        "rounds": list(store.sql(_ROUNDS, [run_id])),
        "tasks": list(store.sql(_TASKS, [run_id], max_rows=EVERY_ROW)),
    }


def task(store: Store, run_id: str, task_id: str) -> Row:
    values = Values()
    if not (page := next(task_pages(store, run_id, values, task_id), None)):
        raise InputError(f"The store has no task {task_id} in run {run_id}.")
    return page | {"values": values.texts()}


def compare(store: Store, run_ids: Sequence[str] | None = None) -> Row:
    """One comparison for each set of runs on the same tasks."""
    if run_ids is None:
        run_ids = [run_id for (run_id,) in store.sql("SELECT run_id FROM runs").rows]
    groups = []
    for (group,) in store.sql(_ON_THE_SAME_TASKS, [list(run_ids)]).rows:
        try:
            groups.append(compare_runs(store, group[-MAX_COMPARED:]) | {"runs": len(group)})
        except InputError as error:
            groups.append({"problem": f"{', '.join(group)}: {error}"})
    return {"groups": groups}


def starters() -> Row:
    blocks = files("inherit_mas.report").joinpath("queries.sql").read_text("utf-8").strip().split("\n\n")
    titled = (block.split("\n", 1) for block in blocks)
    return {"starters": [{"title": title.removeprefix("-- "), "query": query} for title, query in titled]}


def result(table: Table) -> Row:
    """Cells are sent as text, because JavaScript would round large integers."""

    def cell(value: Any) -> str | None:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return None if value is None else text if len(text) <= CELL_CHARS else f"{text[:CELL_CHARS]}…"

    rows = table.rows[:SHOWN_ROWS]
    numeric = [any(type(row[at]) in (int, float) for row in rows) for at in range(len(table.columns))]
    cells = [list(map(cell, row)) for row in rows]
    return {"columns": table.columns, "numeric": numeric, "rows": cells, "total": len(table)}
