"""The ReAct agent, sampled again and again and ranked as evolution ranks. Does evolving beat retrying?"""

from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import best, good_enough
from inherit_mas.methods.react import alone

TEMPERATURE = 0.7


async def solve(context: TaskContext) -> Candidate:
    proposal = Proposal("sample", context.spec.grammar.minimal())
    for attempt in range(context.settings.candidates):
        sample = await context.evaluate(proposal, options=alone(context, attempt, TEMPERATURE))
        if good_enough(sample, context.settings.stop_at) or not context.can_afford_another:
            break
    return best(context.candidates)
