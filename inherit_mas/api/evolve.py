"""Evolving a workflow for one task."""

import asyncio
from collections.abc import Mapping
from typing import Any, TypeVar, overload

from inherit_mas.api.arguments import Authenticate, Check, Judge, Where, opened, settings_with
from inherit_mas.api.result import Result, results_of
from inherit_mas.api.waiting import carry_out, wait_for
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.runs import evolution_run
from inherit_mas.app.tasks.environment import Docs, Roles, Sandbox, Tools, own_tasks
from inherit_mas.app.tasks.reader import ONLY_TASK, TaskTable
from inherit_mas.core.errors import InheritError, InputError
from inherit_mas.core.settings import naming_keywords
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text

T = TypeVar("T")
Procedure = str | Mapping[str, Any] | None
Attributes = Mapping[str, Any] | None


# fmt: off
@overload
def evolve(
    task: str, *, tools: Tools = (), output: None = None, check: Check[str] = None,
    judge: Judge[str] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, **settings: Any,
) -> Result[str]: ...
@overload
def evolve(
    task: str, *, tools: Tools = (), output: type[T], check: Check[T] = None,
    judge: Judge[T] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, **settings: Any,
) -> Result[T]: ...
def evolve(
    task: str, *, tools: Tools = (), output: Any = None, check: Check[Any] = None,
    judge: Judge[Any] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, **settings: Any,
) -> Result[Any]:
    """Evolve a team of agents for one task, and return its best result.

    Write tools are not called here. The writes come back as a plan, which `Result.apply` carries out.

    Args:
        task: What to do, in words.
        tools: What the agents may call: functions with type hints, or `Tool` objects.
        output: The type that the output must have, such as a pydantic model. The default is text.
        check: A function that takes an output and returns what is wrong with it, or None. It may be async.
        judge: A function that scores an output from 0 to 1, perhaps with feedback. It replaces the model that would
            score it, and may be async.
        sandbox: A function that lets plans be tried out safely. It returns a context manager that gives the write
            tools, bound to a private copy of their data.
        procedure: The steps that the agents must follow. Branches that `attributes` rule out are removed first.
        attributes: What is known beforehand about the person whom the task is for, such as `{"tier": "gold"}`.
        authenticate: A function without arguments. No agent starts unless it returns True.
        brief: What every agent is told about this kind of task.
        roles: The roles that agents may have, each given as a `Role` or by its name.
        docs: A folder of documents to search and cite.
        store: Where calls and results are kept: a path, ":memory:" or an open `Store`. The default is
            INHERIT_MAS_STORE, else inherit.duckdb.
        **settings: Any setting in docs/settings.md, such as `model`, `candidates` and `budget_usd`.

    Returns:
        The best output, with every attempt that was made. A poor output raises no error, so test `valid`.

    Raises:
        InputError: An argument is wrong, or `check` or `judge` returned something that it may not.
        ProviderError: The provider refuses every call.
        Stopped: A budget or the retries ran out. If you call again, the calls that were paid for are reused.
        StoreError: The store cannot be used.

    Example:
        result = evolve("Name a prime above 100.", output=int, judge=lambda n: n in (101, 103, 107))
    """
    return wait_for(evolve_async(
        task, tools=tools, output=output, check=check, judge=judge, sandbox=sandbox, procedure=procedure,
        attributes=attributes, authenticate=authenticate, brief=brief, roles=roles, docs=docs, store=store,
        **settings,
    ))


@overload
async def evolve_async(
    task: str, *, tools: Tools = (), output: None = None, check: Check[str] = None,
    judge: Judge[str] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, **settings: Any,
) -> Result[str]: ...
@overload
async def evolve_async(
    task: str, *, tools: Tools = (), output: type[T], check: Check[T] = None,
    judge: Judge[T] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, **settings: Any,
) -> Result[T]: ...
async def evolve_async(
    task: str, *, tools: Tools = (), output: Any = None, check: Check[Any] = None,
    judge: Judge[Any] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, **settings: Any,
) -> Result[Any]:
    """The async form of `evolve`. If it is cancelled, the calls in flight are saved first."""
    with naming_keywords():
        chosen = settings_with(judge, settings)
        if not isinstance(task, str) or not task.strip():
            raise InputError("the task must be text, and not empty; for rows, there is evolve_many")
        if chosen.shard:
            raise InputError("one task cannot be split by --shard; for rows, there is evolve_many")
        only = Task(ONLY_TASK, as_text(task).strip(), procedure=procedure, attributes=attributes or {})
        gate = (lambda _: authenticate()) if callable(authenticate) else authenticate
        environment = own_tasks(
            TaskTable([only]), tools, output=output, check=check, sandbox=sandbox, authenticate=gate, brief=brief,
            roles=roles, docs=docs,
        )
        # On a thread, since it may fetch weights.
        job = await asyncio.to_thread(Job.of, environment, [only], chosen, judge=judge, method=settings.get("method"))
        with opened(store) as held:
            await carry_out(run := evolution_run(held, job, keep_winners=True))
            return _only_result(run)
# fmt: on


def _only_result(run: EvolutionRun) -> Result[Any]:
    if run.problem and not run.failed:
        raise run.problem
    [result] = results_of(run)
    if not result.workflow.nodes:  # a winner without an output is only a poor result
        raise InheritError(f"run {run.run_id} failed: {result.findings[0].message}")
    return result
