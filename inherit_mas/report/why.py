"""Why a node ran live, or who paid for it."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.report.differences import differences, parts_of, prompt_of
from inherit_mas.report.requests import stored_calls, stored_values
from inherit_store import Store

# The task's candidates up to this one, the latest first.
HISTORY = """
SELECT c.id, c.run_id, c.parent_id, c.round, c.workflow, c.nodes, t.text
FROM _private.candidate c
JOIN _private.task t USING (run_id, task_id)
JOIN _private.run r ON r.id = c.run_id
JOIN _private.run own ON own.id = $1 AND own.environment = r.environment
WHERE task_id = $2 AND if(r.id = $1, c.round <= $3, r.started_at < own.started_at)
ORDER BY r.started_at DESC, c.round DESC LIMIT 500
"""
SAME_REQUEST = """
SELECT error FROM _private.call
WHERE request_hash = ? AND created_at < ?::TIMESTAMP AND (candidate_id <> ? OR node_id <> ?)
ORDER BY created_at DESC LIMIT 1
"""


@dataclass(frozen=True)
class _NodeRun:
    run_id: str
    candidate_id: str
    round: int
    node_id: str
    role: str
    inherited: bool
    given: dict[str, Any]
    """What the workflow gave it, by part."""

    @property
    def place(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("run_id", "candidate_id", "round", "node_id")}


def explain_node(store: Store, candidate_id: str, node_id: str) -> dict[str, Any]:
    """`reason` is `inherited`, `changed`, `failed_before`, `no_fingerprint`, `simultaneous` or `first`.

    `paid_by` lists the nodes that paid for the calls it inherited. A node that changed has `compared_with`
    and `differences`, each with a `part` and the lines of a `diff`.
    """
    if not (candidate := store._link.get("candidate", [candidate_id]).get(candidate_id)):
        raise InputError(f"there is no candidate {candidate_id}: `inherit-mas show` lists them")
    history = list(store.sql(HISTORY, [candidate[name] for name in ("run_id", "task_id", "round")]))
    nodes = _node_runs(store, history)
    own = {node.node_id: node for node in nodes if node.candidate_id == candidate_id}
    if node_id not in own:
        known = f"its nodes are {', '.join(own)}" if own else "no workflow of it was run"
        raise InputError(f"candidate {candidate_id} has no node {node_id!r}: {known}")
    node, calls = own[node_id], _last_attempts(store, own[node_id])
    payers = _payers(store, calls)
    report = node.place | {"inherited": node.inherited, "calls": len(calls), "paid_by": payers}
    report |= {"compared_with": None, "differences": []}
    if node.inherited:
        runs = sorted({payer["run_id"] for payer in payers})
        who = " and ".join("this run" if run == node.run_id else f"run {run}" for run in runs)
        return report | {"reason": "inherited", "summary": f"{node_id} was inherited: {who} paid for it."}
    nearest = _nearest(node, nodes, {row["id"]: row["parent_id"] for row in history})
    reason, because, details = _why_live(store, node, calls, nearest)
    return report | details | {"reason": reason, "summary": f"{node_id} ran live because {because}."}


def _why_live(
    store: Store, node: _NodeRun, calls: list[dict[str, Any]], nearest: _NodeRun | None
) -> tuple[str, str, dict[str, Any]]:
    live = next(call for call in calls if not call["inherited"])
    if live["role"] == "tool" and live["setup"]["data"] is None:
        return "no_fingerprint", f"its tool {live['name']} gave no data fingerprint, so it always runs", {}
    place = [live[name] for name in ("request_hash", "created_at", "candidate_id", "node_id")]
    for (error,) in store.sql(SAME_REQUEST, place).rows:
        if error is not None:
            because = "the same request failed before, and a failure is never inherited"
            return "failed_before", because, {"earlier_error": error}
        return "simultaneous", "the same request was being made elsewhere, and had no reusable result yet", {}
    if nearest is None:
        return "first", f"it is the first {node.role} on this task", {}
    pairs = list(zip(_last_attempts(store, nearest), calls, strict=False))
    old, new = next((pair for pair in pairs if pair[0]["request_hash"] != pair[1]["request_hash"]), pairs[-1])
    found = differences(nearest.given, node.given)
    named = {difference["part"] for difference in found}
    # The prompt is built from the other parts, so it is named only when they do not account for it.
    prompt = [] if named else differences(prompt_of(old), prompt_of(new))
    found += [other for other in differences(parts_of(old), parts_of(new)) if other["part"] not in named]
    found += prompt
    where = f"round {nearest.round}" + ("" if nearest.run_id == node.run_id else f" of run {nearest.run_id}")
    if not found:
        return "first", f"it went on past the last call of {nearest.node_id} in {where}", {}
    *others, last = (difference.pop("wording") for difference in found)
    parts = f"{', '.join(others)} and {last}" if others else last
    because = f"{parts} differed from {nearest.node_id} in {where}"
    return "changed", because, {"compared_with": nearest.place, "differences": found}


def _nearest(node: _NodeRun, nodes: list[_NodeRun], parents: dict[str, str | None]) -> _NodeRun | None:
    """The same node in the closest ancestor, else the likest node of its role that ran on this task."""
    by_place = {(other.candidate_id, other.node_id): other for other in nodes if other.role == node.role}
    ancestor = parents[node.candidate_id]
    while ancestor:
        if found := by_place.get((ancestor, node.node_id)):
            return found
        ancestor = parents.get(ancestor)

    def distance(other: _NodeRun) -> tuple[int, bool]:
        return sum(other.given[part] != node.given[part] for part in node.given), other.node_id != node.node_id

    earlier = (other for other in by_place.values() if other.candidate_id != node.candidate_id)
    return min(earlier, key=distance, default=None)


def _node_runs(store: Store, candidates: list[dict[str, Any]]) -> list[_NodeRun]:
    ran = {row["id"]: {run["node_id"]: run for run in json.loads(row["nodes"])} for row in candidates}
    texts = stored_values(store, (run["output"] for runs in ran.values() for run in runs.values()))
    nodes = []
    for row in filter(lambda row: ran[row["id"]], candidates):
        runs = ran[row["id"]]
        for node in json.loads(row["workflow"])["nodes"]:
            inputs = (runs[source] for source in node["inputs"])
            reports = (f"{run['role']}: {'(failed)' if run['error'] else texts[run['output']]}" for run in inputs)
            given = {
                "task": row["text"],
                "instruction": node["instruction"],
                "input": "\n".join(reports),
                "tools": "\n".join(sorted(node["tools"])),
            }
            place = (row["run_id"], row["id"], row["round"], node["id"])
            nodes.append(_NodeRun(*place, node["role"], runs[node["id"]]["inherited"], given))
    return nodes


def _last_attempts(store: Store, node: _NodeRun) -> list[dict[str, Any]]:
    return list({call["step"]: call for call in stored_calls(store, node.candidate_id, node.node_id)}.values())


def _payers(store: Store, calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    names = ("run_id", "task_id", "candidate_id", "node_id")
    ids = [call["source_call_id"] for call in calls if call["inherited"]]
    sources = store._link.get("call", ids)
    count: Counter[tuple[Any, ...]] = Counter()
    tokens = count.copy()
    for source in map(sources.__getitem__, ids):
        count[place := tuple(source[name] for name in names)] += 1
        tokens[place] += source["prompt_tokens"] + source["completion_tokens"]
    return [dict(zip(names, place, strict=True)) | {"calls": count[place], "tokens": tokens[place]} for place in count]
