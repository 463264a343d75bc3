"""A model that answers from a script, inside this process."""

import json
import math
import re
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self
from zlib import crc32

import httpx

from inherit_mas.core.errors import InputError, ProviderError
from inherit_mas.core.tool import call
from inherit_mas.models import client
from inherit_mas.models.faults import classify
from inherit_mas.models.model import Model
from inherit_mas.models.responses import defect, estimate
from inherit_mas.models.types import Message, NotOffered, Reply, Resolved, Usage
from inherit_mas.testing.prompts import ModelRequest, usual
from inherit_mas.testing.replies import Fail, Say, ScriptedReply

Script = Callable[[ModelRequest], ScriptedReply | None]
_VECTOR_WIDTH = 128


class ScriptedModel:
    """A model for tests. Within its `with` block, it answers this process's requests to the model `name`.

    `script(request)` returns text, a dict for a JSON reply, a `Say`, a `Fail`, or None for a default reply that fits
    the request. It is called in a thread for each request. An error in it ends the run with a `ProviderError`.
    The default `name` is new for each instance, so that no test inherits another script's replies from a store.
    With `logprobs=True` it also gets `yes_no` requests, for which the script returns the probability of "yes".
    Entering raises `InputError` if the name is in use.

        with ScriptedModel(lambda request: {"answer": "Vienna"} if request.kind == "worker" else None) as model:
            result = evolve("Which is larger, Vienna or Budapest?", model=model.name, store=tmp_path / "s.duckdb")
        assert result.ledger["spent_tokens"] == model.tokens
    """

    def __init__(self, script: Script | None = None, *, name: str | None = None, logprobs: bool = False) -> None:
        self.script, self.logprobs = script, logprobs
        self.name = name or f"scripted/{secrets.token_hex(4)}"
        self.requests: list[ModelRequest] = []
        """Every request that reached it, in order. An inherited call makes none."""
        self.embedded: list[str] = []
        """Every text that it gave a vector, when it was named as `embeddings`."""
        self.tokens = 0
        """The tokens it has billed, at about four characters each."""
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        if self.name in client.HANDLERS:
            raise InputError(f"a scripted model named {self.name} is already in use")
        client.HANDLERS[self.name] = self._send
        return self

    def __exit__(self, *_: object) -> None:
        del client.HANDLERS[self.name]

    async def _send(self, model: Model, request: Resolved) -> Reply:
        if model.role == "embedding":
            return self._embed(model, request)
        if request.setup.get("logprobs") and "logprobs" not in model.options and not self.logprobs:
            raise NotOffered("logprobs")
        options = {name: value for name, value in request.setup.items() if name != "endpoint"}
        body = options | {"model": model.name.split("/", 1)[-1], "messages": request.messages}
        asked = ModelRequest(json.loads(json.dumps(body)))  # a copy, which a script may keep or change
        try:
            reply = await call(self._answer, asked)
        except Exception as error:
            raise ProviderError(f"the script of {model.name} raised {error!r}") from error
        if isinstance(reply, Fail):
            raise classify(_HttpError(reply), model, request.features)
        message, counts = self._complete(asked, reply)
        usage = Usage(counts["prompt_tokens"], counts["completion_tokens"])
        usage = usage if reply.usage else estimate(request, message)
        usage = replace(usage, cost_usd=client.price(model, usage))
        return Reply(message, usage, defect(model, request, message, reply.finish))

    def _embed(self, model: Model, request: Resolved) -> Reply:
        from inherit_mas.models.vectors import reply_with

        texts = [message["content"] for message in request.messages]
        vectors, usage = self._vectors(texts)
        return reply_with(vectors, texts, replace(usage, cost_usd=client.price(model, usage)))

    def _vectors(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        """Texts that share words get vectors that are alike. Bills them."""
        vectors = [[1e-3] * _VECTOR_WIDTH for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"[^\W\d]\w*", text.casefold()):
                vector[crc32(word.encode()) % _VECTOR_WIDTH] += 1
        with self._lock:
            self.embedded += texts
            self.tokens += (tokens := sum(map(self._count, texts)))
        return vectors, Usage(tokens)

    def _answer(self, asked: ModelRequest) -> Say | Fail:
        self.requests.append(asked)
        return self._reply(asked)

    def _reply(self, asked: ModelRequest) -> Say | Fail:
        scripted = self.script(asked) if self.script else None
        asked.reply = reply = usual(asked) if scripted is None else scripted
        if isinstance(reply, Say | Fail):
            return reply
        if asked.kind == "yes_no" and isinstance(reply, int | float):
            probabilities = {"yes": reply, "no": 1 - reply}
            return Say("yes" if reply >= 0.5 else "no", finish="length", probabilities=probabilities)
        return Say(reply if isinstance(reply, str) else json.dumps(reply))

    def _complete(self, asked: ModelRequest, reply: Say) -> tuple[Message, dict[str, Any]]:
        """The reply as OpenAI's message and usage. Bills it."""
        functions = [{"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in reply.calls]
        message: Message = {"role": "assistant", "content": reply.content or None}
        if functions:
            message["tool_calls"] = [
                {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": f} for f in functions
            ]
        if asked.kind == "yes_no":
            likely = reply.probabilities.items()
            message["top_logprobs"] = [{"token": token, "logprob": math.log(p)} for token, p in likely if p > 0]
        elif asked.body.get("logprobs") and reply.confidence:
            message["tokens"] = [(reply.content, math.log(reply.confidence))]
        schemas = [asked.body[part] for part in ("tools", "response_format") if part in asked.body]
        spelled = "".join(json.dumps(schema, separators=(",", ":")) for schema in schemas)
        usage = {
            "prompt_tokens": self._count(asked.text + spelled) + 4 * len(asked.messages),
            "completion_tokens": self._count((reply.content or "") + (json.dumps(functions) if functions else "")),
            **(reply.usage if isinstance(reply.usage, Mapping) else {}),
        }
        asked.tokens = usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]
        with self._lock:
            self.tokens += asked.tokens
        return message, usage

    def _count(self, text: str) -> int:
        return len(text) // 4 + 1


class _HttpError(Exception):
    """A `Fail` with the attributes of litellm's errors."""

    def __init__(self, failure: Fail) -> None:
        super().__init__(failure.message)
        self.status_code, self.code = failure.status, failure.code
        self.response = httpx.Response(failure.status, headers=failure.headers)
