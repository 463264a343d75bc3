"""The socket, and the server that answers on it until it is told to stop."""

import errno
import signal
import socket
from collections.abc import Callable
from ipaddress import ip_address
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from inherit_mas.core.errors import InputError
from inherit_mas.models.connections import CONNECTIONS

TOKEN_VARIABLE = "INHERIT_MAS_TOKEN"

_IDLE_SECONDS = 75
"""Longer than clients and proxies keep an idle connection, so that none is closed just as a request is sent on it."""


def listen(host: str, port: int, token: str) -> socket.socket:
    """A listening socket. Raises InputError if the port is taken, or if other machines could reach it with no token."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if not (token or ip_address(address[0]).is_loopback):
            raise InputError(
                f"anyone who can reach {host} could spend your tokens: set {TOKEN_VARIABLE} to a long secret, "
                "which clients then send as their API key, or leave out --host"
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (socket.gaierror, UnicodeError):
        raise InputError(f"--host {host!r} is not an address or a name of this machine") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"port {port} is in use: give another --port, or 0 for any free one") from None
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # asyncio sets this only on sockets that it makes. Without it, each reply would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class HttpServer(uvicorn.Server):
    """On SIGTERM or Ctrl-C it answers the requests that it has, and `run` returns. A second Ctrl-C cancels them."""

    def __init__(self, app: ASGIApp, on_start: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            access_log=False,
            log_config=None,  # uvicorn's own would close every log handler in the process, the user's tools' too
            log_level="warning",
            timeout_keep_alive=_IDLE_SECONDS,
        )
        super().__init__(config)
        self._on_start = on_start

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        async with CONNECTIONS.kept():
            await super().serve(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_start()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn's own handler raises the signal again at the end, which would kill us before the store is closed.
        if self.should_exit and sig == signal.SIGINT:
            for task in list(self.server_state.tasks):
                task.get_loop().call_soon_threadsafe(task.cancel)
        self.should_exit = True
