"""Fitting the confidence from which a stage answers, from what it and the next stage made of the same rows."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

Outcome = tuple[float, float]
"""A stage's confidence on a row, and the metric of its output there."""

CLEAR_GAIN = 2
"""How many standard errors make a gain clear."""
LOWEST_BOUND, HIGHEST_BOUND = 2.0, 2.75
"""Precision is bounded by so many standard errors. Each wrong row brings another threshold to try, and raises it."""


def is_clear(gains: Sequence[float]) -> bool:
    """Whether some rows' gains add up to more than chance would often give."""
    return sum(gains) >= CLEAR_GAIN * math.hypot(*gains) > 0


def escalation_threshold(cheap: Sequence[Outcome], dear: Sequence[float], tolerance: float) -> float | None:
    """The confidence below which a row goes on to the dear stage. None if one stage alone is as good a choice.

    It is about the lowest that scores within `tolerance` of the best threshold.
    """
    rows = sorted((sure, theirs - ours) for (sure, ours), theirs in zip(cheap, dear, strict=True))
    gains = [round(gain, 9) for gain in accumulate((gain for _, gain in rows), initial=0)]
    # A cut escalates the rows before it. Rows of equal confidence go together.
    cuts = [0, *(cut for cut in range(1, len(rows)) if rows[cut - 1][0] < rows[cut][0]), len(rows)]
    best = max(cuts, key=gains.__getitem__)
    # Some cut nearly always gains a row by chance, so a cheap stage that leads is only given up for a clear gain.
    if gains[-1] <= 0 and not is_clear([gain for _, gain in rows[:best]]):
        return None
    good = [cut for cut in cuts if gains[cut] >= gains[best] - tolerance * len(rows)]
    if not 0 < good[0] < len(rows):
        return None
    # The lowest cut ends just after a row that needed help, and new rows will need it a little higher too.
    near = [cut for cut in good if cut <= good[0] + math.sqrt(good[0]) and cut < len(rows)]
    cut = max(near, key=lambda cut: rows[cut][0] - rows[cut - 1][0])
    return round((rows[cut - 1][0] + rows[cut][0]) / 2, 7)


def precision_threshold(outcomes: Sequence[Outcome], precision: float) -> float | None:
    """The lowest confidence from which a lower bound on the mean metric reaches `precision`, if there is one."""
    held = [sure for sure, right, answered in answering_more(outcomes) if _lower_bound(right, answered) >= precision]
    return min((sure for sure in held if 0 < sure <= 1), default=None)


def rows_to_show(precision: float) -> int:
    """The fewest answered rows that can show this precision, if all of them are right."""
    return math.ceil(LOWEST_BOUND**2 * precision / (1 - precision))


def answering_more(outcomes: Sequence[Outcome]) -> Iterator[tuple[float, float, int]]:
    """Each confidence from the highest down, with the sum of the metric and the count of the rows that reach it."""
    right, answered = 0.0, 0
    for sure, equal in groupby(sorted(outcomes, reverse=True), lambda outcome: outcome[0]):
        for _, metric in equal:
            right, answered = right + metric, answered + 1
        yield sure, right, answered


def _lower_bound(right: float, rows: int) -> float:
    """Return Wilson's lower bound on the share of rows that are right."""
    wrong = max(0, rows - right)
    z = min(LOWEST_BOUND + wrong / 8, HIGHEST_BOUND)
    return (right + z**2 / 2 - z * math.sqrt(right * wrong / rows + z**2 / 4)) / (rows + z**2)
