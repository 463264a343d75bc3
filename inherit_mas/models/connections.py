"""The event loops on which litellm runs, and closing what it leaves open on them.

litellm keeps connections for each loop that calls it, and never closes them. A run or a server calls it from its own
loop, and they are closed when that loop ends. A served team may be given a new loop for every request, so its calls
cross to one shared loop, which costs a little CPU and keeps the connections warm.

litellm also has one logging worker for the whole process. Whenever another loop calls, the worker moves there and
drops its waiting task, which asyncio reports as destroyed. So each of these loops has a worker of its own.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

_CLOSING_SECONDS = 5


class Connections:
    """Chooses the loop for each call of litellm."""

    def __init__(self) -> None:
        self._loggers: dict[asyncio.AbstractEventLoop, Any] = {}
        """litellm's logging worker for each loop.

        A child process keeps its parent's, whose tasks must not be destroyed.
        """
        self._closers: dict[asyncio.AbstractEventLoop, AsyncGenerator[None, None]] = {}
        self._reset()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)  # a child has no threads

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._shared: asyncio.AbstractEventLoop | None = None

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on this loop if it is `kept`, and else on the shared one. Cancelling this cancels it."""
        if asyncio.get_running_loop() in self._closers:
            return await work
        with self._lock:
            if self._shared is None:
                self._shared = asyncio.new_event_loop()
                threading.Thread(target=self._shared.run_forever, name="inherit-mas calls", daemon=True).start()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._shared))

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """From now on, make this loop's calls on it. The block ends once the user's callbacks have seen them."""
        if (loop := asyncio.get_running_loop()) not in self._closers:
            self._closers[loop] = self._close_at_shutdown(loop)
            await anext(self._closers[loop])
        try:
            yield
        finally:
            if logger := self._loggers.get(loop):
                with suppress(TimeoutError):
                    await asyncio.wait_for(logger.flush(), _CLOSING_SECONDS)

    def log_apart(self) -> None:
        """Have litellm give each of these loops' callbacks to its own worker. Call it once litellm is imported."""
        from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER, LoggingWorker

        def enqueue(async_coroutine: Coroutine[Any, Any, None]) -> None:
            loop, worker = asyncio.get_running_loop(), GLOBAL_LOGGING_WORKER
            if loop is self._shared or loop in self._closers:
                worker = self._loggers.get(loop) or self._loggers.setdefault(loop, LoggingWorker())
            LoggingWorker.ensure_initialized_and_enqueue(worker, async_coroutine)

        vars(GLOBAL_LOGGING_WORKER)["ensure_initialized_and_enqueue"] = enqueue

    async def _close_at_shutdown(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        """Close the loop's clients when it ends.

        `asyncio.run` ends by finishing the loop's generators, which is the one way to learn that a loop is over.
        """
        try:
            yield
        finally:
            del self._closers[loop]
            if logger := self._loggers.pop(loop, None):
                atexit.unregister(logger._flush_on_exit)
            if litellm := sys.modules.get("litellm"):
                await _close_clients(vars(litellm))


async def _close_clients(litellm: dict[str, Any]) -> None:
    """Close litellm's clients for the running loop. All leave its cache before anything is awaited."""
    if not (cache := litellm.get("in_memory_llm_clients_cache")):
        return
    ours, session = cache.update_cache_key_with_event_loop(""), litellm.get("aclient_session")
    clients = [cache.cache_dict.pop(key) for key in list(cache.cache_dict) if key.endswith(ours)]
    # A client that wraps the program's own session would close that too.
    clients = [client for client in clients if not (session and getattr(client, "_client", None) is session)]
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*map(_close, clients), return_exceptions=True), _CLOSING_SECONDS)


async def _close(client: Any) -> None:
    await client.close()


CONNECTIONS = Connections()
