"""Why a node ran live, or who paid for it: its run is compared, part by part, with the nearest earlier one."""

import difflib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.core.text import call_text
from inherit_mas.report.lineage import parents, recalled_from
from inherit_mas.report.requests import rebuilt, stored_calls, stored_values
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.tables import Call, Candidate

_WORDING = {
    "task": "the task",
    "instruction": "its instruction",
    "input": "an input",
    "tools": "its tools",
    "data": "the data behind a tool",
    "result": "a tool's result",
    "model": "the model or its endpoint",
    "options": "the options",
    "seed": "the seed or sample number",
    "reuse": "the scope of reuse (--reuse)",
    "prompt": "the prompt",
}


@dataclass(frozen=True)
class NodeRun:
    """One node of one candidate, as it ran."""

    candidate: Candidate
    node_id: str
    role: str
    inherited: bool
    skipped: bool
    given: dict[str, Any]
    """What the workflow gave it, by part."""
    read: str | None
    """If it is a read node that found something, its report."""

    @property
    def place(self) -> dict[str, Any]:
        own = self.candidate
        return {"run_id": own.run_id, "candidate_id": own.id, "round": own.round, "node_id": self.node_id}


class TaskBatch:
    """Some tasks of a run with their calls, and the nodes that have run on them in this run or an earlier one.

    It takes the same few queries however many nodes there are.
    """

    def __init__(self, store: Store, run_id: str, task_ids: Sequence[str]) -> None:
        self._store, self._run_id, records = store, run_id, Records(store)
        # Candidates first: in a live run, those read later might lack the calls read before them.
        history = records.candidates_so_far(run_id, task_ids)
        self.candidates = {candidate.id: candidate for candidate, _ in history}
        self.parents = parents(store, run_id, self.candidates.values())
        outputs = stored_values(store, (run["output"] for row, _ in history for run in json.loads(row.nodes)))
        self.nodes: defaultdict[str, list[NodeRun]] = defaultdict(list)
        """By task, the latest candidate's first."""
        for candidate, text in history:
            self.nodes[candidate.task_id] += _node_runs(candidate, text, outputs)
        self.calls = rebuilt(store, records.calls_of_tasks(run_id, task_ids))
        self.sources = records.get(Call, (call["source_call_id"] for call in self.calls))
        """The calls that paid for those that were inherited."""
        self.earlier_errors = records.earlier_errors(run_id, task_ids)
        self._calls_of: dict[tuple[str, str | None], list[dict[str, Any]]] = {}
        for call in self.calls:
            self._calls_of.setdefault((call["candidate_id"], call["node_id"]), []).append(call)

    def last_attempts(self, node: NodeRun) -> list[dict[str, Any]]:
        """The node's call at each step. Those of an earlier run are read only now, since few are needed."""
        place = (node.candidate.id, node.node_id)
        if place not in self._calls_of:
            self._calls_of[place] = [] if node.candidate.run_id == self._run_id else stored_calls(self._store, *place)
        return list({call["step"]: call for call in self._calls_of[place]}.values())


def _node_runs(candidate: Candidate, task: str, outputs: dict[str, Any]) -> Iterator[NodeRun]:
    runs = {run["node_id"]: run for run in json.loads(candidate.nodes)}
    for node in json.loads(candidate.workflow)["nodes"] if runs and candidate.workflow else ():
        inputs = (runs[source] for source in node["inputs"] if not runs[source].get("skipped"))
        reports = (f"{run['role']}: {'(failed)' if run['error'] else outputs.get(run['output'], '')}" for run in inputs)
        given = {
            "task": task,
            "instruction": node["instruction"],
            "input": "\n".join(reports),
            "tools": "\n".join(sorted(node["tools"])),
        }
        own = runs[node["id"]]
        read = outputs.get(own["output"]) if node.get("kind") == "read" else None
        yield NodeRun(candidate, node["id"], node["role"], own["inherited"], own.get("skipped", False), given, read)


def new_evidence(batch: TaskBatch, candidate: Candidate) -> list[dict[str, str]]:
    """What a candidate read and its parent did not: each has a `node_id`, and `what`, a title or a tool call."""

    def evidence(name: str | None) -> Iterator[tuple[str, str, str]]:
        for node in (node for node in batch.nodes[candidate.task_id] if node.candidate.id == name):
            if node.read is not None:  # its report lists what was new to it, under a heading
                yield from ((line, node.node_id, line) for line in node.read.split("\n")[1:])
            elif not node.skipped:
                for call in batch.last_attempts(node):
                    if call["role"] == "tool" and not call["error"]:
                        yield call["reply"], node.node_id, call_text(call["name"], call["setup"]["arguments"])

    parent = batch.candidates.get(batch.parents[candidate.id] or "")
    if not parent or (parent.run_id, parent.task_id) != (candidate.run_id, candidate.task_id):
        return []
    known = {result for result, *_ in evidence(parent.id)}
    new = {what: node_id for result, node_id, what in evidence(candidate.id) if result not in known}
    return [{"node_id": node_id, "what": what} for what, node_id in new.items()]


def explain_node(store: Store, candidate_id: str, node_id: str) -> dict[str, Any]:
    """Look up one node of a candidate by its name, and `explain` it."""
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
    source = report["recalled_from"] = recalled_from(store, [vars(candidate)]).get(candidate.task_id)
    if source:
        report["summary"] += " Its workflow was recalled from task {task_id} of run {run_id}.".format(**source)
    return report


def explain(batch: TaskBatch, node: NodeRun) -> dict[str, Any]:
    """Why a node of the batch ran live, or who paid for it.

    `reason` is `inherited`, `changed`, `failed_before`, `no_fingerprint`, `simultaneous`, `first`, `skipped`
    or `no_calls`.
    `paid_by` lists the nodes that paid for the calls it inherited. A node that changed has `compared_with`
    and `differences`, each with a `part`, its text `before` and `after`, and the lines of a `diff`.
    """
    node_id, calls = node.node_id, batch.last_attempts(node)
    payers = _payers(batch, calls)
    report = node.place | {"inherited": node.inherited, "calls": len(calls), "paid_by": payers}
    report |= {"inherited_calls": sum(call["inherited"] for call in calls), "compared_with": None, "differences": []}
    if node.skipped:
        return report | {"reason": "skipped", "summary": f"{node_id} was skipped, because it had nothing to do."}
    if not calls:
        return report | {"reason": "no_calls", "summary": f"{node_id} made no call, so it cost nothing."}
    if all(call["inherited"] for call in calls):
        runs = sorted({payer["run_id"] for payer in payers})
        who = " and ".join("this run" if run == node.candidate.run_id else f"run {run}" for run in runs)
        return report | {"reason": "inherited", "summary": f"{node_id} was inherited: {who} paid for it."}
    reason, because, details = _why_live(batch, node, calls)
    return report | details | {"reason": reason, "summary": f"{node_id} ran live because {because}."}


def _why_live(batch: TaskBatch, node: NodeRun, calls: list[dict[str, Any]]) -> tuple[str, str, dict[str, Any]]:
    # Tools are free, so the call to explain is the first that a model was paid for, if there is one.
    live = min((call for call in calls if not call["inherited"]), key=lambda call: call["role"] != "worker")
    if live["role"] == "tool" and live["setup"]["data"] is None:
        return "no_fingerprint", f"its tool {live['name']} gave no data fingerprint, so it always runs", {}
    if live["call_id"] in batch.earlier_errors:
        if (error := batch.earlier_errors[live["call_id"]]) is not None:
            because = "the same request failed before, and a failure is never inherited"
            return "failed_before", because, {"earlier_error": error}
        return "simultaneous", "the same request was being made elsewhere, and had no reusable result yet", {}
    if not (nearest := _nearest(batch, node)):
        return "first", f"it is the first {node.role} on this task", {}
    before = batch.last_attempts(nearest)
    alike = ([call for call in own if call["role"] == live["role"]] for own in (before, calls))
    if not (pairs := list(zip(*alike, strict=False))):
        return "first", f"{nearest.node_id} made no such call in round {nearest.candidate.round}", {}
    old, new = next((pair for pair in pairs if pair[1] is live), pairs[-1])
    found = _differences(nearest.given, node.given) + _changed_reads(before, calls[: calls.index(live)])
    named = {difference["part"] for difference in found}
    # The prompt is built from the other parts, so it is named only when they do not account for it.
    prompt = [] if named else _differences(_prompt_of(old), _prompt_of(new))
    found += [other for other in _differences(_parts_of(old), _parts_of(new)) if other["part"] not in named]
    found += prompt
    if "scope" not in new["context"]:  # that the earlier run shared nothing matters only if all else is the same
        found = [difference for difference in found if difference["part"] != "reuse"] or found
    then = nearest.candidate
    where = f"round {then.round}" + ("" if then.run_id == node.candidate.run_id else f" of run {then.run_id}")
    if not found:
        return "first", f"it went on past the last call of {nearest.node_id} in {where}", {}
    *others, last = (difference.pop("wording") for difference in found)
    parts = f"{', '.join(others)} and {last}" if others else last
    because = f"{parts} differed from {nearest.node_id} in {where}"
    return "changed", because, {"compared_with": nearest.place, "differences": found}


def _changed_reads(before: list[dict[str, Any]], now: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The differences of the first tool call that was made both times and gave another result."""
    for new in (call for call in now if call["role"] == "tool"):
        for old in (call for call in before if call["role"] == "tool" and call["name"] == new["name"]):
            if old["setup"]["arguments"] == new["setup"]["arguments"] and old["reply"] != new["reply"]:
                return _differences(*({"data": call["setup"]["data"], "result": call["reply"]} for call in (old, new)))
    return []


def _nearest(batch: TaskBatch, node: NodeRun) -> NodeRun | None:
    """Find the node to compare with: the same one in the closest ancestor, else the most similar earlier one.

    That one must have the same role, and have run on this task.
    """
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
    paid = [place for place in count if tokens[place]] or count  # one that only called a tool paid nothing
    return [dict(zip(names, place, strict=True)) | {"calls": count[place], "tokens": tokens[place]} for place in paid]


def _parts_of(call: dict[str, Any]) -> dict[str, Any]:
    """Group everything in a call's key, except its messages, under the names of the parts that are reported."""
    setup, context = dict(call["setup"]), dict(call["context"])
    parts = {"reuse": context.pop("scope", "shared by all runs")}
    if call["role"] == "tool":
        setup.pop("arguments")  # they follow from the task or from a reply, and are counted with the prompt
        return parts | {"data": setup.pop("data"), "tools": setup | context}
    setup.pop("seed", None)  # it follows from the context's seed and sample
    setup.pop("tool_choice", None)  # it follows from the tools and the evidence
    setup.pop("response_format", None)  # counted with the prompt
    return parts | {
        "model": {name: setup.pop(name, None) for name in ("model", "endpoint")},
        "seed": {name: context.pop(name, None) for name in ("seed", "sample")},
        "tools": setup.pop("tools", []),
        "options": setup | context,
    }


def _prompt_of(call: dict[str, Any]) -> dict[str, Any]:
    """A call's messages and reply schema as one text, with the line breaks that the model saw."""
    lines = []
    for message in call["messages"]:
        rest = {name: value for name, value in message.items() if name not in ("role", "content")}
        lines += [f"[{message['role']}]", *(_text(part) for part in (message.get("content"), rest) if part)]
    if call["role"] == "tool":
        lines += ["[arguments]", _text(call["setup"]["arguments"])]
    if form := call["setup"].get("response_format"):
        lines += ["[reply schema]", _text(form)]
    return {"prompt": "\n".join(lines)}


def _differences(before: dict[str, Any], after: dict[str, Any]) -> list[dict[str, Any]]:
    """Each part that differs, with its whole text `before` and `after`, and the changed lines as a `diff`."""
    found = []
    for part, wording in _WORDING.items():
        # As text, because the order of a schema's properties counts.
        if part in after and json.dumps(before.get(part)) != json.dumps(after[part]):
            old, new = _text(before.get(part)), _text(after[part])
            found.append({"part": part, "wording": wording, "diff": _diff(old, new), "before": old, "after": new})
    return found


def _diff(before: str, after: str) -> list[str]:
    """The changed lines, with `-` and `+`."""
    old, new = (text.split("\n") if text else [] for text in (before, after))
    lines: list[str] = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            lines += [*(f"- {line}" for line in old[start:end]), *(f"+ {line}" for line in new[new_start:new_end])]
    return lines


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
