"""The one path that a task takes, in evolution, in a search and when it is served."""

import asyncio
from dataclasses import replace

from inherit_mas.app.job import Job
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import Unauthenticated
from inherit_mas.core.task import Task
from inherit_mas.core.tool import call
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import Method, PreparingEnvironment, TaskContext
from inherit_mas.evolution.lineage import Lineage
from inherit_mas.evolution.synthesize import synthesize
from inherit_mas.extensions.procedures.personal import personalised
from inherit_mas.extensions.recall import recalled
from inherit_mas.extensions.review.workflows import reviewed
from inherit_mas.extensions.similar_lineages import SimilarLineages
from inherit_mas.extensions.winners import Winners
from inherit_mas.report.lookup import find_run
from inherit_mas.runtime.ask import Caller
from inherit_mas.runtime.documents import embed_documents
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.limits import all_of
from inherit_mas.runtime.spec import TaskSpec
from inherit_store import Store

SAMPLES_PER_COPY = 1000
"""Equal tasks of one run are sampled separately, and each leaves this much room for its own attempts."""


class Solver:
    """Authenticates a task, prunes its procedure and hands it to a method. It also supplies the first workflow."""

    def __init__(self, job: Job, gateway: Gateway, store: Store | None) -> None:
        self._job, self._gateway = job, gateway
        self.recallable: Winners | None = None
        """Under `--recall`, the winners that the tasks of the current wave may start from."""
        self._lineages: SimilarLineages | None = None
        if store and (run := job.settings.examples):
            self._lineages = SimilarLineages(store, find_run(store, run), job.environment.name)

    async def solve(
        self, environment: Environment, task: Task, lineage: Lineage, method: Method, copy: int = 0
    ) -> tuple[TaskContext, Candidate]:
        """Solve a task with a method, and return its context and the best candidate.

        `copy` is the number of earlier tasks in the run that have the same text.
        """
        caller = Caller(self._gateway, lineage.task_id, lineage.next_id, copy * SAMPLES_PER_COPY)
        context = TaskContext(TaskSpec(environment, task), self._job.team, caller, self._job.judge, lineage, self)
        prepared = await _authenticate_and_prepare(context)
        if isinstance(prepared, Candidate):
            return context, prepared
        prepared.given = task
        if self._job.settings.embeddings:
            await embed_documents(prepared, self._gateway, lineage.task_id)
        context = replace(context, spec=prepared)
        return context, await method(context)

    async def first(self, context: TaskContext) -> Proposal:
        """Choose a task's first workflow.

        A recalled workflow is used as it is. Otherwise it is the user's, the designer's or one that the meta-model
        writes, and it is reviewed if the settings ask for that.
        """
        settings, grammar, designer = context.settings, context.spec.grammar, self._job.designer
        if self.recallable and (known := recalled(self.recallable, context.spec)):
            return known
        if settings.workflow:
            first = Proposal("given", grammar.fitted(settings.workflow))
        elif designer:
            designed = await asyncio.to_thread(designer.design, context.task.text, grammar, settings.seed)
            first = Proposal("designer", designed)
        else:
            first = await synthesize(context)
        return await reviewed(context, first) if settings.review else first

    def examples(self, context: TaskContext) -> str:
        return self._lineages.like(context.task, context.spec) if self._lineages else ""


async def _authenticate_and_prepare(context: TaskContext) -> TaskSpec | Candidate:
    """Authenticate a task while its procedure is pruned. Raise Unauthenticated if it does not pass."""
    spec, environment = context.spec, context.spec.environment
    is_open = getattr(environment.authenticate, "__func__", None) is Environment.authenticate  # so it needs no thread
    authentication = asyncio.sleep(0, True) if is_open else call(environment.authenticate, spec.task)
    if isinstance(environment, PreparingEnvironment):
        if await authentication is True:
            return await environment.prepare(context)
    else:
        passed, (task, tools) = await all_of(authentication, personalised(context.ask_meta, spec.task, spec.tools))
        if passed is True:
            return spec if task is spec.task else TaskSpec(environment, task, tools)
    raise Unauthenticated("authentication did not pass, so no agent was started")
