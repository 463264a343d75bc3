"""Scoring a plan. It is right when it is the gold plan's graph of calls, in whatever order it lists them."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.benchmarks.appbench.catalogue import returned_by
from inherit_mas.core.metrics import WEIGHT, Metrics
from inherit_mas.core.text import as_text
from inherit_mas.tools.plan import Action
from inherit_mas.tools.references import Reference


@dataclass(frozen=True)
class _Link:
    """Where an argument's value first appears in a result."""

    call: int | None
    """Its index in the plan. None if no earlier call returns the field."""
    field: str


@dataclass(frozen=True)
class _Call:
    app: str
    api: str
    arguments: dict[str, str | _Link]


def compare(plan: Sequence[Action], gold: Sequence[Action]) -> Metrics:
    """A plan's metrics against the gold plan.

    Weighted by the calls on both sides, the mean of the tasks' F1 is the F1 of all their calls pooled.
    """
    predicted, expected = _traced(plan), _traced(gold)
    known: dict[Hashable, int] = {}
    metrics = {"success": float(_identities(predicted, known) == _identities(expected, known))}
    calls = len(plan) + len(gold)
    for part in ("app", "api"):
        ours, theirs = (Counter(getattr(call, part) for call in side) for side in (predicted, expected))
        metrics |= {f"f1_{part}": 2 * (ours & theirs).total() / calls, f"f1_{part}{WEIGHT}": calls}
    return metrics


def depth_and_width(plan: Sequence[Action]) -> tuple[int, int]:
    """The number of steps, and the most calls in one step, if each call ran as soon as it could."""
    steps: list[int] = []
    for call in _traced(plan):
        links = (value for value in call.arguments.values() if isinstance(value, _Link))
        steps.append(1 + max((steps[link.call] for link in links if link.call is not None), default=0))
    return max(steps), max(Counter(steps).values())


def plain(value: Any) -> str:
    """Normalise a literal for comparison, ignoring letter case, outer spaces and a fraction's last zeros."""
    text = as_text(value).strip().casefold()
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"[0-9]+\.[0-9]+", text) else text


def _traced(plan: Sequence[Action]) -> list[_Call]:
    calls: list[_Call] = []

    def traced(value: Any) -> str | _Link:
        if not (reference := Reference.of(value)):
            return plain(value)
        index, field = reference.action - 1, ".".join(reference.path).lower()
        if not (0 <= index < len(calls) and field in returned_by(plan[index].tool)):
            return _Link(None, field)
        # A call that took the field from another merely passes it on, so either may be named.
        passed = calls[index].arguments.get(field)
        return passed if isinstance(passed, _Link) else _Link(index, field)

    for action in plan:
        app, _, api = action.tool.lower().rpartition(".")
        given = {name.lower(): traced(value) for name, value in action.arguments.items() if value is not None}
        calls.append(_Call(app, api, given))
    return calls


def _identities(calls: Sequence[_Call], known: dict[Hashable, int]) -> Counter[int]:
    """Number the calls so that equal ones share a number: same API, same literals, and links to equal calls.

    That matches graphs in one pass, with no search among the calls of a repeated API.
    """
    numbers: list[int] = []
    for call in calls:
        arguments = frozenset(
            (name, value if isinstance(value, str) or value.call is None else (numbers[value.call], value.field))
            for name, value in call.arguments.items()
        )
        numbers.append(known.setdefault((call.app, call.api, arguments), len(known)))
    return Counter(numbers)
