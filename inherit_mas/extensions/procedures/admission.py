"""What comes before a method: personalisation and authentication, side by side."""

import asyncio
from collections.abc import Awaitable, Sequence

from inherit_mas.core.errors import InheritError
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool, call
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import Method, TaskContext
from inherit_mas.evolution.staged import Staged
from inherit_mas.extensions.procedures.personal import as_written, personalised
from inherit_mas.runtime.spec import TaskSpec


async def admitted(context: TaskContext, method: Method) -> Candidate:
    """The result of `method`, which starts only if the environment authenticates the task."""
    spec, environment = context.spec, context.spec.environment
    authentication = call(environment.authenticate, spec.task)
    if isinstance(environment, Staged):  # it prepares its tasks itself
        if await authentication is True:
            return await environment.stage(context, method)
    elif admission := await admit(context, spec.task, spec.tools, authentication):
        context.spec = TaskSpec(environment, *admission)
        return await method(context)
    raise InheritError("authentication did not pass, so no agent was started")


async def admit(
    context: TaskContext,
    task: Task,
    tools: Sequence[Tool],
    authentication: Awaitable[bool],
    *,
    personalise: bool = True,
) -> tuple[Task, Sequence[Tool]] | None:
    """The task with its procedure in its text, and the tools that this needs. None unless authentication passes."""

    async def prepare() -> tuple[Task, Sequence[Tool]]:
        return await personalised(context.ask_meta, task, tools) if personalise else (as_written(task), tools)

    # Neither is cancelled for the other: a call in flight is paid for, so it should be saved.
    passed, prepared = await asyncio.gather(authentication, prepare(), return_exceptions=True)
    if isinstance(passed, BaseException):
        raise passed
    if isinstance(prepared, BaseException):
        raise prepared
    return prepared if passed is True else None
