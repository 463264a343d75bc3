"""A hash of what a function does, taken from its bytecode, so that it needs no source file and ignores layout."""

import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from re import Pattern
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

from pydantic.fields import FieldInfo

from inherit_mas.core.hashing import digest

MAX_DEPTH = 60

_SPELLED = (str, bytes, Number, type(None), PurePath, Enum, date, time, timedelta, UUID, range, slice)
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_ENGINE = f"{Path(__file__).parent.parent}/"


def code_version(function: object, package: str) -> str:
    """Covers the code, and the values and helpers that it reaches. Libraries but `package` count by name."""
    return digest(_Walk(package).describe(function, 0))


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package
        self._seen: dict[int, tuple[int, object]] = {}  # holds the objects, so that no id is used again

    def describe(self, value: Any, depth: int) -> Any:
        if isinstance(value, _SPELLED):
            return repr(value)
        if depth > MAX_DEPTH:
            return "..."
        if isinstance(value, set | frozenset):
            return sorted(digest(_Walk(self._package).describe(item, depth + 1)) for item in value)
        if not isinstance(value, tuple):  # whether equal tuples are one object is up to the compiler
            if id(value) in self._seen:
                return self._seen[id(value)][0]
            self._seen[id(value)] = len(self._seen), value
        return [type(value).__name__, *(self.describe(part, depth + 1) for part in self._parts(value))]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        match value:
            case list() | tuple():
                return tuple(value)
            case dict():
                return tuple(value.items())
            case Pattern():
                return value.pattern, value.flags
            case partial():
                return value.func, value.args, value.keywords
            case MethodType():
                return value.__func__, value.__self__
            case property():
                return (value.fget,)
            case staticmethod() | classmethod():
                return (value.__func__,)
            case CodeType():
                return (value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, value.co_varnames)
            case FunctionType() if self._is_own(value.__globals__):
                return value.__code__, value.__defaults__, value.__kwdefaults__, *self._reached(value)
            case type() if self._is_own_class(value):
                return value.__bases__, *(member for member in vars(value).items() if _is_written(*member))
            case FieldInfo():
                return value.annotation, value.default, value.default_factory
            case type() | ModuleType():
                return (value.__name__,)
        state = getattr(value, "__dict__", {})
        if self._is_own_class(kind := type(value)):
            return kind, state, *(getattr(value, slot, None) for slot in getattr(kind, "__slots__", ()))
        name = value.__qualname__ if isinstance(value, FunctionType | type(len)) else None
        return name, state.get("__wrapped__")

    def _reached(self, function: FunctionType) -> Iterator[Any]:
        """The closure, the globals that the code names, and what it names in the user's other modules."""
        names = list(dict.fromkeys(_names(function.__code__)))
        values = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                values.append(cell.cell_contents)
        for value in values:
            yield value
            if isinstance(value, ModuleType) and self._is_own(members := vars(value)):
                yield from (members[name] for name in names if name in members)

    def _is_own_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return module is None or self._is_own(vars(module))

    def _is_own(self, module: Mapping[str, Any]) -> bool:
        name, file = module.get("__name__") or "", module.get("__file__") or ""
        if name.partition(".")[0] in sys.stdlib_module_names and not file:
            return False
        return name.partition(".")[0] == self._package or not file.startswith((*_LIBRARIES, _ENGINE))


def _is_written(name: str, member: object) -> bool:
    """Whether a class's member comes from its body, and not from Python's bookkeeping."""
    return callable(member) or not name.startswith("__") or name == "__pydantic_fields__"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
