"""A WorkBench tool before it is bound to a table: a function of a table and of text arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.benchmarks.workbench.tables import Table
from inherit_mas.core.errors import Refusal
from inherit_mas.core.schemas import Schema, choice
from inherit_mas.core.text import as_text
from inherit_mas.core.tool import Tool

VERSION = "2"
"""Raise it when a read gives another result for the same table and arguments."""
MAX_RESULT_CHARS = 60_000
"""Room for the 200 rows of a task search."""


@dataclass(frozen=True)
class Operation:
    """A WorkBench tool as a function of a table and of text arguments."""

    name: str
    table: str
    function: Callable[..., Any]
    """Its docstring is the description that models read."""
    parameters: Schema

    def __call__(self, table: Table, /, **arguments: Any) -> Any:
        given = as_given(arguments)
        if missing := [name for name in self.parameters["required"] if name not in given]:
            raise Refusal(f"{self.name} needs a value for {', '.join(missing)}")
        return self.function(table, **given)

    def as_tool(self, function: Callable[..., Any], fingerprint: str | None = None) -> Tool:
        """Wrap this operation as a `Tool`. With its table's `fingerprint` it is a read tool, and without, a write."""
        return Tool(
            name=self.name,
            description=inspect.getdoc(self.function) or "",
            parameters=self.parameters,
            function=function,
            writes=fingerprint is None,
            fingerprint=fingerprint,
            version=VERSION,
            max_chars=MAX_RESULT_CHARS,
        )


class Operations(dict[str, Operation]):
    """A set of operations by name, filled by the decorator `add`."""

    def add(
        self, domain: str, table: str | None = None, **choices: Sequence[str]
    ) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Register a function as `domain.name`. `choices` are the values that its schema offers."""

        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            _, *arguments = inspect.signature(function).parameters.values()
            parameters = {
                "type": "object",
                "properties": {
                    a.name: choice(choices[a.name]) if a.name in choices else {"type": "string"} for a in arguments
                },
                "required": [a.name for a in arguments if a.default is a.empty],
                "additionalProperties": False,
            }
            name = f"{domain}.{function.__name__}"
            self[name] = Operation(name, table or domain, function, parameters)
            return function

        return register


def as_given(arguments: Mapping[str, Any]) -> dict[str, str]:
    """The arguments as the benchmark takes them: all as text, and without the empty ones."""
    return {name: as_text(value) for name, value in arguments.items() if value not in (None, "")}
