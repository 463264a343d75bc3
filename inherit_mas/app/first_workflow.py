"""Where a task's first workflow comes from: the user, a designer or a synthesis, and then perhaps a review."""

import asyncio

from inherit_mas.app.job import Job
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.synthesize import synthesize
from inherit_mas.extensions.review.workflows import reviewed
from inherit_mas.extensions.similar_lineages import SimilarLineages
from inherit_mas.report.lookup import find_run
from inherit_store import Store


class FirstWorkflows:
    """The `WorkflowSource` that a job's settings ask for."""

    def __init__(self, store: Store, job: Job) -> None:
        self._designer, run = job.designer, job.settings.examples
        self._examples = SimilarLineages(store, find_run(store, run), job.environment.name) if run else None

    async def first(self, context: TaskContext) -> Proposal:
        settings, grammar = context.settings, context.spec.grammar
        if settings.workflow:
            first = Proposal("given", grammar.fitted(settings.workflow))
        elif self._designer:
            designed = await asyncio.to_thread(self._designer.design, context.task.text, grammar, settings.seed)
            first = Proposal("designer", designed)
        else:
            first = await synthesize(context)
        return await reviewed(context, first) if settings.review else first

    def examples(self, context: TaskContext) -> str:
        return self._examples.like(context.task, context.spec) if self._examples else ""
