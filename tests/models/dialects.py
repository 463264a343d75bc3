"""Servers on loopback that speak each provider's own format, enforce its rules and keep their own count.

They share no code with the engine and know none of its prompts. Their rules are those of models/providers.py, from the
same reports, and the plain ones of each format.
"""

import json
import math
import re
import secrets
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "dummy-key"
DROP = object()
LIKELIEST = {"Yes": 0.5, "No": 0.15, " yes": 0.1, "The": 0.1, "NO": 0.05}
"""The first tokens of any reply, for a request that asks for log-probabilities."""
PORTS = set()
"""Of the servers that have been started."""


class Refuse(Exception):
    """An HTTP error. A `lesson` is one that a client can only find out by trying; any other is a broken rule."""

    def __init__(self, message, status=400, *, lesson=False, **fields):
        super().__init__(message)
        self.status, self.lesson, self.fields = status, lesson, fields


def require(condition, message, status=400, **more):
    if not condition:
        raise Refuse(message, status, **more)


@dataclass
class Asked:
    """What any format's request comes to."""

    body: dict
    tools: dict = field(default_factory=dict)  # parameters by name
    may_call: bool = True
    results: list = field(default_factory=list)
    schema: dict | None = None


@dataclass
class Turn:
    """What any format's reply comes to."""

    text: str | None
    call: tuple | None
    prompt: int
    written: int
    thought: int


def instance(schema, text):
    """A value that fits the schema, with this text in its strings and without its optional fields."""
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return instance(schema["anyOf"][0], text)
    kind = schema.get("type", "string")
    match (kind[0] if isinstance(kind, list) else kind).lower():
        case "object":
            return {name: instance(schema["properties"][name], text) for name in schema.get("required", ())}
        case "array":
            return [instance(schema["items"], text) for _ in range(int(schema.get("minItems", 1)))]
        case "integer" | "number":
            return schema.get("maximum", 1)
        case "boolean":
            return True
        case "null":
            return None
    return text


def _texts(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


class Provider:
    """`before(asked)` may raise `Refuse`; `after(asked, reply)` may change the reply, or return another or `DROP`."""

    model = ""
    base = ""
    options = {"api_key": KEY}  # noqa: RUF012
    thought = 0

    def __init__(self):
        self.before = self.after = lambda *_: None
        self.requests, self.refusals, self.violations = [], [], []
        self.tokens = 0
        self.lock = threading.Lock()
        self.signatures = set()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.provider = self
        PORTS.add(self._http.server_port)
        self.url = f"http://127.0.0.1:{self._http.server_port}{self.base}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        assert not self.violations

    def serve(self, path, headers, body):
        try:
            asked = self.read(path, headers, body)
            self.before(asked)
            turn = self._think(asked)
            reply = self.write(asked, turn)
            with self.lock:
                self.requests.append(asked)
                self.tokens += turn.prompt + turn.written + turn.thought
            return 200, self.after(asked, reply) or reply
        except Refuse as refusal:
            (self.refusals if refusal.lesson else self.violations).append(str(refusal))
            return refusal.status, self.error(refusal)
        except Exception as error:
            self.violations.append(f"a request that cannot be read: {error!r}")
            return 400, self.error(Refuse("bad request"))

    def sign(self):
        self.signatures.add(signature := secrets.token_hex(8))
        return signature

    def _think(self, asked):
        """Calls a tool once, and then repeats any number that a tool or another agent has given."""
        whole = "\n".join(_texts(asked.body))
        fact = found[0] if (found := re.search(r"\b\d{7}\b", whole)) else "Vienna"
        spelled = re.search(r"fits this schema:\n(.*)", whole)
        schema = asked.schema or (spelled and json.loads(spelled[1]))
        text = call = None
        if asked.tools and asked.may_call and not asked.results:
            name, parameters = next(iter(asked.tools.items()))
            call = name, instance(parameters, fact)
        elif schema:
            value = instance(schema, fact)
            if "step" in value and fact != "Vienna":
                last = schema["properties"]["step"].get("anyOf", [schema["properties"]["step"]])[-1]
                value = {"step": instance(last, fact)}
            text = json.dumps(value)
        else:
            text = f"It is {fact}."
        return Turn(text, call, len(whole) // 4 + 50, len(text or str(call)) // 4 + 1, self.thought)


class OpenAI(Provider):
    model, base = "gpt-4o-mini", "/v1"
    fields = frozenset({"role", "content", "tool_calls", "tool_call_id", "name"})
    parameters = frozenset({"model", "messages", "tools", "tool_choice", "response_format", "temperature", "seed"})
    parameters |= {"max_tokens", "max_completion_tokens", "stream", "usage", "logprobs", "top_logprobs"}

    def read(self, path, headers, body):
        self.admit(path, headers)
        require(body.keys() <= self.parameters, f"Unrecognized request argument: {body.keys() - self.parameters}")
        unanswered = set()
        for message in body["messages"]:
            require(message.keys() <= self.fields, f"property {message.keys() - self.fields} is unsupported")
            if message["role"] == "tool":
                require(message["tool_call_id"] in unanswered, "a tool message must answer a tool call")
                unanswered.remove(message["tool_call_id"])
            else:
                require(not unanswered, "tool_calls must be followed by tool messages")
                unanswered = {call["id"] for call in message.get("tool_calls") or ()}
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}
        require(all(re.fullmatch(r"[\w-]{1,64}", name) for name in tools), "Invalid function name")
        require(tools or "tool_choice" not in body, "tool_choice is only allowed when tools are specified")
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        require(not schema or _is_strict(schema), "Invalid schema: every field must be required")
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        asked = Asked(body, tools, body.get("tool_choice") != "none", results, schema)
        require(body.get("logprobs") or "top_logprobs" not in body, "top_logprobs requires logprobs")
        self.check(asked)
        return asked

    def admit(self, path, headers):
        require(path == f"{self.base}/chat/completions", f"no route {path}", 404)
        require(headers["Authorization"] == f"Bearer {KEY}", "Incorrect API key provided", 401, lesson=True)

    def check(self, asked):
        """The provider's own rules."""

    def extras(self):
        """What it adds to a message with tool calls."""
        return {}

    def write(self, asked, turn):
        message = {"role": "assistant", "content": turn.text}
        forced = asked.body.get("tool_choice")
        call = (forced["function"]["name"], instance(*asked.tools.values(), "x")) if isinstance(forced, dict) else None
        if call := turn.call or call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            message["tool_calls"] = [{"id": secrets.token_hex(5)[:9], "type": "function", "function": function}]
            message |= self.extras()
        usage = {
            "prompt_tokens": turn.prompt,
            "completion_tokens": turn.written + turn.thought,
            "total_tokens": turn.prompt + turn.written + turn.thought,
            "completion_tokens_details": {"reasoning_tokens": turn.thought},
        }
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
        if count := asked.body.get("top_logprobs"):
            listed = [{"token": token, "logprob": math.log(p), "bytes": None} for token, p in LIKELIEST.items()]
            choice["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed[:count]}]}
            choice |= {"message": message | {"content": "Yes"}, "finish_reason": "length"}
        head = {"id": secrets.token_hex(8), "object": "chat.completion", "created": 1, "model": asked.body["model"]}
        return head | {"choices": [choice], "usage": usage}

    def error(self, refusal):
        return {"error": {"message": str(refusal), "type": "invalid_request_error", "code": None} | refusal.fields}


def _is_strict(schema):
    fields = schema.get("properties", {})
    if fields and (schema.get("additionalProperties") is not False or set(schema["required"]) != set(fields)):
        return False
    return all(map(_is_strict, [*fields.values(), *schema.get("anyOf", ()), *filter(None, [schema.get("items")])]))


class AzureChat(OpenAI):
    model, base = "azure/our-deployment", ""
    options = {"api_key": KEY, "api_version": "2024-10-21"}  # noqa: RUF012

    def admit(self, path, headers):
        require(path == "/openai/deployments/our-deployment/chat/completions?api-version=2024-10-21", path, 404)
        require(headers["api-key"] == KEY, "Access denied due to invalid subscription key", 401, lesson=True)


class Azure(AzureChat):
    """A reasoning model, deployed under a name that does not say so."""

    thought = 40

    def check(self, asked):
        cap = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        )
        require("max_tokens" not in asked.body, cap, lesson=True, code="unsupported_parameter", param="max_tokens")
        cold = "Unsupported value: 'temperature' does not support 0 with this model."
        require(asked.body.get("temperature", 1) == 1, cold, lesson=True, code="unsupported_value")


class Mistral(OpenAI):
    model = "mistral/mistral-small-latest"

    def check(self, asked):
        roles = " ".join(message["role"] for message in asked.body["messages"])
        require("tool user" not in roles, "Unexpected role 'user' after role 'tool'", code="3230")

    def error(self, refusal):
        return {"object": "error", "message": str(refusal), "type": "invalid_request_message_order"} | refusal.fields


class Groq(OpenAI):
    model, base, thought = "groq/openai/gpt-oss-120b", "/openai/v1", 30
    limit = 8000

    def check(self, asked):
        wanted = len(json.dumps(asked.body)) // 4 + (
            asked.body.get("max_tokens") or asked.body["max_completion_tokens"]
        )
        said = f"Request too large for model on tokens per minute (TPM): Limit {self.limit}, Requested {wanted}, please"
        require(wanted <= self.limit, said, 413, lesson=True, type="tokens", code="rate_limit_exceeded")
        for parameters in asked.tools.values():  # its models leave out what they have no value for
            missing = [name for name in parameters["required"] if name.startswith("optional_")]
            require(not missing, f"tool call validation failed: missing properties: {missing}", code="tool_use_failed")

    def extras(self):
        return {"reasoning": "I should look it up."}

    def write(self, asked, turn):
        return super().write(asked, turn) | {"service_tier": "on_demand"}


class DeepSeek(OpenAI):
    model, base, thought = "deepseek/deepseek-reasoner", "", 60
    fields = OpenAI.fields | {"reasoning_content"}

    def check(self, asked):
        require(not asked.schema, "This response_format type is unavailable now", lesson=True)
        forced = asked.body.get("tool_choice") == "required"
        require(not forced, "deepseek-reasoner does not support this tool_choice", lesson=True)
        for message in asked.body["messages"]:
            whole = not message.get("tool_calls") or message.get("reasoning_content") in self.signatures
            require(whole, "The reasoning_content in the thinking mode must be passed back to the API.")

    def extras(self):
        return {"reasoning_content": self.sign()}


class OpenRouter(OpenAI):
    model, base, thought = "openrouter/google/gemini-3-unlisted", "/api/v1", 25
    fields = OpenAI.fields | {"reasoning_details"}

    def check(self, asked):
        route = "No endpoints found that support the provided 'tool_choice' value."
        require("tool_choice" not in asked.body, route, 404, lesson=True)
        for message in asked.body["messages"]:
            signed = {detail["data"] for detail in message.get("reasoning_details", ())} & self.signatures
            require(signed or not message.get("tool_calls"), "Function call is missing a thought_signature")

    def extras(self):
        detail = {"type": "reasoning.encrypted", "data": self.sign(), "format": "google-gemini-v1", "index": 0}
        return {"reasoning": "I should look it up.", "reasoning_details": [detail]}

    def write(self, asked, turn):
        reply = super().write(asked, turn)
        reply["usage"]["cost"] = reply["usage"]["total_tokens"] / 1e6
        return reply

    def error(self, refusal):
        return {"error": {"message": str(refusal), "code": refusal.status} | refusal.fields}


class Responses(Provider):
    """OpenAI's Responses API, with a model that announces its work before it answers."""

    model, base, thought = "gpt-5-pro", "/v1", 45

    def read(self, path, headers, body):
        require(path == "/v1/responses", f"no route {path}", 404)
        require(headers["Authorization"] == f"Bearer {KEY}", "Incorrect API key provided", 401, lesson=True)
        tools = body.get("tools", ())
        require(all(tool.get("strict") is False for tool in tools), "optional arguments would become required")
        results = [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]
        schema = body.get("text", {}).get("format", {}).get("schema")
        parameters = {tool["name"]: tool["parameters"] for tool in tools}
        return Asked(body, parameters, body.get("tool_choice") != "none", results, schema)

    def message(self, phase, **part):
        head = {"type": "message", "id": f"msg_{self.sign()}", "role": "assistant", "status": "completed"}
        return head | {"phase": phase, "content": [{"type": "output_text", "annotations": []} | part]}

    def write(self, asked, turn):
        output = [{"type": "reasoning", "id": f"rs_{self.sign()}", "summary": []}]
        output += [self.message("commentary", text="I will check the evidence.")]
        if turn.call:
            call = {"name": turn.call[0], "arguments": json.dumps(turn.call[1]), "call_id": f"call_{self.sign()}"}
            output += [{"type": "function_call", "id": f"fc_{self.sign()}", "status": "completed"} | call]
        else:
            output += [self.message("final_answer", text=turn.text)]
        usage = {"input_tokens": turn.prompt, "output_tokens": turn.written + turn.thought}
        usage |= {"total_tokens": sum(usage.values()), "input_tokens_details": {"cached_tokens": 0}}
        usage |= {"output_tokens_details": {"reasoning_tokens": turn.thought}}
        head = {"id": f"resp_{self.sign()}", "object": "response", "created_at": 1, "model": asked.body["model"]}
        return head | {"status": "completed", "error": None, "output": output, "usage": usage}

    error = OpenAI.error


def _alternate(messages, other="assistant"):
    roles = [message["role"] for message in messages]
    return roles == ["user", other] * (len(roles) // 2) + ["user"]


class Anthropic(Provider):
    model = "anthropic/claude-sonnet-4-5"

    def read(self, path, headers, body):
        require(path == "/v1/messages" and headers["anthropic-version"], f"no route {path}", 404)
        require(headers["x-api-key"] == KEY, "invalid x-api-key", 401, lesson=True)
        require(body["max_tokens"] and _alternate(body["messages"]), "roles must alternate")
        require(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control")
        blocks = [block for message in body["messages"] for block in message["content"] if isinstance(block, dict)]
        require(all(block.get("text") != "" for block in blocks), "text content blocks must be non-empty")
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        require(calls == [result["tool_use_id"] for result in results], "tool_use ids without tool_result blocks")
        choice = body.get("tool_choice", {}).get("type")
        if "thinking" in body:
            require(body.get("temperature", 1) == 1, "`temperature` may only be 1 when thinking is on", lesson=True)
            forced = "Thinking may not be enabled when tool_choice forces tool use."
            require(choice not in ("any", "tool"), forced, lesson=True)
            signed = {block.get("signature") for block in blocks} & self.signatures
            require(len(signed) == len(calls), "Expected `thinking`, but found `tool_use`")
        schema = (body.get("output_format") or body.get("output_config", {}).get("format") or {}).get("schema")
        unions = len(re.findall(r'"anyOf"|"type": \[', json.dumps(schema)))
        said = f"Schemas contains too many parameters with union types ({unions} parameters with type arrays or anyOf)."
        require(unions <= 16, said, lesson=True)
        tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}
        return Asked(body, tools, choice != "none", results, schema)

    def write(self, asked, turn):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": self.sign()}] * ("thinking" in asked.body)
        if turn.call:
            content += [{"type": "tool_use", "id": f"toolu_{self.sign()}", "name": turn.call[0], "input": turn.call[1]}]
        else:
            content += [{"type": "text", "text": turn.text}]
        cached = 20 * ("cache_control" in json.dumps(asked.body))  # input_tokens leaves these out
        usage = {"input_tokens": turn.prompt - 2 * cached, "output_tokens": turn.written}
        usage |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": cached}
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": asked.body["model"]}
        return head | {"content": content, "stop_reason": "tool_use" if turn.call else "end_turn", "usage": usage}

    def error(self, refusal):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}


class Gemini(Provider):
    model, base, thought = "gemini/gemini-3-flash-preview", "/v1beta", 35

    def read(self, path, headers, body):
        require(path.startswith(f"/v1beta/models/{self.model.split('/')[1]}:generateContent"), f"no route {path}", 404)
        require(headers["x-goog-api-key"] == KEY or f"key={KEY}" in path, "API key not valid.", lesson=True)
        require(_alternate(body["contents"], "model"), "function response turn must come after a function call turn")
        parts = [part for content in body["contents"] for part in content["parts"]]
        for part in parts:
            signed = part.get("thoughtSignature") in self.signatures
            require(signed or not _either(part, "function_call"), "Function call is missing a thought_signature")
        declared = [f for tool in body.get("tools", ()) for f in _either(tool, "function_declarations")]
        tools = {f["name"]: _either(f, "parameters_json_schema") or f["parameters"] for f in declared}
        config = body["generationConfig"]
        require(not (tools and _either(config, "response_mime_type")), "Function calling with JSON is unsupported")
        require("top_logprobs" not in json.dumps(body), 'Unknown name "top_logprobs": Cannot find field.')
        mode = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        results = [result for part in parts if (result := _either(part, "function_response"))]
        schema = _either(config, "response_json_schema") or _either(config, "response_schema")
        return Asked(body, tools, mode != "NONE", results, schema)

    def write(self, asked, turn):
        part = {"text": turn.text}
        if turn.call:
            part = {"functionCall": {"name": turn.call[0], "args": turn.call[1]}, "thoughtSignature": self.sign()}
        usage = {"promptTokenCount": turn.prompt, "candidatesTokenCount": turn.written}
        usage |= {"thoughtsTokenCount": turn.thought, "totalTokenCount": turn.prompt + turn.written + turn.thought}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
        if (config := asked.body["generationConfig"]).get("responseLogprobs"):
            listed = [{"token": token, "logProbability": math.log(p)} for token, p in LIKELIEST.items()]
            top = [{"candidates": listed[: config.get("logprobs", 0)]}]
            candidate["logprobsResult"] = {"chosenCandidates": listed[:1], "topCandidates": top}
            candidate |= {"content": {"role": "model", "parts": [{"text": "Yes"}]}, "finishReason": "MAX_TOKENS"}
        return {"candidates": [candidate], "usageMetadata": usage}

    def error(self, refusal):
        status = "RESOURCE_EXHAUSTED" if refusal.status == 429 else "INVALID_ARGUMENT"
        return {"error": {"code": refusal.status, "message": str(refusal), "status": status} | refusal.fields}


def _either(fields, name):
    """Google takes a field in snake case or in camel case."""
    return fields.get(name) or fields.get(re.sub(r"_(\w)", lambda letter: letter[1].upper(), name))


class Bedrock(Provider):
    model = "bedrock/converse/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    options = {"aws_access_key_id": "dummy-id", "aws_secret_access_key": KEY, "aws_region_name": "us-east-1"}  # noqa: RUF012
    limit = 4096

    def read(self, path, headers, body):
        require(re.fullmatch(r"/model/us\.anthropic\.[^/]+/converse", path), f"no route {path}", 404)
        signed = headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=dummy-id/")
        require(signed, "The security token included in the request is invalid.", 403, lesson=True)
        said = (
            f"The maximum tokens you requested exceeds the model limit of {self.limit}. Try again with a lower value."
        )
        require(body["inferenceConfig"]["maxTokens"] <= self.limit, said, lesson=True)
        require(_alternate(body["messages"]), "A conversation must alternate between user and assistant roles.")
        blocks = [block for message in body["messages"] for block in message["content"]]
        require(all(block.get("text") != "" for block in blocks), "The text field in the ContentBlock is blank.")
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        require("toolConfig" in body or not results, "The toolConfig field must be defined when using toolResult.")
        specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool]
        form = body.get("outputConfig", {}).get("textFormat")
        schema = form and json.loads(form["structure"]["jsonSchema"]["schema"])
        return Asked(body, {spec["name"]: spec["inputSchema"]["json"] for spec in specs}, True, results, schema)

    def write(self, asked, turn):
        block = {"text": turn.text}
        if turn.call:
            block = {"toolUse": {"toolUseId": f"tooluse_{self.sign()}", "name": turn.call[0], "input": turn.call[1]}}
        cached = 20 * ("cachePoint" in json.dumps(asked.body))
        usage = {"inputTokens": turn.prompt - cached, "outputTokens": turn.written, "cacheReadInputTokens": cached}
        return {
            "output": {"message": {"role": "assistant", "content": [block]}},
            "stopReason": "tool_use" if turn.call else "end_turn",
            "usage": usage | {"totalTokens": turn.prompt + turn.written},
            "metrics": {"latencyMs": 1},
        }

    def error(self, refusal):
        return {"message": str(refusal)}


class Ollama(Provider):
    # A name in litellm's list: about any other it asks Ollama's default address.
    model, options = "ollama_chat/llama3.1", {}

    def read(self, path, headers, body):
        require(path in ("/api/chat", "/api/generate"), f"no route {path}", 404)
        if len(json.dumps(body)) // 4 > body["options"].get("num_ctx", 4096):
            require(body.get("truncate") is False, "the oldest message would be dropped in silence")
            raise Refuse("the input length exceeds the context length", lesson=True)
        require(body.get("shift") is False, "the context would be shifted in silence")
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}
        results = [message["content"] for message in body.get("messages", ()) if message["role"] == "tool"]
        return Asked(body, tools, True, results, body["format"] if isinstance(body.get("format"), dict) else None)

    def write(self, asked, turn):
        message = {"role": "assistant", "content": turn.text or ""}
        if turn.call:
            message["tool_calls"] = [{"function": {"name": turn.call[0], "arguments": turn.call[1]}}]
        said = {"message": message} if "messages" in asked.body else {"response": turn.text}
        counts = {"prompt_eval_count": turn.prompt, "eval_count": turn.written}
        return {"model": asked.body["model"], "done": True, "done_reason": "stop"} | said | counts

    def error(self, refusal):
        return {"error": str(refusal)}


class OllamaGenerate(Ollama):
    model = "ollama/llama3.1"


class Compatible(OpenAI):
    """A server of one's own, such as vLLM."""

    model = "openai/own"


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A client that hangs up is part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = self.server.provider.serve(self.path, self.headers, body)
        if reply is DROP:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        payload = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
