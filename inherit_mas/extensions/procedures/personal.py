"""Pruning a task's procedure and tools to those that can still apply, given the customer's attributes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.errors import InputError, prefixed
from inherit_mas.core.hashing import canonical
from inherit_mas.core.logs import log
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import choice, record, string
from inherit_mas.core.task import Task
from inherit_mas.core.text import sections
from inherit_mas.core.tool import Tool
from inherit_mas.extensions.procedures.reading import read_procedure
from inherit_mas.models.types import ModelFailure
from inherit_mas.runtime.ask import Ask

PROMPT = Prompt(
    "prune_procedure",
    "Asks for a prose procedure to be cut to one customer.",
    """\
Rewrite a procedure for the one customer whose attributes are given. Do not carry it out.
Put in the values that are known. Where an attribute decides a branch, keep that branch alone, and leave out \
whatever can then no longer be reached. Leave out look-ups of what the attributes already say.
Keep every branch that turns on an attribute that is not given, on the customer's answer or on a tool's result: \
never guess at one.
Then join neighbouring steps that call no tool, renumber, and correct any reference to a step.
`tools` are all those that the new procedure may still need.""",
)

MAX_LOCAL_CHARS = 1500
MAX_CHARS = 1_000_000


class _Pruned(BaseModel):
    procedure: str
    tools: list[str] = []


def as_written(task: Task) -> Task:
    """The task with all of its procedure in its text, and none of its attributes."""
    procedure = task.procedure or ""
    return _following(task, procedure if isinstance(procedure, str) else str(read_procedure(procedure)))


async def personalised(ask: Ask, task: Task, tools: Sequence[Tool]) -> tuple[Task, Sequence[Tool]]:
    if isinstance(task.procedure, Mapping):
        whole = read_procedure(task.procedure)
        pruned = whole.pruned(task.attributes)
        gone = set(whole.tools) - set(pruned.tools)
        return _following(task, str(pruned)), [tool for tool in tools if tool.name not in gone]
    if task.procedure and task.attributes:
        try:
            return await _by_model(ask, task, task.procedure, tools)
        except ModelFailure as failure:
            log().warning("the procedure could not be pruned, so all of it is used", task=task.id, why=str(failure))
    return _following(task, task.procedure or "", task.attributes), tools


async def _by_model(ask: Ask, task: Task, prose: str, tools: Sequence[Tool]) -> tuple[Task, Sequence[Tool]]:
    """Have a model prune a prose procedure. It is not shown the task, so equal attributes share one call."""
    names = [tool.name for tool in tools]

    def read(reply: dict[str, Any]) -> _Pruned:
        pruned = _Pruned.model_validate(reply)
        if not pruned.procedure.strip():
            raise ValueError("procedure: it is empty")
        if unknown := [name for name in pruned.tools if name not in names]:
            raise ValueError(f"tools: there is no tool {unknown[0]!r}")
        return pruned

    case = sections(
        procedure=prose,
        tools="\n".join(f"{tool.name}: {tool.summary}" for tool in tools),
        attributes=canonical(task.attributes),
    )
    listed = {"tools": {"type": "array", "items": choice(names)}} if names else {}
    pruned = await ask(PROMPT(), case, record(procedure=string(min(len(prose), MAX_LOCAL_CHARS)), **listed), read)
    # A tool that the new text names stays, even if the model forgot to list it.
    kept = [t for t in tools if t.name in pruned.tools or re.search(rf"\b{re.escape(t.name)}\b", pruned.procedure)]
    return _following(task, pruned.procedure.strip()), kept


def _following(task: Task, procedure: str, attributes: Mapping[str, Any] | None = None) -> Task:
    more = sections(procedure_to_follow=procedure, attributes=canonical(attributes) if attributes else "")
    return replace(task, text=f"{task.text}\n\n{more}") if more else task


def vet(task: Task, tools: Sequence[Tool]) -> None:
    """Raise InputError for a procedure or attributes that could not be used."""
    with prefixed(f"task {task.id}"):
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
            for name in read_procedure(task.procedure).pruned(task.attributes).tools:
                if name not in names:
                    raise InputError(f"its procedure calls {name}, but the tools are: {', '.join(names) or 'none'}")
