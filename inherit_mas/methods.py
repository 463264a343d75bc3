"""Methods by name: `inherit`, and a baseline for each file of `baselines/`."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable

from inherit_mas import baselines
from inherit_mas.errors import InputError
from inherit_mas.evolution import loop
from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate

Method = Callable[[Arena], Awaitable[Candidate]]


def find_method(name: str) -> Method:
    modules = {"inherit": loop.__name__} | {
        file.name.replace("_", "-"): f"{baselines.__name__}.{file.name}"
        for file in pkgutil.iter_modules(baselines.__path__)
        if not file.name.startswith("_")
    }
    if name not in modules:
        raise InputError(f"there is no method {name!r}: choose from {', '.join(modules)}")
    method: Method = importlib.import_module(modules[name]).solve
    return method
