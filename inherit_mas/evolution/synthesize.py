"""Synthesis: the meta-model writes a workflow from nothing."""

from functools import partial
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.schemas import Schema, choice, record, string
from inherit_mas.core.text import cut, sections
from inherit_mas.core.workflow.graph import MAX_EDGES, MAX_NODES, Grammar, Node, Workflow, fresh_id
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.models.types import ModelFailure

PROMPT = f"""\
Design the smallest team of agents that will solve the task reliably, usually two to four.
Each agent sees the task, its instruction and the reports of the earlier agents it `reads` (by number, \
from 1; at most {MAX_EDGES} links in all). Independent agents work in parallel; one that needs another's \
finding must read it. The last agent writes the result, and also reads any report that no one else does.
Give tools only to agents that must look something up. An instruction says in a sentence or two what to \
find or decide for this task. Do not solve the task yourself."""

MAX_DEFECT_CHARS = 300


class _Agent(BaseModel):
    role: str
    instruction: str
    tools: list[str] = []
    reads: list[int] = []


class _Team(BaseModel):
    agents: list[_Agent]


async def synthesize(context: TaskContext) -> Proposal:
    try:
        return Proposal("synthesis", await _design(context))
    except ModelFailure as failure:
        return Proposal("fallback", context.spec.grammar.minimal(), error=str(failure))


async def restart(context: TaskContext) -> Proposal:
    """A fresh synthesis, told what has failed."""
    failures = (
        f"{' > '.join(node.role for node in c.workflow.nodes)}: "
        + cut(describe.findings(c) or c.judgement.defect or "a poor result", MAX_DEFECT_CHARS)
        for c in context.candidates
        if c.completed
    )
    told = "\n".join([*dict.fromkeys(failures), "Take another approach."])
    try:
        return Proposal("restart", await _design(context, told))
    except ModelFailure as failure:
        return Proposal("restart", None, error=str(failure))


async def _design(context: TaskContext, failures: str = "") -> Workflow:
    spec = context.spec
    case = sections(
        teams_that_did_well=context.source.examples(context), task=spec.task.text, teams_that_failed=failures
    )
    brief = f"{PROMPT}\n{describe.setting(spec)}"
    return await context.ask_meta(brief, case, team_schema(spec.grammar), partial(read_team, spec.grammar))


def team_schema(grammar: Grammar) -> Schema:
    tools = {"tools": {"type": "array", "items": choice(grammar.tools)}} if grammar.tools else {}
    agent = record(
        role=choice(role.name for role in grammar.roles),
        instruction=string(100) | {"minLength": 8},
        **tools,
        reads={"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": MAX_NODES - 1}},
    )
    return record(agents={"type": "array", "items": agent, "minItems": 1, "maxItems": MAX_NODES})


def read_team(grammar: Grammar, reply: dict[str, Any]) -> Workflow:
    """Agents refer to each other by number, so no reply can clash ids, make a cycle or strand a node.

    A number that names no earlier agent is left out.
    """
    agents = _Team.model_validate(reply).agents
    if len(agents) > MAX_NODES:
        raise ValueError(f"a team has at most {MAX_NODES} agents")
    nodes: list[Node] = []
    for agent in agents:
        inputs = [nodes[number - 1].id for number in agent.reads if 1 <= number <= len(nodes)]
        if agent is agents[-1]:
            inputs += [node.id for node in nodes if all(node.id not in other.inputs for other in nodes)]
        role = agent.role.strip()
        nodes.append(
            Node(
                id=fresh_id(role, nodes),
                role=role,
                instruction=agent.instruction.strip(),
                inputs=tuple(dict.fromkeys(inputs)),
                tools=tuple(dict.fromkeys(agent.tools)),
            )
        )
    workflow = Workflow(nodes=tuple(nodes))
    if problem := grammar.problem(workflow):
        raise ValueError(problem)
    return workflow
