"""Dividing a data set into training, validation and test rows."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest

from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import Gold, gold_of
from inherit_mas.core.hashing import digest
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text, ends, same_input
from inherit_mas.data.columns import column_key

FEWEST_ROWS = 3
"""The fewest rows for training, and as many again for validation."""
FEWEST_TO_SPLIT = 10
MOST_LABELS = 200
MAX_LABEL_CHARS = 100
MAX_TASK_CHARS, FEWEST_COLUMN_CHARS = 1500, 200
"""What the meta-model is shown of one row."""
USUAL_TEST = 1 / 5, 300
USUAL_VAL = 1 / 3, 150
"""A share of the rows that are left, and the most rows."""


@dataclass(frozen=True, eq=False)
class Row:
    """A task with the environment that knows its tools and its answer."""

    environment: Environment
    task: Task
    id: str
    """An id that is unique in the run, though two files may use the same ids."""
    split: str = "train"

    @property
    def gold(self) -> Gold | None:
        return gold_of(self.environment, self.task)

    @property
    def answer(self) -> str | None:
        """The right answer as text. Of several that are accepted, the first."""
        gold = self.gold
        return None if gold is None else as_text(gold.accepted[0])

    @cached_property
    def input(self) -> str:
        return same_input(identity(self.task))

    @property
    def key(self) -> tuple[str, str]:
        """The id and the text by which the store knows the row."""
        return self.id, identity(self.task)

    @property
    def columns(self) -> list[tuple[str, str]]:
        """The task's text in parts: for each input column, the heading that it has there and its value."""
        names = getattr(self.environment, "input_columns", ())
        parts, heading, rest = [], "", f"\n{self.task.text}"
        for next_heading in (f"\n{column_key(name)}: " for name in names if len(names) > 1):
            if next_heading in rest:
                value, _, rest = rest.partition(next_heading)
                parts.append((heading, value))
                heading = next_heading
        return [part for part in (*parts, (heading, rest)) if any(part)]

    @property
    def excerpt(self) -> str:
        """The task's text or, if that is long, the start and the end of every column."""
        if len(self.task.text) <= MAX_TASK_CHARS:
            return self.task.text
        share = max(FEWEST_COLUMN_CHARS, MAX_TASK_CHARS // len(self.columns))
        return "".join(heading + ends(value, share) for heading, value in self.columns).lstrip()


@dataclass(frozen=True)
class Split:
    """The rows of each part, in the fixed order in which they are used."""

    train: Sequence[Row]
    val: Sequence[Row]
    test: Sequence[Row]
    left_out: int
    """Rows whose input is also in a later part's own file."""
    is_held_out: bool = True
    """False if a team is updated with so few rows that it learns them all. They then stand in for validation too."""

    @property
    def rows(self) -> list[Row]:
        return [*self.train, *self.val, *self.test]


Part = Sequence[Row] | float | None
"""Rows of their own, a fraction of the data, or None for the usual share."""
StoredSplit = Mapping[tuple[str, str], str]
"""The part that each row of an earlier search was in, by the row's `key` and in the search's order."""


def rows_of(environment: Environment, tasks: Iterable[Task]) -> list[Row]:
    return [Row(environment, task, task.id) for task in tasks]


def by_input(rows: Iterable[Row]) -> list[list[Row]]:
    """Groups of rows with equal inputs, in the order of their first rows."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.input, []).append(row)
    return list(groups.values())


def split_for_update(
    data: Sequence[Row], val: Part, test: Part, split: Callable[..., Split], must_learn: Callable[[Row], bool]
) -> Split:
    """`split` the rows, but keep for training those that the team must learn, whichever part they were given for."""
    own_val, own_test = (part if isinstance(part, Sequence) else () for part in (val, test))
    inputs = {row.input for row in (*data, *own_val, *own_test) if must_learn(row)}
    rest, rest_val, rest_test = ([r for r in rows if r.input not in inputs] for rows in (data, own_val, own_test))
    if not (rest_val or rest_test) and len(by_input(rest)) < FEWEST_TO_SPLIT:
        parts = Split(rest, [], [], 0, is_held_out=False)
    else:
        parts = split(
            rest, rest_val or None if own_val else val, rest_test or 0 if own_test else test, fewest_to_train=0
        )
    train, taken = list(parts.train), {row.id for row in parts.rows}
    for rows in (data, own_val, own_test):
        train += _named([row for row in rows if row.input in inputs], "train", taken)
    return replace(parts, train=train, val=parts.val or _named(train, "val", taken))


def split_rows(
    data: Sequence[Row],
    val: Part,
    test: Part,
    seed: int,
    earlier: Iterable[StoredSplit] = (),
    *,
    most_val: int = USUAL_VAL[1],
    fewest_to_train: int = FEWEST_ROWS,
) -> Split:
    """Divide rows by a seed, by label where labels are few, and with equal inputs kept together.

    A row keeps the part and the place that it had in the `earlier` search that has most of these inputs.
    """
    own_test = list(test) if isinstance(test, Sequence) else []
    own_val = _without(val, own_test) if isinstance(val, Sequence) else []
    kept = _without(data, [*own_val, *own_test])
    counts = {"test": _count(test, len(kept), len(kept), USUAL_TEST)}
    counts["val"] = _count(val, len(kept), len(kept) - counts["test"], (USUAL_VAL[0], most_val))
    before = _closest(earlier, [*kept, *own_val, *own_test])
    train, drawn_val, drawn_test = _deal(kept, counts, seed, before)
    train, val_rows = _by_turns(_shuffled(train, seed)), _shuffled(own_val or drawn_val, seed)
    if len(train) < fewest_to_train or len(val_rows) < FEWEST_ROWS or (test != 0 and not (own_test or drawn_test)):
        raise InputError(
            f"too few rows: that leaves {len(train)} to train on, {len(val_rows)} to validate and "
            f"{len(own_test or drawn_test)} to test, and the first two need {FEWEST_ROWS} each. "
            f"Give at least {FEWEST_TO_SPLIT} different rows, and about 100 for a result that you can trust"
        )
    taken = {row.id for row in train}
    named = [_named(rows, split, taken) for split, rows in (("val", val_rows), ("test", own_test or drawn_test))]
    left_out = len(data) - len(kept) + (len(val) - len(own_val) if isinstance(val, Sequence) else 0)
    places = {key: place for place, key in enumerate(before)}
    train, *named = (sorted(rows, key=lambda row: places.get(row.key, len(places))) for rows in (train, *named))
    return Split(train, named[0], named[1], left_out)


def labels_of(rows: Sequence[Row]) -> list[str]:
    """The rows' answers as texts, if they are a small set that a new row's answer is likely to be in."""
    counts = Counter(
        None if (gold := row.gold) is None or isinstance(gold.data, list | dict) else as_text(gold.data) for row in rows
    )
    labels = sorted(label for label in counts if label and len(label) <= MAX_LABEL_CHARS)
    # The share of answers that are seen once estimates the chance that the next one is new (Good and Turing).
    once = sum(count == 1 for count in counts.values())
    is_few = 2 <= len(counts) <= min(MOST_LABELS, len(rows) / 2) and once <= max(1, len(rows) / 10)
    return labels if is_few and len(labels) == len(counts) else []


def _without(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    inputs = {row.input for row in others}
    return [row for row in rows if row.input not in inputs]


def _count(part: Part, total: int, left: int, usual: tuple[float, int]) -> int:
    if part is None:
        return min(round(left * usual[0]), usual[1])
    return 0 if isinstance(part, Sequence) else round(total * part)


def _closest(earlier: Iterable[StoredSplit], rows: Sequence[Row]) -> StoredSplit:
    """The split that has the most of these inputs and, of those, the fewest other rows."""
    inputs, keys = {row.input for row in rows}, {row.key for row in rows}

    def likeness(split: StoredSplit) -> tuple[int, int]:
        return len(inputs & {same_input(text) for _, text in split}), -len(keys ^ split.keys())

    return max(earlier, key=likeness, default={})


def _deal(rows: Sequence[Row], counts: Mapping[str, int], seed: int, before: StoredSplit) -> list[list[Row]]:
    """The training, validation and test rows. New inputs fill the parts up to their `counts`, in turn."""
    # By hash, so that even without an earlier search, adding rows moves only those at the edge of a part.
    by_hash = by_input(sorted(rows, key=lambda row: (digest([seed, row.input]), row.id)))
    groups = _stratified(by_hash, random.Random(seed))

    def dealt(known: Mapping[str, str]) -> list[list[Row]]:
        parts: dict[str, list[Row]] = {"train": [], "val": [], "test": []}
        for group in sorted(groups, key=lambda group: group[0].input not in known):
            with_room = (name for name, count in counts.items() if len(parts[name]) < count)
            name = known.get(group[0].input) or next(with_room, "train")
            parts[name if counts.get(name) else "train"] += group
        return list(parts.values())

    anew, kept = dealt({}), dealt({same_input(text): name for (_, text), name in before.items()})
    # A selection from an earlier search's rows may leave a part nearly empty.
    is_fair = all(len(a) >= max(len(b) / 2, min(len(b), FEWEST_ROWS)) for a, b in zip(kept, anew, strict=True))
    return kept if is_fair or before.keys() == {row.key for row in rows} else anew


def _shuffled(rows: Sequence[Row], seed: int) -> list[Row]:
    """Shuffle rows, and keep equal inputs side by side. The order of the rows in their file makes no difference."""
    groups, rng = by_input(sorted(rows, key=lambda row: (row.input, row.id))), random.Random(seed)
    rng.shuffle(groups)
    return list(chain(*_stratified(groups, rng)))


def _stratified(groups: Sequence[list[Row]], rng: random.Random) -> list[list[Row]]:
    """Order the groups so that any first few hold each label in its proportion.

    A label's last group goes last, so training keeps it.
    """
    by_label = bool(labels_of(list(chain(*groups))))
    strata: dict[str | None, list[list[Row]]] = {}
    for group in groups:
        strata.setdefault(group[0].answer if by_label else None, []).append(group)
    placed = (
        (1 if by_label and rank == len(stratum) else (rank - rng.random()) / len(stratum), group)
        for stratum in strata.values()
        for rank, group in enumerate(stratum, 1)
    )
    return [group for _, group in sorted(placed, key=lambda pair: pair[0])]


def _by_turns(rows: Sequence[Row]) -> list[Row]:
    """Order the rows so that the labels take turns, and a fixed few examples show as many as they can."""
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
