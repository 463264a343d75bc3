"""Inheritance: keep the parent's workflow, drop what the judge found useless, and make one edit."""

from typing import Any

from pydantic import BaseModel

from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import Schema, choice, record, some_of, string
from inherit_mas.core.text import cut, sections
from inherit_mas.core.workflow.edits import Edit, change_text, drop
from inherit_mas.core.workflow.menu import Menu
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import likely_right
from inherit_mas.models.types import ModelFailure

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

STOP = "stop"
MAX_CRITIQUE_CHARS = 1500
MAX_REPORT_CHARS = 800
MAX_CALL_CHARS = 200
MAX_CALLS = 8


class _Decision(BaseModel):
    reason: str = ""
    edit: str
    tool: str | None = None
    tools: list[str] | None = None
    role: str | None = None
    instruction: str | None = None


async def refine(context: TaskContext, parent: Candidate) -> Proposal:
    """The parent's workflow without its useless nodes, and with one edit. Its origin is `stop` if none would help."""
    spec, judgement = context.spec, parent.judgement
    useless = [node for node, verdict in judgement.verdicts.items() if verdict == "useless"]
    workflow, dropped = drop(parent.workflow, useless if context.settings.drop else (), spec.grammar)
    menu = Menu(workflow, spec.grammar, {c.workflow.shape() for c in context.candidates if c.completed})
    may_stop = context.settings.stop_at is not None and likely_right(parent)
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

    def read(reply: dict[str, Any]) -> Proposal:
        if may_stop and reply.get("edit") == STOP:
            return Proposal(STOP, parent.workflow, parent, rationale=_Decision.model_validate(reply).reason)
        edit, reason = read_decision(menu, reply)
        edited = edit.apply(workflow, spec.grammar) if edit else workflow
        return Proposal("refinement", edited, parent, edit, dropped, reason)

    try:
        brief = PROMPT(setting=describe.setting(spec))
        return await context.ask_meta(brief, case, decision_schema(menu, may_stop=may_stop), read)
    except ModelFailure as failure:
        return Proposal("refinement", None, parent, error=str(failure))


def decision_schema(menu: Menu, *, may_stop: bool = False) -> Schema:
    """The menu is spelled out here alone. Fields that an edit does not need are ignored."""
    grammar = menu.grammar
    tools = [*grammar.tools, *(write for write in grammar.writes if "allow" in menu.entries)]
    return record(
        reason=string(80),
        edit=choice([*menu.entries, *[STOP] * may_stop]),
        **({"tool": choice(tools)} if len(grammar.tools) + len(grammar.writes) > 1 and tools else {}),
        role=choice(role.name for role in grammar.roles),
        **({"tools": some_of(grammar.tools)} if grammar.tools else {}),
        instruction=string(100),
    )


def read_decision(menu: Menu, reply: dict[str, Any]) -> tuple[Edit | None, str]:
    chosen = _Decision.model_validate(reply)
    label, instruction = chosen.edit.strip(), (chosen.instruction or "").strip()
    if any(label == f"rewrite {node.id}" and instruction == node.instruction for node in menu.workflow.nodes):
        instruction = f"{instruction} {chosen.reason}"  # a weak editor copies the old one, and says the cure here
    details = {"tool": chosen.tool or "", "role": chosen.role or "", "instruction": instruction}
    return menu.choose(label, tools=chosen.tools, **details), chosen.reason


def _work_at_fault(context: TaskContext, parent: Candidate) -> str:
    """What the node at fault was told before, what it called and what it said. Unless one is named, the last."""
    run = next((run for run in parent.nodes if run.node.id == parent.judgement.at_fault), parent.nodes[-1])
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
