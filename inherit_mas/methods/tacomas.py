"""TacoMAS: the agents' prompts change every round, and the team's shape every second round."""

from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from inherit_mas.core.schemas import Schema, choice, record, string
from inherit_mas.core.text import cut, sections
from inherit_mas.core.workflow.edits import Edit
from inherit_mas.core.workflow.graph import MAX_EDGES, MAX_NODES, Grammar, Workflow, fresh_id
from inherit_mas.evolution import describe
from inherit_mas.methods import Candidate, ModelFailure, Prompt, Proposal, TaskContext, best, latest
from inherit_mas.methods._teams import FULL_TEAM, reviewed, team

CANDIDATES = 10
MAX_BIRTHS = MAX_DEATHS = 2
MAX_REWIRINGS = 8
MAX_ADVICE_CHARS = 400
MAX_REPORT_CHARS = 800

COACH = Prompt(
    "tacomas_coach",
    "Asks for ratings and advice.",
    """\
Coach a team of agents. Rate each agent's part in the last round from 0 to 10, and give it one sentence of \
advice, which is added to its instruction. Say what to do, never the answer. Set `stop` if another round \
could not improve the output.
{setting}""",
)
RESHAPE = Prompt(
    "tacomas_reshape",
    "Asks for changes to the team's shape.",
    f"""\
Reshape a team of agents, or leave the lists empty. You may change up to {MAX_REWIRINGS} links (`node` \
reads `source`, an earlier agent), add up to {MAX_BIRTHS} agents (each goes just before the one it is \
`read_by`) and remove up to {MAX_DEATHS}. The last agent writes the result and stays. Every other must be \
read, and a team has at most {MAX_NODES} agents and {MAX_EDGES} links.
{{setting}}""",
)


class _Note(BaseModel):
    rating: float = Field(ge=0, le=10)
    advice: str


class _Coaching(BaseModel):
    notes: dict[str, _Note]
    stop: bool


class _Link(BaseModel):
    op: Literal["add_edge", "remove_edge"]
    source: str
    node: str


class _Birth(BaseModel):
    role: str
    instruction: str
    reads: list[str] = []
    read_by: str


class _Update(BaseModel):
    links: list[_Link] = Field([], max_length=MAX_REWIRINGS)
    add: list[_Birth] = Field([], max_length=MAX_BIRTHS)
    remove: list[str] = Field([], max_length=MAX_DEATHS)


async def solve(context: TaskContext) -> Candidate:
    settings, rounds = context.settings, context.candidates
    await context.evaluate(Proposal("seed", team(context.spec.grammar, FULL_TEAM)))
    while context.has_room:
        parent = latest(rounds)
        if settings.stop_at is not None and parent.score is not None and parent.score >= settings.stop_at:
            break
        try:
            coaching = await _coach(context, parent)
        except ModelFailure as failure:
            await context.evaluate(Proposal("advice", None, parent, error=str(failure)))
            continue
        if coaching.stop:
            break
        await context.evaluate(await _next_round(context, parent, coaching))
    return best(rounds)


async def _coach(context: TaskContext, parent: Candidate) -> _Coaching:
    spec = context.spec
    case = sections(
        task=spec.task.text,
        scores=", ".join("none" if c.score is None else f"{c.score:g}" for c in context.candidates),
        reports="\n".join(f"{run.node.id}: {cut(run.text or '(failed)', MAX_REPORT_CHARS)}" for run in parent.helpers),
    )
    note = record(rating={"type": "integer", "minimum": 0, "maximum": 10}, advice=string(80))
    schema = record(notes=record(**{run.node.id: note for run in parent.nodes}), stop={"type": "boolean"})
    brief = COACH(setting=describe.setting(spec))
    return await context.ask_meta(brief, f"{case}\n\n{reviewed(parent, spec)}", schema, _Coaching.model_validate)


async def _next_round(context: TaskContext, parent: Candidate, coaching: _Coaching) -> Proposal:
    spec, workflow = context.spec, parent.workflow
    notes = {node: coaching.notes[node.id] for node in workflow.nodes if node.id in coaching.notes}
    for node, note in notes.items():
        advised = f"{node.instruction} {cut(note.advice.strip(), MAX_ADVICE_CHARS)}".rstrip()
        workflow = workflow.replacing(node.id, node.but(instruction=advised))
    ratings = ", ".join(f"{node.id} {note.rating:g}/10" for node, note in notes.items())
    if len(context.candidates) % 2:
        return Proposal("advice", workflow, parent, rationale=ratings)

    brief = RESHAPE(setting=describe.setting(spec))
    case = f"{sections(task=spec.task.text, ratings=ratings)}\n\n{reviewed(parent, spec)}"
    schema, read = _update_schema(workflow, spec.grammar), partial(_reshaped, workflow, spec.grammar)
    try:
        return Proposal("reshape", await context.ask_meta(brief, case, schema, read), parent, rationale=ratings)
    except ModelFailure as failure:
        return Proposal("advice", workflow, parent, rationale=ratings, error=str(failure))


def _update_schema(workflow: Workflow, grammar: Grammar) -> Schema:
    def up_to(count: int, item: Schema) -> Schema:
        return {"type": "array", "items": item, "maxItems": count}

    agent = choice(node.id for node in workflow.nodes)
    birth = record(
        role=choice(role.name for role in grammar.roles),
        instruction=string(100) | {"minLength": 8},
        reads=up_to(MAX_NODES, agent),
        read_by=agent,
    )
    link = record(op=choice(["add_edge", "remove_edge"]), source=agent, node=agent)
    return record(links=up_to(MAX_REWIRINGS, link), add=up_to(MAX_BIRTHS, birth), remove=up_to(MAX_DEATHS, agent))


def _reshaped(workflow: Workflow, grammar: Grammar, reply: dict[str, Any]) -> Workflow:
    """Apply the meta-model's changes to a team. Only the result must be valid, and not each step on the way."""
    update = _Update.model_validate(reply)
    if workflow.output.id in update.remove:
        raise ValueError("the last agent cannot be removed")
    try:
        for link in update.links:
            workflow = Edit(**dict(link)).apply(workflow, grammar)
        for birth in update.add:
            name = fresh_id(birth.role, workflow.nodes)
            edit = Edit(op="add_node", node=birth.read_by, role=birth.role, instruction=birth.instruction)
            workflow = edit.apply(workflow, grammar)
            workflow = workflow.replacing(name, workflow.node(name).but(inputs=tuple(birth.reads)))
        for name in update.remove:
            workflow = Edit(op="remove_node", node=name).apply(workflow, grammar)
    except KeyError as unknown:
        raise ValueError(f"there is no agent or role {unknown}") from None
    if problem := grammar.problem(workflow):
        raise ValueError(problem)
    return workflow
