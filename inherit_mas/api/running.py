"""Carrying out a job for a caller in Python, and gathering what came of each task."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from inherit_mas.api.result import Result
from inherit_mas.app.apply import WinningPlan
from inherit_mas.app.job import Job
from inherit_mas.app.run import Run
from inherit_mas.app.runner import Runner
from inherit_mas.core.environment import Finding
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task, identity
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import TaskContext
from inherit_mas.report.lineage import task_lineages
from inherit_store import Store
from inherit_store.store import EVERY_ROW, in_memory

Where = str | os.PathLike[str] | Store | None

_LEDGERS = """
SELECT task_id, {
    'spent_tokens': sum(if(inherited, 0, prompt_tokens + completion_tokens)),
    'inherited_tokens': sum(if(inherited, prompt_tokens + completion_tokens, 0)),
    'spent_usd': if(bool_or(NOT inherited AND cost_usd IS NULL), NULL, sum(if(inherited, 0, cost_usd)))}
FROM calls WHERE run_id = ? GROUP BY task_id
"""


def settings_with(judge: object, settings: dict[str, Any]) -> Settings:
    """The checked settings, in which a judge or a method that is a function is known by its name."""
    if callable(method := settings.get("method")):
        settings = settings | {"method": f"{method.__module__}:{getattr(method, '__name__', 'a function')}"}
    return Settings.of(**settings, judge=None if judge is None else getattr(judge, "__name__", "a function"))


def ledger_of(summary: dict[str, Any]) -> dict[str, Any]:
    """A run's totals, under the names that a task's `ledger` has."""
    return {f"{kind}_tokens": n for kind, n in summary["tokens"].items()} | {"spent_usd": summary["spent_usd"]}


@contextmanager
def opened(store: Where) -> Iterator[Store]:
    """The store that a `store=` argument names. A file that was opened here is let go at the end."""
    if isinstance(store, Store):
        yield store
    elif in_memory(made := Store(store or os.environ.get("INHERIT_MAS_STORE") or "inherit.duckdb", create=True)):
        yield made  # it lasts as long as a result with a plan to apply holds it
    else:
        with made:
            yield made


async def run_to_a_clean_stop(runner: Run) -> None:
    """If this is cancelled, the calls in flight are saved first."""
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


@dataclass(frozen=True)
class _Winner:
    """What a result needs of a task's best candidate. The rest of it, and its ancestors, can then be freed."""

    id: str
    output: BaseModel | None
    valid: bool
    findings: list[Finding]
    workflow: Workflow


class Evolution:
    """A run whose winners are kept as they are, because a user's type may not survive a trip through JSON."""

    def __init__(self, store: Store, job: Job) -> None:
        self.winners: dict[str, _Winner] = {}

        async def method(context: TaskContext) -> Candidate:
            best = await job.method(context)
            self.winners[context.task.id] = _Winner(best.id, best.output, best.valid, [*best.findings], best.workflow)
            return best

        self.runner = Runner(store, replace(job, method=method))

    def results(self) -> list[Result[Any]]:
        """One for each task, in order, however far it got."""
        store, run_id, tasks = self.runner.store, self.runner.run_id, self.runner.job.tasks
        ledgers = store.sql(_LEDGERS, [run_id], max_rows=EVERY_ROW).pairs()
        lineages = task_lineages(store, run_id, [task.id for task in tasks])
        return [self._result(task, row, ledgers.get(task.id)) for task, row in zip(tasks, lineages, strict=True)]

    def _result(self, task: Task, row: dict[str, Any], ledger: dict[str, Any] | None) -> Result[Any]:
        store, run_id, environment = self.runner.store, self.runner.run_id, self.runner.job.environment
        if not (winner := row["candidate_id"] and self.winners.get(task.id)):
            why = Finding("error", row["error"] or "the run stopped before this task was finished")
            winner = _Winner("", None, False, [why], Workflow(nodes=()))
        tools = environment.tools(task)
        actions = list(getattr(winner.output, "actions", [])) if any(tool.writes for tool in tools) else []
        return Result(
            run_id=run_id,
            task_id=task.id,
            output=None if winner.output is None else environment.unwrapped(winner.output),
            valid=winner.valid,
            findings=winner.findings,
            workflow=winner.workflow,
            metrics=row["metrics"],
            lineage=row["candidates"],
            ledger=ledger or {"spent_tokens": 0, "inherited_tokens": 0, "spent_usd": 0.0},
            _plan=WinningPlan(run_id, task.id, identity(task), winner.id, winner.valid, actions),
            _tools=tools,
            _store=store.path if not in_memory(store) else store if actions else None,
        )
