"""The one event loop on which litellm runs.

litellm keeps connections for each loop that calls it, and never closes them. With a loop for each `evolve`, sockets
would pile up. So every call crosses to this one.

litellm also has one logging worker for the whole process. Whenever another loop calls, the worker moves there and
drops its waiting task, which asyncio reports as destroyed. So this loop has a worker of its own.
"""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")

_CLOSING_SECONDS = 5


class Connections:
    """A loop on a thread of its own, started at the first call, and the connections that litellm keeps on it."""

    def __init__(self) -> None:
        self._loggers: dict[asyncio.AbstractEventLoop, Any] = {}
        """A child process keeps its parent's too, since their tasks must not be destroyed."""
        self._reset()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)  # a child has no threads

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._users = 0

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work` on that loop. Cancelling this cancels it."""
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="inherit-mas calls", daemon=True).start()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def log_apart(self) -> None:
        """Have litellm give this loop's callbacks to this loop's worker. Call it once litellm is imported."""
        from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER, LoggingWorker

        def enqueue(async_coroutine: Coroutine[Any, Any, None]) -> None:
            loop, worker = asyncio.get_running_loop(), GLOBAL_LOGGING_WORKER
            if loop is self._loop:
                worker = self._loggers.get(loop) or self._loggers.setdefault(loop, LoggingWorker())
            LoggingWorker.ensure_initialized_and_enqueue(worker, async_coroutine)

        vars(GLOBAL_LOGGING_WORKER)["ensure_initialized_and_enqueue"] = enqueue

    @asynccontextmanager
    async def kept(self, *, then_close: bool = True) -> AsyncIterator[None]:
        """Connections stay open for as long as any thread is in such a block. A served team leaves them open."""
        with self._lock:
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                is_last = self._loop is not None and not self._users
            if is_last and then_close:
                await self.run(self._close())

    async def _close(self) -> None:
        from litellm import aclient_session as session
        from litellm import in_memory_llm_clients_cache as cache

        if self._users:  # one came while this was on its way
            return
        # Only this loop's clients: the program may have its own. All leave the cache before anything is awaited.
        ours = cache.update_cache_key_with_event_loop("")
        clients = [cache.cache_dict.pop(key) for key in list(cache.cache_dict) if key.endswith(ours)]
        # A client that wraps the program's own session would close that too.
        clients = [c for c in clients if not (session and getattr(c, "_client", None) is session)]
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(*map(_close, clients), return_exceptions=True)
                if logger := self._loggers.get(asyncio.get_running_loop()):
                    await logger.flush()


async def _close(client: Any) -> None:
    await client.close()


CONNECTIONS = Connections()
