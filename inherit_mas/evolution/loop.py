"""The method, for one task: evaluate a first workflow, then inherit and edit it until it is good enough."""

from inherit_mas.core.workflow.menu import STOP
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import best, good_enough, latest, restart_is_due
from inherit_mas.evolution.refine import refine
from inherit_mas.evolution.synthesize import restart


async def solve(context: TaskContext) -> Candidate:
    """Evolve a workflow for one task, and return its best candidate."""
    settings, candidates = context.settings, context.candidates

    frozen = settings.workflow is not None and settings.candidates == 1
    await context.evaluate(await context.first_proposal(), judged=not frozen)  # execute, check, judge

    # No step knows how many slots are left, so a shorter run is a prefix of a longer one.
    while context.has_room:
        if good_enough(candidates[-1], settings.stop_at):
            break
        if settings.restart and restart_is_due(candidates):
            proposal = await restart(context)
        else:
            parent = latest(candidates) if settings.inherit_from == "latest" else best(candidates)
            proposal = await refine(context, parent)  # drop useless nodes, make one edit
        if proposal.origin == STOP:
            await context.lineage.save_unrun(proposal)
            break
        await context.evaluate(proposal)

    return best(candidates)
