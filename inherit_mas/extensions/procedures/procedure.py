"""A procedure written as steps and conditionals, which code can run and prune without a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.extensions.procedures.fields import UNKNOWN, Field
from inherit_mas.extensions.procedures.reading import read_steps
from inherit_mas.extensions.procedures.steps import Step, outline
from inherit_mas.tools.plan import Action


@dataclass(frozen=True)
class Procedure:
    """A list of steps, each of which calls a tool under its own condition."""

    steps: tuple[Step, ...]

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> "Procedure":
        """Read a procedure from its JSON form. An `InputError` names the step or the conditional at fault."""
        try:
            return cls(read_steps(data))
        except ValueError as error:
            raise InputError(str(error)) from None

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
        """The procedure for one customer. An absent field is unknown, as every outcome is, and keeps its branches."""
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
        return outline(self.steps)
