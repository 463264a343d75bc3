"""The method, for one task."""

from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.rank import best, good_enough, stalled
from inherit_mas.evolution.refine import refine
from inherit_mas.evolution.synthesize import restart, synthesize


async def solve(arena: Arena) -> Candidate:
    settings, candidates = arena.settings, arena.candidates

    first = Proposal("given", settings.workflow) if settings.workflow else await synthesize(arena)
    frozen = settings.workflow is not None and settings.candidates == 1
    await arena.evaluate(first, judged=not frozen)

    while len(candidates) < settings.candidates and not good_enough(candidates[-1], settings.stop_at):
        if len(candidates) == settings.candidates - 1 and stalled(candidates):
            proposal = await restart(arena)
        else:
            latest = next(candidate for candidate in reversed(candidates) if candidate.completed)
            proposal = await refine(arena, latest)
        await arena.evaluate(proposal)

    return best(candidates)
