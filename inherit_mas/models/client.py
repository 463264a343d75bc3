"""The one place that calls litellm."""

import asyncio
import functools
import json
import math
import os
import warnings
from dataclasses import replace
from typing import Any

from inherit_mas.core.hashing import canonical
from inherit_mas.core.schemas import Schema
from inherit_mas.core.text import well_formed
from inherit_mas.models import local
from inherit_mas.models.faults import classify
from inherit_mas.models.in_process import HANDLERS
from inherit_mas.models.model import Model
from inherit_mas.models.replies import without_thought
from inherit_mas.models.types import Message, Reply, Resolved, Usage

_KEPT_FOR_THE_PROVIDER = ("thinking_blocks", "reasoning_items")
"""Signed reasoning, which providers want back with the tool results."""
_LOCAL_TIMEOUT = 3600


@functools.cache
def litellm() -> Any:
    """Imported at the first live call, because that takes seconds."""
    # Left to itself it fetches a price list, loads `.env` files and prints to stdout.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    import litellm as module

    module.suppress_debug_info = True
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    return module


def call_arguments(model: Model, request: Resolved, timeout: float) -> dict[str, Any]:
    """What litellm is given: the request with its secrets and its route."""
    arguments: dict[str, Any] = request.setup | model.options | {"messages": request.messages, "timeout": timeout}
    del arguments["endpoint"]
    if model.weights:
        server = local.serve(model.weights)
        route = {"model": "openai/local", "api_base": server.url, "api_key": server.api_key}
        if form := arguments.pop("response_format", None):
            arguments["extra_body"] = {"grammar": _grammar(form["json_schema"]["schema"])}
        return arguments | route | {"timeout": _LOCAL_TIMEOUT}
    if model.endpoint and model.name not in HANDLERS:
        provider = _provider(model.name)
        if provider is None and "api_base" in arguments:
            arguments["custom_llm_provider"] = provider = "openai"
        if provider == "openai" and not os.environ.get("OPENAI_API_KEY"):
            arguments.setdefault("api_key", "none")  # a server of one's own often has no key
    return arguments


def _grammar(schema: Schema) -> str:
    """The schema as llama.cpp's own constraint, in which whitespace, and the tokens it wastes, can be ruled out."""
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    return "%llguidance {}\nstart: %json " + json.dumps(schema | {"x-guidance": layout})


def warm_up(model: Model) -> None:
    """The slow part of a first call, for a thread to do."""
    if model.name not in HANDLERS:
        litellm()
    if model.weights:
        local.serve(model.weights)


async def send(model: Model, request: Resolved, arguments: dict[str, Any]) -> Reply:
    """One attempt. Raises what `classify` makes of a failure."""
    if handler := HANDLERS.get(model.name):
        return await handler(model, request)
    try:
        # litellm edits messages and schemas in place, and retries unseen unless told not to.
        async with asyncio.timeout(arguments["timeout"] + 1):
            response = await litellm().acompletion(**_copy(arguments), max_retries=0)
    except Exception as error:
        raise classify(error, model, request.features) from error
    choice = response.choices[0] if response.choices else None
    message = _message(choice.message) if choice else None
    usage = _usage(response, request, message)
    if choice and choice.finish_reason == "length" and not usage.completion_tokens:
        usage = estimate(request, completion_tokens=model.output_cap)  # litellm made this reply out of an error
    error_text = defect(model, message, choice and choice.finish_reason)
    return Reply(message, replace(usage, cost_usd=_cost(model, usage, response)), error_text)


def estimate(request: Resolved, reply: Message | None = None, completion_tokens: int = 0) -> Usage:
    """Where no count is to be had. Three bytes a token errs on the high side for English and for JSON."""
    shown = [request.messages, request.setup.get("tools"), request.setup.get("response_format")]
    written = _tokens(reply) if reply else completion_tokens
    return Usage(_tokens(shown), written, estimated=True, cost_usd=None)


def price(model: Model, usage: Usage) -> float | None:
    """Dollars by the user's price or litellm's list; None if the model is in neither."""
    rates = model.price or (None if model.name in HANDLERS else _listed_price(model.name))
    return rates and (usage.prompt_tokens * rates[0] + usage.completion_tokens * rates[1]) / 1e6


def _cost(model: Model, usage: Usage, response: Any) -> float | None:
    plain = price(model, usage)
    if plain is None or model.price or usage.estimated:
        return plain
    billed: float | None = response._hidden_params.get("response_cost")  # knows cache discounts and tiers
    return billed or plain


@functools.cache
def _listed_price(name: str) -> tuple[float, float] | None:
    provider, listed = _provider(name), litellm().model_cost
    # Not `get_model_info`: it gives zero for some unknown models, and asks the server about others.
    for entry in (listed.get(name), listed.get(name.removeprefix(f"{provider}/"))):
        if entry and str(entry.get("litellm_provider")).startswith(str(provider)):
            rates = entry.get("input_cost_per_token"), entry.get("output_cost_per_token")
            if None not in rates:
                return rates[0] * 1e6, rates[1] * 1e6
    return None


@functools.cache
def _provider(name: str) -> str | None:
    try:
        return str(litellm().get_llm_provider(name)[1])
    except litellm().BadRequestError:
        return None


def _message(received: Any) -> Message:
    message: Message = {"role": "assistant", "content": received.content or None}
    if received.tool_calls:
        message["tool_calls"] = [call.model_dump(exclude_none=True) for call in received.tool_calls]
        message |= {name: value for name in _KEPT_FOR_THE_PROVIDER if (value := getattr(received, name, None))}
    return message


def defect(model: Model, message: Message | None, finish_reason: str | None) -> str | None:
    """Why a reply cannot be used, if it cannot."""
    if message is None:
        return "empty reply: the provider returned no choices"
    if finish_reason == "length":
        return f"truncated at {model.output_cap} tokens: raise --option {model.role}.max_tokens"
    if finish_reason == "content_filter":
        return "stopped by the provider's content filter"
    if not message.get("tool_calls") and not without_thought(message["content"] or ""):
        return "empty reply: no text and no tool call"
    return None


def _usage(response: Any, request: Resolved, message: Message | None) -> Usage:
    usage = getattr(response, "usage", None)
    if not usage or not usage.prompt_tokens:  # litellm reads missing usage as zero
        return estimate(request, message)
    return Usage(
        usage.prompt_tokens,
        usage.completion_tokens or 0,
        getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0,
        getattr(usage.completion_tokens_details, "reasoning_tokens", 0) or 0,
    )


def _tokens(value: object) -> int:
    return math.ceil(len(canonical(value).encode()) / 3)


def _copy(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)  # as it was hashed
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value
