"""Conditions, and how they shrink as their fields become known. True and False are conditions too."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import accumulate, combinations
from typing import Any, TypeAlias

from inherit_mas.extensions.procedures.fields import UNKNOWN, Field, spelled

MAX_TESTS = 1000
MAX_DEPTH = 40
MAX_TABULATED = 14
"""A truth table doubles with each distinct test, so a condition with more is left as it was written."""
ORDERINGS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}

Condition: TypeAlias = "bool | Test | Group"


@dataclass(frozen=True)
class Test:
    """A condition on one field: a comparison with some values."""

    field: Field
    operator: str
    """An ordering, or `in`, which with one value is equality."""
    values: tuple[Any, ...]
    negated: bool = False

    def passes(self, found: Any) -> bool:
        return any(self._matches(found, value) for value in self.values) != self.negated

    def _matches(self, found: Any, value: Any) -> bool:
        if isinstance(found, str) and isinstance(value, int | float):  # as a table's cells are all text
            found = _number(found)
        if self.operator == "in":
            return bool(found == value)
        comparable = isinstance(found, str if isinstance(value, str) else int | float)
        return comparable and ORDERINGS[self.operator](found, value)

    def __str__(self) -> str:
        no = "not " if self.negated else ""
        if self.operator != "in":
            return f"{no}{self.field} {self.operator} {spelled(self.values[0])}"
        if len(self.values) == 1:
            return f"{self.field} is {no}{spelled(self.values[0])}"
        return f"{self.field} is {no}in {spelled(self.values)}"


@dataclass(frozen=True)
class Group:
    """Conditions of which all, or any, must hold. Made by `all_of` and `any_of`, it holds no constant or like group."""

    needs_all: bool
    parts: tuple["Test | Group", ...]

    def __post_init__(self) -> None:
        if self.size > MAX_TESTS or self.depth > MAX_DEPTH:
            raise ValueError(f"its conditions come to more than {MAX_TESTS:,} tests or {MAX_DEPTH} levels; split it up")

    @cached_property
    def size(self) -> int:
        return sum(part.size if isinstance(part, Group) else 1 for part in self.parts)

    @cached_property
    def depth(self) -> int:
        return 1 + max(part.depth if isinstance(part, Group) else 0 for part in self.parts)

    def __str__(self) -> str:
        parts = (f"({part})" if isinstance(part, Group) else str(part) for part in self.parts)
        return (" and " if self.needs_all else " or ").join(parts)


def all_of(parts: Iterable[Condition]) -> Condition:
    return _joined(True, parts)


def any_of(parts: Iterable[Condition]) -> Condition:
    return _joined(False, parts)


def opposite(condition: Condition) -> Condition:
    if isinstance(condition, Group):
        return _joined(not condition.needs_all, map(opposite, condition.parts))
    return replace(condition, negated=not condition.negated) if isinstance(condition, Test) else not condition


def tests_in(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
    elif isinstance(condition, Group):
        for part in condition.parts:
            yield from tests_in(part)


def rewritten(condition: Condition, rewrite: Callable[[Test], Condition]) -> Condition:
    if isinstance(condition, Group):
        return _joined(condition.needs_all, (rewritten(part, rewrite) for part in condition.parts))
    return rewrite(condition) if isinstance(condition, Test) else condition


def resolved(condition: Condition, value_of: Callable[[Field], Any]) -> Condition:
    """The condition with known fields filled in: true, false, or what remains to test of the UNKNOWN ones."""
    return rewritten(condition, lambda test: test if (found := value_of(test.field)) is UNKNOWN else test.passes(found))


@lru_cache(maxsize=1024)
def simplified(condition: Condition, given: Condition = True) -> Condition:
    """The condition without the tests that cannot change its result where `given` holds."""
    distinct = dict.fromkeys(replace(test, negated=False) for test in (*tests_in(condition), *tests_in(given)))
    if len(distinct) > MAX_TABULATED:
        return condition
    table = _TruthTable(distinct)
    relevant = table.rows(given) & table.rows(all_of(_exclusions(list(distinct))))
    while (shorter := table.reduced(condition, relevant)) != condition:
        condition = shorter
    return condition


def _exclusions(tests: Sequence[Test]) -> Iterator[Condition]:
    """Yield conditions that always hold, because a field is never two different texts at once."""
    choices = [test for test in tests if test.operator == "in" and all(isinstance(v, str) for v in test.values)]
    for one, other in combinations(choices, 2):
        if one.field == other.field and set(one.values).isdisjoint(other.values):
            yield opposite(all_of([one, other]))


class _TruthTable:
    """A truth table, with a row for each way the tests may come out. A set of rows is the bits of an integer."""

    def __init__(self, tests: Iterable[Test]) -> None:
        self._passing: dict[Test, int] = {}
        count = 1
        for test in tests:
            self._passing = {other: rows | rows << count for other, rows in self._passing.items()}
            self._passing[test] = ((1 << count) - 1) << count
            count *= 2
        self._all = (1 << count) - 1
        self._passing |= {replace(test, negated=True): self._all ^ rows for test, rows in self._passing.items()}

    def rows(self, condition: Condition) -> int:
        if isinstance(condition, Group):
            return reduce(operator.and_ if condition.needs_all else operator.or_, map(self.rows, condition.parts))
        return self._passing[condition] if isinstance(condition, Test) else self._all * condition

    def reduced(self, condition: Condition, relevant: int) -> Condition:
        """Drop the parts of a condition that do not change its result in the `relevant` rows.

        A part of a group matters only in the rows that the other parts leave open.
        """
        if (rows := self.rows(condition) & relevant) in (0, relevant):
            return bool(rows)
        if not isinstance(condition, Group):
            return condition
        flip = 0 if condition.needs_all else self._all
        open_before = list(accumulate((self.rows(p) ^ flip for p in condition.parts), operator.and_, initial=relevant))
        parts, open_after = [], self._all
        for index in reversed(range(len(condition.parts))):  # so that of two equal parts the first stays
            if left_open := open_before[index] & open_after:
                parts.append(self.reduced(condition.parts[index], left_open))
                open_after &= self.rows(parts[-1]) ^ flip
        return _joined(condition.needs_all, reversed(parts))


def _joined(needs_all: bool, parts: Iterable[Condition]) -> Condition:
    kept: dict[Test | Group, None] = {}
    for part in parts:
        if not isinstance(part, bool):
            alike = isinstance(part, Group) and part.needs_all == needs_all
            kept |= dict.fromkeys(part.parts if isinstance(part, Group) and alike else [part])
        elif part != needs_all:
            return part
    return Group(needs_all, tuple(kept)) if len(kept) > 1 else next(iter(kept), needs_all)


def _number(text: str) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(text.strip().lower(), text))
    except ValueError:
        return math.nan
