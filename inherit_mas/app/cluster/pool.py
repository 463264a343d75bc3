"""Spreading calls over a cluster's workers, as they come and go."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from distributed import Client

from inherit_mas.app.cluster import remote
from inherit_mas.core.errors import InputError, Stopped, explain
from inherit_mas.core.logs import log
from inherit_mas.models.model import Model
from inherit_mas.models.types import Reply, Resolved, Transient

WAIT_SECONDS = 120.0
"""How long a cluster may be without a worker."""
_POLL_SECONDS = 0.25
_TRAVEL_SECONDS = 30.0


class Pool:
    """Sends each model call to one of a cluster's workers.

    A call is never a Dask task: the scheduler runs a lost task again, and that would be paid for unbooked.
    """

    def __init__(self, dask: Client, models: Sequence[Model]) -> None:
        self._dask, self._models = dask, models
        self._greetings: dict[str, asyncio.Task[None]] = {}
        self._refusals: dict[str, str] = {}
        self._calls: dict[str, set[asyncio.Timeout]] = {}
        """For each worker that is ready, the deadlines of its calls in flight."""

    @asynccontextmanager
    async def open(self, workers: int) -> AsyncIterator[Self]:
        """Wait until this many workers are ready. If time runs out, go on with fewer."""
        watching = asyncio.create_task(self._watch())
        try:
            await _until(lambda: len(self._calls) >= workers or 0 < len(self._refusals) == len(self._greetings))
            if not self._calls:
                why = next(iter(self._refusals.values()), f"none was ready in {WAIT_SECONDS:g} s")
                raise InputError(f"no Dask worker can be used: {why}")
            yield self
        finally:
            for task in (tasks := [watching, *self._greetings.values()]):
                task.cancel()
            await asyncio.wait(tasks)

    async def send(self, model: Model, request: Resolved, arguments: dict[str, Any]) -> Reply:
        """Send a request once, through the worker with the fewest calls in flight."""
        await _until(lambda: bool(self._calls))
        if not self._calls:
            raise Stopped(f"the Dask cluster has had no worker for {WAIT_SECONDS:g} s")
        worker, calls = min(self._calls.items(), key=lambda item: len(item[1]))
        self._calls[worker] = self._calls.pop(worker)  # to the back, so that idle workers take turns
        deadline = asyncio.timeout(arguments["timeout"] + _TRAVEL_SECONDS)
        try:
            async with deadline:
                calls.add(deadline)
                outcome = await self._run(worker, remote.send, model, request, arguments["timeout"])
        except Exception as error:
            # Its other calls may yet be answered. If the scheduler still lists it, it is greeted again.
            self._forget(worker)
            raise Transient(f"lost the Dask worker {worker} during the call", timed_out=True) from error
        finally:
            calls.discard(deadline)
        if isinstance(outcome, remote.Fault):
            raise outcome.rebuilt()
        reply: Reply = outcome
        return reply

    async def _run(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return (await self._dask.run(function, *arguments, workers=[worker]))[worker]

    async def _watch(self) -> None:
        while True:
            with suppress(Exception):  # without a scheduler the calls fail, and they say so
                listed = (await self._dask.nthreads()).keys()
                for worker in self._greetings.keys() - listed:
                    # Dask would go on trying to reach it for half a minute.
                    for deadline in self._calls.get(worker, ()):
                        if not deadline.expired():
                            deadline.reschedule(0)
                    self._forget(worker)
                for worker in listed - self._greetings.keys():
                    self._greetings[worker] = asyncio.create_task(self._greet(worker))
            await asyncio.sleep(_POLL_SECONDS)

    async def _greet(self, worker: str) -> None:
        try:
            refusal = await self._run(worker, remote.prepare, self._models)
        except OSError:
            del self._greetings[worker]
            return
        except Exception as error:
            refusal = f"it needs this version of inherit-mas installed ({explain(error)})"
        if refusal:
            self._refusals[worker] = refusal
            if self._calls or len(self._refusals) < len(self._greetings):
                log().warning("not using a Dask worker", worker=worker, why=refusal)
        else:
            self._calls[worker] = set()

    def _forget(self, worker: str) -> None:
        self._calls.pop(worker, None)
        self._refusals.pop(worker, None)
        if greeting := self._greetings.pop(worker, None):
            greeting.cancel()


async def _until(condition: Callable[[], bool]) -> None:
    """Wait until the condition holds, or until `WAIT_SECONDS` have passed."""
    clock = asyncio.get_running_loop().time
    end = clock() + WAIT_SECONDS
    while not condition() and clock() < end:
        await asyncio.sleep(_POLL_SECONDS)
