"""One task: its candidates, each with its nodes and every call."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import digest
from inherit_mas.core.workflow.edits import Edit, change_text
from inherit_mas.report.lineage import explain_round, recalled_from, why_returned
from inherit_mas.report.viewer.calls import refused_calls, shown_call
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_mas.report.viewer.shown import exact, outcome
from inherit_mas.report.why import TaskBatch, explain, new_evidence
from inherit_store.records import AMONG_TASKS, Records
from inherit_store.tables import Task

_BATCH = 200

# By `*`, since a read-only store of format 1 has no column `gold`.
_TASKS = """
SELECT * EXCLUDE (first_metrics, last_metrics, best_metrics),
       lag(task_id) OVER (ORDER BY position) AS previous, lead(task_id) OVER (ORDER BY position) AS next
FROM results WHERE run_id = $1 QUALIFY $2::VARCHAR IS NULL OR task_id = $2 ORDER BY position
"""
_ROWS_RUN = "SELECT DISTINCT task_id FROM calls WHERE run_id = ? AND task_id <> '' ORDER BY ALL"
_CANDIDATES = f"""
SELECT * EXCLUDE (run_id) REPLACE (output::VARCHAR AS output) FROM candidates
WHERE run_id = $1 AND {AMONG_TASKS} ORDER BY round
"""
_EVALUATIONS = f"SELECT candidate_id, team_id, metric, feedback FROM evaluations WHERE run_id = $1 AND {AMONG_TASKS}"


def task(scope: Scope, run_id: str, task_id: str) -> Row:
    if not (page := next(task_pages(scope, run_id, task_id), None)):
        raise InputError(f"The store has no task {task_id} in run {run_id}.")
    return page


def task_pages(scope: Scope, run_id: str, task_id: str | None = None) -> Iterator[Row]:
    """Every task of the run, or the one named. `unsaved` holds the calls that belong to no candidate."""
    run, tasks = scope.run(run_id), scope.rows(_TASKS, run_id, task_id)
    if scope.is_search(run_id):
        wanted = [row["task_id"] for row in scope.rows(_ROWS_RUN, run_id)] if task_id is None else [task_id]
        tasks += _learning_rows(scope, run_id, wanted)
    for start in range(0, len(tasks), _BATCH):
        batch = tasks[start : start + _BATCH]
        candidates, unsaved = _candidates(scope, run_id, [own["task_id"] for own in batch])
        sources = recalled_from(scope.store, [candidate for tried in candidates.values() for candidate in tried])
        for own in batch:
            tried, source = candidates[own["task_id"]], sources.get(own["task_id"])
            yield only(own, "run_id", "task_id", "task", "status", "metrics", "error", "previous", "next") | {
                "running": run["status"] == "running",
                "outcome": outcome(own, invalid=any(c["selected"] and not c["valid"] for c in tried)),
                "gold": exact(own.get("gold")),
                "candidates": tried,
                "why_returned": why_returned(tried),
                "recalled_from": source and {**source, "absence": scope.absence(source["run_id"])},
                "unsaved": unsaved[own["task_id"]],
            }


def _learning_rows(scope: Scope, run_id: str, task_ids: Sequence[str]) -> list[Row]:
    """A search's training and validation rows, which `results` leaves out, in the form of its rows."""
    found = Records(scope.store).get(Task, (digest([run_id, task_id]) for task_id in task_ids)).values()
    return [
        dict.fromkeys(["metrics", "error", "previous", "next"])
        | only(vars(row), "run_id", "task_id", "status")
        | {"task": row.text, "gold": row.gold and json.loads(row.gold)}
        for row in sorted(found, key=lambda row: row.position)
        if row.status in ("train", "val")
    ]


def _candidates(
    scope: Scope, run_id: str, task_ids: Sequence[str]
) -> tuple[dict[str, list[Row]], dict[str, list[Row]]]:
    """By task: its candidates, and its calls for candidates that were never saved."""
    # Candidates first: in a live run, those read later might lack the calls read before them.
    candidates = scope.rows(_CANDIDATES, run_id, among := json.dumps(task_ids))
    teams = scope.teams(run_id)
    evaluations = {row["candidate_id"]: row for row in scope.rows(_EVALUATIONS, run_id, among)} if teams else {}
    batch = TaskBatch(scope.store, run_id, task_ids)
    calls: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for call in batch.calls:
        calls[call["task_id"], call["candidate_id"]].append(call)

    def with_calls(task_id: str, name: str) -> Row:
        own = calls.pop((task_id, name), [])
        shown = [shown_call(scope, call, batch.sources) for call in own]
        return {"candidate_id": name, "calls": shown, "refused": list(refused_calls(own))}

    saved: defaultdict[str, list[Row]] = defaultdict(list)
    # Related values next to each other compress far better.
    for candidate in sorted(candidates, key=lambda candidate: candidate["task_id"]):
        task_id, name, edit = candidate["task_id"], candidate["candidate_id"], candidate.pop("edit")
        stored = batch.candidates[name]
        why = {node.node_id: explain(batch, node) for node in batch.nodes[task_id] if node.candidate.id == name}
        candidate |= with_calls(task_id, name) | {
            "parent_id": batch.parents[name],
            "steps": change_text(candidate["dropped"], edit and Edit(**edit)),
            "evidence": new_evidence(batch, stored),
            "explanation": explain_round(stored),
            "nodes": [_node(node, why[node["node_id"]]) for node in json.loads(stored.nodes)],
        }
        if (evaluation := evaluations.get(name)) and (team := teams.get(evaluation["team_id"])):
            candidate |= evaluation | {"steps": team["change"], "dropped": team["dropped"]}
            candidate["rival_team_id"] = team["rival_id"]
        saved[task_id].append(candidate)
    unsaved: defaultdict[str, list[Row]] = defaultdict(list)
    for task_id, name in list(calls):
        unsaved[task_id].append(with_calls(task_id, name))
    return saved, unsaved


def _node(node: Row, why: Row) -> Row:
    own = only(node, "node_id", "inherited", "verdict", "error")
    return own | only(why, "summary", "differences", "reason") | {"earlier_error": why.get("earlier_error")}
