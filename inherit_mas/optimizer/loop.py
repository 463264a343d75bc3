"""The method, for a data set: inherit and edit teams, race each against the leader, and test the best once."""

from itertools import chain

from inherit_mas.core.errors import OverBudget
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.optimizer import race
from inherit_mas.optimizer.propose import propose
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.split import by_input
from inherit_mas.optimizer.trial import Status, Trial

CLEARLY_CHEAPER = 0.9


async def optimize(search: Search) -> str:
    """Returns why the search ended. No step knows the budget or the rounds left, so raising either only adds rounds."""
    try:
        ending = await _search(search)
    except OverBudget:
        ending = "budget"
    search.require_same_path()
    search.require_an_output()
    try:
        for trial in (search.trials[0], search.leader) if search.leader.status == "validated" else ():
            await search.evaluate(trial, search.split.test)
    except OverBudget:  # the test's share was reserved, but it is an estimate
        return "budget"
    return ending


async def _search(search: Search) -> str:
    first = Trial(Proposal("first", search.team.workflow))
    await search.begin(first)
    await search.evaluate(first, list(chain(*by_input(search.split.val)[: race.FIRST_BATCH])))
    if not first.cost(search.split.val).tokens:  # every request was rejected, so a setting is wrong
        search.require_an_output()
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
    # Rows with equal inputs get the same output, so they count as one.
    leader, inputs = search.leader, by_input(search.split.val)
    to_beat = list(map(leader.metric, inputs))
    for done in race.checkpoints(len(inputs)):
        await search.evaluate(child, rows := list(chain(*inputs[:done])))
        cheaper = search.price(child, rows) < CLEARLY_CHEAPER * search.price(leader, rows)
        if done < len(inputs) and not race.can_win(list(map(child.metric, inputs[:done])), to_beat, cheaper=cheaper):
            return "raced_out"
    return "validated"
