"""Running a finished team on new tasks, from any number of threads, event loops and forked processes."""

import asyncio
import itertools
import os
import secrets
import threading
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any

from inherit_mas.app.job import Job
from inherit_mas.app.solver import Solver
from inherit_mas.app.tracing import span_maker
from inherit_mas.core.errors import CheckFailed, InheritError
from inherit_mas.core.events import TaskEvent
from inherit_mas.core.hashing import digest
from inherit_mas.core.prompts import overriding
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.lineage import Lineage
from inherit_mas.models.types import Message, Request
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite, Ledger
from inherit_store import Store, StoreError, tables
from inherit_store.journal import Journal, NoJournal
from inherit_store.records import Records

MOST_NODES_AT_ONCE = 256
"""Over all the requests of a process, unless `concurrency` is set. Each may hold a socket."""


class Server:
    """Runs a job's team once for each request. With a store, every request is a task of one run."""

    def __init__(self, job: Job, store: Store | None) -> None:
        self._job, self._store, self.run_id = job, store, secrets.token_hex(6)
        self._capabilities, self._positions = Capabilities(store), itertools.count()
        named: dict[str, Any] = {"id": self.run_id, "environment": "team", "method": "serve"}
        # It counts as completed from the start, since a server has no last request.
        self._run = tables.Run(
            **named, status="completed", settings=as_text(job.stored_settings() | {"method": "serve"})
        )
        is_limited = job.settings.concurrency or job.models["worker"].weights
        self._width = job.concurrency if is_limited else max(1, MOST_NODES_AT_ONCE // len(job.team.workflow.nodes))
        self._processes: dict[int, _Process] = {}

    async def serve(self, task: Task, gateway: type[Gateway] = Gateway) -> tuple[Candidate, Ledger]:
        """Run the team on a task, and return its candidate and the request's ledger.

        Raise InheritError if there is no output, or if checks are on and the output fails one.
        """
        process = self._processes.setdefault(os.getpid(), _Process(self._store, self._width))
        task_id = secrets.token_hex(6)  # not a count, which the children of a forking server would share
        row: dict[str, Any] = {"id": digest([self.run_id, task_id]), "run_id": self.run_id, "task_id": task_id}
        row |= {"position": next(self._positions), "text": identity(task)}
        async with process.turn():
            process.join(self._run)
            journal = process.journal
            await journal.catch_up()  # or each request that a full disk turns away would leave a row in memory
            ledger = Ledger(journal, self.run_id)
            if self._job.settings.trace:
                ledger.subscribers.append(span_maker(self.run_id))
            ledger.emit(TaskEvent(task_id, "running"))
            try:
                await journal.commit(tables.Task.model_construct(**row))  # a full disk shows before any call
                candidate = await self._solve(task, task_id, ledger, gateway)
                row["candidate_id"] = candidate.id
                if candidate.output is None:
                    raise InheritError(f"the team gave no output: {candidate.final.error}")
                if self._job.settings.checks and not candidate.valid:
                    raise self._failed_check(candidate)
                row["status"] = "completed"
            except BaseException as error:
                row |= {"status": "failed", "error": as_text(str(error) or type(error).__name__)}
                raise
            finally:
                ledger.emit(TaskEvent(task_id, row["status"]))
                await journal.commit(tables.Task.model_construct(**row))
        return candidate, ledger

    async def first_request(self, task: Task) -> list[Message]:
        """The messages of the first request that `serve` would send to a chat model, or none if it would send none."""
        try:
            with suppress(CheckFailed):
                await self.serve(task, _Preview)
        except _NotSent as request:
            return request.messages
        return []

    def _failed_check(self, candidate: Candidate) -> CheckFailed:
        found = "; ".join(finding.message for finding in candidate.findings if finding.severity == "error")
        error = CheckFailed(f"the output failed its check: {found}")
        error.output = self._job.environment.unwrapped(candidate.output)
        return error

    async def _solve(self, task: Task, task_id: str, ledger: Ledger, gateway: type[Gateway]) -> Candidate:
        job = self._job
        solver = Solver(job, gateway(job.settings, job.models, ledger, self._capabilities), self._store)
        with overriding(job.team.prompts):
            _, candidate = await solver.solve(job.environment, task, Lineage(ledger, task_id), job.method)
        return candidate

    def close(self) -> None:
        if process := self._processes.pop(os.getpid(), None):
            process.close()


class _NotSent(Exception):
    """Ends a task at a request to a chat model. Of several at once, the executor raises that of the first node."""

    def __init__(self, messages: list[Message]) -> None:
        super().__init__("only its messages were asked for, so nothing was sent")
        self.messages = messages


class _Preview(Gateway):
    """A gateway that puts a request to a chat model in its final form, and does not send it."""

    async def model(self, site: CallSite, request: Request) -> Message:
        model = self.model_for(site, request)
        raise _NotSent(list(model.resolve(request, self.capabilities.of(model)).messages))


class _Process:
    """What the requests of one process share: a queue, a journal and a claim on the run. A fork keeps none of them."""

    def __init__(self, store: Store | None, width: int) -> None:
        self.journal = Journal(store) if store else NoJournal()
        self._store, self._free = store, width
        self._lock = threading.Lock()
        self._waiting: deque[Future[None]] = deque()
        self._claim: ExitStack | None = None

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for a free slot, in order of arrival. This is a semaphore that works across event loops."""
        turn: Future[None] = Future()
        with self._lock:
            self._waiting.append(turn)
            self._admit()
        try:
            await asyncio.wrap_future(turn)
            yield
        finally:
            with self._lock:
                self._free += not turn.cancel()  # a turn that was given can no longer be cancelled
                self._admit()

    def _admit(self) -> None:
        while self._free and self._waiting:
            if (turn := self._waiting.popleft()).set_running_or_notify_cancel():
                self._free -= 1
                turn.set_result(None)

    def join(self, run: tables.Run) -> None:
        """At the first request, save the run, and keep `gc` from removing what it may inherit."""
        with self._lock:
            if self._store and not self._claim:
                claim = ExitStack()
                name = f"{run.id}-{os.getpid()}"
                claim.enter_context(Records(self._store).claim(name, f"run {run.id} is in use"))
                self._claim = claim
                self.journal.add(run)

    def close(self) -> None:
        """Give up the claim on the run, after one more try to save what a full disk kept from being saved."""
        if self._claim and isinstance(self.journal, Journal):
            with self._claim, suppress(StoreError):
                self.journal.flush().result()
