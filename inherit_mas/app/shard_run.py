"""One shard's part of a run, which `merge` joins with the other parts."""

import json
from dataclasses import replace
from typing import Any

from inherit_mas.app.evolution_run import EvolutionRun, count_copies
from inherit_mas.app.job import Job
from inherit_mas.app.tasks.environment import Tasks
from inherit_mas.core.grades import gold_of
from inherit_mas.core.hashing import digest
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.settings import LOGISTICS
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text
from inherit_store import Store, shards, tables
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW


class ShardRun(EvolutionRun):
    """A run that lists all of a job's tasks, and solves only one shard's share of them.

    Its `job` holds that share of the tasks and of the budgets. The run's id is a hash of the whole job, so all shards
    agree on it, and a shard that is started again resumes.
    """

    def __init__(self, store: Store, job: Job, run_id: str | None = None, *, keep_winners: bool = False) -> None:
        number, self._count = map(int, str(job.settings.shard).split("/"))
        self._whole, run_id = job, run_id or shared_id(job)
        self._positions = {task.id: position for position, task in enumerate(job.tasks)}
        dealt = shards.deal(map(identity, job.tasks), self._count)
        share = [task for task, shard in zip(job.tasks, dealt, strict=True) if shard == number]
        # A budget counts all that the run has spent in this store, which may have other shards too.
        sql = "SELECT DISTINCT task_id FROM calls WHERE run_id = ?"
        paid_for = {task_id for (task_id,) in store.sql(sql, [run_id], max_rows=EVERY_ROW).rows}
        portion = len(paid_for.union(task.id for task in share))
        budgets = job.settings.model_dump(include={"budget_tokens", "budget_usd"}, exclude_none=True)
        parts = {name: type(most)(most * portion / len(job.tasks)) for name, most in budgets.items()}
        own = replace(job, tasks=share, settings=job.settings.model_copy(update=parts))
        super().__init__(store, own, run_id, keep_winners=keep_winners)
        self._listed, copies = job.tasks, count_copies(job.tasks)
        self._copies = {place: copies.get(self._positions[task.id], 0) for place, task in enumerate(share)}
        self._has_company = False
        """Whether the store holds more of the run than this shard."""
        self.share = f"shard {job.settings.shard} has {len(share):,} of the {len(job.tasks):,} tasks"
        self.share += ", and that part of the budget" * bool(budgets)

    async def run(self) -> None:
        records = Records(self.store)
        with records.claim(self.run_id, f"a shard of run {self.run_id} is going in this store: give each its own"):
            pass  # the run makes the same claim, with less to say
        await super().run()
        if self._has_company:
            _, row = records.get(tables.Run, [self.run_id])[self.run_id].as_record()
            records.put(tables.Run.from_record(shards.joined(self.store, row)))

    async def _reopen(self) -> tables.Run:
        stored = await self._journal.get(tables.Run, self.run_id)
        if not stored or stored.status == "removed":
            self._gateway.resuming = stored is not None  # `gc` leaves the calls that other runs inherited
            return await self._open()
        self._has_company = json.loads(stored.settings)["shard"] != self.job.settings.shard
        if self._keeps_winners:  # those are not in the store, so finished tasks are replayed too, which is free
            done = self._completed()
            again = [pair for pair in enumerate(self.job.tasks) if pair[1].id in done]
            self._journal.add(*(self._row(*pair) for pair in again))
            self._set_aside([task.id for _, task in again])
            await self._journal.commit()
        return await super()._reopen()

    def _settings(self) -> dict[str, Any]:
        shard = None if self._has_company else self.job.settings.shard
        return self._whole.stored_settings() | {"shard": shard, "shards": self._count}

    def _outcome(self) -> Exception | str | None:
        return super()._outcome() or self.share

    def _row(self, position: int, task: Task, metrics: Metrics | None = None, **outcome: Any) -> tables.Task:
        return super()._row(self._positions[task.id], task, metrics, **outcome)


def shared_id(job: Job) -> str:
    """A hash of all that shards must agree on. Where each finds its rows, and how it sends calls, may differ."""
    environment, stored = job.environment, job.stored_settings()
    settings = {name: value for name, value in stored.items() if name not in {*LOGISTICS, "code", "origin"}}
    command = job.origin and [job.origin.name.lower(), stored["origin"]["source"] | {"data": None}]
    tools = [
        [tool.name, tool.description, tool.version, tool.fingerprint if isinstance(tool.fingerprint, str) else None]
        for tool in environment.tools(job.tasks[0])
    ]
    functions = environment.function_names if isinstance(environment, Tasks) else None
    golds = (gold_of(environment, task) for task in job.tasks)
    rows = [
        digest([task.id, identity(task), gold and as_text([gold.data])])
        for task, gold in zip(job.tasks, golds, strict=True)
    ]
    team, count = job.team.model_dump(mode="json"), str(job.settings.shard).partition("/")[2]
    return digest([environment.name, settings, command, team, tools, functions, rows, count])[:12]
