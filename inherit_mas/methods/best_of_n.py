"""The ReAct agent, sampled again and again and ranked by the judge. Does evolving beat retrying?"""

from inherit_mas.methods import Candidate, Proposal, TaskContext, best, good_enough
from inherit_mas.methods.react import alone

TEMPERATURE = 0.7


async def solve(context: TaskContext) -> Candidate:
    proposal = Proposal("sample", context.single_agent)
    while context.has_room:
        sample = await context.evaluate(proposal, options=alone(context, len(context.candidates), TEMPERATURE))
        if good_enough(sample, context.settings.stop_at):
            break
    return best(context.candidates)
