"""Who may send a request, what its body may be, and what a client is told when it fails."""

import asyncio
import base64
import hmac
import traceback
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from inherit_mas.core.errors import InheritError, InputError, Misuse, OverBudget, Stopped, Unauthenticated
from inherit_mas.core.logs import log
from inherit_mas.core.text import well_formed
from inherit_mas.models.endpoints import redact
from inherit_store import StoreError

MAX_BODY_BYTES = 4_000_000
BODY_SECONDS = 30
"""A client that stalls in mid-body must not keep the server from stopping."""

_FAILURES: list[tuple[type[BaseException], int, str | None]] = [
    (Misuse, 500, "the server failed"),
    (InputError, 422, None),
    (Unauthenticated, 403, None),
    (OverBudget, 422, "the request does not fit the budget that each one has"),
    (Stopped, 503, "the model's provider is not available"),
    (StoreError, 503, "the request could not be booked"),
    (asyncio.CancelledError, 503, "the server is stopping"),
    (InheritError, 502, "the model or its provider gave no usable output"),
    (BaseException, 500, "the server failed"),
]
"""The first row that fits gives the status. Its words replace the error's own, which only the log may hold."""


class Guard:
    """ASGI middleware that admits a request, and turns any error into a response."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode(errors="surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._admit(request := Request(scope))
            await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            await (await failure(request, error))(scope, receive, send)

    def _admit(self, request: Request) -> None:
        if not self._token:
            # A web page can point its own name at loopback, but the browser then sends that name.
            if not _is_loopback(request.headers.get("host", "")):
                raise HTTPException(421, "without a token, this server answers only to localhost and 127.0.0.1")
        elif request.scope["path"] != "/health" and not hmac.compare_digest(_credential(request), self._token):
            challenge = 'Basic realm="inherit-mas"' if request.method == "GET" else "Bearer"  # a browser asks for it
            raise HTTPException(401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": challenge})


async def json_body(request: Request) -> dict[str, Any]:
    """The JSON object that a request holds. An oversized one is refused without being read to its end."""
    # A browser sends this type to another origin only if the server allows it, which this one never does.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send JSON, with the header `Content-Type: application/json`")
    body = bytearray()
    _require_fit(int(request.headers.get("content-length", 0)))
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _require_fit(len(body))
        data = from_json(body, allow_inf_nan=False)
    except TimeoutError:
        raise HTTPException(408, f"the body took over {BODY_SECONDS} seconds", {"Connection": "close"}) from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise InputError("the body must be one JSON object")
    return data


async def failure(request: Request, error: BaseException) -> Response:
    """The response for an error, in the form that OpenAI's clients read."""
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status, words = next((status, words) for kind, status, words in _FAILURES if isinstance(error, kind))
        # OpenAI's clients would try any 5xx twice more, and each try may be paid for.
        message, headers = words or str(error), {"X-Should-Retry": str(status == 503).lower()}
        if words:
            message += "; the server's log says why"
            log().error(words, status=status, why=redact(_described(error), {}))
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return JSONResponse({"error": {"message": well_formed(message), "type": kind}}, status, headers)


def _described(error: BaseException) -> str:
    if hasattr(error, "exit_status"):  # the engine's or the store's
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def _require_fit(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"a body has at most {MAX_BODY_BYTES:,} bytes")


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def _credential(request: Request) -> bytes:
    """A bearer token, or the password of a browser's login."""
    scheme, _, value = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
