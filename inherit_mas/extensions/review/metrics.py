"""A plan against its reference: seven weighted metrics, and a rating by step F1."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from inherit_mas.core.metrics import Metrics
from inherit_mas.extensions.review.opinion import Opinion
from inherit_mas.extensions.review.plan import StepPlan

WEIGHTS = {
    "alignment": 20,
    "format": 20,
    "executability": 15,
    "adherence": 15,
    "dependencies": 10,
    "redundancy": 10,
    "completeness": 10,
}
_RATINGS = {95: "extremely good", 85: "very good", 75: "good", 60: "acceptable", 45: "bad", 30: "very bad"}


@dataclass(frozen=True)
class Scores:
    """How a plan measures against its reference."""

    metrics: Metrics
    """From 0 to 1, where 1 is best, with the total first."""
    rating: str
    failing: dict[str, list[int]]
    """The steps that lowered each metric."""


def scores(plan: StepPlan, reference: StepPlan, tools: Collection[str], opinion: Opinion) -> Scores:
    said, count = opinion.steps, len(plan.steps)
    does = {number: verdict.does for number, verdict in said.items()}
    hits = len({k for n in does for k in does[n] if len(does[n]) == 1 and plan.step(n).tool == reference.step(k).tool})
    failing = {
        "alignment": {n for n in said if plan.step(n).tool not in tools or not said[n].tool_can},
        "format": {n for n in said if any(plan.format_faults(n))},
        "executability": {n for n in said if not said[n].atomic},
        "dependencies": {n for n in said if any(plan.edge_faults(n))}.union(_miswired(plan, reference, does)),
        "redundancy": {n for n in said if said[n].repeats_filter and plan.inputs(n)}.union(plan.idle()),
        "completeness": opinion.lacking_a_tool if hits < len(reference.steps) else set(),
    }
    shares = {name: (count - len(steps)) / count for name, steps in failing.items()} | {"adherence": opinion.adherence}
    f1 = Fraction(2 * hits, count + len(reference.steps))
    metrics = {
        "total": sum(weight * shares[name] for name, weight in WEIGHTS.items()) / 100,
        **{name: shares[name] for name in WEIGHTS},
        "step_precision": hits / count,
        "step_recall": hits / len(reference.steps),
        "step_f1": float(f1),
    }
    return Scores(metrics, rating(f1), {name: sorted(steps) for name, steps in failing.items() if steps})


def rating(f1: Fraction) -> str:
    return next((name for floor, name in _RATINGS.items() if 100 * f1 > floor), "extremely bad")


def _miswired(plan: StepPlan, reference: StepPlan, does: Mapping[int, set[int]]) -> Iterator[int]:
    """Steps that lack an edge of their counterparts in the reference, or have one that those do without.

    An edge may pass through a step that only one of the plans has, which is a fault of another kind.
    """
    done = set[int]().union(*does.values())
    # Both are in the reference's numbers: what its step may use, and what the plan's step receives.
    uses: dict[int, set[int]] = {}
    gets: dict[int, set[int]] = {}
    for k in reference.numbers:
        uses[k] = {x for source in reference.inputs(k) for x in ({source} if source in done else uses[source])}
    for number, own in sorted(does.items()):
        needed = {x for k in own for x in reference.inputs(k) if x in done} - own
        allowed = {x for k in own for x in uses[k]}
        brought = {source: does[source] - own or gets[source] for source in plan.inputs(number)}
        gets[number] = set[int]().union(*brought.values())
        needless = any(own.isdisjoint(does[source]) and allowed.isdisjoint(brought[source]) for source in brought)
        if own and (needless or needed - gets[number]):
            yield number
