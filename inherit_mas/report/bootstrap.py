"""Percentile bootstrap intervals that resample tasks."""

import random
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

RESAMPLES = 2000
_FEWEST_RESAMPLES, _MOST_DRAWS = 200, 10**6
"""An AUROC of many cases takes fewer resamples, so that it stays quick."""


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def interval(values: Sequence[float]) -> Interval:
    """The mean and its 95% interval, the same on every call. For a paired one, pass the differences."""
    return intervals([values])[0]


def intervals(columns: Sequence[Sequence[float]]) -> list[Interval]:
    """Compute `interval` for several columns of one length. Drawing is the slow part, so they share the draws."""
    count = len(columns[0])
    if count == 1:
        return [Interval(value, value, value) for (value,) in columns]
    draws = random.Random(0)
    picks = (itemgetter(*draws.choices(range(count), k=count)) for _ in range(RESAMPLES))
    means = zip(*([sum(pick(column)) / count for column in columns] for pick in picks), strict=True)
    return [Interval(fmean(column), *_ends(resampled)) for column, resampled in zip(columns, means, strict=True)]


def auroc(cases: Sequence[tuple[str, float, bool]]) -> tuple[float | None, float | None, float | None]:
    """The chance that a right case has a higher value than a wrong one, with a tie as half, and its 95% interval.

    A case is a task, a value and whether it is right. The chance is None unless there are cases of both kinds.
    The interval is None unless each kind comes from several tasks, since one task shows nothing of the spread.
    """
    wrong = sorted((value, task) for task, value, is_right in cases if not is_right)
    values = [value for value, _ in wrong]
    right = [(task, bisect_left(values, v), bisect_right(values, v)) for task, v, is_right in cases if is_right]

    def area(times: Counter[str]) -> float | None:
        """With each task counted so many times."""
        below = [0, *accumulate(times[task] for _, task in wrong)]
        pairs = below[-1] * sum(times[task] for task, _, _ in right)
        doubled_wins = sum(times[task] * (below[lower] + below[not_higher]) for task, lower, not_higher in right)
        return doubled_wins / 2 / pairs if pairs else None

    tasks, draws = sorted({task for task, _, _ in cases}), random.Random(0)
    if min(len({task for _, task in wrong}), len({task for task, _, _ in right})) < 2:
        return area(Counter(tasks)), None, None
    resamples = max(_FEWEST_RESAMPLES, min(RESAMPLES, _MOST_DRAWS // len(cases)))
    areas = (area(Counter(draws.choices(tasks, k=len(tasks)))) for _ in range(resamples))
    return area(Counter(tasks)), *_ends([found for found in areas if found is not None])


def _ends(resampled: Sequence[float]) -> tuple[float, float]:
    ordered, tail = sorted(resampled), len(resampled) // 40  # 2.5% on each side
    return ordered[tail], ordered[-1 - tail]
