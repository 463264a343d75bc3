"""Model calls on a Dask cluster.

The loop, the tools, the store and the budget stay in this process, the driver. So nothing of the user's is
pickled, and a run is booked and resumed as ever. The workers make the model calls, where the CPU goes.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec

from inherit_mas.app.job import Job
from inherit_mas.core.errors import InputError, missing_extra
from inherit_mas.models import client
from inherit_mas.models.connections import CONNECTIONS
from inherit_mas.runtime.sender import Send


@asynccontextmanager
async def sending(job: Job) -> AsyncIterator[Send]:
    """Give the function that sends this job's model calls, from this process or through a cluster."""
    workers, scheduler = job.settings.workers, job.settings.scheduler
    if workers is None and scheduler is None:
        async with CONNECTIONS.kept():
            yield client.send
        return
    if workers and scheduler is not None:
        raise InputError("--workers starts a cluster and --scheduler joins one: give only one of them")
    if any(model.weights or model.is_encoder for model in job.models.values()):
        raise InputError(
            "the embedded model cannot be used from a cluster: name another with --model or --embeddings, "
            "or leave out --workers and --scheduler"
        )
    if not (find_spec("distributed") and find_spec("cryptography")):
        raise missing_extra("dask", "a cluster")

    from inherit_mas.app.cluster.connection import joined, started
    from inherit_mas.app.cluster.pool import Pool

    connections = job.concurrency + 64  # one for each call in flight, and some for Dask itself
    cluster = started(workers, connections) if workers else joined(str(scheduler), connections)
    async with cluster as dask, Pool(dask, list(job.models.values())).open(workers or 1) as pool:
        yield pool.send
