"""EvoAgent (Yuan et al., 2024): invented experts solve the task alone, and each answer is merged in."""

from typing import Annotated

from pydantic import BaseModel, StringConstraints

from inherit_mas.core.schemas import record, string
from inherit_mas.core.text import sections
from inherit_mas.evolution import describe
from inherit_mas.methods import Candidate, ModelFailure, Prompt, Proposal, TaskContext, react
from inherit_mas.methods._teams import INTEGRATOR, RESEARCHER, team

CANDIDATES = 4
"""The base agent's answer and three merges."""
TRIES = 5

INVENT = Prompt(
    "evoagent_invent",
    "Asks for a new expert.",
    """\
Invent an expert who could improve the current answer to the task, unlike the earlier and the rejected \
ones. Write `persona` to that expert, in a sentence or two: who they are and what they attend to.
{brief}""",
)
CHECK = Prompt(
    "evoagent_check",
    "Asks whether to keep that expert.",
    """\
Decide whether to keep a new expert. Keep one who suits the task and brings a skill that no earlier \
expert has. Give `reason` in one sentence.""",
)
MERGE = Prompt(
    "evoagent_merge",
    "The instruction of the node that merges answers.",
    """\
Merge the expert's report with the current answer. The expert may be wrong: change the answer only where \
the report is better founded. The current answer:
{answer}""",
)


class _Expert(BaseModel):
    persona: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Check(BaseModel):
    reason: str = ""
    keep: bool


async def solve(context: TaskContext) -> Candidate:
    current = await react.solve(context)
    personas: list[str] = []
    while context.has_room:
        answer = describe.output(current, context.spec)
        try:
            personas.append(await _invent(context, answer, personas))
        except ModelFailure as failure:
            await context.evaluate(Proposal("merge", None, current, error=str(failure)))
            continue
        # The answer is quoted, so the agents that wrote it need not run again.
        expert = RESEARCHER._replace(instruction=f"{personas[-1]}\nSolve the task, and report your answer.")
        integrator = INTEGRATOR._replace(instruction=MERGE(answer=answer))
        workflow = team(context.spec.grammar, [(expert, []), (integrator, [1])])
        proposal = Proposal("merge", workflow, current, rationale=personas[-1])
        merge = await context.evaluate(proposal, judged=False, options=react.alone(context))
        current = current if merge.output is None else merge
    return current


async def _invent(context: TaskContext, answer: str, personas: list[str]) -> str:
    spec, earlier = context.spec, "\n".join(personas)
    rejected: list[str] = []
    while True:
        case = sections(
            task=spec.task.text, current_answer=answer, earlier_experts=earlier, rejected="\n".join(rejected)
        )
        schema = record(persona=string(160) | {"minLength": 8})
        expert = await context.ask_meta(INVENT(brief=spec.environment.brief), case, schema, _Expert.model_validate)
        if len(rejected) == TRIES - 1:
            return expert.persona
        case = sections(task=spec.task.text, earlier_experts=earlier, new_expert=expert.persona)
        schema = record(reason=string(80), keep={"type": "boolean"})
        check = await context.ask_meta(CHECK(), case, schema, _Check.model_validate)
        if check.keep:
            return expert.persona
        rejected.append(f"{expert.persona} ({check.reason})")
