"""Dividing a data set into training, validation and test rows."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import gold_of
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text
from inherit_mas.runtime.worked_examples import same_input

FEWEST_ROWS = 3
"""For training, and as many again for validation."""
MOST_LABELS = 200
MAX_LABEL_CHARS = 100
USUAL_TEST = 1 / 5, 300
USUAL_VAL = 1 / 3, 150
"""A share of the rows that are left, and the most rows."""


@dataclass(frozen=True, eq=False)
class Row:
    """A task with the environment that knows its tools and its answer."""

    environment: Environment
    task: Task
    id: str
    """Unique in the run, though two files may use the same ids."""
    split: str = "train"

    @property
    def gold(self) -> Any:
        return gold_of(self.environment, self.task)

    @property
    def answer(self) -> str | None:
        """The right answer as text. Of several that are accepted, the first."""
        gold = self.gold
        return None if gold is None else as_text(gold[0] if _is_choice(gold) else gold)

    @property
    def input(self) -> str:
        return same_input(identity(self.task))


@dataclass(frozen=True)
class Split:
    """The rows of each part, in the fixed order in which they are used."""

    train: Sequence[Row]
    val: Sequence[Row]
    test: Sequence[Row]
    left_out: int
    """Rows whose input is also in a later part's own file."""

    @property
    def rows(self) -> list[Row]:
        return [*self.train, *self.val, *self.test]


Part = Sequence[Row] | float | None
"""Rows of their own, a fraction of the data, or None for the usual share."""


def rows_of(environment: Environment, tasks: Iterable[Task]) -> list[Row]:
    return [Row(environment, task, task.id) for task in tasks]


def split_rows(data: Sequence[Row], val: Part, test: Part, seed: int) -> Split:
    """Seeded, by label where labels are few, and with equal inputs kept together."""
    own_test = list(test) if isinstance(test, Sequence) else []
    own_val = _without(val, own_test) if isinstance(val, Sequence) else []
    kept = _without(data, [*own_val, *own_test])
    groups = _mixed(kept, seed)
    drawn_test = _draw(groups, _count(test, len(kept), len(kept), USUAL_TEST))
    drawn_val = _draw(groups, _count(val, len(kept), len(kept) - len(drawn_test), USUAL_VAL))
    train = _by_turns([row for group in groups for row in group])
    val_rows = [row for group in _mixed(own_val or drawn_val, seed) for row in group]
    if min(len(train), len(val_rows)) < FEWEST_ROWS or (test != 0 and not (own_test or drawn_test)):
        raise InputError(
            f"too few rows: that leaves {len(train)} to train on, {len(val_rows)} to validate and "
            f"{len(own_test or drawn_test)} to test, and the first two need {FEWEST_ROWS} each. "
            "Give at least 10 different rows, and about 100 for a result that you can trust"
        )
    taken = {row.id for row in train}
    named = [_named(rows, split, taken) for split, rows in (("val", val_rows), ("test", own_test or drawn_test))]
    left_out = len(data) - len(kept) + (len(val) - len(own_val) if isinstance(val, Sequence) else 0)
    return Split(train, named[0], named[1], left_out)


def labels_of(rows: Sequence[Row]) -> list[str]:
    """The rows' answers, if they are a small set that a new row's answer is likely to be in."""
    counts = Counter(gold if isinstance(gold := row.gold, str) else None for row in rows)
    labels = sorted(label for label in counts if label and len(label) <= MAX_LABEL_CHARS)
    # The share of answers that are seen once estimates the chance that the next one is new (Good and Turing).
    once = sum(count == 1 for count in counts.values())
    is_few = 2 <= len(counts) <= min(MOST_LABELS, len(rows) / 2) and once <= max(1, len(rows) / 10)
    # Counts and sums repeat too, but go on beyond those that were seen.
    is_open_range = once and all(label.lstrip("-").replace(".", "", 1).isdecimal() for label in labels)
    return labels if is_few and len(labels) == len(counts) and not is_open_range else []


def _is_choice(gold: Any) -> bool:
    return isinstance(gold, list | tuple) and bool(gold) and all(isinstance(one, str) for one in gold)


def _without(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    inputs = {row.input for row in others}
    return [row for row in rows if row.input not in inputs]


def _count(part: Part, total: int, left: int, usual: tuple[float, int]) -> int:
    if part is None:
        return min(round(left * usual[0]), usual[1])
    return 0 if isinstance(part, Sequence) else round(total * part)


def _mixed(rows: Sequence[Row], seed: int) -> list[list[Row]]:
    """Groups of equal inputs, shuffled so that any first few hold each label in its proportion.

    The order of the rows in their file makes no difference. A label's last group goes last, so training keeps it.
    """
    groups: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: (row.input, row.id)):
        groups.setdefault(row.input, []).append(row)
    shuffled, rng, by_label = list(groups.values()), random.Random(seed), bool(labels_of(rows))
    rng.shuffle(shuffled)
    strata: dict[str | None, list[list[Row]]] = {}
    for group in shuffled:
        strata.setdefault(group[0].answer if by_label else None, []).append(group)
    placed = (
        (1 if by_label and rank == len(stratum) else (rank - rng.random()) / len(stratum), group)
        for stratum in strata.values()
        for rank, group in enumerate(stratum, 1)
    )
    return [group for _, group in sorted(placed, key=lambda pair: pair[0])]


def _draw(groups: list[list[Row]], count: int) -> list[Row]:
    """Take whole groups off the front until there are so many rows."""
    drawn: list[Row] = []
    taken = 0
    while taken < len(groups) and len(drawn) < count:
        drawn += groups[taken]
        taken += 1
    del groups[:taken]
    return drawn


def _by_turns(rows: Sequence[Row]) -> list[Row]:
    """With the labels taking turns, so that a fixed few examples show as many as they can."""
    by_label, strata = bool(labels_of(rows)), dict[str | None, list[Row]]()
    for row in rows:
        strata.setdefault(row.answer if by_label else None, []).append(row)
    return [row for turn in zip_longest(*strata.values()) for row in turn if row]


def _named(rows: Sequence[Row], split: str, taken: set[str]) -> list[Row]:
    prefix = ""
    while any(prefix + row.id in taken for row in rows):
        prefix += f"{split}:"
    taken.update(prefix + row.id for row in rows)
    return [replace(row, id=prefix + row.id, split=split) for row in rows]
