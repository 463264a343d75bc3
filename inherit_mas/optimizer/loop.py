"""The method, for a data set: inherit and edit teams, race each against the leader, and test the best once."""

from contextlib import suppress

from inherit_mas.core.errors import OverBudget
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.optimizer import race
from inherit_mas.optimizer.propose import propose
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.trial import Status, Trial

CLEARLY_CHEAPER = 0.9


async def optimize(search: Search) -> str:
    """Returns why the search ended. No step knows the budget or the rounds left, so raising either only adds rounds."""
    try:
        ending = await _search(search)
    except OverBudget:
        ending = "budget"
    with suppress(OverBudget):  # the test's share was held back, but it is an estimate
        for trial in (search.trials[0], search.leader):
            await search.evaluate(trial, search.split.test)
    return ending


async def _search(search: Search) -> str:
    first = Trial(Proposal("first", search.team.workflow))
    await search.begin(first)
    await search.evaluate(first, search.split.val[: race.FIRST_BATCH])
    search.forecast()
    await search.evaluate(first, search.split.val)
    first.status = "validated"
    await search.finish(first)

    while len(search.trials) <= search.rounds:
        if not (child := await propose(search)):
            return "converged"
        await search.begin(child)
        try:
            child.status = await _try(search, child)
        finally:
            await search.finish(child)
    return "rounds"


async def _try(search: Search, child: Trial) -> Status:
    if not child.proposal.workflow:
        return "failed"
    if (parent := child.proposal.parent) and (rows := child.diagnosed):
        await search.evaluate(child, rows)
        if child.metric(rows) < parent.metric(rows):
            return "rejected"
    leader, val = search.leader, search.split.val
    for done in race.checkpoints(len(val)):
        await search.evaluate(child, rows := val[:done])
        cheaper = search.price(child, rows) < CLEARLY_CHEAPER * search.price(leader, rows)
        if done < len(val) and not race.can_win(child.metrics(rows), leader.metrics(val), cheaper=cheaper):
            return "raced_out"
    return "validated"
