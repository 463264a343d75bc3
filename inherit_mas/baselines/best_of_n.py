"""The ReAct agent, sampled again and again and ranked as evolution ranks. Does evolving beat retrying?"""

from inherit_mas.baselines.react import alone
from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.rank import best, good_enough

TEMPERATURE = 0.7


async def solve(arena: Arena) -> Candidate:
    proposal = Proposal("sample", arena.kit.grammar.minimal())
    for attempt in range(arena.settings.candidates):
        sample = await arena.evaluate(proposal, effort=alone(arena, attempt, TEMPERATURE))
        if good_enough(sample, arena.settings.stop_at) or not arena.can_afford_another:
            break
    return best(arena.candidates)
