"""The method `collect`: try a dense team and lean ones on a task, for a designer to learn from those that succeed."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from random import Random

from inherit_mas.core.grades import graded
from inherit_mas.core.hashing import digest
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import best
from inherit_mas.extensions.designer.topology import Topology

CANDIDATES = 4
PRUNED_SHARE = 0.25


async def solve(context: TaskContext) -> Candidate:
    spec, settings = context.spec, context.settings
    # Where there is a gold answer it decides what succeeded, and a judge would be paid for nothing.
    judged = await graded(spec.environment, context.task, None) is None
    teams = trial_teams([role.name for role in spec.grammar.roles], Random(digest([context.task.text, settings.seed])))
    for team, origin in list(teams.items())[: settings.candidates]:
        if context.can_afford_another:
            await context.evaluate(Proposal(origin, team.workflow(spec.grammar)), judged=judged)
    return best(context.candidates)


def trial_teams(pool: Sequence[str], random: Random) -> dict[Topology, str]:
    """Draw the distinct teams to try, each with its origin. The pool's last role answers, and the rest keep its order.

    The teams share their first members, so those are paid for once.
    """
    size, others = random.choice((3, 4)), range(max(len(pool) - 1, 1))
    drawn = random.sample(others, size - 1) if len(others) >= size - 1 else random.choices(others, k=size - 1)
    roles = (*(pool[index] for index in sorted(drawn)), pool[-1])
    fewer = (*roles[:-2], roles[-1])
    every = list(combinations(range(size), 2))
    # The last helper has only one reader, so that edge stays.
    cut = random.sample(every[:-1], round(PRUNED_SHARE * len(every)))
    teams = {
        "dense": Topology.mended(roles, every),
        "pruned": Topology.mended(roles, [edge for edge in every if edge not in cut]),
        "chain": Topology.mended(fewer, list(pairwise(range(size - 1)))),
        "star": Topology.mended(fewer, []),
    }
    distinct: dict[Topology, str] = {}
    for origin, team in teams.items():
        distinct.setdefault(team, origin)
    return distinct
