"""Methods by name: `inherit`, a baseline for each file of `methods/`, the designer's `collect`, or the user's own."""

import importlib
import inspect
import pkgutil
from types import ModuleType

from inherit_mas import methods
from inherit_mas.app.own_code import find
from inherit_mas.core.errors import InputError, Misuse
from inherit_mas.core.grades import require_callable
from inherit_mas.core.settings import Settings
from inherit_mas.evolution import loop
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import Method, TaskContext


def find_method(name: str) -> Method:
    method: Method = own_method(find(name), name) if is_own(name) else _module(name).solve
    return method


def is_own(name: str) -> bool:
    return ":" in name


def own_method(solve: Method, name: str) -> Method:
    """Wrap the user's method, and check that it is async and returns a candidate that it has run."""
    why = f"the method {name} must be an `async def` of one argument, the task's context"
    if not inspect.iscoroutinefunction(solve):
        raise InputError(why)
    require_callable(solve, why, None)

    async def method(context: TaskContext) -> Candidate:
        winner = await solve(context)
        if not any(winner is candidate and candidate.completed for candidate in context.candidates):
            raise Misuse(f"the method {name} must return a candidate that it has run, such as best(context.candidates)")
        return winner

    return method


def for_method(settings: Settings) -> Settings:
    """Check the settings against their method, and use its own number of candidates if none was asked for."""
    module = loop if is_own(settings.method) else _module(settings.method)
    for name in ("workflow", "designer", "examples", "review"):
        if getattr(settings, name) and module is not loop:
            raise InputError(f"{settings.method} makes its own workflows: --{name} needs the method inherit")
    if settings.workflow and settings.designer:
        raise InputError("--workflow and --designer both give the first workflow: choose one")
    if "candidates" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"candidates": getattr(module, "CANDIDATES", settings.candidates)})


def built_in_methods() -> dict[str, str]:
    """Map the name of each built-in method to its module."""
    return {"inherit": loop.__name__} | {
        file.name.replace("_", "-"): f"{methods.__name__}.{file.name}"
        for file in pkgutil.iter_modules(methods.__path__)
        if not file.name.startswith("_")
    }


def _module(name: str) -> ModuleType:
    if name == "collect":  # serves `designer train --collect`, and is not offered as a way to solve tasks
        return importlib.import_module("inherit_mas.extensions.designer.collect")
    if name not in (modules := built_in_methods()):
        raise InputError(f"there is no method {name!r}: choose from {', '.join(modules)}, or write MODULE:NAME")
    return importlib.import_module(modules[name])
