"""The writes that a workflow names: each a write tool, or a group of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inherit_mas.core.tool import Tool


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
