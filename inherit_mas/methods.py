"""Methods by name: `inherit`, and a baseline for each file of `baselines/`."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from types import ModuleType

from inherit_mas import baselines
from inherit_mas.errors import InputError
from inherit_mas.evolution import loop
from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.settings import Settings

Method = Callable[[Arena], Awaitable[Candidate]]


def find_method(name: str) -> Method:
    method: Method = _module(name).solve
    return method


def for_method(settings: Settings) -> Settings:
    """With the method's own number of candidates, if it has one and none was asked for."""
    module = _module(settings.method)
    if settings.workflow and module is not loop:
        raise InputError(f"{settings.method} makes its own workflows: a given one needs the method inherit")
    if "candidates" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"candidates": getattr(module, "CANDIDATES", settings.candidates)})


def _module(name: str) -> ModuleType:
    modules = {"inherit": loop.__name__} | {
        file.name.replace("_", "-"): f"{baselines.__name__}.{file.name}"
        for file in pkgutil.iter_modules(baselines.__path__)
        if not file.name.startswith("_")
    }
    if name not in modules:
        raise InputError(f"there is no method {name!r}: choose from {', '.join(modules)}")
    return importlib.import_module(modules[name])
