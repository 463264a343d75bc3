"""A step: one tool, when it is called, and with what."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from inherit_mas.extensions.procedures.structured.fields import UNKNOWN, Field
from inherit_mas.extensions.procedures.structured.logic import (
    Condition,
    all_of,
    opposite,
    resolved,
    simplified,
    tests_in,
)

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
        """What is left of it once the known fields are filled in, or None if it is then never taken."""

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
