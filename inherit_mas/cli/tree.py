"""A task's lineage, drawn as a tree."""

import shlex
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from rich.text import Text
from rich.tree import Tree

from inherit_mas.cli.terminal import cell, metrics_text, one_line
from inherit_mas.core.workflow.edits import Edit, change_text


def lineage_tree(task: dict[str, Any], *, detailed: bool, store_flag: str = "") -> Tree:
    width = 2000 if detailed else 100
    title = Text.assemble((one_line(task["task_id"], 80), "bold"), f"  {one_line(task['task'], max(width, 200))}")
    outcome = task["error"] or metrics_text(task["metrics"]) or task["status"]
    notes = [one_line(outcome, width), one_line(task["why_returned"] or "", 2000)]
    if source := task["recalled_from"]:
        command = shlex.join(["inherit-mas", "show", source["run_id"], source["task_id"]]) + store_flag
        notes.append(one_line(f"Recalled from task {source['task_id']}: {command}", 2000))
    root = Tree(Text.assemble(title, *((f"\n{note}", "dim") for note in notes if note)), guide_style="dim")
    branches = {None: root}
    for candidate in task["candidates"]:
        label = Text("\n").join([_headline(candidate), *_details(candidate, task.get("gold"), width, detailed)])
        branches[candidate["candidate_id"]] = branches.get(candidate["parent_id"], root).add(label)
    return root


def _headline(candidate: dict[str, Any]) -> Text:
    change = change_text(candidate["dropped"], candidate["edit"] and Edit(**candidate["edit"]))
    score = "not judged" if candidate["score"] is None else f"score {candidate['score']:g}"
    is_draft = candidate["status"] == "draft"
    standing = score + ("" if candidate["valid"] else ", invalid")
    standing = {"failed": "failed", "draft": "draft, not run"}.get(candidate["status"], standing)
    standing = "set aside" if is_draft and candidate["nodes"] else standing
    standing = "no edit would help" if candidate["origin"] == "stop" else standing
    cost = "  {spent:,} tokens spent, {inherited:,} inherited".format(**candidate["tokens"])
    return Text.assemble(
        (f"{candidate['round']} {candidate['candidate_id'][:8]}  ", "dim"),
        (one_line(change or candidate["origin"].replace("_", " "), 200), "bold"),
        (f"  {standing}", "dim" if is_draft else "green" if candidate["valid"] else "red"),
        ("  ★ selected" if candidate["selected"] else "", "yellow"),
        (cost if any(candidate["tokens"].values()) or not is_draft else "", "dim"),
    )


def _details(candidate: dict[str, Any], gold: Any, width: int, detailed: bool) -> Iterator[Text]:
    def note(label: str, text: object, style: str = "") -> Iterator[Text]:
        if text is not None:
            yield Text.assemble((f"  {label}: ", "dim"), (one_line(cell(text), width), style))

    yield from note(
        "why", candidate["rationale"] if detailed or candidate["origin"] in ("review", "stop", "recall") else None
    )
    if candidate["origin"] == "stop":
        return
    for node, run in zip_longest((candidate["workflow"] or {}).get("nodes", ()), candidate["nodes"]):
        name = node["id"] + (f" ← {', '.join(node['inputs'])}" if node["inputs"] else "")
        tools = ", ".join(node["tools"]) if detailed or len(node["tools"]) < 3 else f"{len(node['tools'])} tools"
        tools = {"read": "free read", "classifier": "classifier"}.get(node.get("kind"), tools)
        yield Text.assemble(
            f"  {one_line(name, 200)}",
            (f" [{one_line(tools, 2000)}]" if tools else "", "dim"),
            (" [earlier answer]" if node.get("answers") else "", "dim"),
            _fate(run) if run else "",
            ("  at fault" if node["id"] == candidate.get("at_fault") else "", "red"),
        )
        if detailed and node["instruction"]:
            yield Text(f"    {one_line(node['instruction'], width)}", "italic")
    yield from note("may plan", ", ".join((candidate["workflow"] or {}).get("writes", ())) or None)
    yield from note("output", candidate["output"])
    yield from note("gold", gold if candidate["selected"] else None)
    yield from note("confidence", _confidence(candidate))
    yield from note("reason", candidate.get("reason"))
    for finding in candidate["findings"]:
        yield from note(finding["severity"], finding["message"], "red" if finding["severity"] == "error" else "yellow")
    yield from note("problem", candidate["error"], "red")
    if detailed:
        yield from note("would change", candidate["changes"])
        yield from note("critique", candidate["critique"])
        yield from note("defect", candidate["defect"])


def _confidence(candidate: dict[str, Any]) -> str | None:
    if candidate.get("confidence") is None:
        return None
    parts = [f"{name} {value:.2f}" for name, value in (candidate["signals"] or {}).items() if value is not None]
    return f"{candidate['confidence']:.2f}" + (f" ({', '.join(parts)})" if parts else "")


def _fate(run: dict[str, Any]) -> Text:
    state = "failed" if run["error"] else "inherited" if run["inherited"] else "ran"
    state = "skipped" if run.get("status") == "skipped" else state
    verdict = f", {run['verdict']}" if run["verdict"] else ""
    return Text(f"  {state}{verdict}", {"failed": "red", "inherited": "cyan", "ran": "", "skipped": "dim"}[state])
