"""A plan: the write actions that an output asks for, in place of making them.

A workflow names the writes that its plans may hold: each a write tool, or a group of them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, WithJsonSchema, create_model

from inherit_mas.core.errors import InputError
from inherit_mas.core.schemas import choice, inlined, record
from inherit_mas.core.text import call_text
from inherit_mas.core.tool import Tool
from inherit_mas.tools.references import accepting_references

MAX_ACTIONS = 200


# A docstring would become part of a schema.
class Action(BaseModel, frozen=True):
    tool: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        return call_text(self.tool, self.arguments)


def with_plan(output: type[BaseModel], writers: Sequence[Tool]) -> type[BaseModel]:
    """Return a subclass of `output` with a last field `actions`, whose schema lists the write tools."""
    if "actions" in output.model_fields:
        raise InputError(f"with write tools the plan is the field `actions`: rename that of {output.__name__}")
    by_name = {tool.name: tool for tool in writers}

    def without_omitted(actions: list[Action]) -> list[Action]:
        if len(actions) > MAX_ACTIONS:
            raise ValueError(f"a plan has at most {MAX_ACTIONS} actions")
        return [
            Action(tool=a.tool, arguments=by_name[a.tool].given(a.arguments)) if a.tool in by_name else a
            for a in actions
        ]

    choices = [
        record(tool=choice([tool.name]), arguments=accepting_references(inlined(tool.parameters), writers))
        for tool in writers
    ]
    schema = WithJsonSchema({"type": "array", "items": {"anyOf": choices}})
    actions = Annotated[list[Action], AfterValidator(without_omitted), schema]
    return create_model(output.__name__, __base__=output, actions=(actions, ...))


@dataclass(frozen=True)
class Group:
    """Write tools that a workflow names together."""

    name: str
    description: str


@dataclass(frozen=True, kw_only=True)
class GroupedTool(Tool):
    """A write tool in a group. Its name is `group.member`."""

    group: Group


def write_name(tool: Tool) -> str:
    """What a workflow must name in order to plan this tool."""
    return tool.group.name if isinstance(tool, GroupedTool) else tool.name


def is_allowed(tool: Tool, writes: Collection[str]) -> bool:
    return not writes or write_name(tool) in writes


def groups_of(tools: Sequence[Tool]) -> dict[Group, list[str]]:
    """Each group with the short names of its members."""
    groups: dict[Group, list[str]] = {}
    for tool in tools:
        if isinstance(tool, GroupedTool):
            groups.setdefault(tool.group, []).append(tool.name.partition(".")[2])
    return groups


def unavailable(name: str, writers: Sequence[Tool], writes: Collection[str]) -> str | None:
    """Why a plan may not call the tool of this name, if it may not."""
    if tool := next((tool for tool in writers if tool.name == name), None):
        return None if is_allowed(tool, writes) else f"{write_name(tool)} is not among the workflow's writes"
    member = name.rpartition(".")[2]
    homes = " and ".join(group.name for group, members in groups_of(writers).items() if member in members)
    return f"there is no write tool {name!r}" + (f"; {member} belongs to {homes}" if homes else "")
