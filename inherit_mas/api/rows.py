"""Rows that are given in Python, as an environment."""

from collections.abc import Sequence
from typing import Any

from inherit_mas.api.environment import Check, Docs, Roles, Sandbox, Tools, python_tasks
from inherit_mas.app.loader import require_usable
from inherit_mas.app.tasks.columns import ColumnChoice
from inherit_mas.app.tasks.metric import MetricFunction
from inherit_mas.app.tasks.reader import read_tasks
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError


# fmt: off
def environment_of(
    rows: Any, *, input: str | Sequence[str] | None = None, answer: str | None = None, id: str | None = None,
    metric: MetricFunction | None = None, output: Any = None, tools: Tools = (), check: Check[Any] = None,
    sandbox: Sandbox | None = None, brief: str | None = None, roles: Roles = None, docs: Docs = None,
) -> Environment:
    """The environment for the arguments of `evolve_many`. It is a `Tasks`, unless `rows` is an environment already."""
    own = {
        "metric": metric, "output": output, "check": check, "sandbox": sandbox, "brief": brief, "roles": roles,
        "docs": docs,
    }
    # fmt: on
    if isinstance(rows, Environment):
        given = own | {"input": input, "answer": answer, "id": id, "tools": tools or None}
        if extra := [name for name, value in given.items() if value is not None]:
            raise InputError(f"an Environment brings its own tasks, tools and scores: leave out {extra[0]}=")
        return require_usable(rows, type(rows).__name__)
    inputs: list[Any] = [] if input is None else list(input) if isinstance(input, list | tuple) else [input]
    if not all(isinstance(name, str) for name in [*inputs, answer or "", id or ""]):
        raise InputError('input, answer and id are names of columns, as in input=["subject", "body"], answer="label"')
    return python_tasks(read_tasks(rows, ColumnChoice(inputs, answer, id, spelling="{}=")), tools, **own)
