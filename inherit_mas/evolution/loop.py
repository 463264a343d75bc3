"""The method, for one task: evaluate a first workflow, then inherit and edit it until the task is sure of an output."""

from inherit_mas.core.workflow.menu import STOP
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.free_edits import further_read, second_opinion
from inherit_mas.evolution.rank import latest, restart_is_due
from inherit_mas.evolution.refine import refine
from inherit_mas.evolution.standings import Standings
from inherit_mas.evolution.synthesize import restart


async def solve(context: TaskContext) -> Candidate:
    """Evolve a workflow for one task, and return its best candidate."""
    settings, candidates, standings = context.settings, context.candidates, Standings(context)
    proposal = await context.first_proposal()
    if settings.workflow and settings.candidates == 1:
        return await context.evaluate(proposal, judged=False)

    # No edit depends on how many candidates are left, so a longer run can reuse all of a shorter one.
    while proposal.origin != STOP:
        candidate = await context.evaluate(proposal, judged=not standings.by_confidence)  # execute and check

        # A model cannot know what it has not read, so fetch further evidence however sure it seems.
        read = await further_read(context, candidate) if candidate.completed else None
        await standings.take(candidate, ask_support=not read)
        if standings.is_sure and not read:
            return standings.leader

        free_edit = read or second_opinion(context, latest(candidates))
        if not (free_edit and context.has_room):
            await standings.diagnose()
        may_stop = context.judge.is_free or not read
        if not context.has_room or (may_stop and standings.satisfies_judge):
            return standings.leader
        proposal = free_edit or await _ask_meta_model(context, standings.leader)

    await context.lineage.save_unrun(proposal)
    return standings.leader


async def _ask_meta_model(context: TaskContext, leader: Candidate) -> Proposal:
    """Drop the useless nodes and make one edit or, if evolution has stalled, write a new workflow."""
    settings, candidates = context.settings, context.candidates
    if settings.restart and restart_is_due(candidates, leader):
        return await restart(context)
    if settings.inherit_from == "latest":
        return await refine(context, latest(candidates))
    return await refine(context, leader if leader.is_judged else context.lineage.revise(await context.judged(leader)))
