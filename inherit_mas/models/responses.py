"""Reading a provider's response: its message, its usage and how it ended."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from inherit_mas.core.hashing import canonical
from inherit_mas.core.text import cut, well_formed
from inherit_mas.models import providers
from inherit_mas.models.model import Model
from inherit_mas.models.replies import without_thought
from inherit_mas.models.types import Message, Resolved, Usage

MOST_TOKENS = 10**9
"""A count above this is the server's mistake."""


class RawResponse:
    """The body as the provider sent it. litellm drops some of it, and all of it when it raises on a 200."""

    def __init__(self) -> None:
        self.body: dict[str, Any] = {}

    def keep(self, details: dict[str, Any]) -> None:
        """Take the body from litellm's details of the call, which have none until it has come."""
        if not self.body:
            with suppress(ValueError, TypeError):
                self.body = dict(json.loads(details.get("original_response") or ""))

    @property
    def message(self) -> dict[str, Any]:
        """The reply in the format of OpenAI's chat completions. It is empty if the body is in neither of OpenAI's."""
        match self.body:
            case {"choices": [{"message": dict(message)}, *_]}:
                return message
            case {"object": "response", "output": list(items)}:
                # Commentary announces the work, and litellm takes it for the answer. Reported in openai-python 3859.
                final = (item for item in items if item.get("type") == "message" and item.get("phase") != "commentary")
                parts = [part for item in final for part in item.get("content") or ()]
                refusal = "".join(part.get("refusal") or "" for part in parts)
                return {"content": "".join(map(_text_of, parts)), "refusal": refusal}
        return {}

    @property
    def is_from_responses_api(self) -> bool:
        return self.body.get("object") == "response"

    @property
    def problem(self) -> str | None:
        """Why the reply cannot be used, where litellm hides that."""
        match self.body:
            case {"object": "response", "status": "failed", "error": {"code": code, "message": said}}:
                return f"failed at the provider: {cut(f'{code}: {said}', 400)}"
            case {"object": "response", "status": "failed"}:
                return "failed at the provider, which gave no reason"
            case {"object": "response", "status": "completed", "output": list(items)}:
                if all(item.get("type") == "reasoning" for item in items):
                    return "empty reply: the model wrote nothing but its reasoning"
        if self.ended(providers.MALFORMED):
            return f"malformed reply: the provider could not read it ({self.ending})"
        if self.ended(providers.CONTEXT_FULL):
            return "context overflow: the prompt and the reply together filled the model's context window"
        return None

    @property
    def ending(self) -> str:
        match self.body:
            case (
                {"choices": [{"finish_reason": str(reason)}, *_]}
                | {"candidates": [{"finishReason": str(reason)}, *_]}
                | {"stopReason": str(reason)}
                | {"stop_reason": str(reason)}
                | {"finish_reason": str(reason)}
            ):
                return reason
        return ""

    def ended(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.ending, re.IGNORECASE))

    @property
    def counts(self) -> dict[str, Any]:
        """Its usage in OpenAI's format; empty if it has none."""
        match self.body:
            case {"usageMetadata": dict(counts)}:
                return {"prompt_tokens": counts.get("promptTokenCount"), "total_tokens": counts.get("totalTokenCount")}
            case {"usage": {"input_tokens": int(prompt), "output_tokens": written} as counts}:
                # Anthropic counts cached tokens apart. OpenAI's Responses API only has other names for the details.
                read, kept = (counts.get(f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
                return dict(counts) | {
                    "prompt_tokens": prompt + read + kept,
                    "completion_tokens": written,
                    "prompt_tokens_details": counts.get("input_tokens_details") or {"cached_tokens": read},
                    "completion_tokens_details": counts.get("output_tokens_details"),
                }
            case {"usage": dict(counts)}:
                return counts
        return {}

    def with_plain_content(self) -> dict[str, Any] | None:
        """If `content` is a list of parts, the body with their text instead. Reported in agent-framework 6978."""
        if not isinstance(parts := self.message.get("content"), list):
            return None
        message = self.message | {"content": "".join(map(_text_of, parts))}
        return self.body | {"choices": [self.body["choices"][0] | {"message": message}]}


def message_of(received: Any, raw: RawResponse) -> Message:
    """litellm's message as plain data, with the reasoning that the provider wants back."""
    message: Message = {"role": "assistant", "content": received.content or None}
    if received.tool_calls:
        message["tool_calls"] = [call.model_dump(exclude_none=True) for call in received.tool_calls]
        message |= {name: value for name in providers.SIGNED_REASONING if (value := getattr(received, name, None))}
        message |= {name: value for name in providers.RAW_REASONING if (value := raw.message.get(name)) is not None}
    elif refusal := raw.message.get("refusal"):
        message["refusal"] = str(refusal)
    elif raw.is_from_responses_api and raw.message:
        message["content"] = raw.message["content"] or None
    return message


def top_logprobs_of(choice: dict[str, Any]) -> list[dict[str, Any]]:
    """The likeliest first tokens of a choice in OpenAI's format; empty if it lists none."""
    match choice:
        case {"logprobs": {"content": [{"top_logprobs": list(listed)}, *_]}}:
            # Rounding can put a log-probability just above zero, and JSON has no infinity.
            return [
                {"token": well_formed(option["token"]), "logprob": min(option["logprob"], 0.0)}
                for option in listed
                if isinstance(option["logprob"], int | float) and math.isfinite(option["logprob"])
            ]
    return []


def tokens_of(choice: dict[str, Any]) -> list[tuple[str, float]]:
    """Each token of a choice in OpenAI's format, with its log-probability; empty if it lists none."""
    listed = (choice.get("logprobs") or {}).get("content") or ()
    return [
        (well_formed(token["token"]), round(max(min(token["logprob"], 0.0), -100.0), 6))
        for token in listed
        if isinstance(token["logprob"], int | float) and not math.isnan(token["logprob"])
    ]


def usage_of(counts: dict[str, Any]) -> Usage | None:
    """Read token counts in OpenAI's format.

    Returns None if there are none to believe, since litellm reads missing usage as zero.
    """
    prompt, written, total = (counts.get(f"{kind}_tokens") or 0 for kind in ("prompt", "completion", "total"))
    cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    reasoning = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    numbers = (prompt, written, total, cached, reasoning)
    if not prompt or not all(type(number) is int and 0 <= number <= MOST_TOKENS for number in numbers):
        return None
    # Some count thinking only in the total. Reported in clarifai-python 978.
    unlisted = max(0, total - prompt - written)
    return Usage(prompt, written + unlisted, cached, max(reasoning, unlisted if written else 0))


def charge_of(counts: dict[str, Any]) -> float | None:
    """The dollars that the provider says it charged, as OpenRouter does."""
    match counts:
        case {"is_byok": True, "cost": int(fee) | float(fee), "cost_details": {"upstream_inference_cost": float(own)}}:
            return fee + own  # with the user's own key, `cost` is only OpenRouter's fee
        case {"cost": int(cost) | float(cost)} if 0 <= cost < math.inf:
            return cost
    return None


def estimate(request: Resolved, reply: Message | None = None, completion_tokens: int = 0) -> Usage:
    """Estimate a call's tokens where there is no count. Three bytes a token errs high for English and for JSON."""
    shown = [request.messages, request.setup.get("tools"), request.setup.get("response_format")]
    written = _tokens(reply) if reply else completion_tokens
    return Usage(_tokens(shown), written, estimated=True, cost_usd=None)


def defect(model: Model, request: Resolved, message: Message | None, finish_reason: str | None) -> str | None:
    """Why a reply cannot be used, if it cannot."""
    if message is None:
        return "empty reply: the provider returned no choices"
    if request.asks_for_logprobs and finish_reason != "content_filter":
        return None  # it is meant to be cut short, and its one token may be blank
    if finish_reason == "length":
        return f"truncated at {model.output_cap} tokens: raise --option {model.role}.{model.cap_option}"
    if refusal := message.get("refusal"):
        return f"refused by the model: {cut(refusal, 400)}"
    if finish_reason == "content_filter":
        return "stopped by the provider's content filter"
    if not message.get("tool_calls") and not without_thought(message["content"] or ""):
        return "empty reply: no text and no tool call"
    return None


def _text_of(part: Any) -> str:
    match part:
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
    return ""


def _tokens(value: object) -> int:
    return math.ceil(len(canonical(value).encode()) / 3)
