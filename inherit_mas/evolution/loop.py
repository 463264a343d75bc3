"""The method, for one task."""

from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.opening import opening
from inherit_mas.evolution.rank import best, good_enough, latest, stalled
from inherit_mas.evolution.refine import refine
from inherit_mas.evolution.synthesize import restart


async def solve(arena: Arena) -> Candidate:
    settings, candidates = arena.settings, arena.candidates

    frozen = settings.workflow is not None and settings.candidates == 1
    await arena.evaluate(await opening(arena), judged=not frozen)

    while (slots := settings.candidates - len(candidates)) and arena.can_afford_another:
        if good_enough(candidates[-1], settings.stop_at):
            break
        if slots == 1 and settings.restart and stalled(candidates):
            proposal = await restart(arena)
        else:
            parent = latest(candidates) if settings.inherit_from == "latest" else best(candidates)
            proposal = await refine(arena, parent)
        await arena.evaluate(proposal)

    return best(candidates)
