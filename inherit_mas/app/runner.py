"""Carrying out a job: many tasks at once, each saved as it goes, stoppable and resumable."""

import asyncio
import json
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from inherit_mas.app.cluster import sending
from inherit_mas.app.first_workflow import FirstWorkflows
from inherit_mas.app.job import Job
from inherit_mas.core.errors import InheritError, InputError, Misuse, ProviderError, Stopped, explain
from inherit_mas.core.events import RunEvent, TaskEvent
from inherit_mas.core.grades import gold_of, graded
from inherit_mas.core.hashing import digest
from inherit_mas.core.logs import log
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text
from inherit_mas.evolution.context import PROMPTS, TaskContext
from inherit_mas.evolution.records import candidate_row
from inherit_mas.extensions.procedures import admitted
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import Ledger
from inherit_mas.runtime.limits import Limits
from inherit_mas.runtime.sender import Sender
from inherit_mas.runtime.spec import TaskSpec
from inherit_store import Store, StoreError, tables
from inherit_store.journal import Journal
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW

GRACE_SECONDS = 5.0
"""How long an interrupt waits for the calls in flight, which are paid for either way."""


class Runner:
    """Carries out one run of a job.

    To resume is to do the unfinished tasks from their start: the gateway replays what is already booked.
    """

    def __init__(self, store: Store, job: Job, run_id: str | None = None) -> None:
        """With `run_id`, that run goes on."""
        self.store, self.job = store, job
        self.run_id = run_id or secrets.token_hex(6)
        self.finished = self.failed = 0
        self.restarted = 0
        """Unfinished tasks whose candidates were set aside, because other prompts made them."""
        self.problem: Exception | None = None
        """Why the run did not complete, if it did not."""
        self._journal = Journal(store)
        self.ledger = Ledger(self._journal, self.run_id)
        settings, capabilities = job.settings, Capabilities(store, self._journal)
        self._source = FirstWorkflows(store, job)
        self._limits = Limits(self.ledger, job.concurrency, settings.budget_tokens, settings.budget_usd)
        self._sender = sender = Sender(settings, self.ledger, self._limits, capabilities)
        self._gateway = Gateway(settings, job.models, self.ledger, sender, capabilities, resuming=run_id is not None)
        self._copies = _copies(job.tasks)
        self._connecting: asyncio.Timeout | None = None
        self._lanes: list[asyncio.Task[None]] = []

    async def run(self) -> None:
        with Records(self.store).claim(self.run_id, f"run {self.run_id} is still going in another process"):
            async with AsyncExitStack() as stack, self._journal:
                await self._connect(stack)
                run, todo = await (self._reopen() if self._gateway.resuming else self._open())
                self._announce(run)
                # More tasks than slots, so that no slot idles while a task is between calls.
                lanes = min(2 * self.job.concurrency - 1, len(self.job.tasks))
                self._lanes = [asyncio.create_task(self._work(todo)) for _ in range(lanes)]
                try:
                    await asyncio.gather(*self._lanes, return_exceptions=True)
                finally:
                    self._close(run)

    def interrupt(self) -> None:
        """Stop cleanly. A second interrupt, or the end of the grace, abandons the calls in flight."""
        patience = 0 if self._limits.stop else GRACE_SECONDS
        self._limits.halt(Stopped("interrupted"))
        if self._connecting and not self._connecting.expired():
            self._connecting.reschedule(0)
        asyncio.get_running_loop().call_later(patience, lambda: [lane.cancel() for lane in self._lanes])

    async def _connect(self, stack: AsyncExitStack) -> None:
        """A cluster can take minutes to start, so an interrupt cuts this short."""
        try:
            async with asyncio.timeout(None) as self._connecting:
                self._sender.send = await stack.enter_async_context(sending(self.job))
        except TimeoutError as error:
            raise self._limits.stop or error from None
        finally:
            self._connecting = None

    async def _open(self) -> tuple[tables.Run, Iterator[tuple[int, Task]]]:
        job = self.job
        run = tables.Run(
            id=self.run_id,
            environment=job.environment.name,
            method=job.settings.method,
            status="running",
            settings=as_text(job.stored_settings()),
        )
        await self._journal.begin(run, (self._task_row(*pair) for pair in enumerate(job.tasks)))
        return run, enumerate(job.tasks)

    async def _reopen(self) -> tuple[tables.Run, Iterator[tuple[int, Task]]]:
        sql = "SELECT task_id FROM results WHERE run_id = ? AND status = 'completed'"
        done = {task_id for (task_id,) in self.store.sql(sql, [self.run_id], max_rows=EVERY_ROW).rows}
        self.finished = len(done)
        self.ledger.carry_forward(self.store, self.job.settings.prices)
        stored = await self._journal.get(tables.Run, self.run_id)
        if not stored or stored.status == "removed":
            raise InputError(f"run {self.run_id} has been removed")
        going = {"status": "running", "message": None, "finished_at": None}
        run = tables.Run.model_validate(stored, update=going | {"settings": as_text(self.job.stored_settings())})
        todo = [pair for pair in enumerate(self.job.tasks) if pair[1].id not in done]
        if json.loads(stored.settings).get("prompts") != PROMPTS:
            self._set_aside([task.id for _, task in todo])
        await self._journal.commit(run)
        return run, iter(todo)

    def _set_aside(self, task_ids: list[str]) -> None:
        """Keep these tasks' candidates as drafts, before round 0. Other prompts made them, so the tasks start again."""
        rows = [row for row, _ in Records(self.store).candidates_so_far(self.run_id, task_ids)]
        own = [row for row in rows if row.run_id == self.run_id]
        rounds = Counter(row.task_id for row in own)
        self.restarted = len(rounds)
        for row in own:
            aside = {"status": "draft", "round": row.round - rounds[row.task_id], "metrics": None}
            self._journal.add(tables.Candidate.from_record(row.model_dump() | aside))

    def _close(self, run: tables.Run) -> None:
        if self.finished < len(self.job.tasks):
            self.problem = self._limits.stop or self.problem or Stopped("cancelled")
        elif self.failed:
            self.problem = InheritError(f"{self.failed} of {len(self.job.tasks)} tasks failed")
        resumable = getattr(self.problem, "exit_status", None) == Stopped.exit_status
        run.status = "stopped" if resumable else "failed" if self.problem else "completed"
        run.message, run.finished_at = str(self.problem) if self.problem else None, tables.now()
        self._journal.add(run)
        self._announce(run)

    def _announce(self, run: tables.Run) -> None:
        ledger = self.ledger
        ledger.emit(RunEvent(run.id, run.status, self.finished, ledger.spent_tokens, ledger.inherited_tokens))

    async def _work(self, todo: Iterator[tuple[int, Task]]) -> None:
        while not self._limits.stop and (pair := next(todo, None)):
            status = "pending"
            try:
                status = await self._solve(*pair)
            except Stopped as stop:  # no workflow is marked down for it
                self.problem = stop
            except (ProviderError, StoreError, Misuse) as error:
                self._limits.halt(error)
            except Exception as error:
                kind = "" if isinstance(error, InheritError) else f"{type(error).__name__}: "
                status = await self._fail(*pair, kind + explain(error))
            self.finished += status != "pending"
            self.ledger.emit(TaskEvent(pair[1].id, status))

    async def _solve(self, position: int, task: Task) -> str:
        """Returns the task's status."""
        environment = self.job.environment
        self.ledger.emit(TaskEvent(task.id, "running"))
        spec, copy = TaskSpec(environment, task), self._copies.get(position, 0)
        context = TaskContext(self._gateway, spec, self._source, self.job.judge, copy)
        winner = await admitted(context, self.job.method)
        # Only now, with the winner chosen, is anything compared with the gold answer.
        metrics = {c.id: await self._metrics(task, c.output) for c in context.candidates if c.completed}
        rows = [candidate_row(self.run_id, task.id, c, metrics[c.id]) for c in context.candidates if metrics.get(c.id)]
        self._journal.add(*rows)
        if winner.output is None:
            return await self._fail(position, task, winner.findings[0].message, winner.id)
        result = self._task_row(position, task, metrics[winner.id], status="completed", candidate_id=winner.id)
        self._journal.add(result)
        return result.status

    async def _fail(self, position: int, task: Task, why: str, winner: str | None = None) -> str:
        """It scores as no output, so that failing cannot raise a run's average."""
        why, metrics = as_text(why), None
        log().error("task failed", task=task.id, why=why)
        with suppress(Exception):  # the scorer may be what failed
            metrics = await self._metrics(task, None)
        self.failed += 1
        self._journal.add(self._task_row(position, task, metrics, status="failed", error=why, candidate_id=winner))
        return "failed"

    async def _metrics(self, task: Task, output: Any) -> Metrics | None:
        grade = await graded(self.job.environment, task, output)
        return grade.metrics if grade else None

    def _task_row(self, position: int, task: Task, metrics: Any = None, **outcome: Any) -> tables.Task:
        gold = gold_of(self.job.environment, task)
        return tables.Task.model_construct(
            id=digest([self.run_id, task.id]),
            run_id=self.run_id,
            task_id=task.id,
            position=position,
            text=identity(task),
            metrics=None if metrics is None else as_text(metrics),
            gold=None if gold is None else as_text([gold])[1:-1],  # so that a text is JSON too
            **outcome,
        )


def _copies(tasks: Sequence[Task]) -> dict[int, int]:
    """By position, how many earlier tasks have the same text, where there are any."""
    seen: Counter[str] = Counter()
    copies = {}
    for position, task in enumerate(tasks):
        if earlier := seen[text := task.text]:
            copies[position] = earlier
        seen[text] += 1
    return copies
