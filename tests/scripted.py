"""`inherit_mas.testing`'s model as an OpenAI-compatible server on loopback, which enforces hosted models' rules.

Tests reach it without litellm or a socket, through `answer_in_process`, unless they are marked `wire`.
Other processes, and model names that are not in `NAMES`, always take the wire.
"""

import json
import re
import secrets
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from inherit_mas.testing import Fail, ModelRequest, Say, ScriptedModel
from inherit_mas.testing.prompts import agent, usual, verdict
from inherit_mas.testing.replies import instance

__all__ = ["HANG_UP", "MODEL", "NO_CHOICES", "Fail", "Say", "Scripted", "agent", "instance", "usual", "verdict"]

MODEL = "openai/scripted"
NAMES = [MODEL, "openai/other", "openai/meta", "openai/m", "openai/j"]
NAMES += ["openai/an-organisation/a-model-with-a-very-long-name-70b-instruct"]

# On the wire, these close the connection and send an empty list of choices.
HANG_UP = Fail(502, "the connection was closed")
NO_CHOICES = Say()

_LISTENING = {}


async def answer_in_process(model, request):
    """A handler for `HANDLERS`, which gives the request to the server that it is addressed to."""
    assert model.endpoint in _LISTENING, f"no scripted server is at {model.endpoint!r}: mark the test `wire`"
    return await _LISTENING[model.endpoint]._send(model, request)


def broken_rule(body):
    """The first rule of hosted models that a request breaks, if any."""
    tools = [tool["function"] for tool in body.get("tools", [])]
    form = body.get("response_format") or {}
    if tools and form:
        return "tools and response_format together"
    if not (body.get("max_tokens") or body.get("max_completion_tokens")):
        return "no output cap"
    if "tool_choice" in body and not tools:
        return "tool_choice without tools"
    for tool in tools:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool["name"]):
            return f"bad tool name {tool['name']}"
    unanswered = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered or not tools:
                return "a tool result without its call or without tools"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "a tool call without its result"
        if message.get("content") == "" or not (message.get("content") or message.get("tool_calls")):
            return "an empty text block"
        for call in message.get("tool_calls") or []:
            unanswered.add(call["id"])
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                return "broken arguments in the history"
    schemas = [(tool["parameters"], False) for tool in tools]
    schemas += [(form["json_schema"]["schema"], True)] if "json_schema" in form else []
    if any(schema.get("type") != "object" for schema, _ in schemas):
        return "a schema without an object root"
    return next(filter(None, (_broken_schema(*schema) for schema in schemas)), None)


def _broken_schema(schema, strict):
    if banned := {"oneOf", "maxLength", "minLength", "$ref"} & schema.keys():
        return f"{banned} in a schema"
    if schema.get("enum") == []:
        return "an empty enum"
    fields = schema.get("properties", {})
    if schema.get("type") == "object" and (
        strict and (schema.get("additionalProperties") is not False or schema.get("required") != list(fields))
    ):
        return "an object that is open or has optional fields"
    children = [*fields.values(), *schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]
    return next(filter(None, (_broken_schema(child, strict) for child in children)), None)


class Scripted(ScriptedModel):
    """`script(asked)` gives the reply, or None for the usual one. On the wire, `asked` also has `headers`."""

    def __init__(self, script=None, latency=0.0, count=None, keep=True, logprobs=False):
        super().__init__(script, name=MODEL, logprobs=logprobs)
        self.latency, self.keep, self.violations = latency, keep, []
        self.served = self.in_flight = self.peak = self.batches = 0
        self._count = count or self._count
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.scripted = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        _LISTENING[self.url] = self
        return self

    def __exit__(self, *_):
        del _LISTENING[self.url]
        self._http.shutdown()
        self._http.server_close()

    def asked(self, kind):
        return [asked for asked in self.requests if asked.kind == kind]

    def reset(self):
        self.requests, self.tokens, self.served, self.peak = [], 0, 0, 0

    def serve(self, body, headers):
        if "input" in body:
            vectors, usage = self._vectors(body["input"])
            self.batches += 1
            data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
            counts = {"prompt_tokens": usage.tokens, "total_tokens": usage.tokens}
            return {"object": "list", "model": body["model"], "data": data[::-1], "usage": counts}
        asked = ModelRequest(body)
        asked.headers = headers
        if body.get("logprobs") and not self.logprobs:  # not counted, so that the counts are as in the process
            return Fail(400, "logprobs are not supported")
        if isinstance(reply := self._answer(asked), Fail):
            return reply
        message, usage = self._complete(asked, reply)
        likeliest = message.pop("top_logprobs", None)
        tokens = [{"token": text, "logprob": p, "top_logprobs": []} for text, p in message.pop("tokens", ())]
        tokens += [likeliest[0] | {"top_logprobs": likeliest}] if likeliest else []
        choice = {
            "index": 0,
            "logprobs": {"content": tokens} if tokens else None,
            "message": message | {"content": reply.content},
            "finish_reason": reply.finish or ("tool_calls" if reply.calls else "stop"),
        }
        completion = {"id": secrets.token_hex(8), "object": "chat.completion", "created": 1, "model": body["model"]}
        completion["choices"] = [] if reply is NO_CHOICES else [choice]
        return completion | ({"usage": usage} if reply.usage else {})

    def _answer(self, asked):
        with self._lock:
            self.requests += [asked] if self.keep else []
            self.served += 1
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            time.sleep(self.latency)
            if rule := broken_rule(asked.body):
                self.violations.append(rule)
                return Fail(400, rule)
            return self._reply(asked)
        except Exception as error:
            self.violations.append(f"the script raised {error!r}")
            raise
        finally:
            with self._lock:
                self.in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A client that was killed or timed out is part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply, status, headers = self.server.scripted.serve(body, self.headers), 200, {}
        if reply is HANG_UP:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        if isinstance(reply, Fail):
            status, headers = reply.status, reply.headers
            reply = {"error": {"message": reply.message, "type": reply.code or "error", "code": reply.code}}
        payload = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json", "Content-Length": len(payload)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
