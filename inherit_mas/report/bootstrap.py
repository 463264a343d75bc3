"""Percentile bootstrap intervals for means over tasks."""

import random
from collections.abc import Sequence
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

RESAMPLES = 2000
_TAIL = RESAMPLES // 40  # 2.5% on each side


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def interval(values: Sequence[float]) -> Interval:
    """The mean and its 95% interval, the same on every call. For a paired one, pass the differences."""
    return intervals([values])[0]


def intervals(columns: Sequence[Sequence[float]]) -> list[Interval]:
    """`interval` of each of several columns of one length. Drawing is the slow part, so they share the draws."""
    count = len(columns[0])
    if count == 1:
        return [Interval(value, value, value) for (value,) in columns]
    draws = random.Random(0)
    picks = (itemgetter(*draws.choices(range(count), k=count)) for _ in range(RESAMPLES))
    means = zip(*([sum(pick(column)) / count for column in columns] for pick in picks), strict=True)
    return [
        Interval(fmean(column), ordered[_TAIL], ordered[-1 - _TAIL])
        for column, ordered in zip(columns, map(sorted, means), strict=True)
    ]
