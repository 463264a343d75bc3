"""References: `{{action1.id}}` in an argument stands for a field of the first action's result."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.evidence import leaves
from inherit_mas.core.schemas import Schema, alternatives, kinds
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import Tool

EXPLANATION = (
    'To use the result of an earlier action, write "{{action1}}" for all of the first one\'s, or "{{action1.name}}" '
    "for one field, as a value or inside a text."
)

_REFERENCE = re.compile(r"\{\{ *action[ _]?([0-9]{1,6})((?:\.[^.{}]+?)*) *\}\}", re.IGNORECASE)
_ON_THE_WIRE = {"type": "string", "pattern": r"^\{\{action[0-9]+(\.[A-Za-z0-9_]+)*\}\}$"}


class Unresolved(Exception):
    """A reference stands for nothing."""


@dataclass(frozen=True)
class Reference:
    """A pointer to the result of an earlier action of the plan, or to a field of it."""

    action: int
    """The action's number, counted from 1."""
    path: tuple[str, ...] = ()
    """Names of fields and, in lists, positions from 0."""

    @staticmethod
    def of(value: Any) -> "Reference | None":
        """The reference, if the whole value is one."""
        found = _REFERENCE.fullmatch(value.strip()) if isinstance(value, str) else None
        return _parsed(found) if found else None

    def __str__(self) -> str:
        return "{{" + ".".join([f"action{self.action}", *self.path]) + "}}"

    def shape(self, earlier: Sequence[Tool | None]) -> Schema:
        """The schema of what it stands for, given the tools of the actions before its own."""
        if not 1 <= self.action <= len(earlier):
            raise Unresolved(f"{self} does not name an earlier action")
        if (tool := earlier[self.action - 1]) is None:
            return {}  # that action has a finding of its own
        if (schema := tool.returns) is None:
            raise Unresolved(f"{self}: {tool.name} declares no result")
        for name in self.path:
            if not (inner := [found for option in alternatives(schema) if (found := _field(option, name)) is not None]):
                fields = [field for option in alternatives(schema) for field in option.get("properties", ())]
                only = f", only {', '.join(fields)}" if fields else ""
                raise Unresolved(f"{self}: {tool.name} returns no {name!r}{only}")
            schema = inner[0] if len(inner) == 1 else {"anyOf": inner}
        return schema

    def value(self, results: Mapping[int, Any]) -> Any:
        if self.action not in results:
            raise Unresolved(f"{self}: action {self.action} has no result")
        value = results[self.action]
        for name in self.path:
            try:
                value = value[int(name) if isinstance(value, list) and name.isdigit() else name]
            except (LookupError, TypeError, ValueError):
                raise Unresolved(f"{self}: there is no {name!r} in {cut(as_text(value), 100)}") from None
        return value


def references(value: Any) -> list[Reference]:
    """Find all the references in JSON data."""
    return [_parsed(found) for _, text in leaves(value) for found in _REFERENCE.finditer(text)]


def substituted(value: Any, stand_in: Callable[[Reference], Any]) -> Any:
    """Replace each reference in JSON data with what `stand_in` gives for it.

    A reference that is a whole value keeps its result's type. Results are not searched for more references.
    """
    if isinstance(value, dict):
        return {name: substituted(item, stand_in) for name, item in value.items()}
    if isinstance(value, list):
        return [substituted(item, stand_in) for item in value]
    if whole := Reference.of(value):
        return stand_in(whole)
    return _REFERENCE.sub(lambda found: as_text(stand_in(_parsed(found))), value) if isinstance(value, str) else value


def check_references(tool: Tool, arguments: dict[str, Any], earlier: Sequence[Tool | None]) -> None:
    """Raise Unresolved for a reference that cannot be right, going by what the earlier actions' tools declare."""
    for name, value in arguments.items():
        shapes = [reference.shape(earlier) for reference in references(value)]
        wanted = tool.parameters.get("properties", {}).get(name, {})
        if Reference.of(value) and not _fits(shapes[0], wanted):
            given, taken = (" or ".join(sorted(kinds(schema))) for schema in (shapes[0], wanted))
            raise Unresolved(f"{value} gives {given}, and {name} takes {taken}")


def resolved(tool: Tool, arguments: dict[str, Any], results: Mapping[int, Any]) -> dict[str, Any]:
    """The arguments as the tool gets them. Raises Unresolved."""
    filled: dict[str, Any] = substituted(arguments, lambda reference: reference.value(results))
    for name, value in filled.items():
        wanted = kinds(tool.parameters.get("properties", {}).get(name, {}))
        if Reference.of(arguments[name]) and isinstance(value, int | float) and wanted <= {"string", "null"}:
            filled[name] = as_text(value)
    return filled


def result_of(tool: Tool, text: str) -> Any:
    """Turn a tool's stored result back into data. It is kept as text, which is JSON unless the tool returned text."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    allowed = kinds(tool.returns or {})
    only_looks_like_data = allowed <= {"string", "null"} and not isinstance(value, str)  # such as the text 1.10
    return text if only_looks_like_data and not (value is None and "null" in allowed) else value


def accepting_references(parameters: Schema, writers: Sequence[Tool]) -> Schema:
    """The parameters, where each that some result could fill may be a reference. Free text needs no change."""
    results = [part for tool in writers if tool.returns is not None for part in _parts(tool.returns)]

    def widened(wanted: Schema) -> Schema:
        options = alternatives(wanted)
        if "items" in wanted:
            wanted = wanted | {"items": widened(wanted["items"])}
        if any("string" in kinds(option) and not {"enum", "const"} & option.keys() for option in options):
            return wanted
        if not any(_fits(result, wanted) for result in results):
            return wanted
        note = {key: wanted[key] for key in ("description", "default") if key in wanted}
        own = [{key: part for key, part in option.items() if key != "description"} for option in alternatives(wanted)]
        return {"anyOf": [*own, _ON_THE_WIRE]} | note

    if not results or "properties" not in parameters:
        return parameters
    return parameters | {"properties": {name: widened(wanted) for name, wanted in parameters["properties"].items()}}


def _fits(result: Schema, wanted: Schema) -> bool:
    """Whether a result of that type could be such an argument. A number can be written as text."""
    given, taken = kinds(result) - {"null"}, kinds(wanted)
    if "integer" in given:
        given |= {"number"}
    return not given.isdisjoint(taken) or ("number" in given and "string" in taken)


def _parsed(found: re.Match[str]) -> Reference:
    return Reference(int(found[1]), tuple(found[2].split(".")[1:]))


def _field(schema: Schema, name: str) -> Schema | None:
    """The schema of a member, `{}` if it could be anything, or None if there is no such member."""
    if "array" in kinds(schema) and name.isdigit():
        return dict(schema.get("items", {}))
    if "object" not in kinds(schema):
        return None
    fields = schema.get("properties", {})
    member = fields.get(name, schema.get("additionalProperties", not fields))
    return member if isinstance(member, dict) else {} if member else None


def _parts(schema: Schema) -> Iterator[Schema]:
    """The schema of a result, and of all that a path can reach in it."""
    for option in alternatives(schema):
        yield option
        members = [*option.get("properties", {}).values(), _field(option, "0")]
        for member in members:
            if member is not None:
                yield from _parts(member) if member else [member]
