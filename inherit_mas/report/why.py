"""Why a node ran live, or who paid for it."""

from collections import Counter
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.report.batch import NodeRun, TaskBatch
from inherit_mas.report.differences import differences, parts_of, prompt_of
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.tables import Candidate


def explain_node(store: Store, candidate_id: str, node_id: str) -> dict[str, Any]:
    """`explain`, for one node by its name."""
    if not (candidate := Records(store).get(Candidate, [candidate_id]).get(candidate_id)):
        raise InputError(f"there is no candidate {candidate_id}: `inherit-mas show` lists them")
    batch = TaskBatch(store, candidate.run_id, [candidate.task_id])
    own = {node.node_id: node for node in batch.nodes[candidate.task_id] if node.candidate.id == candidate_id}
    if node_id not in own:
        known = f"its nodes are {', '.join(own)}" if own else "no workflow of it was run"
        raise InputError(f"candidate {candidate_id} has no node {node_id!r}: {known}")
    report = explain(batch, own[node_id])
    for (run_id,) in store.sql("SELECT run_id FROM runs WHERE status = 'removed' ORDER BY run_id").rows:
        if any(payer["run_id"] == run_id for payer in report["paid_by"]):
            report["summary"] += f" Run {run_id} has been removed by `gc`, which kept only the calls that paid."
    return report


def explain(batch: TaskBatch, node: NodeRun) -> dict[str, Any]:
    """Why a node of the batch ran live, or who paid for it.

    `reason` is `inherited`, `changed`, `failed_before`, `no_fingerprint`, `simultaneous` or `first`.
    `paid_by` lists the nodes that paid for the calls it inherited. A node that changed has `compared_with`
    and `differences`, each with a `part`, its text `before` and `after`, and the lines of a `diff`.
    """
    node_id, calls = node.node_id, batch.last_attempts(node)
    payers = _payers(batch, calls)
    report = node.place | {"inherited": node.inherited, "calls": len(calls), "paid_by": payers}
    report |= {"compared_with": None, "differences": []}
    if node.inherited:
        runs = sorted({payer["run_id"] for payer in payers})
        who = " and ".join("this run" if run == node.candidate.run_id else f"run {run}" for run in runs)
        return report | {"reason": "inherited", "summary": f"{node_id} was inherited: {who} paid for it."}
    reason, because, details = _why_live(batch, node, calls)
    return report | details | {"reason": reason, "summary": f"{node_id} ran live because {because}."}


def _why_live(batch: TaskBatch, node: NodeRun, calls: list[dict[str, Any]]) -> tuple[str, str, dict[str, Any]]:
    live = next(call for call in calls if not call["inherited"])
    if live["role"] == "tool" and live["setup"]["data"] is None:
        return "no_fingerprint", f"its tool {live['name']} gave no data fingerprint, so it always runs", {}
    if live["call_id"] in batch.earlier_errors:
        if (error := batch.earlier_errors[live["call_id"]]) is not None:
            because = "the same request failed before, and a failure is never inherited"
            return "failed_before", because, {"earlier_error": error}
        return "simultaneous", "the same request was being made elsewhere, and had no reusable result yet", {}
    if not (nearest := _nearest(batch, node)):
        return "first", f"it is the first {node.role} on this task", {}
    pairs = list(zip(batch.last_attempts(nearest), calls, strict=False))
    old, new = next((pair for pair in pairs if pair[0]["request_hash"] != pair[1]["request_hash"]), pairs[-1])
    found = differences(nearest.given, node.given)
    named = {difference["part"] for difference in found}
    # The prompt is built from the other parts, so it is named only when they do not account for it.
    prompt = [] if named else differences(prompt_of(old), prompt_of(new))
    found += [other for other in differences(parts_of(old), parts_of(new)) if other["part"] not in named]
    found += prompt
    then = nearest.candidate
    where = f"round {then.round}" + ("" if then.run_id == node.candidate.run_id else f" of run {then.run_id}")
    if not found:
        return "first", f"it went on past the last call of {nearest.node_id} in {where}", {}
    *others, last = (difference.pop("wording") for difference in found)
    parts = f"{', '.join(others)} and {last}" if others else last
    because = f"{parts} differed from {nearest.node_id} in {where}"
    return "changed", because, {"compared_with": nearest.place, "differences": found}


def _nearest(batch: TaskBatch, node: NodeRun) -> NodeRun | None:
    """The same node in the closest ancestor, else the likest node of its role that ran on this task before."""
    own = node.candidate
    earlier = {
        (other.candidate.id, other.node_id): other
        for other in batch.nodes[own.task_id]
        if other.role == node.role and (other.candidate.run_id != own.run_id or other.candidate.round < own.round)
    }
    ancestor = batch.parents[own.id]
    while ancestor in batch.candidates:
        if found := earlier.get((ancestor, node.node_id)):
            return found
        ancestor = batch.parents[ancestor]

    def distance(other: NodeRun) -> tuple[int, bool]:
        return sum(other.given[part] != node.given[part] for part in node.given), other.node_id != node.node_id

    return min(earlier.values(), key=distance, default=None)


def _payers(batch: TaskBatch, calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    names = ("run_id", "task_id", "candidate_id", "node_id")
    count: Counter[tuple[Any, ...]] = Counter()
    tokens = count.copy()
    for source in (batch.sources[call["source_call_id"]] for call in calls if call["inherited"]):
        count[place := tuple(getattr(source, name) for name in names)] += 1
        tokens[place] += source.prompt_tokens + source.completion_tokens
    return [dict(zip(names, place, strict=True)) | {"calls": count[place], "tokens": tokens[place]} for place in count]
