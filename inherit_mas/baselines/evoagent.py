"""EvoAgent (Yuan et al., 2024): invented experts solve the task alone, and each answer is merged in."""

from typing import Annotated

from pydantic import BaseModel, StringConstraints

from inherit_mas.baselines import react
from inherit_mas.baselines._teams import INTEGRATOR, RESEARCHER, team
from inherit_mas.evolution import describe
from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.models.schemas import record, string
from inherit_mas.models.types import ModelFailure
from inherit_mas.text import sections

CANDIDATES = 4
"""The base agent's answer and three merges."""
TRIES = 5

INVENT = """\
Invent an expert who could improve the current answer to the task, unlike the earlier and the rejected \
ones. Write `persona` to that expert, in a sentence or two: who they are and what they attend to."""
CHECK = """\
Decide whether to keep a new expert. Keep one who suits the task and brings a skill that no earlier \
expert has. Give `reason` in one sentence."""
MERGE = """\
Merge the expert's report with the current answer. The expert may be wrong: change the answer only where \
the report is better founded. The current answer:"""


class _Expert(BaseModel):
    persona: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Check(BaseModel):
    reason: str = ""
    keep: bool


async def solve(arena: Arena) -> Candidate:
    current = await react.solve(arena)
    personas: list[str] = []
    while len(arena.candidates) < arena.settings.candidates and arena.can_afford_another:
        answer = describe.output(current, arena.kit)
        try:
            personas.append(await _invent(arena, answer, personas))
        except ModelFailure as failure:
            await arena.evaluate(Proposal("merge", None, current, error=str(failure)))
            continue
        # The answer is quoted, so the agents that wrote it need not run again.
        expert = RESEARCHER._replace(instruction=f"{personas[-1]}\nSolve the task, and report your answer.")
        integrator = INTEGRATOR._replace(instruction=f"{MERGE}\n{answer}")
        workflow = team(arena.kit.grammar, [(expert, []), (integrator, [1])])
        proposal = Proposal("merge", workflow, current, rationale=personas[-1])
        merge = await arena.evaluate(proposal, judged=False, effort=react.alone(arena))
        current = current if merge.output is None else merge
    return current


async def _invent(arena: Arena, answer: str, personas: list[str]) -> str:
    kit, earlier = arena.kit, "\n".join(personas)
    rejected: list[str] = []
    while True:
        case = sections(
            task=kit.task.text, current_answer=answer, earlier_experts=earlier, rejected="\n".join(rejected)
        )
        schema = record(persona=string(160) | {"minLength": 8})
        expert = await arena.ask_meta(f"{INVENT}\n{kit.environment.brief}", case, schema, _Expert.model_validate)
        if len(rejected) == TRIES - 1:
            return expert.persona
        case = sections(task=kit.task.text, earlier_experts=earlier, new_expert=expert.persona)
        schema = record(reason=string(80), keep={"type": "boolean"})
        check = await arena.ask_meta(CHECK, case, schema, _Check.model_validate)
        if check.keep:
            return expert.persona
        rejected.append(f"{expert.persona} ({check.reason})")
