"""What every kind of run has: a ledger, limits, a clean stop, and a status in the store."""

import asyncio
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

from inherit_mas.app.cluster import sending
from inherit_mas.app.job import Job
from inherit_mas.app.solver import Solver
from inherit_mas.app.tracing import traced
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InheritError, InputError, Stopped, explain
from inherit_mas.core.events import RunEvent
from inherit_mas.core.grades import gold_of
from inherit_mas.core.hashing import digest
from inherit_mas.core.prompts import overriding
from inherit_mas.core.settings import same_requests
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import Ledger
from inherit_store import Store, tables
from inherit_store.journal import Journal
from inherit_store.records import Records

GRACE_SECONDS = 5.0
"""How long an interrupt waits for the calls in flight, which are paid for either way."""
_FIXED_AT_START = ("shards", "pool", "pool_key")
"""Stored beside a run's settings, and kept when it goes on: how it was sharded, and what it may recall."""


class Run(ABC):
    """One run of a job. To resume is to do the unfinished work from its start: the gateway replays what is booked."""

    def __init__(self, store: Store, job: Job, run_id: str | None = None) -> None:
        """Prepare a new run or, with `run_id`, prepare to resume that one."""
        self.store, self.job = store, job
        self.run_id = run_id or secrets.token_hex(6)
        self.finished = self.failed = 0
        self.problem: Exception | None = None
        """Why the run did not complete, if it did not."""
        self._journal = Journal(store)
        self.ledger = Ledger(self._journal, self.run_id)
        self._gateway = Gateway(job.settings, job.models, self.ledger, Capabilities(store), resuming=run_id is not None)
        self._limits = self._gateway.limits
        self._solver = Solver(job, self._gateway, store)
        self._connecting: asyncio.Timeout | None = None
        self._lanes: list[asyncio.Task[None]] = []
        self._unhandled: Exception | None = None
        """An error that ended a lane of work. A run with one has not completed, whatever else it achieved."""

    async def run(self) -> None:
        with Records(self.store).claim(self.run_id, f"run {self.run_id} is still going in another process"):
            async with AsyncExitStack() as stack, self._journal:
                stack.enter_context(overriding(self.job.team.prompts))
                if self.job.settings.trace:
                    await stack.enter_async_context(traced(self.ledger))
                await self._connect(stack)
                run = await (self._reopen() if self._gateway.resuming else self._open())
                self._prefer_own_replies(json.loads(run.settings))
                self._announce(run)
                self._lanes = list(map(asyncio.create_task, self._work()))
                try:
                    ends = await asyncio.gather(*self._lanes, return_exceptions=True)
                    self._unhandled = next((end for end in ends if isinstance(end, Exception)), None)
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
        """Set up the sending of model calls. A cluster can take minutes to start, so an interrupt ends this."""
        try:
            async with asyncio.timeout(None) as self._connecting:
                self._gateway.sender.send = await stack.enter_async_context(sending(self.job))
        except TimeoutError as error:
            raise self._limits.stop or error from None
        finally:
            self._connecting = None

    def _prefer_own_replies(self, settings: dict[str, Any]) -> None:
        """Prefer the replies that these settings got before, since after a merge a request may have several."""
        for theirs, replies in Records(self.store).preferences():
            if same_requests(settings, theirs):
                self.ledger.preferred |= replies

    @abstractmethod
    async def _open(self) -> tables.Run:
        """Save a new run with its tasks."""

    @abstractmethod
    async def _reopen(self) -> tables.Run:
        """Save that the stored run is going again."""

    @abstractmethod
    def _work(self) -> list[Coroutine[Any, Any, None]]:
        """Return the coroutines that do the run's work. They run concurrently."""

    @abstractmethod
    def _outcome(self) -> Exception | str | None:
        """Return the error that kept the run from completing, or else a note on how it ended, if any."""

    def _new_run(self, method: str, settings: dict[str, Any]) -> tables.Run:
        named: dict[str, Any] = {"id": self.run_id, "environment": self.job.environment.name, "method": method}
        return tables.Run(**named, status="running", settings=as_text(settings))

    async def _stored_run(self, settings: dict[str, Any]) -> tuple[tables.Run, dict[str, Any]]:
        """Return the stored run's row with these settings, and its earlier settings. Carry its spending forward."""
        self.ledger.carry_forward(self.store, self.job.settings.prices)
        stored = await self._journal.get(tables.Run, self.run_id)
        if not stored or stored.status == "removed":
            raise InputError(f"run {self.run_id} has been removed")
        before = json.loads(stored.settings)
        if before.get("code") != settings["code"]:
            settings = settings | {"code": None}  # no one version made the whole run
        settings = settings | {name: before[name] for name in _FIXED_AT_START if name in before}
        going = {"status": "running", "message": None, "finished_at": None, "settings": as_text(settings)}
        return tables.Run.model_validate(stored, update=going), before

    def _task_row(
        self, position: int, task: Task, environment: Environment, task_id: str, metrics: Any = None, **outcome: Any
    ) -> tables.Task:
        gold = gold_of(environment, task)
        return tables.Task.model_construct(
            id=digest([self.run_id, task_id]),
            run_id=self.run_id,
            task_id=task_id,
            position=position,
            text=identity(task),
            metrics=None if metrics is None else as_text(metrics),
            gold=None if gold is None else as_text([gold.data])[1:-1],  # so that a text is JSON too
            **outcome,
        )

    def _close(self, run: tables.Run) -> None:
        outcome = self._outcome()
        if (error := self._unhandled) and not self.problem:
            outcome = InheritError(f"{type(error).__name__}: {explain(error)}")
        self.problem = outcome if isinstance(outcome, Exception) else None
        resumable = getattr(self.problem, "exit_status", None) == Stopped.exit_status
        run.status = "stopped" if resumable else "failed" if self.problem else "completed"
        run.message, run.finished_at = None if outcome is None else str(outcome), tables.now()
        self._journal.add(run)
        self._announce(run)

    def _announce(self, run: tables.Run) -> None:
        ledger = self.ledger
        ledger.emit(RunEvent(run.id, run.status, self.finished, ledger.spent_tokens, ledger.inherited_tokens))
