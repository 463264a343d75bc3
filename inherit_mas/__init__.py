"""Evolve a team of LLM agents while it solves a task, and never pay twice for a request.

The names here are the public API. Each is imported at its first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inherit_mas.api.batch import Batch
    from inherit_mas.api.evolve import evolve, evolve_async
    from inherit_mas.api.evolve_many import evolve_many, evolve_many_async
    from inherit_mas.api.optimize import Optimized, optimize, optimize_async
    from inherit_mas.api.result import Result
    from inherit_mas.api.team import Reply, Team
    from inherit_mas.core.environment import Environment, Finding
    from inherit_mas.core.errors import (
        Abstained,
        CheckFailed,
        GateFailed,
        InheritError,
        InputError,
        ProviderError,
        Refusal,
        Stopped,
    )
    from inherit_mas.core.function import tool
    from inherit_mas.core.task import Task
    from inherit_mas.core.tool import Observation, Tool
    from inherit_mas.core.workflow.graph import Node, Workflow
    from inherit_mas.core.workflow.roles import Role
    from inherit_mas.tools.mcp import mcp_tools
    from inherit_store import QueryError, Store, StoreError, StoreFull

__all__ = [
    "Abstained",
    "Batch",
    "CheckFailed",
    "Environment",
    "Finding",
    "GateFailed",
    "InheritError",
    "InputError",
    "Node",
    "Observation",
    "Optimized",
    "ProviderError",
    "QueryError",
    "Refusal",
    "Reply",
    "Result",
    "Role",
    "Stopped",
    "Store",
    "StoreError",
    "StoreFull",
    "Task",
    "Team",
    "Tool",
    "Workflow",
    "evolve",
    "evolve_async",
    "evolve_many",
    "evolve_many_async",
    "mcp_tools",
    "optimize",
    "optimize_async",
    "tool",
]

_HOMES = {
    "inherit_mas.api.batch": ("Batch",),
    "inherit_mas.api.evolve": ("evolve", "evolve_async"),
    "inherit_mas.api.evolve_many": ("evolve_many", "evolve_many_async"),
    "inherit_mas.api.optimize": ("Optimized", "optimize", "optimize_async"),
    "inherit_mas.api.team": ("Reply", "Team"),
    "inherit_mas.api.result": ("Result",),
    "inherit_mas.core.environment": ("Environment", "Finding"),
    "inherit_mas.core.task": ("Task",),
    "inherit_mas.core.errors": (
        "Abstained",
        "CheckFailed",
        "GateFailed",
        "InheritError",
        "InputError",
        "ProviderError",
        "Refusal",
        "Stopped",
    ),
    "inherit_mas.core.function": ("tool",),
    "inherit_mas.tools.mcp": ("mcp_tools",),
    "inherit_mas.core.tool": ("Observation", "Tool"),
    "inherit_mas.core.workflow.graph": ("Node", "Workflow"),
    "inherit_mas.core.workflow.roles": ("Role",),
    "inherit_store": ("QueryError", "Store", "StoreError", "StoreFull"),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
