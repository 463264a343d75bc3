"""A proxy before the embedded model's server, which adds up the tokens that the server reports."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import httpx

from inherit_mas.models import local


class CountingProxy(ThreadingHTTPServer):
    """Every arm of a comparison calls the model through this, so none counts its own tokens."""

    request_queue_size = 64

    def __init__(self, upstream: local.Server) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.tokens, self.lock = upstream, 0, threading.Lock()
        self.client = httpx.Client(timeout=None)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    server: CountingProxy

    def do_POST(self) -> None:
        upstream, body = self.server.upstream, self.rfile.read(int(self.headers["Content-Length"]))
        headers = {"Authorization": f"Bearer {upstream.api_key}", "Content-Type": "application/json"}
        reply = self.server.client.post(f"{upstream.url}/chat/completions", content=body, headers=headers)
        with self.server.lock:
            self.server.tokens += json.loads(reply.content).get("usage", {}).get("total_tokens", 0)
        self.send_response(reply.status_code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply.content)))
        self.end_headers()
        self.wfile.write(reply.content)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def counted(model: str) -> Iterator[CountingProxy]:
    """Start an embedded model behind a proxy. Inherit-MAS reaches it there too."""
    with CountingProxy(local.serve(local.weights(model))) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            with patch.object(local, "serve", lambda _: local.Server(proxy.url, "none")):
                yield proxy
        finally:
            proxy.shutdown()
