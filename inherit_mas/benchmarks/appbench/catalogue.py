"""AppBench's apps and their APIs. They are write tools that a plan can name, and they are never run."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from inherit_mas.core.errors import Refusal
from inherit_mas.core.schemas import Schema, record
from inherit_mas.tools.plan import Group, GroupedTool

_TEXT = {"type": "string"}


@dataclass(frozen=True)
class Argument:
    """One argument of an API: its description, and the values that it takes."""

    note: str | None
    values: tuple[str, ...]
    """The only ones allowed, unless there are none."""
    format: str | None
    """`date`, `time` or `number`, which the brief explains once for all."""

    @property
    def schema(self) -> Schema:
        # Not an enum, because a reference may stand here too and letter case does not count.
        description = " | ".join(self.values) or self.note
        return _TEXT | {"description": description} if description else _TEXT


@dataclass(frozen=True, kw_only=True)
class Api(GroupedTool):
    """One API of an app, as a tool that a plan can name."""

    arguments: Mapping[str, Argument]
    fields: tuple[str, ...]
    """Of its result."""

    @property
    def signature(self) -> str:
        required = self.parameters["required"]
        return f"{self.name}({', '.join(name if name in required else f'{name}?' for name in self.arguments)})"


@cache
def catalogue() -> Mapping[str, Api]:
    """Every API by its name in lower case, such as `buses.findbus`."""
    return {api.name.lower(): api for api in _apis(tomllib.loads((files(__package__) / "catalogue.toml").read_text()))}


def returned_by(tool: str) -> tuple[str, ...]:
    api = catalogue().get(tool.lower())
    return api.fields if api else ()


def _apis(document: dict[str, Any]) -> Iterator[Api]:
    formats = {name: format for format, names in document["formats"].items() for name in names.split()}

    def argument(name: str, app: dict[str, Any]) -> Argument:
        if formats.get(name) == "flag":
            return Argument(None, ("True", "False"), None)
        return Argument(app.get("notes", {}).get(name), tuple(app.get("values", {}).get(name, ())), formats.get(name))

    for app_name, app in document["apps"].items():
        for api_name, api in app["apis"].items():
            required, optional, fields = (api.get(part, "").split() for part in ("required", "optional", "returns"))
            arguments = {name: argument(name, app) for name in required + optional}
            yield Api(
                name=f"{app_name}.{api_name}",
                description=api["does"],
                parameters=record(**{name: a.schema for name, a in arguments.items()}) | {"required": required},
                returns=record(**dict.fromkeys(fields, _TEXT)),
                function=_refuse,
                writes=True,
                group=Group(app_name, app["about"]),
                arguments=arguments,
                fields=tuple(fields),
            )


def _refuse(**arguments: Any) -> None:
    raise Refusal("AppBench's apps exist only on paper: its plans are scored, not carried out")
