"""ReAct (Yao et al., 2023): one agent with every read tool, and no judge."""

from inherit_mas.methods import Candidate, ExecutionOptions, Proposal, TaskContext

STEPS = 20


async def solve(context: TaskContext) -> Candidate:
    return await context.evaluate(Proposal("react", context.single_agent), judged=False, options=alone(context))


def alone(context: TaskContext, attempt: int = 0, temperature: float = 0) -> ExecutionOptions:
    """Return the options for an agent that works alone.

    It gets all its steps and then concludes, since an environment's caps suit one member of a team.
    """
    calls = max(STEPS, context.spec.environment.max_tool_calls)
    return ExecutionOptions(attempt, temperature, max_turns=STEPS + 1, max_tool_calls=calls)
