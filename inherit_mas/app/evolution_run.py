"""Carrying out a job: many tasks at once, each saved as it goes, stoppable and resumable."""

from collections import Counter
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from inherit_mas.app.job import Job
from inherit_mas.app.run import Run
from inherit_mas.core.environment import Finding
from inherit_mas.core.errors import InheritError, Misuse, ProviderError, Stopped, explain
from inherit_mas.core.events import TaskEvent
from inherit_mas.core.grades import graded, require_headline
from inherit_mas.core.logs import log
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution.grading import grade_of
from inherit_mas.evolution.lineage import PROMPT_VERSION, Lineage
from inherit_store import Store, StoreError, tables
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW


@dataclass(frozen=True)
class Winner:
    """What a result needs of a task's best candidate. The rest of it, and its ancestors, can then be freed."""

    id: str
    output: BaseModel | None
    valid: bool
    findings: list[Finding]
    workflow: Workflow
    confidence: float | None = None
    abstained: bool = False


class EvolutionRun(Run):
    """A run that solves each task with the job's method."""

    def __init__(self, store: Store, job: Job, run_id: str | None = None, *, keep_winners: bool = False) -> None:
        super().__init__(store, job, run_id)
        self._keeps_winners = keep_winners
        self.winners: dict[str, Winner] = {}
        """The winners by task id, with `keep_winners`. A user's output type may not survive the store's JSON."""
        self.restarted = 0
        """Unfinished tasks whose candidates were set aside, because other prompts made them."""
        self._listed = job.tasks
        """The tasks that get a row. A shard lists more than it solves."""
        self._copies = count_copies(job.tasks)
        self._todo: Iterator[tuple[int, Task]] = enumerate(job.tasks)

    async def _open(self) -> tables.Run:
        await require_headline(self.job.environment, self._listed[0])
        run = self._new_run(self.job.settings.method, self._settings())
        await self._journal.begin(run, (self._row(*pair) for pair in enumerate(self._listed)))
        return run

    def _settings(self) -> dict[str, Any]:
        """Return the settings as they are stored with the run."""
        return self.job.stored_settings()

    def _completed(self) -> set[str]:
        sql = "SELECT task_id FROM results WHERE run_id = ? AND status = 'completed'"
        return {task_id for (task_id,) in self.store.sql(sql, [self.run_id], max_rows=EVERY_ROW).rows}

    async def _reopen(self) -> tables.Run:
        done = self._completed()
        run, before = await self._stored_run(self._settings())
        todo = [pair for pair in self._todo if pair[1].id not in done]
        self.finished, self._todo = len(self.job.tasks) - len(todo), iter(todo)
        if before.get("prompt_version") != PROMPT_VERSION:
            self.restarted = self._set_aside([task.id for _, task in todo])
        else:
            self._retry_failed_tasks()
        await self._journal.commit(run)
        return run

    def _retry_failed_tasks(self) -> None:
        """Have the failed calls of failed tasks sent again, since a replay of them would only fail again."""
        failed = Records(self.store).failed_calls(self.run_id)
        self.ledger.to_retry = set(failed)
        # The new path may be shorter. Each round that it does reach replaces its draft.
        self._set_aside(sorted({task.id for task in self.job.tasks}.intersection(failed.values())))

    def _set_aside(self, task_ids: list[str]) -> int:
        """Keep the candidates of tasks that start again as drafts, before round 0. Returns how many tasks had any."""
        rows = [row for row, _ in Records(self.store).candidates_so_far(self.run_id, task_ids)]
        own = [row for row in rows if row.run_id == self.run_id]
        rounds = Counter(row.task_id for row in own)
        for row in own:
            aside = {"status": "draft", "round": row.round - rounds[row.task_id], "metrics": None}
            self._journal.add(tables.Candidate.from_record(row.model_dump() | aside))
        return len(rounds)

    def _outcome(self) -> Exception | str | None:
        if self.finished < len(self.job.tasks):
            return self._limits.stop or self.problem or Stopped("cancelled")
        return InheritError(f"{self.failed} of {len(self.job.tasks)} tasks failed") if self.failed else None

    def _work(self) -> list[Coroutine[Any, Any, None]]:
        # More tasks than slots, so that no slot idles while a task is between calls.
        return [self._lane() for _ in range(min(2 * self.job.concurrency - 1, len(self.job.tasks)))]

    async def _lane(self) -> None:
        while not self._limits.stop and (pair := next(self._todo, None)):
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
        """Solve one task, score its candidates and save its result. Return the task's status."""
        self.ledger.emit(TaskEvent(task.id, "running"))
        job, lineage = self.job, Lineage(self.ledger, task.id)
        context, winner = await self._solver.solve(
            job.environment, task, lineage, job.method, self._copies.get(position, 0)
        )
        if self._keeps_winners:
            kept = winner.output, winner.valid, [*winner.findings], winner.workflow, winner.confidence, winner.abstained
            self.winners[task.id] = Winner(winner.id, *kept)
        # Only now, with the winner chosen, is anything compared with the gold answer.
        is_as_served = job.settings.team and job.settings.candidates == 1  # where an invalid output scores 0
        completed = (c for c in lineage.candidates if c.completed)
        grades = {c.id: await grade_of(context, c, counts=c.valid or not is_as_served) for c in completed}
        metrics = {name: grade.metrics if grade else None for name, grade in grades.items()}
        for candidate in lineage.candidates:
            if metrics.get(candidate.id):
                lineage.add_metrics(candidate, metrics[candidate.id])
        if winner.output is None:
            return await self._fail(position, task, winner.findings[0].message, winner.id)
        result = self._row(position, task, metrics[winner.id], status="completed", candidate_id=winner.id)
        self._journal.add(result)
        return result.status

    async def _fail(self, position: int, task: Task, why: str, winner: str | None = None) -> str:
        """Record that a task failed. It is scored as having no output, so that failing cannot raise the average."""
        why, metrics = as_text(why), None
        log().error("task failed", task=task.id, why=why)
        with suppress(Exception):  # the scorer may be what failed
            metrics = grade.metrics if (grade := await graded(self.job.environment, task, None)) else None
        self.failed += 1
        self._journal.add(self._row(position, task, metrics, status="failed", error=why, candidate_id=winner))
        return "failed"

    def _row(self, position: int, task: Task, metrics: Metrics | None = None, **outcome: Any) -> tables.Task:
        return self._task_row(position, task, self.job.environment, task.id, metrics, **outcome)


def count_copies(tasks: Sequence[Task]) -> dict[int, int]:
    """Map the position of each repeated task to the number of earlier tasks with the same text."""
    seen: Counter[str] = Counter()
    copies = {}
    for position, task in enumerate(tasks):
        if earlier := seen[text := task.text]:
            copies[position] = earlier
        seen[text] += 1
    return copies
