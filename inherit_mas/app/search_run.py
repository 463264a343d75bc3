"""Carrying out a search as a run: saved as it goes, stoppable and resumable."""

from collections import defaultdict
from collections.abc import Coroutine
from typing import Any

from inherit_mas.app.data_set import DataSet
from inherit_mas.app.job import Job
from inherit_mas.app.run import Run
from inherit_mas.core.errors import InheritError, InputError, Stopped, explain
from inherit_mas.core.events import NoteEvent
from inherit_mas.core.team import TeamSpec
from inherit_mas.evolution.lineage import PROMPT_VERSION
from inherit_mas.optimizer.evaluate import Evaluator
from inherit_mas.optimizer.loop import optimize
from inherit_mas.optimizer.search import Search, rounds_of
from inherit_mas.optimizer.split import Row
from inherit_mas.report.optimization import METHOD
from inherit_store import Store, StoreError, tables
from inherit_store.store import EVERY_ROW

_ENDINGS = {
    "budget": "the budget was reached",
    "rounds": "all its rounds were run",
    "converged": "there was nothing more to try",
}
_DONE = """
SELECT t.team_id, e.task_id FROM teams t LEFT JOIN evaluations e USING (run_id, team_id) WHERE run_id = ?
"""


class SearchRun(Run):
    """A run of `optimize`."""

    def __init__(self, store: Store, job: Job, data: DataSet, run_id: str | None = None, **stored: Any) -> None:
        """`stored` is kept with the run's settings, for `resume`."""
        super().__init__(store, job, run_id)
        self.data, self._stored = data, stored
        self.rounds = rounds_of(job.settings)
        self._search: Search | None = None
        self._ending: str | None = None

    @property
    def team(self) -> TeamSpec | None:
        """The best so far, once there is one."""
        if not (self._search and self._search.trials):
            return None
        return self.job.team.saved_with(self._search.leader.workflow)

    async def _open(self) -> tables.Run:
        run = self._new_run(METHOD, self._settings())
        await self._journal.begin(run, (self._row(*pair) for pair in enumerate(self.data.split.rows)))
        return run

    async def _reopen(self) -> tables.Run:
        run, before = await self._stored_run(self._settings())
        if before["split"] != self.data.digest or before["prompt_version"] != PROMPT_VERSION:
            raise InputError(
                f"the rows or the prompts have changed since run {self.run_id} began: "
                "start a new run, which inherits all that still applies"
            )
        await self._journal.commit(run)
        return run

    def _settings(self) -> dict[str, Any]:
        split = self.data.split
        rows = {"train": len(split.train), "val": len(split.val), "test": len(split.test)}
        own = {"rows": rows, "metric": self.data.metric or "judge", "split": self.data.digest}
        return self.job.stored_settings() | own | self._stored

    def _work(self) -> list[Coroutine[Any, Any, None]]:
        return [self._optimize()]

    async def _optimize(self) -> None:
        for note in self.data.notes:
            self.ledger.emit(NoteEvent(note))
        done: defaultdict[str, set[str]] = defaultdict(set)
        for team_id, task_id in self.store.sql(_DONE, [self.run_id], max_rows=EVERY_ROW).rows:
            done[team_id].add(task_id)
        evaluator = Evaluator(self.ledger, self._solver.solve, has_metric=bool(self.data.metric))
        self._search = search = Search(self._gateway, self.job.team, evaluator, self.data.split, done)
        try:
            self._ending = _ENDINGS[await optimize(search)]
        except (InheritError, StoreError) as error:
            self.problem = error
        except Exception as error:
            self.problem = InheritError(f"{type(error).__name__}: {explain(error)}")
        if team := self.team:
            search.save_file(team.model_dump_json())
        rows = enumerate(self.data.split.rows)
        self._journal.add(*(self._row(position, row, search) for position, row in rows if self._is_result(row)))

    def _outcome(self) -> Exception | str:
        return self._ending or self.problem or self._limits.stop or Stopped("cancelled")

    def _is_result(self, row: Row) -> bool:
        """The run's results are the best team's on the test rows or, without any, on the validation rows."""
        return row.split == ("test" if self.data.split.test else "val")

    def _row(self, position: int, row: Row, search: Search | None = None) -> tables.Task:
        outcome: dict[str, Any] = {"status": "pending" if self._is_result(row) else row.split}
        if search and search.trials and (found := search.leader.evaluations.get(row)):
            outcome = {"status": "completed", "candidate_id": found.candidate_id, "metrics": found.metrics}
        return self._task_row(position, row.task, row.environment, row.id, **outcome)
