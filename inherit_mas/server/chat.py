"""OpenAI's format of chat completions: from its request to a task, and from a reply to its response."""

import secrets
import time
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json, to_json

from inherit_mas.app.tasks.rows import task_text
from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.text import as_text
from inherit_mas.data.columns import column_key


class ChatMessage(BaseModel):
    """One turn of a chat. Its content is a text or a list of text parts."""

    role: str
    content: str | list[dict[str, Any]] | None = None


class StreamOptions(BaseModel):
    """Whether a stream ends with a chunk that holds the usage."""

    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """A request for a chat completion. Other fields, such as `model` and `temperature`, do not change the team."""

    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    def task(self, team: TeamSpec) -> Any:
        """The chat, or the row that its last message holds as JSON. With one column, other JSON is the task itself."""
        chat = [message.model_dump() for message in self.messages]
        if chat[-1]["role"] == "user":
            with suppress(ValueError):
                if isinstance(row := from_json(task_text(chat[-1:]), allow_inf_nan=False), dict) and _is_row(row, team):
                    return row
        return chat


def _is_row(data: dict[str, Any], team: TeamSpec) -> bool:
    columns = {column_key(name) for name in (*team.input_columns, "task")}
    return len(team.input_columns) > 1 or team.takes_procedures or not columns.isdisjoint(map(column_key, data))


def completion(reply: dict[str, Any], model: str) -> dict[str, Any]:
    """The response for a reply, which is JSON data. The whole reply comes along in a field of our own."""
    said = {"content": None, "refusal": "The team abstained."}
    if not reply.get("abstained"):
        said = {"content": as_text(reply["output"]), "refusal": None}
    total, written = reply["ledger"]["spent_tokens"], reply["ledger"]["spent_completion_tokens"]
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": {"role": "assistant", **said}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": total - written, "completion_tokens": written, "total_tokens": total},
        "reply": reply,
    }


def as_stream(whole: dict[str, Any], options: StreamOptions | None) -> bytes:
    """A completion as server-sent events. A team has no output until it has all of it, so they are sent at once."""
    head = {name: whole[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": whole["choices"][0]["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "reply": whole["reply"]},
    ]
    if options and options.include_usage:
        chunks.append({"choices": [], "usage": whole["usage"]})
    return b"".join(b"data: %s\n\n" % data for data in [*(to_json(head | chunk) for chunk in chunks), b"[DONE]"])
