"""What comes before a method: personalisation and authentication, side by side."""

import asyncio
from collections.abc import Awaitable, Sequence

from inherit_mas.environments.base import Task
from inherit_mas.errors import InheritError
from inherit_mas.evolution.arena import Arena, Method
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.procedures.personal import as_written, personalised
from inherit_mas.runtime.kit import Kit
from inherit_mas.tools.tool import Tool, call


async def admitted(arena: Arena, method: Method) -> Candidate:
    """The result of `method`, which starts only if the environment authenticates the task."""
    kit, environment = arena.kit, arena.kit.environment
    if not (admission := await admit(arena, kit.task, kit.tools, call(environment.authenticate, kit.task))):
        raise InheritError("authentication did not pass, so no agent was started")
    arena.kit = Kit(environment, *admission)
    return await method(arena)


async def admit(
    arena: Arena, task: Task, tools: Sequence[Tool], authentication: Awaitable[bool], *, personalise: bool = True
) -> tuple[Task, Sequence[Tool]] | None:
    """The task with its procedure in its text, and the tools that this needs. None unless authentication passes."""

    async def prepare() -> tuple[Task, Sequence[Tool]]:
        return await personalised(arena.ask_meta, task, tools) if personalise else (as_written(task), tools)

    # Neither is cancelled for the other: a call in flight is paid for, so it should be saved.
    passed, prepared = await asyncio.gather(authentication, prepare(), return_exceptions=True)
    if isinstance(passed, BaseException):
        raise passed
    if isinstance(prepared, BaseException):
        raise prepared
    return prepared if passed is True else None
