"""Inheritance: keep the parent's workflow, drop what the judge found useless, and make one edit."""

from functools import partial
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.schemas import Schema, choice, record, string
from inherit_mas.core.text import cut, sections
from inherit_mas.core.workflow.edits import Edit, change_text, drop
from inherit_mas.core.workflow.menu import Menu
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.models.types import ModelFailure

PROMPT = """\
Improve a team of agents with the one edit most likely to fix the defect where it starts. Each agent \
sees the task, its instruction and the reports it reads; the last writes the result.
rewrite A: give A `instruction` in place of its own.
toggle A: grant `tool` to A, or revoke it if A has it.
link A B, unlink A B, first A B: B reads A, stops reading it, or reads it first.
feed B, insert A B: add a `role` with `instruction` for B to read, as a source or between A and B.
remove A. keep: change nothing more.
Give `reason` in one sentence. Say what to do, never the answer."""

MAX_CRITIQUE_CHARS = 1500


class _Decision(BaseModel):
    reason: str = ""
    edit: str
    tool: str | None = None
    role: str | None = None
    instruction: str | None = None


async def refine(context: TaskContext, parent: Candidate) -> Proposal:
    spec, judgement = context.spec, parent.judgement
    unwanted = [node for node, verdict in judgement.verdicts.items() if verdict != "useful"]
    workflow, dropped = drop(parent.workflow, unwanted if context.settings.drop else (), spec.grammar)
    menu = Menu(workflow, spec.grammar, {c.workflow.shape() for c in context.candidates if c.completed})
    review = [judgement.critique, judgement.defect and f"Defect: {judgement.defect}"]
    case = sections(
        task=spec.task.text,
        history=_history(context),
        output=describe.output(parent, spec),
        would_change=parent.changes,
        checks=describe.findings(parent),
        review="\n".join(cut(part, MAX_CRITIQUE_CHARS) for part in review if part),
        just_dropped=", ".join(dropped),
        team=describe.team(workflow, spec),
    )
    try:
        brief = f"{PROMPT}\n{describe.setting(spec)}"
        edit, reason = await context.ask_meta(brief, case, decision_schema(menu), partial(read_decision, menu))
    except ModelFailure as failure:
        return Proposal("refinement", None, parent, error=str(failure))
    edited = edit.apply(workflow, spec.grammar) if edit else workflow
    return Proposal("refinement", edited, parent, edit, dropped, reason)


def decision_schema(menu: Menu) -> Schema:
    """The menu is spelled out here alone. Any instance is a decision; fields that it needs not are ignored."""
    grammar = menu.grammar
    return record(
        reason=string(80),
        edit=choice(menu.entries),
        **({"tool": choice(grammar.tools)} if grammar.tools else {}),
        role=choice(role.name for role in grammar.roles),
        instruction=string(100) | {"minLength": 8},
    )


def read_decision(menu: Menu, reply: dict[str, Any]) -> tuple[Edit | None, str]:
    chosen = _Decision.model_validate(reply)
    details = {"tool": chosen.tool or "", "role": chosen.role or "", "instruction": chosen.instruction or ""}
    return menu.choose(chosen.edit.strip(), **details), chosen.reason


def _history(context: TaskContext) -> str:
    """Each round in a line, so that the model sees what helped and is told of a refinement that failed."""

    def line(candidate: Candidate) -> str:
        proposal = candidate.proposal
        if not candidate.completed:
            return f"no edit was made: {cut(proposal.error or '', 200)}"
        score = "unscored" if candidate.score is None else f"scored {candidate.score:g}"
        return f"{change_text(proposal.dropped, proposal.edit) or 'first team'}: {score}"

    return "\n".join(map(line, context.candidates))
