"""Metrics: numbers by name, from comparing an output with its gold answer."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum

Metrics = dict[str, float]
WEIGHT = ":weight"
GOOD_CONFIDENCE = 0.6
"""A winner that has neither a metric nor a judge's score is worth learning from if its confidence is this high."""


@dataclass(frozen=True)
class Grade:
    """An output's metrics, the headline first, and what the user's metric said of it."""

    metrics: Metrics
    feedback: str | None = None
    fields: Metrics | None = None
    """The figure of each field of the output, where there are several."""


LabelPair = tuple[str, str | None]
"""A row's right label, and the label that it was given, if any."""


def macro_f1(pairs: Iterable[LabelPair]) -> float:
    """The mean F1 of the labels that are right for some row or were given to one."""
    hits, mentions = Counter[str](), Counter[str]()
    for (gold, given), rows in Counter(pairs).items():
        mentions[gold] += rows
        hits[gold] += rows * (gold == given)
        if given is not None:
            mentions[given] += rows
    return fsum(2 * hits[label] / count for label, count in mentions.items()) / len(mentions)


def mean_metrics(rows: Sequence[Metrics]) -> Metrics:
    """Each metric's mean over the rows that have it. With `f1:weight` beside `f1`, the mean is a weighted one."""

    def mean(name: str) -> float:
        weighted = [(row[name], row.get(name + WEIGHT, 1)) for row in rows if name in row]
        total = sum(weight for _, weight in weighted)
        return sum(value * weight for value, weight in weighted) / total if total else 0.0

    return {name: mean(name) for name in dict.fromkeys(n for row in rows for n in row if not n.endswith(WEIGHT))}
