"""The method, for a data set: inherit and edit teams, race each against the best so far, and test the winner once."""

from itertools import chain

from inherit_mas.core.errors import OverBudget
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.optimizer import race
from inherit_mas.optimizer.cascade import fitted_teams
from inherit_mas.optimizer.propose import propose
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.split import by_input
from inherit_mas.optimizer.trial import FITTED, OLD, UPDATE, Status, Trial

CLEARLY_CHEAPER = 0.9


async def optimize(search: Search) -> str:
    """Search for the best team, score it on the test rows, and return why the search ended.

    No step knows the budget or the rounds left, so raising either only adds rounds.
    """
    try:
        ending = await _search(search)
    except OverBudget:
        ending = "budget"
    search.require_same_path()
    search.require_an_output()
    try:
        if search.trials and search.ranking.leader.status == "validated":
            if search.trials[0] is not search.ranking.leader:
                await search.evaluate(search.trials[0], search.split.test)
            await search.refit()
            await search.evaluate(search.ranking.leader, search.split.test)
    except OverBudget:  # the test's share was reserved, but it is an estimate
        return "budget"
    return ending


async def _search(search: Search) -> str:
    await search.learn()
    await _validate_first(search)
    if search.old:
        await _try(search, Trial(Proposal(UPDATE, search.team.workflow, search.trials[0])))
    if not (search.rounds or search.settings.min_precision):
        return "rounds"
    while search.split.is_held_out:
        if fitted := next(fitted_teams(search), None):
            await _try(search, Trial(fitted))
        elif search.rounds_used >= search.rounds:
            return "rounds"
        elif child := await propose(search):
            await _try(search, child)
        else:
            break
    return "converged"


async def _validate_first(search: Search) -> None:
    first = Trial(Proposal(OLD, search.old.team.workflow) if search.old else Proposal("first", search.team.workflow))
    await search.begin(first)
    await search.evaluate(first, list(chain(*by_input(search.split.val)[: race.FIRST_BATCH])))
    if not first.cost(search.split.val).tokens:  # every request was rejected, so a setting is wrong
        search.require_an_output()
    search.forecast()
    await search.evaluate(first, search.split.val)
    first.status = "validated"
    await search.finish(first)


async def _try(search: Search, child: Trial) -> None:
    await search.begin(child)
    try:
        child.status = await _race(search, child)
    finally:
        await search.finish(child)


async def _race(search: Search, child: Trial) -> Status:
    if not child.proposal.workflow:
        return "failed"
    if (parent := child.proposal.parent) and (rows := child.diagnosed):
        await search.evaluate(child, rows)
        if child.metric(rows) < parent.metric(rows):
            return "rejected"
    # Agents race only other agents: even a team that loses to a classifier may be a good stage after it.
    rival, inputs = search.ranking.best_agents, by_input(search.split.val)
    if not rival or child.workflow.is_fitted or child.proposal.origin == FITTED:
        await search.evaluate(child, search.split.val)
        return "validated"
    to_beat = list(map(rival.metric, inputs))  # rows with equal inputs get the same output, so they count as one
    for done in race.checkpoints(len(inputs)):
        await search.evaluate(child, rows := list(chain(*inputs[:done])))
        cheaper = search.ranking.price(child, rows) < CLEARLY_CHEAPER * search.ranking.price(rival, rows)
        so_far, tolerance = list(map(child.metric, inputs[:done])), search.settings.tolerance
        if done < len(inputs) and not race.can_win(so_far, to_beat, cheaper=cheaper, tolerance=tolerance):
            return "raced_out"
    return "validated"
