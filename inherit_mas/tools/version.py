"""A hash of all that a function could depend on, apart from outside data. It may change when the function has not.

It has two parts. One is every source file of the user's that is loaded. The other is the values and the code in
memory that the function is bound to, because a notebook has no file and a file may be edited after its import.
Whatever cannot be described raises, and is never passed over.
"""

import copyreg
import dis
import re
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import xxhash

from inherit_mas.core.hashing import digest, hash_text
from inherit_mas.tools.content import content_hash

MAX_VALUES = 1_000_000

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"))
_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")
_ENGINE = ("inherit_mas", "inherit_store")
_IMMUTABLE_TYPE = 1 << 8
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_FINDS_CODE_BY_NAME = {"__import__", "import_module", "exec_module", "run_module", "run_path", "reload"}
_FINDS_CODE_BY_NAME |= {"eval", "exec", "globals", "modules"}
_ONLY_SHOW = ("cli", "report", "testing")
"""The folders of the engine that decide no request."""


def code_version(function: object, package: str) -> str:
    """Hash a function with all the code and values that it could depend on.

    Installed libraries count by name and version, except `package`.
    """
    values = value_hash(function, package)  # first, because it loads what the function would import
    return digest([values, own_files(package)])


def run_version(*own: object) -> str:
    """A hash of the engine and the user's own functions, so that a study can tell when a run's code has changed."""
    try:
        return digest([_engine(), *map(value_hash, own)])
    except Exception:  # one holds what cannot be described, such as a connection
        return digest([_engine(), own_files()])


@cache
def _engine() -> str:
    root = Path(__file__).parents[1]
    files = (file for file in sorted(root.rglob("*.py")) if file.relative_to(root).parts[0] not in _ONLY_SHOW)
    return hash_text("".join(file.read_text("utf-8") for file in files))


def own_files(package: str = "") -> list[tuple[str, str]]:
    """The name and the hash of each source file of the user's that is loaded."""
    files = set()
    for name, module in sys.modules.copy().items():
        file = _scope(module).get("__file__")
        if isinstance(file, str) and _is_own(name, file, package) and (path := Path(file).absolute()).is_file():
            files.add((path.name, content_hash(path)))
    return sorted(files)


def value_hash(root: object, package: str = "") -> str:
    """Hash a value and all that it holds."""
    hashed, waiting = xxhash.xxh3_128(), [root]
    seen: dict[int, tuple[int, object]] = {}  # holds the objects, so that no id is used again
    for _ in range(MAX_VALUES):
        if not waiting:
            return hashed.hexdigest()
        value = waiting.pop()
        if value is None or type(value) in (str, int, float, bool):
            hashed.update(f"{value!r},".encode())
        elif type(value) is bytes:
            hashed.update(f"bytes {xxhash.xxh3_128_hexdigest(value)},".encode())
        elif id(value) in seen:
            hashed.update(f"seen {seen[id(value)][0]},".encode())
        else:
            if type(value) not in (tuple, frozenset):  # whether equal constants are one object is up to the compiler
                seen[id(value)] = len(seen), value
            parts = _parts(value, package)
            hashed.update(f"{type(value).__name__} of {len(parts)},".encode())
            waiting += parts
    raise ValueError(f"it holds more than {MAX_VALUES:,} values")


def _parts(value: Any, package: str) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    if type(value) in (dict, MappingProxyType):
        return [part for item in value.items() for part in item]
    match value:
        case CodeType():
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            return [value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, arguments]
        case FunctionType():
            bound = [[cell.cell_contents for cell in value.__closure__ or ()], value.__defaults__, value.__kwdefaults__]
            if not _is_own_scope(value.__globals__, package):  # a library's decorator may hold the user's function
                return [*_library(value.__module__), value.__qualname__, *bound]
            return [value.__code__, *bound, vars(value), *_named(value.__code__, value.__globals__, package)]
        case MethodType():
            return [value.__func__, value.__self__]
        case property():
            return [value.fget, value.fset]
        case staticmethod() | classmethod():
            return [value.__func__]
        case ModuleType():
            return _members(vars(value)) if _is_own_scope(vars(value), package) else _library(value.__name__)
        case type():
            if _is_library_class(value, package):
                return [*_library(value.__module__), value.__qualname__]
            return [value.__name__, value.__bases__, *_members(vars(value))]
    if isinstance(value, _LOCKS):
        return []
    # Any other object is what pickle would keep of it. For a connection or an open file, this raises.
    reduce: Any = copyreg.dispatch_table.get(type(value))
    state = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(state, str):  # kept by name, as a built-in or a cached function is
        return [type(value), state, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)]
    return [type(value), *state[:3], *(list(items or ()) for items in state[3:5])]


def _named(code: CodeType, scope: dict[str, Any], package: str) -> Iterator[Any]:
    """The globals that the code names, and the modules that it imports."""
    if dynamic := _FINDS_CODE_BY_NAME.intersection(code.co_names):
        raise ValueError(f"{code.co_name} uses {min(dynamic)}, so it could run any code")
    yield {name: scope[name] for name in code.co_names if name in scope}
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            top = step.argval.partition(".")[0]
            if level.argval or _is_own_import(top, package):
                yield __import__(step.argval, scope, None, names.argval or (), level.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _named(constant, scope, package)


def _members(namespace: Mapping[str, Any]) -> list[Any]:
    """Return the members of a module or a class, without Python's own bookkeeping."""
    return [
        (name, member)
        for name, member in sorted(namespace.items())
        if callable(member) or name == "__pydantic_fields__" or not name.startswith(("__", "_abc_"))
    ]


def _scope(module: object) -> dict[str, Any]:
    """Return a module's namespace, in such a way that a lazy module stays unloaded."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _library(module: str | None) -> list[Any]:
    top = sys.modules.get((module or "").partition(".")[0])
    return [module, str(_scope(top).get("__version__"))]


def _is_library_class(kind: type, package: str) -> bool:
    """Whether a class belongs to a library.

    One that was made by `exec` or by a factory may name a library's module, and not be in it.
    """
    if kind.__flags__ & _IMMUTABLE_TYPE:  # compiled
        return True
    scope = _scope(sys.modules.get(kind.__module__))
    return kind.__qualname__.partition(".")[0] in scope and not _is_own_scope(scope, package)


def _is_own_import(name: str, package: str) -> bool:
    if name in sys.modules:
        return _is_own_scope(_scope(sys.modules[name]), package)
    spec = find_spec(name)
    return spec is not None and _is_own(name, spec.origin if spec.has_location else None, package)


def _is_own_scope(scope: Mapping[str, Any], package: str) -> bool:
    return _is_own(scope.get("__name__") or "", scope.get("__file__"), package)


def _is_own(module: str, file: str | None, package: str) -> bool:
    top = module.partition(".")[0]
    if top in _ENGINE or (not file and top in sys.stdlib_module_names):
        return False
    return top == package or not file or not (file.startswith(_LIBRARY_FOLDERS) or _INSTALLED.search(file))
