"""Runs to choose from, and the comparison of those that were chosen."""

from collections.abc import Collection, Sequence
from itertools import combinations

from inherit_mas.core.errors import InputError
from inherit_mas.report.compare import compare_runs
from inherit_mas.report.optimization import METHOD
from inherit_mas.report.summary import TITLE
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_mas.report.viewer.shown import labels

MAX_COMPARED = 20
MAX_FREELY_CHOSEN = 4
"""A report of up to so many runs holds the comparison of every choice of them."""

# A search's calls on a row are those of several teams, and served requests are tasks of no other run.
_RUNS = f"""
SELECT run_id, environment, {TITLE} AS title, method, status, started_at, settings, tasks, finished, task_set
FROM runs JOIN (
    SELECT run_id, count(*) AS tasks, count_if(status <> 'pending') AS finished,
           sum(hash(task_id, task))::VARCHAR AS task_set
    FROM results GROUP BY run_id
) USING (run_id)
WHERE method NOT IN ('{METHOD}', 'serve') AND finished > 0 ORDER BY started_at
"""


def compare(scope: Scope, chosen: Collection[str] | None = None) -> Row:
    """The runs in `sets` with the same tasks, and in `groups` the comparison of those `chosen`, the oldest first.

    Without a choice, it is of the usual runs of the latest set that has several.
    """
    runs = _runs(scope)
    sets = _sets(runs)
    if chosen is None:
        chosen = next((own["usual"] for own in sets if len(own["usual"]) > 1), [])
    picked = [run for run in runs if run["run_id"] in chosen]
    groups = [_comparison(scope, picked)] if len(picked) > 1 else []
    return {"sets": sets, "chosen": [run["run_id"] for run in picked], "groups": groups}


def comparisons(scope: Scope) -> Row:
    """Precompute the compare page for a report, which has no server to ask.

    It is the result of `compare`, with the likely choices in `ready` under their sorted ids.
    """
    page, runs = compare(scope), _runs(scope)
    choices = [[run for run in runs if run["run_id"] in own["usual"]] for own in page["sets"]]
    if len(runs) <= MAX_FREELY_CHOSEN:
        choices = [list(some) for size in range(2, len(runs) + 1) for some in combinations(runs, size)]
    ready = {",".join(sorted(r["run_id"] for r in some)): _comparison(scope, some) for some in choices if len(some) > 1}
    return page | {"ready": ready, "store_flag": scope.store_flag}


def _runs(scope: Scope) -> list[Row]:
    return [run for run in scope.rows(_RUNS) if not scope.absence(run["run_id"])]


def _sets(runs: Sequence[Row]) -> list[Row]:
    """Group the runs that have the same tasks. The group with the latest run comes first."""
    by_tasks: dict[tuple[str, str], list[Row]] = {}
    for run in reversed(runs):
        by_tasks.setdefault((run["environment"], run["task_set"]), []).insert(0, run)
    return [
        only(own[-1], "title", "tasks") | {"runs": _labelled(own), "usual": _usual(own)} for own in by_tasks.values()
    ]


def _usual(runs: Sequence[Row]) -> list[str]:
    """Choose the runs that are compared by default.

    An unfinished run would cut the others to its tasks, so it is left out while two have finished.
    """
    whole = [run for run in runs if run["finished"] == run["tasks"]]
    return [run["run_id"] for run in (whole if len(whole) > 1 else runs)[-MAX_COMPARED:]]


def _labelled(runs: Sequence[Row]) -> list[Row]:
    facts = [only(run, "run_id", "method", "status", "started_at", "tasks", "finished") for run in runs]
    return [own | {"differs": label} for own, label in zip(facts, labels([r["settings"] for r in runs]), strict=True)]


def _comparison(scope: Scope, runs: Sequence[Row]) -> Row:
    run_ids = [run["run_id"] for run in runs]
    if len(runs) > MAX_COMPARED:
        return {"problem": f"The page compares up to {MAX_COMPARED} runs at once."}
    try:
        found = compare_runs(scope.store, run_ids, common=True)
    except InputError as error:
        return {"problem": f"These runs cannot be compared: {error}."}
    common = ["--common"] if len({run["task_set"] for run in runs}) > 1 else []
    labelled = {own["run_id"]: own for own in _labelled(runs)}
    arms = [arm | labelled[arm["label"]] for arm in found["arms"]]
    return found | {"arms": arms, "runs": len(runs), "command": scope.command("compare", *run_ids, *common)}
