"""A task's procedure and attributes, checked before a token is spent."""

from collections.abc import Mapping, Sequence

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import canonical
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool
from inherit_mas.extensions.procedures.structured import Procedure

MAX_CHARS = 1_000_000


def vet(task: Task, tools: Sequence[Tool]) -> None:
    try:
        _vet(task, tools)
    except InputError as error:
        raise InputError(f"task {task.id}: {error}") from None


def _vet(task: Task, tools: Sequence[Tool]) -> None:
    if not isinstance(task.procedure, str | Mapping | None):
        raise InputError(f"a procedure is text or a dict, not {type(task.procedure).__name__}")
    if not isinstance(task.attributes, Mapping):
        raise InputError(f"attributes are a dict, not {type(task.attributes).__name__}")
    try:
        size = len(canonical([task.procedure, task.attributes]))
    except (TypeError, RecursionError) as error:
        raise InputError(f"a procedure and attributes must be JSON data ({error})") from None
    if size > MAX_CHARS:
        raise InputError(f"a procedure and attributes have at most {MAX_CHARS:,} characters")
    if isinstance(task.procedure, Mapping):
        names = [tool.name for tool in tools]
        for name in Procedure.read(task.procedure).pruned(task.attributes).tools:
            if name not in names:
                raise InputError(f"its procedure calls {name}, but the tools are: {', '.join(names) or 'none'}")
