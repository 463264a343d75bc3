"""Evolving a workflow for each of many rows, in one run."""

import asyncio
from collections.abc import Sequence
from typing import Any

from inherit_mas.api.arguments import Check, Column, Judge, Metric, Where, environment_of, opened, settings_with
from inherit_mas.api.batch import Batch
from inherit_mas.api.result import ledger_of, results_of
from inherit_mas.api.waiting import carry_out, wait_for
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.loader import select_tasks
from inherit_mas.app.runs import evolution_run
from inherit_mas.app.tasks.environment import Docs, Roles, Sandbox, Tasks, Tools
from inherit_mas.core.errors import Stopped
from inherit_mas.core.settings import naming_keywords
from inherit_mas.report.summary import summarize


# fmt: off
def evolve_many(
    rows: Any, *, input: Column | Sequence[Column] = None, answer: Column = None, id: Column = None,
    encoding: str | None = None, sheet: str | None = None, quotes: str | None = None,
    metric: Metric = None, output: Any = None, tools: Tools = (), check: Check[Any] = None,
    judge: Judge[Any] = None, sandbox: Sandbox | None = None, brief: str | None = None, roles: Roles = None,
    docs: Docs = None, store: Where = None, progress: bool = True, **settings: Any,
) -> Batch[Any]:
    """Evolve a team for each row, in one run with one budget. The arguments not listed here are those of `evolve`.

    Args:
        rows: The tasks, as a list of texts or dicts, a data frame, a file's path or an `Environment`.
        input: The column or columns that agents are shown. The default is the column with a usual name, such as
            `task` or `question`. If the rows have no header, their columns are numbered from 1.
        answer: The column of right answers, which no model sees. The default is the column with a usual name, such
            as `answer` or `label`.
        id: The column of ids. The default is `id`, else a hash of the input.
        encoding: The file's encoding if it is not UTF-8, such as `"cp1252"`.
        sheet: The sheet of a workbook, or the key of a JSON file, that holds the rows.
        quotes: The quotation marks around the cells of a CSV or TSV file: `"double"`, `"single"` or `"none"`.
        metric: How outputs are scored: `"em"`, `"f1"`, `"macro_f1"`, `"graded"`, or a function that takes an output
            and its whole row and returns a score from 0 to 1. The function may be async, and may return a dict with
            a score for each field.
        progress: Whether to print the chosen columns and the run's progress on stderr.

    Returns:
        A `Result` for each row that has an input, in order. A row that failed does not raise, so test its `valid`.
        With `shard`, only the rows of that shard.

    Raises:
        InputError: An argument or a row is wrong, or the metric raised or returned something that it may not.
        ProviderError: The provider refuses every call.
        Stopped: A budget or the retries ran out. Its `batch` has the results so far. If you call again, the calls
            that were paid for are reused.
        StoreError: The store cannot be used.

    Example:
        batch = evolve_many("tickets.csv", input=["subject", "body"], answer="queue", budget_usd=2)
    """
    return wait_for(evolve_many_async(
        rows, input=input, answer=answer, id=id, encoding=encoding, sheet=sheet, quotes=quotes, metric=metric,
        output=output, tools=tools, check=check, judge=judge, sandbox=sandbox, brief=brief, roles=roles, docs=docs,
        store=store, progress=progress, **settings,
    ))


async def evolve_many_async(
    rows: Any, *, input: Column | Sequence[Column] = None, answer: Column = None, id: Column = None,
    encoding: str | None = None, sheet: str | None = None, quotes: str | None = None,
    metric: Metric = None, output: Any = None, tools: Tools = (), check: Check[Any] = None,
    judge: Judge[Any] = None, sandbox: Sandbox | None = None, brief: str | None = None, roles: Roles = None,
    docs: Docs = None, store: Where = None, progress: bool = True, **settings: Any,
) -> Batch[Any]:
    """The async form of `evolve_many`. If it is cancelled, the calls in flight are saved first."""
    with naming_keywords():
        chosen = settings_with(judge, settings)
        environment = environment_of(
            rows, chosen.team, input=input, answer=answer, id=id, encoding=encoding, sheet=sheet, quotes=quotes,
            metric=metric, output=output, tools=tools, check=check, sandbox=sandbox, brief=brief, roles=roles,
            docs=docs,
        )
        tasks = select_tasks(environment, None)
        # On a thread, since it may fetch weights.
        job = await asyncio.to_thread(Job.of, environment, tasks, chosen, judge=judge, method=settings.get("method"))
        with opened(store) as held:
            await carry_out(run := evolution_run(held, job, keep_winners=True), progress=progress)
            return batch_of(run)
# fmt: on


def batch_of(run: EvolutionRun) -> Batch[Any]:
    """Collect a run's results. If a task is unfinished, raise the error that ended the run instead."""
    job = run.job
    problem = run.problem if run.finished < len(job.tasks) else None
    if problem and not isinstance(problem, Stopped):
        raise problem
    summary = summarize(run.store, run.run_id)
    given = job.environment.table.rows if isinstance(job.environment, Tasks) else {}
    batch = Batch(
        run_id=run.run_id,
        metrics=summary["metrics"],
        ledger=ledger_of(summary),
        _results=results_of(run),
        _rows=[given.get(task.id) or {"task": task.text} for task in job.tasks],
    )
    if isinstance(problem, Stopped):
        problem.batch = batch
        raise problem
    return batch
