"""Giving the documents that a task can search their vectors, once in a process."""

import asyncio
from concurrent.futures import Future
from weakref import WeakKeyDictionary

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import digest
from inherit_mas.retrieval.corpus import Corpus
from inherit_mas.retrieval.tool import SearchTool
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite
from inherit_mas.runtime.spec import TaskSpec

MOST_PARAGRAPHS = 500_000

_UNDER_WAY: WeakKeyDictionary[Corpus, dict[str, Future[None]]] = WeakKeyDictionary()


def corpora_to_embed(spec: TaskSpec) -> list[Corpus]:
    """Return the corpora that a task can search. Raises InputError for one too large to be searched by meaning."""
    corpora = [tool.corpus for tool in spec.tools if isinstance(tool, SearchTool)]
    if not all(0 < len(corpus.paragraphs) <= MOST_PARAGRAPHS for corpus in corpora):
        raise InputError(f"--embeddings takes up to {MOST_PARAGRAPHS:,} paragraphs, and no index on disk: leave it out")
    return corpora


async def embed_documents(spec: TaskSpec, gateway: Gateway, task_id: str) -> None:
    """Give the task's documents their vectors, if they have none yet.

    The first task to get here does the work, and the others wait. The cost is the run's, and not that task's.
    """
    from inherit_mas.models.vectors import unpacked

    model = gateway.models["embedding"].identity
    for corpus in corpora_to_embed(spec):
        under_way, done = _UNDER_WAY.setdefault(corpus, {}), Future[None]()
        done.set_running_or_notify_cancel()  # it is shared, so no one waiter may cancel it
        while model not in corpus.vectors:
            if (theirs := under_way.setdefault(model, done)) is not done:
                await asyncio.wrap_future(theirs)
                continue
            try:
                site = CallSite("", digest([gateway.ledger.run_id, task_id, "documents"])[:16], "embedding")
                texts = [f"{title}\n{' '.join(sentences)}" for title, sentences in corpus.paragraphs]
                corpus.vectors[model] = unpacked(await gateway.many_vectors(site, texts, "paragraphs"))
            finally:
                del under_way[model]
                done.set_result(None)
