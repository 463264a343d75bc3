"""Declaring a setting once, so that its flag, its key in a settings file and its documentation follow."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, Field, ValidationError
from pydantic.fields import FieldInfo

from inherit_mas.core.errors import InputError, explain

Use = Literal["evolve", "optimize", "serve"]

_METAVARS = {bool: "", int: "N", float: "X", Path: "FILE"}


@dataclass(frozen=True)
class Flag:
    """A setting as the command line offers it. What `setting` leaves out is worked out from the field."""

    description: str
    metavar: str = ""
    section: str = "Benchmarks"
    name: str = ""
    """The flag's name, with underscores. It is the field's name, unless a repeatable flag wants the singular."""
    kind: Any = None
    """The type of what is typed: `list[str]` makes the flag repeatable."""
    read: Callable[[Any], Any] | None = None
    """Turns what was typed into the field's value."""
    shown: str = ""
    """The default, in words."""
    scope: Collection[Use] = get_args(Use)
    """Where it applies."""
    saved: bool = False
    """Whether a team keeps its value."""
    logistics: bool = False
    """Whether it changes no request."""
    field: str = ""
    holds: Any = None
    """The field's type, without its limits and without None."""

    @property
    def spelled(self) -> str:
        return f"--{self.name.replace('_', '-')}"


def setting(default: Any, description: str, metavar: str = "", **more: Any) -> Any:
    """Declare a field that has a flag.

    `more` holds fields of `Flag`, and limits such as `ge` for pydantic's `Field`.
    """
    own = {name: more.pop(name) for name in more.keys() & Flag.__dataclass_fields__}
    field = Field(description=description, **{"default_factory" if callable(default) else "default": default}, **more)
    field.metadata.append(Flag(description, metavar, **own))
    return field


class Declared(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A group of settings, each declared with `setting`."""

    @classmethod
    def of(cls, spelled: Mapping[str, str] = {}, /, **values: Any) -> Self:
        """Check the values. The `InputError` for a bad one calls its field as `spelled` does, else by its name."""
        try:
            return cls(**values)
        except ValidationError as error:
            why = re.sub(r"(?:^|(?<=; ))\w+", lambda field: spelled.get(field[0], field[0]), explain(error))
            raise InputError(f"bad setting: {why}") from None

    @classmethod
    @cache
    def flags(cls) -> list[Flag]:
        marks = ((name, field, mark) for name, field in cls.model_fields.items() for mark in field.metadata)
        return [_completed(mark, name, field) for name, field, mark in marks if isinstance(mark, Flag)]

    @classmethod
    def fields_where(cls, test: Callable[[Flag], bool]) -> set[str]:
        """The names of the fields whose declarations pass the test."""
        return {flag.field for flag in cls.flags() if test(flag)}


def comma_list(names: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in names.split(",") if name.strip())


def _completed(flag: Flag, name: str, field: FieldInfo) -> Flag:
    holds: Any = field.annotation
    while get_origin(holds) in (Annotated, Union, UnionType):
        holds = get_args(holds)[0]
    kind = flag.kind or (holds if holds in _METAVARS else str)
    choices = "|".join(get_args(holds)) if get_origin(holds) is Literal else ""
    default = ("off", "on")[field.default] if holds is bool else field.default
    return replace(
        flag,
        metavar=flag.metavar or choices or _METAVARS.get(kind, "NAME"),
        name=flag.name or name,
        kind=kind,
        read=flag.read or (comma_list if get_origin(holds) is tuple and kind is str else None),
        shown=flag.shown or (str(default) if isinstance(default, str | int | float) else ""),
        field=name,
        holds=holds,
    )
