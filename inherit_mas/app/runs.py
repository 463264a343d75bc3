"""Choosing the kind of run that a job's settings ask for."""

from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.recall_run import RecallRun
from inherit_mas.app.shard_run import ShardRun
from inherit_store import Store


def evolution_run(store: Store, job: Job, run_id: str | None = None, *, keep_winners: bool = False) -> EvolutionRun:
    """Create a shard's run, a run with recall or a plain one. With `run_id`, it resumes that run."""
    kind = ShardRun if job.settings.shard else RecallRun if job.settings.recall else EvolutionRun
    return kind(store, job, run_id, keep_winners=keep_winners)
