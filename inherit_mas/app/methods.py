"""Methods by name: `inherit`, a baseline for each file of `methods/`, and the designer's `collect`."""

import importlib
import pkgutil
from types import ModuleType

from inherit_mas import methods
from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import Settings
from inherit_mas.evolution import loop
from inherit_mas.evolution.context import Method


def find_method(name: str) -> Method:
    method: Method = _module(name).solve
    return method


def for_method(settings: Settings) -> Settings:
    """The settings, checked against their method, and with its own number of candidates if none was asked for."""
    module = _module(settings.method)
    for name in ("workflow", "designer", "examples", "review"):
        if getattr(settings, name) and module is not loop:
            raise InputError(f"{settings.method} makes its own workflows: --{name} needs the method inherit")
    if settings.workflow and settings.designer:
        raise InputError("--workflow and --designer both give the first workflow: choose one")
    if "candidates" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"candidates": getattr(module, "CANDIDATES", settings.candidates)})


def _module(name: str) -> ModuleType:
    if name == "collect":  # serves `designer train --collect`, and is not offered as a way to solve tasks
        return importlib.import_module("inherit_mas.extensions.designer.collect")
    modules = {"inherit": loop.__name__} | {
        file.name.replace("_", "-"): f"{methods.__name__}.{file.name}"
        for file in pkgutil.iter_modules(methods.__path__)
        if not file.name.startswith("_") and not file.ispkg
    }
    if name not in modules:
        raise InputError(f"there is no method {name!r}: choose from {', '.join(modules)}")
    return importlib.import_module(modules[name])
