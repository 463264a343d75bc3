"""One team's score on some rows, and its gain over another on the same rows."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from statistics import fmean
from typing import Any, NamedTuple

from inherit_mas.core.grades import MACRO_F1, label_pair
from inherit_mas.core.metrics import LabelPair, macro_f1
from inherit_mas.core.text import same_input
from inherit_mas.report.bootstrap import RESAMPLES, Interval
from inherit_store import Store
from inherit_store.store import EVERY_ROW

_TAIL = RESAMPLES // 40
"""2.5% of the draws."""
_RESULTS = """
SELECT task_id, task, metrics, gold, output, abstained FROM results
WHERE run_id = ? AND metrics IS NOT NULL ORDER BY position
"""


class Scored(NamedTuple):
    """A row's input with its metric. It has `labels` only if the run goes by macro F1."""

    task: str
    metric: float
    labels: LabelPair | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any], metric: float, settings: Mapping[str, Any]) -> "Scored":
        """Build one from a stored row with its `task`, and the settings of its run."""
        if settings.get("headline") != MACRO_F1:
            return cls(row["task"], metric)
        return cls(row["task"], metric, labels_of(row, metric, settings))


def labels_of(row: Mapping[str, Any], metric: float, settings: Mapping[str, Any]) -> LabelPair:
    """The gold and the given label of a row with `gold` and `output`. A team that `abstained` gave none."""
    output = None if row.get("abstained") else row["output"]
    return label_pair(row["gold"], output, metric, settings.get("answer_path", ["answer"]))


def scored_results(store: Store, run_id: str) -> dict[str, Scored]:
    """A run's results under its headline metric, by task id."""
    [[settings]] = store.sql("SELECT settings FROM runs WHERE run_id = ?", [run_id]).rows
    rows = store.sql(_RESULTS, [run_id], max_rows=EVERY_ROW)
    return {r["task_id"]: Scored.of(r, next(iter(r["metrics"].values())), settings) for r in rows if r["metrics"]}


def score_of(rows: Sequence[Scored]) -> float:
    return macro_f1(row.labels for row in rows if row.labels) if rows[0].labels else fmean(row.metric for row in rows)


def gain_of(before: Sequence[Scored], after: Sequence[Scored]) -> Interval:
    """The second score less the first, with its 95% interval. Both list the same rows in the same order."""
    pairs = list(zip(before, after, strict=True))
    if not before[0].labels:
        return paired_interval((old.task, new.metric - old.metric) for old, new in pairs)
    # Macro F1 is no mean over rows. If neither team were better, they could swap their outputs on any input.
    same = [old for old, new in pairs if old.labels == new.labels]
    differing = [(same_input(old.task), (old, new)) for old, new in pairs if old.labels != new.labels]
    draws, gain = random.Random(0), score_of(after) - score_of(before)

    def by_chance() -> float:
        swap = {text: draws.randrange(2) for text, _ in differing}
        one, other = ([*same, *(pair[swap[text] ^ side] for text, pair in differing)] for side in (0, 1))
        return abs(score_of(one) - score_of(other))

    margin = sorted(by_chance() for _ in range(RESAMPLES))[-2 * _TAIL]
    return Interval(gain, round(gain - margin, 12), round(gain + margin, 12))


def gain_in_words(gain: Mapping[str, float]) -> str:
    return "{mean:+.3f} (95% interval {low:+.3f} to {high:+.3f})".format(**gain)


def paired_interval(gains: Iterable[tuple[str, float]]) -> Interval:
    """The mean gain and its 95% interval, from each row's input and its gain, which lies between -1 and 1.

    The interval holds the gains that a sign-flip test does not reject, which are the middle 95% of the means of
    random subsets (Hartigan, 1969). Unlike a bootstrap, it keeps its level with few rows. Equal inputs count as one.
    """
    by_input = defaultdict(list)
    for text, gain in gains:
        by_input[same_input(text)].append(gain)
    totals, sizes = list(map(sum, by_input.values())), list(map(len, by_input.values()))
    draws = random.Random(0)
    subsets = (draws.choices((False, True), k=len(sizes)) for _ in range(RESAMPLES))
    # Rounded, so that gains which cancel out come to zero.
    means = sorted(round(sum(compress(totals, s)) / sum(compress(sizes, s)), 12) for s in subsets if any(s))
    tail = _TAIL - (RESAMPLES - len(means))  # an empty subset rejects nothing, so it counts in both tails
    low, high = (means[tail], means[-1 - tail]) if tail >= 0 else (-1.0, 1.0)
    return Interval(sum(totals) / sum(sizes), low, high)
