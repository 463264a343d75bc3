"""The user's own code, named on the command line as `module:name` or `path/file.py:name`."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.hashing import hash_text

_PLUMBING = (f"{Path(__file__).parent.parent}/", "<frozen ", importlib.__file__)


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turn whatever the user's code raises into an `InputError` of one line, with the place in that code."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_PLUMBING)]
        frames = [frame for frame in frames if frame.filename != contextmanager.__code__.co_filename]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        why = " ".join((explain(error) if isinstance(error, Exception) else str(error)).split())
        raise InputError(f"{what}: {type(error).__name__}: {why}{place}") from error


def find(reference: str) -> Any:
    """Import the object that a reference names. Raises `InputError`."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"{reference!r} must have the form module:name or path/file.py:name")
    with blaming(f"cannot import {where}"):
        module = _from_file(Path(where).expanduser().resolve()) if where.endswith(".py") else _by_name(where)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{getattr(module, '__file__', None) or where} has no {name!r}") from None


def _by_name(name: str) -> ModuleType:
    _search_first(Path.cwd())
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    name = f"_own_{hash_text(str(path))[:8]}"  # its own name may be a library's too
    if name in sys.modules:
        return sys.modules[name]
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    _search_first(path.parent)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
