"""A scripted OpenAI-compatible server on loopback. It keeps its own count and enforces hosted models' rules.

It shares no code with the engine, so that agreement between the two means something.
"""

import json
import random
import re
import secrets
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "openai/scripted"


@dataclass
class Say:
    """A reply in full. A script may also return text, or a dict for a JSON reply."""

    content: str | None = None
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    finish: str | None = None
    usage: dict | bool = True  # True counts, False leaves it out
    choices: bool = True


@dataclass
class Fail:
    status: int
    message: str = "failed"
    headers: dict = field(default_factory=dict)
    code: str | None = None


HANG_UP = object()


class Asked:
    """One request, as a script sees it."""

    def __init__(self, body, headers):
        self.body, self.headers = body, headers
        self.messages = body["messages"]
        self.system, self.prompt = self.messages[0]["content"], self.messages[1]["content"]
        self.text = "\n".join(message.get("content") or "" for message in self.messages)
        self.tools = [tool["function"] for tool in body.get("tools", [])]
        self.results = [message["content"] for message in self.messages if message["role"] == "tool"]
        self.is_repair = "cannot be used" in self.messages[-1]["content"]
        self.schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
        if spelled := re.search(r"fits this schema:\n(.*)", self.system):
            self.schema = json.loads(spelled[1])
        fields = (self.schema or {}).get("properties", {})
        kinds = {"agents": "synthesis", "edit": "edit", "verdicts": "judge"}
        self.kind = next((kind for name, kind in kinds.items() if name in fields), "worker")
        self.reply = None
        self.tokens = 0

    def section(self, title):
        found = re.search(rf"^# {title}\n(.*?)(?=\n\n# |\Z)", self.prompt, re.DOTALL | re.MULTILINE)
        return found[1] if found else ""

    @property
    def may_call(self):
        return bool(self.tools) and self.body.get("tool_choice") != "none"

    def random(self):
        """The same for the same words, whatever ids the tool calls were given."""
        return random.Random(self.text)


def instance(schema, rng):
    """A random value that fits the schema."""
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if "anyOf" in schema:
        return instance(rng.choice([option for option in schema["anyOf"] if "pattern" not in option]), rng)
    kind = schema.get("type", "string")
    match rng.choice(kind) if isinstance(kind, list) else kind:
        case "object":
            return {name: instance(part, rng) for name, part in schema.get("properties", {}).items()}
        case "array":
            count = rng.randint(schema.get("minItems", 0), min(schema.get("maxItems", 3), 4))
            return [instance(schema.get("items", {}), rng) for _ in range(count)]
        case "integer" | "number":
            return rng.randint(schema.get("minimum", 0), schema.get("maximum", 3))
        case "boolean":
            return rng.random() < 0.5
        case "null":
            return None
    return f"text {rng.randrange(10**6)}"


def agent(role, instruction, tools=(), reads=()):
    return {"role": role, "instruction": instruction, "tools": list(tools), "reads": list(reads)}


def verdict(asked, score, **verdicts):
    nodes = asked.schema["properties"]["verdicts"]["properties"]
    return {
        "critique": "Checked.",
        "verdicts": dict.fromkeys(nodes, "useful") | verdicts,
        "defect": "none",
        "score": score,
    }


def usual(asked):
    """A plausible, deterministic reply to any request of the engine."""
    rng = asked.random()
    if asked.kind == "synthesis":
        fields = asked.schema["properties"]["agents"]["items"]["properties"]
        roles, tools = fields["role"]["enum"], fields.get("tools", {}).get("items", {}).get("enum", [])
        finder = "researcher" if "researcher" in roles else roles[0]
        finders = [
            agent(finder, f"Find the {part} fact ({rng.randrange(1000)}).", tools) for part in ("first", "second")
        ]
        return {"agents": [*finders, agent(roles[-1], "Combine the facts.", reads=[1, 2])]}
    if asked.kind == "judge":
        nodes = asked.schema["properties"]["verdicts"]["properties"]
        return verdict(asked, rng.randint(20, 95), **{node: "useless" for node in nodes if rng.random() < 0.15})
    if asked.may_call and not asked.results:
        tool = rng.choice(asked.tools)
        arguments = instance(tool["parameters"], rng)
        if "query" in arguments:
            arguments["query"] = f"{asked.section('Task')[:200]} {rng.randrange(1000)}"
        return Say(calls=[(tool["name"], arguments)])
    return instance(asked.schema, rng) if asked.schema else f"Report {rng.randrange(10**6)}."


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
    schemas = [tool["parameters"] for tool in tools] + (
        [form["json_schema"]["schema"]] if "json_schema" in form else []
    )
    if any(schema.get("type") != "object" for schema in schemas):
        return "a schema without an object root"
    return next(filter(None, map(_broken_schema, schemas)), None)


def _broken_schema(schema):
    if banned := {"oneOf", "maxLength", "minLength", "$ref"} & schema.keys():
        return f"{banned} in a schema"
    if schema.get("enum") == []:
        return "an empty enum"
    fields = schema.get("properties", {})
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False or schema.get("required") != list(fields)
    ):
        return "an object that is open or has optional fields"
    children = [*fields.values(), *schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]
    return next(filter(None, map(_broken_schema, children)), None)


class Scripted:
    """`script(asked)` gives the reply, or None for the usual one."""

    def __init__(self, script=None, latency=0.0, count=lambda text: len(text) // 4 + 1, keep=True):
        self.script, self.latency, self.count, self.keep = script, latency, count, keep
        self.requests, self.violations = [], []
        self.tokens = self.served = self.in_flight = self.peak = 0
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.scripted = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def asked(self, kind):
        return [asked for asked in self.requests if asked.kind == kind]

    def reset(self):
        self.requests, self.tokens, self.served, self.peak = [], 0, 0, 0

    def answer(self, body, headers):
        asked = Asked(body, headers)
        with self._lock:
            self.requests += [asked] if self.keep else []
            self.served += 1
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            time.sleep(self.latency)
            if rule := broken_rule(body):
                self.violations.append(rule)
                return Fail(400, rule)
            reply = self.script(asked) if self.script else None
            asked.reply = reply = usual(asked) if reply is None else reply
            return reply if reply is HANG_UP or isinstance(reply, Fail) else self._completion(asked, reply)
        except Exception as error:
            self.violations.append(f"the script raised {error!r}")
            raise
        finally:
            with self._lock:
                self.in_flight -= 1

    def _completion(self, asked, reply):
        if not isinstance(reply, Say):
            reply = Say(reply if isinstance(reply, str) else json.dumps(reply))
        functions = [{"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in reply.calls]
        message = {"role": "assistant", "content": reply.content}
        if functions:
            message["tool_calls"] = [
                {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": f} for f in functions
            ]
        schemas = [asked.body[part] for part in ("tools", "response_format") if part in asked.body]
        spelled = "".join(json.dumps(schema, separators=(",", ":")) for schema in schemas)
        usage = {
            "prompt_tokens": self.count(asked.text + spelled) + 4 * len(asked.messages),
            "completion_tokens": self.count((reply.content or "") + (json.dumps(functions) if functions else "")),
        } | (reply.usage if isinstance(reply.usage, dict) else {})
        asked.tokens = usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
        with self._lock:
            self.tokens += asked.tokens
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": reply.finish or ("tool_calls" if functions else "stop"),
        }
        completion = {
            "id": secrets.token_hex(8),
            "object": "chat.completion",
            "created": 1,
            "model": asked.body["model"],
        }
        return completion | {"choices": [choice] if reply.choices else []} | ({"usage": usage} if reply.usage else {})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A client that was killed or timed out is part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply, status, headers = self.server.scripted.answer(body, self.headers), 200, {}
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
