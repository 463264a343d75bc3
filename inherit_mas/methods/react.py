"""ReAct (Yao et al., 2023): one agent with every read tool, and no judge."""

from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.runtime.worker import ExecutionOptions

STEPS = 20


async def solve(context: TaskContext) -> Candidate:
    return await context.evaluate(
        Proposal("react", context.spec.grammar.minimal()), judged=False, options=alone(context)
    )


def alone(context: TaskContext, attempt: int = 0, temperature: float = 0) -> ExecutionOptions:
    """An environment's caps suit one member of a team. An agent alone gets all its steps, then concludes."""
    calls = max(STEPS, context.spec.environment.max_tool_calls)
    return ExecutionOptions(attempt, temperature, max_turns=STEPS + 1, max_tool_calls=calls)
