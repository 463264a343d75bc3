"""Metrics: numbers by name, from comparing an output with its gold answer."""

from collections.abc import Sequence

Metrics = dict[str, float]
WEIGHT = ":weight"


def mean_metrics(rows: Sequence[Metrics]) -> Metrics:
    """Each metric's mean over the rows that have it. With `f1:weight` beside `f1`, the mean is a weighted one."""

    def mean(name: str) -> float:
        weighted = [(row[name], row.get(name + WEIGHT, 1)) for row in rows if name in row]
        total = sum(weight for _, weight in weighted)
        return sum(value * weight for value, weight in weighted) / total if total else 0.0

    return {name: mean(name) for name in dict.fromkeys(n for row in rows for n in row if not n.endswith(WEIGHT))}
