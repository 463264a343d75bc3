"""EvoMAS: two seed teams adapted to the task, then mutation and crossover under a cost-aware reward."""

import random
from collections.abc import Awaitable
from functools import partial
from typing import Any

from inherit_mas.core.hashing import digest
from inherit_mas.core.schemas import Schema, choice, record, string
from inherit_mas.core.text import sections
from inherit_mas.core.workflow.graph import Grammar, Node, Workflow
from inherit_mas.evolution import describe, synthesize
from inherit_mas.methods import Candidate, ModelFailure, Prompt, Proposal, TaskContext
from inherit_mas.methods._teams import (
    FULL_TEAM,
    INTEGRATOR,
    PLANNER,
    RESEARCHER,
    SECOND_RESEARCHER,
    VERIFIER,
    Members,
    reviewed,
    team,
)

TOKEN_PENALTY = 1e-6
MUTATION_RATE = 0.8

POOL: dict[str, Members] = {
    "one researcher": [(RESEARCHER, [])],
    "plan then research": [(PLANNER, []), (RESEARCHER, [1])],
    "two researchers": [(RESEARCHER, []), (SECOND_RESEARCHER, []), (INTEGRATOR, [1, 2])],
    "two researchers and a verifier": [
        *((RESEARCHER, []), (SECOND_RESEARCHER, [])),
        *((VERIFIER, [1, 2]), (INTEGRATOR, [1, 2, 3])),
    ],
    "a planner, two researchers and a verifier": FULL_TEAM,
}

PICK = Prompt(
    "evomas_pick",
    "Asks for two seed teams.",
    "Pick the two different teams of agents that best suit the task, the better one first.",
)
ADAPT = Prompt(
    "evomas_adapt",
    "Asks for a seed team to be fitted to the task.",
    f"""{synthesize.DESIGN}
Start from the seed team: keep its shape unless the task needs another, and fit its instructions.
{{setting}}""",
)
MUTATE = Prompt(
    "evomas_mutate",
    "Asks for a mutation.",
    "Improve a team of agents. For each agent, give {gene}. Change at least one, to mend what the review found.\n"
    "{setting}",
)
GENES = {
    "instruction": "its instruction, which says what to do and never the answer",
    "tools": "the tools it may call",
    "inputs": "the earlier agents it reads, leaving none unread",
}
CROSS = Prompt(
    "evomas_cross",
    "Asks for a crossover.",
    """\
Cross two teams of agents. The child has team A's links. For each place in it, pick the agent of either \
team whose role, instruction and tools should fill that place. Take agents from both teams.
{setting}""",
)


async def solve(context: TaskContext) -> Candidate:
    seeds = await _pick(context)
    while context.has_room:
        proposal = _adapt(context, seeds.pop(0)) if seeds else _breed(context, *_ranked(context)[:2])
        await context.evaluate(await proposal)
    return _ranked(context)[0]


def _ranked(context: TaskContext) -> list[Candidate]:
    def reward(candidate: Candidate) -> float:
        quality = -1 if candidate.score is None else candidate.score / 100
        return quality - TOKEN_PENALTY * sum(run.cost.tokens for run in candidate.nodes)

    return sorted((c for c in context.candidates if c.completed), key=reward, reverse=True)


async def _pick(context: TaskContext) -> list[str]:
    def read(reply: dict[str, Any]) -> list[str]:
        return [_one_of(reply, place, list(POOL)) for place in ("first", "second")]

    schema = record(first=choice(POOL), second=choice(POOL))
    try:
        picked = await context.ask_meta(PICK(), sections(task=context.spec.task.text), schema, read)
    except ModelFailure:
        picked = []
    return list(dict.fromkeys([*picked, *POOL]))[:2]


async def _adapt(context: TaskContext, name: str) -> Proposal:
    spec = context.spec
    seed = team(spec.grammar, POOL[name])
    brief = ADAPT(setting=describe.setting(spec))
    case = sections(task=spec.task.text, seed_team=describe.team(seed, spec))
    schema, read = synthesize.team_schema(spec.grammar), partial(synthesize.read_team, spec.grammar)
    try:
        return Proposal("seed", await context.ask_meta(brief, case, schema, read), rationale=name)
    except ModelFailure as failure:
        return Proposal("seed", seed, rationale=name, error=str(failure))


async def _breed(context: TaskContext, leader: Candidate, runner_up: Candidate) -> Proposal:
    """Propose a mutation or a crossover of the two best teams.

    A child that is not valid uses up its slot, and its parent stands.
    """
    dice = random.Random(digest([context.settings.seed, context.spec.task.text, len(context.candidates)]))
    # A lone agent has no room for parts of two parents.
    parent, donor = (leader, runner_up) if len(leader.nodes) > 1 else (runner_up, leader)
    child: Awaitable[Workflow]
    if dice.random() < MUTATION_RATE or len(parent.nodes) == 1:
        genes = _gene_schemas(leader.workflow, context.spec.grammar)
        gene = dice.choice(list(genes))
        origin, parent, why, child = ("mutation", leader, f"new {gene}", _mutate(context, leader, gene, genes[gene]))
    else:
        origin, why, child = "crossover", f"with round {donor.round}", _cross(context, parent, donor)
    try:
        return Proposal(origin, await child, parent, rationale=why)
    except ModelFailure as failure:
        return Proposal(origin, None, parent, rationale=why, error=str(failure))


def _gene_schemas(workflow: Workflow, grammar: Grammar) -> dict[str, Schema]:
    """Return the reply's schema for each kind of mutation that the workflow allows. It can spell no other change."""

    def some(names: Any) -> Schema:
        return {"type": "array", "items": choice(names)}

    ids = [node.id for node in workflow.nodes]
    genes = {"instruction": dict.fromkeys(ids, string(100) | {"minLength": 8})}
    if grammar.tools:
        genes["tools"] = dict.fromkeys(ids, some(grammar.tools))
    if len(ids) > 2:
        genes["inputs"] = {name: some(ids[:place]) for place, name in enumerate(ids) if place}
    return {gene: record(**fields) for gene, fields in genes.items()}


async def _mutate(context: TaskContext, parent: Candidate, gene: str, schema: Schema) -> Workflow:
    spec = context.spec

    def mutated(node: Node, reply: dict[str, Any]) -> Node:
        new = Node.model_validate(dict(node) | {gene: reply.get(node.id, getattr(node, gene))})
        return new.but(inputs=tuple(dict.fromkeys(new.inputs)), tools=tuple(dict.fromkeys(new.tools)))

    def read(reply: dict[str, Any]) -> Workflow:
        return _child([mutated(node, reply) for node in parent.workflow.nodes], parent, spec.grammar)

    brief = MUTATE(gene=GENES[gene], setting=describe.setting(spec))
    return await context.ask_meta(brief, f"{_preamble(context)}\n\n{reviewed(parent, spec)}", schema, read)


async def _cross(context: TaskContext, parent: Candidate, donor: Candidate) -> Workflow:
    spec, places = context.spec, parent.workflow.nodes
    parts = {f"{side} {node.id}": node for side, c in (("A", parent), ("B", donor)) for node in c.workflow.nodes}

    def read(reply: dict[str, Any]) -> Workflow:
        picks = [_one_of(reply, place.id, list(parts)) for place in places]
        if len({pick[0] for pick in picks}) < 2:
            raise ValueError("take at least one agent from each team")
        pairs = zip(places, picks, strict=True)
        return _child([parts[pick].but(id=at.id, inputs=at.inputs) for at, pick in pairs], parent, spec.grammar)

    teams = sections(team_a=describe.team(parent.workflow, spec), team_b=describe.team(donor.workflow, spec))
    schema = record(**{place.id: choice(parts) for place in places})
    brief = CROSS(setting=describe.setting(spec))
    return await context.ask_meta(brief, f"{_preamble(context)}\n\n{teams}", schema, read)


def _preamble(context: TaskContext) -> str:
    """Return the task and the history of its rounds, which keeps a second try on a parent from repeating the first."""
    lines = (
        f"{c.proposal.origin}, {c.proposal.rationale}: {'failed' if c.score is None else f'scored {c.score:g}'}"
        for c in context.candidates
    )
    return sections(task=context.spec.task.text, history="\n".join(lines))


def _child(nodes: list[Node], parent: Candidate, grammar: Grammar) -> Workflow:
    child = parent.workflow.with_nodes(nodes)
    if problem := grammar.problem(child):
        raise ValueError(problem)
    if child.shape() == parent.workflow.shape():
        raise ValueError("it changes nothing")
    return child


def _one_of(reply: dict[str, Any], field: str, names: list[str]) -> str:
    if reply.get(field) not in names:
        raise ValueError(f"{field} must be one of: {'; '.join(names)}")
    return str(reply[field])
