"""Joining a Dask cluster, or starting one on loopback. Run as a program, this is one of the latter's workers."""

import asyncio
import ipaddress
import logging
import os
import pickle
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from distributed import Client, Scheduler, Security, Worker
from distributed.node import ServerNode
from distributed.utils import silence_logging_cmgr

from inherit_mas.core.errors import InputError, explain

CONNECT_SECONDS = 10
_LOOPBACK = "127.0.0.1"


@asynccontextmanager
async def joined(address: str, connections: int, security: Security | None = None) -> AsyncIterator[Client]:
    """Connect to a running scheduler. Without `security`, Dask's own TLS settings apply."""
    address = _checked(address)
    async with AsyncExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # the sender reports what matters
        try:
            dask = Client(
                address,
                security=security,
                timeout=CONNECT_SECONDS,
                connection_limit=connections,
                asynchronous=True,
                set_as_default=False,
            )
            stack.push_async_callback(dask.close)  # also if it never connects
            await dask
        except Exception as error:
            raise InputError(
                f"cannot join the Dask scheduler at {address}: check --scheduler and, for tls://, Dask's "
                f"distributed.comm.tls settings ({explain(error)})"
            ) from None
        yield dask


def _checked(address: str) -> str:
    """Return the scheduler's address in full, and refuse one on another machine that does not use TLS.

    Whoever can answer as the scheduler can run code here, so it must prove who it is.
    """
    try:
        url = urlsplit(address.strip() if "://" in address else f"tcp://{address.strip()}")
        host = url.hostname if url.port and url.scheme in ("tcp", "tls") and "@" not in url.netloc else None
    except ValueError:
        host = None
    if not host:
        raise InputError("--scheduler must be an address such as tls://scheduler.example:8786")
    if url.scheme == "tcp" and not _is_loopback(host):
        raise InputError(
            f"--scheduler {url.netloc} is neither encrypted nor authenticated: "
            "use tls://, or reach it through a tunnel on 127.0.0.1"
        )
    return f"{url.scheme}://{url.netloc}"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class _WithoutHttp(ServerNode):
    """A Dask node with its HTTP server switched off. Dask would otherwise serve logs and metrics to anyone."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        super().start_http_server([], f"{_LOOPBACK}:0")  # type: ignore[no-untyped-call]
        self.http_server.stop()


class _Scheduler(_WithoutHttp, Scheduler):
    pass


class _Worker(_WithoutHttp, Worker):
    pass


@asynccontextmanager
async def started(workers: int, connections: int) -> AsyncIterator[Client]:
    """Start a cluster on loopback. All its connections use TLS, with a key that is made for this run."""
    security = Security.temporary()
    listening = {"host": _LOOPBACK, "protocol": "tls://", "security": security, "dashboard": False}
    with silence_logging_cmgr(logging.CRITICAL), TemporaryDirectory() as scratch:
        async with (
            _Scheduler(port=0, **listening) as scheduler,
            joined(scheduler.address, connections, security) as dask,
        ):
            options = listening | {"scheduler_ip": scheduler.address, "local_directory": scratch}
            keepers = [asyncio.create_task(_keep_worker(options)) for _ in range(workers)]
            try:
                yield dask
            finally:
                for keeper in keepers:
                    keeper.cancel()
                await asyncio.wait(keepers)


async def _keep_worker(options: dict[str, Any]) -> None:
    """Start a worker, and another if it is killed.

    Dask's `LocalCluster` would run the user's script again in each worker, and Ctrl-C would end the workers
    before their calls in flight were saved.
    """
    while True:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
        try:
            await process.communicate(pickle.dumps(options))  # by a pipe, because they hold the key
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            status = await process.wait()
        if status >= 0:
            return


async def _work(options: dict[str, Any]) -> None:
    """Run a worker until the scheduler goes away, so that a killed driver leaves no worker behind."""
    with silence_logging_cmgr(logging.CRITICAL):
        async with _Worker(nthreads=1, memory_limit=0, death_timeout=60, **options) as worker:
            await worker.finished()


if __name__ == "__main__":
    asyncio.run(_work(pickle.load(sys.stdin.buffer)))
