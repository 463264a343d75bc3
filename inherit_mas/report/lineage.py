"""A task's candidates: their nodes, what they cost, and how each came about."""

from collections.abc import Collection, Sequence
from typing import Any

from inherit_mas.report.costs import SPENT_AND_INHERITED
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW
from inherit_store.tables import Candidate

_TASKS_AT_ONCE = 1000
_RESULTS = "FROM results WHERE run_id = $1 AND task_id BETWEEN $2 AND $3"
_CANDIDATES = f"""
WITH cost AS (
    SELECT candidate_id, {SPENT_AND_INHERITED} AS tokens
    FROM calls WHERE run_id = $1 AND task_id BETWEEN $2 AND $3 GROUP BY ALL
), nodes AS (
    -- By a pattern, because a read-only store of an older format lacks some of these columns.
    SELECT candidate_id, list(
        struct_pack(*COLUMNS('^(node_id|role|inherited|verdict|error|kind|status)$')) ORDER BY position
    ) AS nodes
    FROM node_runs WHERE run_id = $1 AND task_id BETWEEN $2 AND $3 GROUP BY ALL
)
SELECT c.*, coalesce(nodes, []) AS nodes, coalesce(tokens, {{'spent': 0, 'inherited': 0}}) AS tokens
FROM candidates c LEFT JOIN cost USING (candidate_id) LEFT JOIN nodes USING (candidate_id)
WHERE run_id = $1 AND task_id BETWEEN $2 AND $3 ORDER BY round
"""
_PARENT_ROUNDS = "SELECT t.round, p.round FROM teams t JOIN teams p ON p.team_id = t.parent_id WHERE t.run_id = ?"

_ORIGINS = {
    "recall": "This workflow was recalled from a similar task, so nothing was synthesized.",
    "synthesis": "The meta-model wrote this workflow from the task.",
    "fallback": "The meta-model gave no valid workflow, so one agent with every tool ran in its place.",
    "given": "This is what the run was given to start from.",
    "designer": "The trained designer wrote this workflow, with no call of the meta-model.",
    "review": "The review revised the one before into this.",
    "free_edit": "A rule made this edit, with no call of the meta-model.",
    "restart": "The edits so far had found nothing valid or had barely moved a poor score, "
    "so the meta-model started again with a new workflow.",
    "stop": "The meta-model saw no edit that would help, so the task ended here and nothing more ran.",
    "react": "One agent with every tool did the whole task.",
    "sample": "One agent with every tool tried the task, knowing nothing of its other tries.",
    "seed": "The method starts from this team.",
    "merge": "The meta-model added an expert, whose report was merged into the result.",
    "mutation": "The meta-model changed one aspect of the best team so far.",
    "crossover": "The meta-model combined parts of the two best teams so far.",
    "advice": "The meta-model rated each agent, and added its advice to their instructions.",
    "reshape": "The meta-model advised each agent, and could also add, remove and rewire agents.",
    "desk": "The task was turned away before any team worked on it.",
}


def task_lineages(store: Store, run_id: str, task_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Each task's row of `results`, with its rows of `candidates` in order, `why_returned` and `recalled_from`."""
    found: dict[str, dict[str, Any]] = {}
    ordered = sorted(task_ids)
    for start in range(0, len(ordered), _TASKS_AT_ONCE):
        span = [run_id, ordered[start], ordered[start : start + _TASKS_AT_ONCE][-1]]
        found |= {row["task_id"]: row | {"candidates": []} for row in store.sql(_RESULTS, span, max_rows=EVERY_ROW)}
        for candidate in store.sql(_CANDIDATES, span, max_rows=EVERY_ROW):
            found[candidate["task_id"]]["candidates"].append(candidate)
    sources = recalled_from(store, [candidate for task in found.values() for candidate in task["candidates"]])
    return [
        found[name] | {"why_returned": why_returned(found[name]["candidates"]), "recalled_from": sources.get(name)}
        for name in task_ids
    ]


def recalled_from(store: Store, candidates: Sequence[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Map each task to the winner that it started from. It is left out if it recalled none, or `gc` removed that."""
    wanted = {c["task_id"]: c["parent_id"] for c in candidates if c["origin"] == "recall" and c["parent_id"]}
    found = Records(store).get(Candidate, wanted.values()) if wanted else {}
    return {
        task_id: {"run_id": source.run_id, "task_id": source.task_id, "candidate_id": source.id}
        for task_id, name in wanted.items()
        if (source := found.get(name))
    }


def why_returned(candidates: Sequence[dict[str, Any]]) -> str | None:
    """Explain why the selected one of a task's `candidates` rows, in order, won. Return None if it had no rival."""
    ran = [c for c in candidates if c["status"] == "completed" and c["origin"] != "team"]
    if len(ran) < 2 or not (chosen := next((c for c in ran if c["selected"]), None)):
        return None
    start = f"Round {chosen['round']} was returned."
    if any(c.get("reason") for c in ran):
        later = (c for c in ran if c["round"] > chosen["round"] and c["reason"])
        theirs = (f"Round {c['round']} did not replace it: {c['reason'].partition(': ')[2]}" for c in later)
        return " ".join([start, chosen["reason"] or "It came first.", *theirs])
    # A baseline, or a run from before reasons were kept.
    rivals = [c for c in ran if c is not chosen and c["valid"] >= chosen["valid"]]
    if not rivals:
        return f"{start} Only it passed the checks."
    if chosen["score"] is None or any((c["score"] or 0) > chosen["score"] for c in rivals):
        return f"{start} The method chose it by a rule of its own, and not by the judge's score."
    tied = ", ".join(str(c["round"]) for c in rivals if c["score"] == chosen["score"])
    tie = f", as it did round {tied}. A tie goes to fewer warnings, and then to the earlier round" * bool(tied)
    return f"{start} The judge gave it the highest score, {chosen['score']:g}{tie}."


def parents(store: Store, run_id: str, candidates: Collection[Candidate]) -> dict[str, str | None]:
    """Each candidate's parent, by id. In a search, that is what the parent team made of the same row."""
    found = {candidate.id: candidate.parent_id for candidate in candidates}
    if of_teams := {(c.task_id, c.round): c.id for c in candidates if c.run_id == run_id and c.origin == "team"}:
        rounds = store.sql(_PARENT_ROUNDS, [run_id]).pairs()
        found |= {name: of_teams.get((task, rounds.get(own, -1))) for (task, own), name in of_teams.items()}
    return found


def explain_round(candidate: Candidate) -> str | None:
    """How a round came about, in one sentence. None if its edit says it all."""
    if candidate.status == "failed":
        wanted = "a fresh workflow" if candidate.origin == "restart" else "an edit"
        return f"The meta-model was asked for {wanted} and gave no valid one, so this round ran nothing."
    if candidate.status == "draft" and candidate.origin != "stop":
        if candidate.nodes != "[]" or not candidate.workflow:
            return "This round was set aside when the run was resumed and its task started again."
        return "This draft never ran: the review revised it into the next workflow."
    if candidate.origin == "refinement" and not candidate.edit and candidate.dropped == "[]":
        return "The meta-model chose to keep the workflow as it was."
    return _ORIGINS.get(candidate.origin)
