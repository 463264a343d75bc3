"""A run under `--recall`, in which later tasks start from the winners of earlier ones."""

import asyncio
from typing import Any

from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.core.errors import Stopped
from inherit_mas.core.hashing import digest
from inherit_mas.core.metrics import GOOD_CONFIDENCE
from inherit_mas.core.settings import LOGISTICS
from inherit_mas.core.task import Task, identity
from inherit_mas.extensions.winners import MIN_SCORE, Winners, WinningLineage, lineages_of
from inherit_store import Store, tables

FIRST_WAVE, LARGEST_WAVE = 4, 64
MOST_RECALLABLE = 2000

_CONFIDENT = f"""
SELECT candidate_id FROM results r JOIN runs USING (run_id)
WHERE r.status = 'completed' AND coalesce(confidence >= {GOOD_CONFIDENCE}, score >= {MIN_SCORE}) AND {{where}}
AND candidate_id IN (SELECT candidate_id FROM candidates JOIN runs USING (run_id) WHERE valid AND {{runs}})
ORDER BY started_at DESC, position DESC LIMIT {MOST_RECALLABLE}
"""
_EARLIER_RUNS = "environment = $1 AND method NOT IN ('optimize', 'serve', 'review')"
_OF_EARLIER_RUNS = _CONFIDENT.format(where=_EARLIER_RUNS, runs=_EARLIER_RUNS)
_OF_A_WAVE = _CONFIDENT.format(where="run_id = $1 AND position >= $2 AND position < $3", runs="run_id = $1")
_PINNED = "SELECT settings -> 'pool' FROM runs WHERE (settings ->> 'pool_key') = ? ORDER BY started_at LIMIT 1"


def wave_start(position: int) -> int:
    """The position of the first task of this one's wave. Waves double in size, so that recall begins early."""
    if position >= LARGEST_WAVE:
        return position - position % LARGEST_WAVE
    return 0 if position < FIRST_WAVE else 1 << position.bit_length() - 1


class RecallRun(EvolutionRun):
    """Solves tasks in fixed waves. Each may recall the waves before it, and a pool of winners of earlier runs.

    The pool is pinned when these settings first meet the run's first task. So neither the concurrency, a kill, nor
    running it again or on more tasks changes what a task recalls.
    """

    def __init__(self, store: Store, job: Job, run_id: str | None = None, *, keep_winners: bool = False) -> None:
        super().__init__(store, job, run_id, keep_winners=keep_winners)
        self._pool: list[WinningLineage] = []
        self._wave: int | None = None
        self._running: dict[int, asyncio.Future[None]] = {}
        self._next_wave = asyncio.Lock()

    def _new_run(self, method: str, settings: dict[str, Any]) -> tables.Run:
        shaping = self.job.settings.model_dump(mode="json", exclude=LOGISTICS)
        key = digest([self.job.environment.name, shaping, identity(self.job.tasks[0])])
        if pinned := self.store.sql(_PINNED, [key]).rows:
            pool = pinned[0][0]
        else:
            pool = [winner for (winner,) in self.store.sql(_OF_EARLIER_RUNS, [self.job.environment.name]).rows]
        self._pool = lineages_of(self.store, pool)
        return super()._new_run(method, settings | {"pool": pool, "pool_key": key})

    async def _stored_run(self, settings: dict[str, Any]) -> tuple[tables.Run, dict[str, Any]]:
        run, before = await super()._stored_run(settings)
        self._pool = lineages_of(self.store, before["pool"])
        return run, before

    async def _solve(self, position: int, task: Task) -> str:
        self._running[position] = done = asyncio.get_running_loop().create_future()
        try:
            await self._reach(wave_start(position))
            return await super()._solve(position, task)
        except Stopped as stop:
            self.problem = stop  # before the next wave can look
            raise
        finally:
            del self._running[position]
            done.set_result(None)

    async def _reach(self, wave: int) -> None:
        """Wait for the earlier waves, and add their winners to the pool."""
        if earlier := [done for position, done in self._running.items() if position < wave]:
            await asyncio.wait(earlier)
        async with self._next_wave:
            if self._wave == wave:
                return
            if stop := self._limits.stop or self.problem:  # an earlier task is left for `resume`, and may yet win
                self._limits.halt(stop)
                raise stop
            await self._journal.commit()
            winners = self.store.sql(_OF_A_WAVE, [self.run_id, self._wave or 0, wave]).rows
            self._pool = [*lineages_of(self.store, [winner for (winner,) in winners]), *self._pool][:MOST_RECALLABLE]
            self._wave, self._solver.recallable = wave, Winners(self._pool)
