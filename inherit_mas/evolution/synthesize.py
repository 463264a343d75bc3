"""Synthesis: the meta-model writes a workflow from nothing."""

from functools import partial
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import Schema, choice, record, some_of, string
from inherit_mas.core.text import cut, sections
from inherit_mas.core.workflow.graph import MAX_EDGES, MAX_NODES, Grammar, Node, Workflow, fresh_id
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.models.types import ModelFailure
from inherit_mas.runtime.spec import TaskSpec

DESIGN = f"""\
Design the smallest team of agents that will solve the task reliably.
Each agent sees the task, its instruction, and the reports and evidence of the earlier agents it `reads` (by number, \
from 1; at most {MAX_EDGES} links in all). The last agent sees them all, and writes the result.
Give tools to agents that may need to look something up. An instruction says in a sentence or two which steps to \
take. Do not solve the task yourself, and state no facts from memory."""
PROMPT = Prompt(
    "synthesize",
    "Asks the meta-model for a workflow. {setting} is the brief, the roles and the tools.",
    DESIGN
    + """
{setting}
The team can grow later, so prefer {"team": {"single": agent}}, who takes all the steps. Write \
{"team": {"agents": [...]}} only for separate pieces of work that are too much for one.""",
)
RESTART = Prompt("restart", "Follows the list of teams that failed, in a restart.", "Take another approach.")

MAX_DEFECT_CHARS = 300


class _Agent(BaseModel):
    role: str
    instruction: str
    tools: list[str] = []
    reads: list[int] = []


class _Team(BaseModel):
    agents: list[_Agent]
    writes: list[str] = []


async def synthesize(context: TaskContext) -> Proposal:
    try:
        return Proposal("synthesis", await _design(context))
    except ModelFailure as failure:
        return Proposal("fallback", context.single_agent, error=str(failure))


async def restart(context: TaskContext) -> Proposal:
    """A fresh synthesis, told what has failed."""
    failures = (
        f"{' > '.join(node.role for node in c.workflow.nodes)}: "
        + cut(describe.findings(c) or c.judgement.defect or "a poor result", MAX_DEFECT_CHARS)
        for c in context.candidates
        if c.completed
    )
    told = "\n".join([*dict.fromkeys(failures), RESTART()])
    try:
        return Proposal("restart", await _design(context, told))
    except ModelFailure as failure:
        return Proposal("restart", None, error=str(failure))


async def _design(context: TaskContext, failures: str = "") -> Workflow:
    spec, examples = context.spec, context.source.examples(context)
    case = sections(teams_that_did_well=examples, task=spec.task.text, teams_that_failed=failures)
    # Knowing only the task, a meta-model can only paraphrase it, and a lone agent then answers the paraphrase.
    schema = single_or_team(
        spec.grammar, instructs_single=bool(examples or failures or not context.settings.free_edits)
    )
    return await context.ask_meta(brief_for(spec), case, schema, partial(read_team, spec.grammar))


def brief_for(spec: TaskSpec) -> str:
    return PROMPT(setting=describe.setting(spec))


def single_or_team(grammar: Grammar, *, instructs_single: bool = True) -> Schema:
    """The schema of one agent or several. Asked only for a list, a small model names an agent for every role.

    Unless it `instructs_single`, the meta-model chooses only a lone agent's tools, and the agent is the plain one.
    """
    fields = dict(team_schema(grammar)["properties"])
    agents = fields.pop("agents")
    single = {name: field for name, field in agents["items"]["properties"].items() if name != "reads"}
    if not instructs_single:
        del single["instruction"]
        single["role"] = choice([grammar.minimal().output.role])
    return record(**fields, team={"anyOf": [record(single=record(**single)), record(agents=agents)]})


def team_schema(grammar: Grammar) -> Schema:
    tools = {"tools": some_of(grammar.tools)} if grammar.tools else {}
    agent = record(
        role=choice(role.name for role in grammar.roles),
        instruction=string(100) | {"minLength": 8},
        **tools,
        reads={"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": MAX_NODES - 1}},
    )
    writes = {"writes": some_of(grammar.writes) | {"minItems": 1}} if grammar.writes else {}
    return record(**writes, agents={"type": "array", "items": agent, "minItems": 1, "maxItems": MAX_NODES})


def read_team(grammar: Grammar, reply: dict[str, Any]) -> Workflow:
    """Agents refer to each other by number, so no reply can clash ids, make a cycle or strand a node.

    A number that names no earlier agent is left out.
    """
    match reply.get("team"):
        case {"single": dict(single)}:
            reply = reply | {"agents": [{"instruction": grammar.minimal().output.instruction} | single]}
        case {"agents": several} | ([*_] as several):
            reply = reply | {"agents": several}
    team = _Team.model_validate(reply)
    agents = team.agents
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
    writes = tuple(dict.fromkeys(team.writes))
    # A model that repeats itself until the list is full has not chosen, so no write is ruled out.
    ran_on = len(writes) < len(team.writes) == len(grammar.writes)
    workflow = Workflow(nodes=tuple(nodes), writes=() if ran_on else writes)
    if problem := grammar.problem(workflow):
        raise ValueError(problem)
    return workflow
