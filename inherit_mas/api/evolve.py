"""Evolving a workflow for one task."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar, overload

from inherit_mas.api.blocking import wait_for
from inherit_mas.api.one_task import Attributes, Authenticate, OneTask, Procedure, Sandbox, Tools, Verdict, only_task
from inherit_mas.api.result import Result
from inherit_mas.app.apply import WinningPlan
from inherit_mas.app.job import Job
from inherit_mas.app.runner import Runner
from inherit_mas.core.errors import InheritError
from inherit_mas.core.settings import Settings, naming_keywords
from inherit_mas.core.task import identity
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.function_judge import Grade
from inherit_mas.report.lineage import task_lineage
from inherit_mas.report.summary import summarize
from inherit_store import Store

T = TypeVar("T")
Check = Callable[[T], Verdict | Awaitable[Verdict]] | None
Judge = Callable[[T], Grade | Awaitable[Grade]] | None
Where = str | os.PathLike[str] | Store | None


# fmt: off
@overload
def evolve(
    task: str, *, tools: Tools = (), output: None = None, check: Check[str] = None,
    judge: Judge[str] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, store: Where = None, **settings: Any,
) -> Result[str]: ...
@overload
def evolve(
    task: str, *, tools: Tools = (), output: type[T], check: Check[T] = None,
    judge: Judge[T] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, store: Where = None, **settings: Any,
) -> Result[T]: ...
def evolve(
    task: str, *, tools: Tools = (), output: Any = None, check: Check[Any] = None,
    judge: Judge[Any] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, store: Where = None, **settings: Any,
) -> Result[Any]:
    """Evolve a team of agents for one task, and return its best result. No write tool runs until `apply`.

    Args:
        task: What to do, in words.
        tools: Typed functions, or `Tool` objects.
        output: The type wanted, such as a pydantic model. The default is text.
        check: Returns what is wrong with an output, if anything. It may be async.
        judge: Scores an output from 0 to 1, perhaps with feedback, in place of a model. It may be async.
        sandbox: Returns a context manager that gives the write tools, bound to a private copy of their data.
        procedure: What the agents must follow. It is pruned to `attributes`.
        attributes: What is known beforehand about whom the task is for.
        authenticate: No agent starts unless this returns True.
        store: A path or an open `Store`. The default is INHERIT_MAS_STORE, else inherit.duckdb.
        **settings: Those of docs/settings.md, such as `model`, `candidates` and `budget_usd`.

    Returns:
        The winner and its lineage. A poor result does not raise, so test `valid`.

    Raises:
        InputError: An argument is wrong, or `check` or `judge` returned something that it may not.
        ProviderError: The provider refuses every call.
        Stopped: A budget or the retries ran out. Call again, and what was paid for is inherited.
        StoreError: The store cannot be used.

    Example:
        result = evolve("Name a prime above 100.", output=int, judge=lambda n: n in (101, 103, 107))
    """
    return wait_for(evolve_async(
        task, tools=tools, output=output, check=check, judge=judge, sandbox=sandbox, procedure=procedure,
        attributes=attributes, authenticate=authenticate, store=store, **settings,
    ))


@overload
async def evolve_async(
    task: str, *, tools: Tools = (), output: None = None, check: Check[str] = None,
    judge: Judge[str] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, store: Where = None, **settings: Any,
) -> Result[str]: ...
@overload
async def evolve_async(
    task: str, *, tools: Tools = (), output: type[T], check: Check[T] = None,
    judge: Judge[T] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, store: Where = None, **settings: Any,
) -> Result[T]: ...
async def evolve_async(
    task: str, *, tools: Tools = (), output: Any = None, check: Check[Any] = None,
    judge: Judge[Any] = None, sandbox: Sandbox | None = None, procedure: Procedure = None,
    attributes: Attributes = None, authenticate: Authenticate = None, store: Where = None, **settings: Any,
) -> Result[Any]:
    """`evolve`, on the caller's event loop. If it is cancelled, the calls in flight are saved first."""
    with naming_keywords():
        chosen = Settings.of(**settings, judge=None if judge is None else getattr(judge, "__name__", "a function"))
        environment = OneTask(only_task(task, procedure, attributes), tools, output, check, sandbox, authenticate)
        # On a thread, since it may fetch weights.
        job = await asyncio.to_thread(Job.of, environment, [environment.task], chosen, judge=judge)
        store = store or os.environ.get("INHERIT_MAS_STORE") or "inherit.duckdb"
        with nullcontext(store) if isinstance(store, Store) else Store(store, create=True) as opened:
            return await _carry_out(opened, job, environment)
# fmt: on


async def _carry_out(store: Store, job: Job, environment: OneTask) -> Result[Any]:
    winners = []

    async def method(context: TaskContext) -> Candidate:
        # The output itself is kept, because the user's type may not survive a trip through JSON.
        winners.append(await job.method(context))
        return winners[0]

    runner = Runner(store, replace(job, method=method))
    await _run_to_a_clean_stop(runner)
    task, run_id = environment.task, runner.run_id
    lineage = task_lineage(store, run_id, task.id)
    if runner.problem and not (runner.failed and winners and winners[0].output is None):  # that is a poor result
        raise InheritError(f"run {run_id} failed: {lineage['error']}") if runner.failed else runner.problem
    winner, tools, summary = winners[0], environment.tools(task), summarize(store, run_id)
    actions = getattr(winner.output, "actions", []) if any(tool.writes for tool in tools) else []
    return Result(
        run_id=run_id,
        output=environment.unwrapped(winner.output),
        valid=winner.valid,
        findings=list(winner.findings),
        workflow=winner.workflow,
        lineage=lineage["candidates"],
        ledger={f"{kind}_tokens": n for kind, n in summary["tokens"].items()} | {"spent_usd": summary["spent_usd"]},
        _plan=WinningPlan(run_id, task.id, identity(task), winner.id, winner.valid, list(actions)),
        _tools=tools,
        _store=store.path,
    )


async def _run_to_a_clean_stop(runner: Runner) -> None:
    running, cancelled = asyncio.create_task(runner.run()), None
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as error:
            cancelled = error
            runner.interrupt()
    running.result()
    if cancelled:
        raise cancelled
