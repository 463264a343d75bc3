"""Edits that need no meta-model: following up the evidence, and a second opinion on it."""

from inherit_mas.core.prompts import Prompt
from inherit_mas.core.text import cut
from inherit_mas.core.workflow.edits import Edit, edit_problem
from inherit_mas.evolution import describe
from inherit_mas.evolution.agreement import can_be_compared
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.runtime.reader import further_reads

ORIGIN = "free_edit"
MAX_FINDINGS_CHARS = 600

ANOTHER_WAY = Prompt(
    "second_opinion",
    "The instruction of the node that gives a second opinion.",
    "First say exactly what is asked for. Then test each possibility against every condition in the task, and keep "
    "the one that meets them all.",
)
AVOID = Prompt(
    "second_opinion_findings",
    "Follows that instruction if the checks found something in the first opinion.",
    "An earlier attempt had these faults, so avoid them:\n{findings}",
)


async def further_read(context: TaskContext, parent: Candidate) -> Proposal | None:
    """The parent's workflow with a read node, if it has none and one would bring something new."""
    if not context.settings.free_edits or was_tried(context, "follow") or parent.workflow.has_read_node:
        return None
    site = context.caller.site("meta", candidate_id=parent.id)
    found, new = await further_reads(context.spec, context.caller.gateway, site, parent.observations)
    passages = {passage for seen in found for passage in context.spec.environment.passages(seen)}
    # A read must not take away what a sound answer rested on. What a doubted one cited would only mislead again.
    is_sound = parent.valid and not parent.doubts
    would_lose = bool(parent.final.calls) or (is_sound and not passages.issuperset(parent.final.cited))
    edit = Edit(op="follow", node=parent.workflow.output.id, keeps_answer=would_lose)
    return _proposal(context, parent, edit, f"The evidence leads to more: {', '.join(new)}") if new else None


def second_opinion(context: TaskContext, parent: Candidate) -> Proposal | None:
    """The parent's workflow, with a last node that works in another way on the same evidence. A task gets one."""
    if not context.settings.free_edits or context.judge.is_free or was_tried(context, "second_opinion"):
        return None
    if not (parent.valid and can_be_compared(context.team, parent)):
        return None  # what is certainly wrong, or is a long text, needs a diagnosis
    findings = cut(describe.findings(parent), MAX_FINDINGS_CHARS)
    keeps_answer = bool(parent.final.calls)
    # The user's own instruction may hold rules. The meta-model's holds only a way of working, which is to change.
    rules = parent.final.node.instruction if context.settings.workflow else ""
    edit = Edit(
        op="second_opinion",
        node=parent.workflow.output.id,
        instruction="\n".join(filter(None, [rules, ANOTHER_WAY(), findings and AVOID(findings=findings)])),
        keeps_answer=keeps_answer,
        # Describing tools is much of a prompt, so they go along only where something may be left to look up.
        tools=() if keeps_answer and not findings else None,
    )
    is_confirmed = parent.signals.get("agreement") == 1
    why = "The task is not yet sure of this output." if is_confirmed else "No other candidate confirms this output."
    return _proposal(context, parent, edit, why)


def was_tried(context: TaskContext, operation: str) -> bool:
    return any(c.proposal.edit and c.proposal.edit.op == operation for c in context.candidates)


def _proposal(context: TaskContext, parent: Candidate, edit: Edit, why: str) -> Proposal | None:
    if edit_problem(edit, parent.workflow, context.spec.grammar):
        return None
    return Proposal(ORIGIN, edit.apply(parent.workflow, context.spec.grammar), parent, edit, rationale=why)
