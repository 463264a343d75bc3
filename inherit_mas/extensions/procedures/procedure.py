"""A procedure written as steps and conditionals, which code can run and prune without a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from inherit_mas.extensions.procedures.fields import UNKNOWN, Field, spelled
from inherit_mas.extensions.procedures.logic import (
    MAX_DEPTH,
    Condition,
    Group,
    all_of,
    opposite,
    resolved,
    simplified,
    tests_in,
)
from inherit_mas.tools.plan import Action

Arguments = Mapping[str, Any]
"""Each is a `Field` or a constant."""


@dataclass(frozen=True)
class Step:
    """One call of a procedure: its tool, its arguments and the condition under which it is made."""

    tool: str
    arguments: Arguments
    when: Condition = True
    overrides: tuple[tuple[Condition, Arguments], ...] = ()
    """Other arguments. The first whose condition holds is used."""

    @property
    def is_information(self) -> bool:
        return self.tool.endswith("_extra")

    def fields(self) -> Iterator[Field]:
        for condition, arguments in ((self.when, self.arguments), *self.overrides):
            yield from (test.field for test in tests_in(condition))
            yield from (value for value in arguments.values() if isinstance(value, Field))

    def knowing(self, value_of: Callable[[Field], Any]) -> "Step | None":
        """Fill in the known fields and return what is left of the step, or None if it can then never be taken."""

        def inlined(arguments: Arguments) -> Arguments:
            values = {name: value_of(value) for name, value in arguments.items() if isinstance(value, Field)}
            return {**arguments, **{name: value for name, value in values.items() if value is not UNKNOWN}}

        when = reached = simplified(resolved(self.when, value_of))
        if when is False:
            return None
        usual, overrides = inlined(self.arguments), []
        for condition, arguments in self.overrides:
            condition = simplified(resolved(condition, value_of), reached)
            if condition is True:
                usual = inlined(arguments)
                break
            if condition is not False:
                overrides.append((condition, inlined(arguments)))
                reached = all_of([reached, opposite(condition)])
        while overrides and overrides[-1][1] == usual:
            overrides.pop()
        return Step(self.tool, usual, when, tuple(overrides))


@dataclass(frozen=True)
class Procedure:
    """A list of steps, each of which calls a tool under its own condition."""

    steps: tuple[Step, ...]

    @property
    def tools(self) -> list[str]:
        """The tools that it may call."""
        return [step.tool for step in self.steps]

    def calls(self, attributes: Mapping[str, Any], outcomes: Mapping[str, Any]) -> list[Action]:
        """The calls that it makes if each tool returns its outcome. A field that is absent is null."""
        calls: dict[str | None, Action] = {}

        def value_of(field: Field) -> Any:
            if field.tool is None:
                return field.within(attributes)
            return field.within(outcomes.get(field.tool)) if field.tool in calls else None

        for step in self.steps:
            if taken := step.knowing(value_of):
                calls[step.tool] = Action(tool=step.tool, arguments=dict(taken.arguments))
        return list(calls.values())

    def pruned(self, attributes: Mapping[str, Any]) -> "Procedure":
        """Prune the procedure for one customer. Absent fields and all outcomes are unknown, so their branches stay."""
        left: dict[str, Step] = {}

        def value_of(field: Field) -> Any:
            if field.tool is None:
                return field.within(attributes, absent=UNKNOWN)
            return UNKNOWN if field.tool in left else None

        for step in self.steps:
            if possible := step.knowing(value_of):
                left[step.tool] = possible
        # An information tool stays only for a later step that reads its result, or an attribute that it might tell.
        kept: list[Step] = []
        needed: set[str | None] = set()
        lacks_attribute = False
        for step in reversed(left.values()):
            if not step.is_information or step.tool in needed or lacks_attribute:
                kept.append(step)
                needed.update(field.tool for field in step.fields())
                lacks_attribute |= any(field.is_on_file for field in step.fields())
        return Procedure(tuple(reversed(kept)))

    def __str__(self) -> str:
        """The steps as numbered text. Neighbours that share a condition stand under it, so that it is said once."""
        return "\n".join(_block(list(enumerate(self.steps, 1)), [], 0)) or "There is no step to take."


def _block(steps: Sequence[tuple[int, Step]], settled: Sequence[Condition], depth: int) -> Iterator[str]:
    indent = "  " * depth
    while steps:
        number, step = steps[0]
        needs = [need for need in _needs(step) if need not in settled]
        reach = {need: _reach(need, steps) for need in needs}
        size = max(reach.values(), default=1) if depth < MAX_DEPTH else 1
        if size > 1:
            shared = [need for need in needs if reach[need] == size]
            yield f"{indent}Only if {all_of(shared)}:"
            yield from _block(steps[:size], [*settled, *shared], depth + 1)
        else:
            condition = f"Only if {all_of(needs)}: " if needs else ""
            yield f"{indent}{number}. {condition}{step.tool}({_listed(step.arguments)})"
            for index, (when, arguments) in enumerate(step.overrides):
                yield f"{indent}   {'or else' if index else 'but'} if {when}, {_change(step.arguments, arguments)}"
        steps = steps[size:]


def _needs(step: Step) -> Sequence[Condition]:
    if isinstance(step.when, Group) and step.when.needs_all:
        return step.when.parts
    return [] if step.when is True else [step.when]


def _reach(need: Condition, steps: Sequence[tuple[int, Step]]) -> int:
    """How many steps in a row have this need."""
    return len(list(takewhile(lambda numbered: need in _needs(numbered[1]), steps)))


def _change(usual: Arguments, other: Arguments) -> str:
    changed = {name: value for name, value in other.items() if name not in usual or usual[name] != value}
    if changed and usual.keys() <= other.keys():
        return f"with {_listed(changed)}"
    return f"with only ({_listed(other)})"


def _listed(arguments: Arguments) -> str:
    return ", ".join(f"{name}={spelled(value)}" for name, value in arguments.items())
