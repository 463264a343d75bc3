"""Inheritance: keep the parent's workflow, drop what the judge found useless, and make one edit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import Schema, record
from inherit_mas.core.text import cut, sections
from inherit_mas.core.workflow.edits import change_text, drop
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.core.workflow.menu import STOP, Decision, Menu
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Candidate, Parent, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import likely_right
from inherit_mas.models.types import ModelFailure
from inherit_mas.runtime.ask import Ask

EDITS = """\
Each agent sees the task, its instruction, and the reports and evidence of those it reads; the last sees all and \
writes the result.
rewrite A: give A `instruction` in place of its own.
toggle A: grant `tool` to A, or revoke it if A has it. allow: let the last agent plan the write `tool`.
link A B, unlink A B, first A B: B reads A, stops reading it, or reads it first.
feed B, insert A B: add a `role` with `tools` and `instruction` for B to read, as a source or between A and B."""
PROMPT = Prompt(
    "edit",
    "Asks the meta-model for one edit. {setting} is the brief, the roles and the tools.",
    f"""\
Improve a team of agents with the one edit most likely to fix the defect where it starts. {EDITS}
remove A. keep: change nothing more. stop: no edit would help.
With any edit, `instruction` becomes that of the agent it changes; leave it empty to keep the old one. The agent \
sees no review, so say in it what to look for or do differently, but never the answer. Give `reason` in one sentence.
{{setting}}""",
)

MAX_CRITIQUE_CHARS = 1500
MAX_REPORT_CHARS = 800
MAX_CALL_CHARS = 200
MAX_CALLS = 8


async def refine(context: TaskContext, parent: Candidate) -> Proposal:
    """The parent's workflow without its useless nodes, and with one edit. Its origin is `stop` if none would help."""
    spec, judgement = context.spec, parent.judgement
    useless = [node for node, verdict in judgement.verdicts.items() if verdict == "useless"]
    workflow, dropped = drop(parent.workflow, useless if context.settings.drop else (), spec.grammar)
    already_run = {candidate.workflow.shape() for candidate in context.candidates if candidate.completed}
    may_stop = context.settings.stop_at is not None and likely_right(parent)
    menu = Menu(workflow, spec.grammar, already_run, may_stop)
    harmful = ", ".join(node for node, verdict in judgement.verdicts.items() if verdict == "harmful")
    review = [judgement.critique, judgement.defect and f"Defect: {judgement.defect}", harmful and f"Harmful: {harmful}"]
    case = sections(
        task=spec.task.text,
        history=_history(context),
        just_dropped=", ".join(dropped),
        team=describe.team(workflow, spec),
        at_fault=_work_at_fault(context, parent),
        output=describe.output(parent, spec),
        checks=describe.findings(parent),
        review="\n".join(cut(part, MAX_CRITIQUE_CHARS) for part in review if part),
    )

    proposal = await ask_editor(context.ask_meta, PROMPT(setting=describe.setting(spec)), case, menu, parent)
    if proposal.origin == STOP:
        return replace(proposal, workflow=parent.workflow)
    return replace(proposal, dropped=dropped) if proposal.workflow else proposal


async def ask_editor(
    ask: Ask,
    brief: str,
    case: str,
    menu: Menu,
    parent: Parent,
    *,
    fields: Mapping[str, Schema] = {},
    vet: Callable[[Workflow], object] = lambda workflow: None,
) -> Proposal[Parent]:
    """Have the meta-model make one edit from the menu. Evolution and the search both use this editor.

    `fields` add to the reply's schema. With a field `useless`, the nodes named there are dropped after the edit.
    `vet` raises ValueError for a workflow that will not do, and the model then gets one more try.
    """

    def read(reply: dict[str, Any]) -> Proposal[Parent]:
        decision = Decision.model_validate(reply)
        if menu.may_stop and decision.edit == STOP:
            return Proposal(STOP, None, parent, rationale=decision.reason)
        if not (edit := menu.read(decision)):
            return Proposal("refinement", menu.workflow, parent, rationale=decision.reason)
        named = reply["useless"] if "useless" in fields and isinstance(reply.get("useless"), list) else []
        useless = [n.id for n in menu.workflow.helpers if n.id in named and n.id not in (edit.node, edit.source)]
        workflow, dropped = drop(edit.apply(menu.workflow, menu.grammar), useless, menu.grammar)
        if workflow.shape() in menu.already_run:
            raise ValueError("that team has been tried already")
        vet(workflow)
        return Proposal("refinement", workflow, parent, edit, dropped, decision.reason)

    try:
        return await ask(brief, case, record(**menu.schema["properties"] | dict(fields)), read)
    except ModelFailure as failure:
        return Proposal("refinement", None, parent, error=str(failure))


def _work_at_fault(context: TaskContext, parent: Candidate) -> str:
    """What the node at fault was told before, what it called and what it said. Unless one is named, the last."""
    run = next((run for run in parent.nodes if run.node.id == parent.judgement.at_fault), parent.final)
    tried = (r.node.instruction for c in context.candidates for r in c.nodes if r.node.id == run.node.id)
    lines = [f"Was told before: {told}" for told in dict.fromkeys(tried) if told != run.node.instruction]
    for seen in run.calls[:MAX_CALLS]:
        lines.append(f"Called {cut(seen.call, MAX_CALL_CHARS)} -> {cut(' '.join(seen.result.split()), MAX_CALL_CHARS)}")
    if more := len(run.calls[MAX_CALLS:]):
        lines.append(f"Made {more} more calls.")
    if run.node.tools and not run.calls:
        lines.append("Called no tool.")
    # The last node's reply is the output, which is shown once.
    said = run.reasoning if run.output else describe.report(run, MAX_REPORT_CHARS)
    return "\n".join([run.node.id, *lines, *([f"Said: {cut(said, MAX_REPORT_CHARS)}"] if said else [])])


def _history(context: TaskContext) -> str:
    """Each round in a line, so that the model sees what helped and is told of a refinement that failed."""

    def line(candidate: Candidate) -> str:
        proposal = candidate.proposal
        if not candidate.completed:
            return f"no edit was made: {cut(proposal.error or '', 200)}"
        score = "unscored" if candidate.score is None else f"scored {candidate.score:g}"
        return f"{change_text(proposal.dropped, proposal.edit) or 'first team'}: {score}"

    return "\n".join(map(line, context.candidates))
