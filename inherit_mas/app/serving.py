"""Running a finished team on new tasks, from any number of threads and event loops."""

import itertools
import secrets
import threading
from contextlib import ExitStack, nullcontext
from typing import Any

from pydantic import BaseModel

from inherit_mas.app.job import Job
from inherit_mas.app.tracing import span_maker
from inherit_mas.core.errors import InheritError
from inherit_mas.core.events import TaskEvent
from inherit_mas.core.hashing import digest
from inherit_mas.core.prompts import overriding
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.extensions.procedures.personal import as_written
from inherit_mas.models.connections import CONNECTIONS
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import Ledger
from inherit_mas.runtime.limits import Limits
from inherit_mas.runtime.sender import Sender
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.tools.fingerprint import ToolKeys
from inherit_store import Store, tables
from inherit_store.journal import Journal, NoJournal
from inherit_store.records import Records


class Server:
    """Runs a job's workflow once for each request. Only what models refuse is shared between requests."""

    def __init__(self, job: Job, store: Store | None) -> None:
        """With a store, every request is a task of one run."""
        self._job, self._store, self.run_id = job, store, secrets.token_hex(6)
        self._capabilities, self._tool_keys = Capabilities(store), ToolKeys()
        self._positions, self._opening, self._claim = itertools.count(), threading.Lock(), ExitStack()
        self._run: tables.Run | None = None

    async def serve(self, task: Task) -> BaseModel:
        """Raises InheritError if the team gave no output."""
        job, settings = self._job, self._job.settings
        if self._store:
            self._open_run(Records(self._store))
        task_id = secrets.token_hex(6)  # not a count, which the children of a forking server would share
        row: dict[str, Any] = {"id": digest([self.run_id, task_id]), "run_id": self.run_id, "task_id": task_id}
        row |= {"position": next(self._positions), "text": identity(task)}
        async with Journal(self._store) if self._store else nullcontext(NoJournal()) as journal:
            ledger = Ledger(journal, self.run_id)
            limits = Limits(ledger, job.concurrency, settings.budget_tokens, settings.budget_usd)
            sender = Sender(settings, ledger, limits, self._capabilities)
            gateway = Gateway(settings, job.models, ledger, sender, self._capabilities, False, self._tool_keys)
            spec = TaskSpec(job.environment, as_written(task))
            context = TaskContext(gateway, spec, self, examples=job.examples, task_id=task_id)
            self._save(journal, row)
            if settings.trace:
                ledger.subscribers.append(span_maker(self.run_id))
            ledger.emit(TaskEvent(task_id, "running"))
            try:
                async with CONNECTIONS.kept(then_close=False):
                    with overriding(job.prompts):
                        candidate = await context.evaluate(await self.first(context), judged=False)
                row["candidate_id"] = candidate.id
                output = _output_of(candidate)
                row["status"] = "completed"
            except BaseException as error:
                row |= {"status": "failed", "error": as_text(str(error) or type(error).__name__)}
                raise
            finally:
                self._save(journal, row)
                ledger.emit(TaskEvent(task_id, row["status"]))
        return output

    async def first(self, context: TaskContext) -> Proposal:
        return Proposal("given", self._job.settings.workflow)

    def examples(self, context: TaskContext) -> str:
        return ""

    def close(self) -> None:
        with self._opening:
            self._claim.close()
            self._run = None

    def _save(self, journal: Journal | NoJournal, task: dict[str, Any]) -> None:
        if self._store:
            journal.add(tables.Task.model_construct(**task))

    def _open_run(self, records: Records) -> None:
        """It counts as completed from the start, since a server has no last request."""
        with self._opening:
            if not self._run:
                self._claim.enter_context(records.claim(self.run_id, f"run {self.run_id} is in use"))
                settings = as_text(self._job.stored_settings() | {"method": "serve"})
                named: dict[str, Any] = {"id": self.run_id, "environment": "team", "method": "serve"}
                run = tables.Run(**named, status="completed", settings=settings)
                records.put(run)
                self._run = run


def _output_of(candidate: Candidate) -> BaseModel:
    if candidate.output is None:
        raise InheritError(f"the team gave no output: {candidate.nodes[-1].error}")
    return candidate.output
