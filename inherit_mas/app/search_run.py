"""Carrying out a search as a run: saved as it goes, stoppable and resumable."""

import json
from collections.abc import Coroutine
from functools import cached_property
from typing import Any

from inherit_mas.app.data_set import DataSet
from inherit_mas.app.job import Job
from inherit_mas.app.run import Run
from inherit_mas.core.errors import InheritError, InputError, OverBudget, Stopped, explain
from inherit_mas.core.events import NoteEvent
from inherit_mas.core.hashing import digest
from inherit_mas.core.settings import LOGISTICS, Settings
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.text import as_text, counted
from inherit_mas.evolution.lineage import PROMPT_VERSION
from inherit_mas.optimizer.evaluate import Evaluator
from inherit_mas.optimizer.history import History
from inherit_mas.optimizer.loop import optimize
from inherit_mas.optimizer.search import Search, rounds_of
from inherit_mas.optimizer.split import Row
from inherit_mas.optimizer.trial import OLD, Trial
from inherit_mas.report.optimization import BUDGET_REACHED, METHOD, ROUNDS_RUN
from inherit_store import Store, StoreError, tables

_ENDINGS = {
    "budget": BUDGET_REACHED,
    "rounds": ROUNDS_RUN,
    "converged": "there was nothing more to try",
}
_SHAPE_A_SEARCH = (Settings.model_fields.keys() - LOGISTICS) | {"budget_tokens", "budget_usd"}


class SearchRun(Run):
    """A run of `optimize`."""

    def __init__(self, store: Store, job: Job, data: DataSet, run_id: str | None = None, **stored: Any) -> None:
        """`stored` is kept with the run's settings, for `resume`."""
        super().__init__(store, job, run_id)
        self.data, self._stored = data, stored
        self.rounds = rounds_of(job.settings)
        self._search: Search | None = None
        self._ending: str | None = None
        self._gateway.sender.passes_over_rejections = True

    @property
    def team(self) -> TeamSpec | None:
        """The best team so far, or None if there is none yet."""
        if not (self._search and self._search.trials) or self._search.ranking.leader.proposal.origin == OLD:
            return None
        return self._search.team.saved_with(self._search.ranking.leader.workflow)

    @cached_property
    def _digest(self) -> str:
        """A hash that is the same for searches that would take the same path on the same budget."""
        settings, stored = self.job.settings, self.job.stored_settings()
        prices = stored["prices"] if settings.budget_usd is not None else None
        shaping = {name: stored.get(name) for name in sorted(_SHAPE_A_SEARCH)}
        return digest([shaping, prices, self.data.digest, self.job.team.model_dump_json()])

    @cached_property
    def _history(self) -> History:
        model = self.job.models["worker"].name
        return History.of(self.store, self.run_id, search=self._digest, split=self.data.digest, model=model)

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
        if self.rounds < (tried := self._history.rounds):
            raise InputError(
                f"--rounds is a total, and run {self.run_id} has had {counted(tried, 'round')} already: "
                f"give --rounds {tried + self.rounds} for {self.rounds} more"
            )
        await self._journal.commit(run)
        return run

    def _settings(self) -> dict[str, Any]:
        split = self.data.split
        rows = {"train": len(split.train), "val": len(split.val), "test": len(split.test)}
        own: dict[str, Any] = {"rows": rows, "metric": self.data.metric or "judge", "split": self.data.digest}
        own |= {"labels": len(self.data.labels), "held_out": split.is_held_out}
        return self.job.stored_settings() | own | self._stored

    def _work(self) -> list[Coroutine[Any, Any, None]]:
        return [self._optimize()]

    async def _optimize(self) -> None:
        for note in self.data.notes:
            self.ledger.emit(NoteEvent(note))
        evaluator = Evaluator(self.ledger, self._solver.solve, has_metric=bool(self.data.metric))
        data, history = self.data, self._history
        self._search = search = Search(
            self._gateway, self.job.team, evaluator, data.split, history, data.old, data.labels
        )
        try:
            self._ending = _ENDINGS[await optimize(search)]
        except (InheritError, StoreError) as error:
            self.problem = error
        except Exception as error:
            self.problem = InheritError(f"{type(error).__name__}: {explain(error)}")
        if search.is_replaying:
            return
        if self.team and search.ranking.leader.status == "validated":
            search.save_file()
        elif self._ending:
            self._ending, self.problem = None, OverBudget(f"{BUDGET_REACHED} before a team was validated")
        rows, leader = enumerate(self.data.split.rows), search.ranking.leader if search.trials else None
        self._journal.add(*(self._row(position, row, leader) for position, row in rows if self._is_result(row)))

    def _outcome(self) -> Exception | str:
        return self._ending or self.problem or self._limits.stop or Stopped("cancelled")

    def _close(self, run: tables.Run) -> None:
        if self._search and (tokens := self._search.budget.cut_short_at) is not None:
            run.settings = as_text(json.loads(run.settings) | {"search": self._digest, "cut_short_at": tokens})
        super()._close(run)

    def _is_result(self, row: Row) -> bool:
        """Whether a row counts in the run's results: the test rows do or, without any, the validation rows."""
        return row.split == ("test" if self.data.split.test else "val")

    def _row(self, position: int, row: Row, leader: Trial | None = None) -> tables.Task:
        outcome: dict[str, Any] = {"status": "pending" if self._is_result(row) else row.split}
        if leader and (found := leader.evaluations.get(row)):
            outcome = {"status": "completed", "candidate_id": found.candidate_id, "metrics": found.metrics}
        return self._task_row(position, row.task, row.environment, row.id, **outcome)
