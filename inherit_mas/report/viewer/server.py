"""The viewer's HTTP server. It listens on loopback, and answers only those who hold the printed address."""

import secrets
import sys
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import orjson

from inherit_mas.core.errors import InputError
from inherit_mas.report.viewer import compare, runs, search, sql, tasks
from inherit_mas.report.viewer.page import served_page
from inherit_mas.report.viewer.scope import Scope
from inherit_store import Store, StoreError
from inherit_store.queries import MAX_QUERY_CHARS

_MAX_BODY_BYTES = 4 * MAX_QUERY_CHARS
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page carries the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Reply = tuple[str, bytes]
"""A media type and a body."""


class Viewer(ThreadingHTTPServer):
    """The viewer's server. It opens the store for each request alone, so no run depends on it between them."""

    def __init__(self, store: Path, port: int = 0, store_flag: str = "") -> None:
        """Listen on `port`, for a store that need not exist yet. Suggested commands get `store_flag` to find it."""
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}; try another --port") from error
        self.store, self._store_flag = store.expanduser().resolve(), store_flag
        # In the path and not in a cookie, which a browser would also send to other ports.
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.token}/"
        self.tickets: set[str] = set()

    def single_use_url(self) -> str:
        """Make an address that leads to `url` once, since other users can read the command that starts a browser."""
        self.tickets.add(ticket := secrets.token_urlsafe(24))
        return self.url.replace(self.token, ticket)

    def answer(self, method: str, name: str, subject: Mapping[str, str], query: str) -> Reply | None:
        run_id, task_id, team_id = (subject.get(part, "") for part in ("run", "task", "team"))
        match method, name:
            case "GET", "":
                return "text/html", served_page().encode()
            case "GET", "stamp":
                return _json(self._stamp())
            case "GET", "starters":
                return _json(sql.starters())
        # Until a run makes the store, a blank one in memory stands in, so that every view has its empty form.
        with Store(self.store if self.store.exists() else ":memory:") as store:
            scope = Scope(store, self._store_flag)
            match method, name:
                case "GET", "runs":
                    return _json(runs.runs(scope))
                case "GET", "run":
                    return _json(runs.run(scope, run_id))
                case "GET", "task":
                    return _json(tasks.task(scope, run_id, task_id) | {"values": scope.values.texts()})
                case "GET", "team":
                    return _json(search.team(scope, run_id, team_id) | {"values": scope.values.texts()})
                case "GET", "team-file":
                    return _json(search.team_file(scope, run_id, team_id))
                case "GET", "compare":
                    return _json(compare.compare(scope, subject["runs"].split(",") if "runs" in subject else None))
                case "POST", "sql":
                    return _json(sql.result(store, query, with_csv="csv" in subject))
                case "POST", "csv":
                    return "text/csv", sql.result(store, query, with_csv=True)["csv"].encode()
        return None

    def _stamp(self) -> list[str]:
        """Return a value that changes with every commit, without opening the store."""
        stamp = []
        for path in (self.store, Path(f"{self.store}.wal")):
            with suppress(OSError):
                status = path.stat()
                stamp.append(f"{status.st_mtime_ns}:{status.st_size}")
        return stamp

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a reader may leave at any time
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 30

    def do_GET(self) -> None:
        path, _, parameters = self.path.partition("?")
        token, slash, name = path[1:].partition("/")
        length = self.headers.get("Content-Length", "0")
        if not self._is_from_own_page():
            return self._refuse(HTTPStatus.FORBIDDEN, "Requests from other sites or hosts are refused.")
        with suppress(KeyError):
            self.server.tickets.remove(token)
            return self._send(HTTPStatus.SEE_OTHER, "text/plain", b"", Location=self.server.url)
        if not (slash and secrets.compare_digest(token.encode(), self.server.token.encode())):
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that `inherit-mas ui` printed.")
        if not length.isdecimal() or int(length) > _MAX_BODY_BYTES:
            limit = f"A query has at most {MAX_QUERY_CHARS:,} characters."
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, limit)
        query = self.rfile.read(int(length)).decode(errors="replace")
        try:
            reply = self.server.answer(self.command, name, dict(parse_qsl(parameters)), query)
        except (InputError, StoreError) as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except Exception as error:  # a bug: say so, or the page would take it for a viewer that has stopped
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"This view failed with {error!r}. The terminal has more.")
            raise
        if reply is None:
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such view.")
        return self._send(HTTPStatus.OK, *reply)

    do_POST = do_GET

    def _is_from_own_page(self) -> bool:
        """Whether the viewer's own page sent the request. Host may have any port, so that an SSH tunnel works."""
        host = self.headers.get("Host", "")
        return (
            host.partition(":")[0] in ("127.0.0.1", "localhost")
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        )

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, "text/plain", why.encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes, **headers: str) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Log nothing, because paths hold the token."""


def _json(data: Any) -> Reply:
    return "application/json", orjson.dumps(data)
