"""The method, for one task."""

from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import best, good_enough, latest, stalled
from inherit_mas.evolution.refine import refine
from inherit_mas.evolution.synthesize import restart


async def solve(context: TaskContext) -> Candidate:
    settings, candidates = context.settings, context.candidates

    frozen = settings.workflow is not None and settings.candidates == 1
    await context.evaluate(await context.source.first(context), judged=not frozen)

    while (slots := settings.candidates - len(candidates)) and context.can_afford_another:
        if good_enough(candidates[-1], settings.stop_at):
            break
        if slots == 1 and settings.restart and stalled(candidates):
            proposal = await restart(context)
        else:
            parent = latest(candidates) if settings.inherit_from == "latest" else best(candidates)
            proposal = await refine(context, parent)
        await context.evaluate(proposal)

    return best(candidates)
