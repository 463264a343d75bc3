"""The one place that calls litellm."""

import asyncio
import functools
import json
import os
import re
import threading
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from inherit_mas.core.schemas import Schema
from inherit_mas.core.text import well_formed
from inherit_mas.core.tool import call
from inherit_mas.models import catalog, local, providers
from inherit_mas.models.connections import CONNECTIONS
from inherit_mas.models.faults import classify
from inherit_mas.models.model import Model
from inherit_mas.models.responses import (
    RawResponse,
    charge_of,
    defect,
    estimate,
    message_of,
    tokens_of,
    top_logprobs_of,
    usage_of,
)
from inherit_mas.models.types import ModelFailure, NotOffered, Reply, Resolved, Transient, Usage

HANDLERS: dict[str, Callable[[Model, Resolved], Awaitable[Reply]]] = {}
"""By name, the models that answer inside this process, as `send` does. `inherit_mas.testing` registers them."""

_LOCAL_TIMEOUT = 3600
_IMPORTING = threading.Lock()
_ONCE = {"max_retries": 0, "num_retries": 0, "caching": False}
"""Otherwise litellm may retry, or answer from its own cache, and the books would be wrong."""


@functools.cache
def litellm() -> Any:
    """Imported at the first live call, because that takes seconds."""
    # Left to itself it fetches a price list, loads `.env` files and prints to stdout.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    with _IMPORTING:
        import litellm as module

    module.suppress_debug_info = True
    CONNECTIONS.log_apart()
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings|.*using the `ReadOnly` qualifier")
    return module


def call_arguments(model: Model, request: Resolved, timeout: float) -> dict[str, Any]:
    """What litellm is given: the request with its secrets and its route."""
    arguments: dict[str, Any] = request.setup | model.options | {"messages": request.messages, "timeout": timeout}
    del arguments["endpoint"]
    arguments.pop("secrets", None)
    if model.is_encoder:
        return arguments
    if model.weights:
        server = local.serve(model.weights)
        route = {"model": "openai/local", "api_base": server.url, "api_key": server.api_key}
        if form := arguments.pop("response_format", None):
            arguments["extra_body"] = {"grammar": _grammar(form["json_schema"]["schema"])}
        return arguments | route | {"timeout": _LOCAL_TIMEOUT}
    goes_on = "tools" in arguments and arguments.get("tool_choice") != "none"
    if model.role != "embedding":
        arguments = model.profile.cache_marks(goes_on=goes_on) | arguments
    if request.asks_for_logprobs:  # litellm can send this to Gemini, but leaves it out of Gemini's list
        arguments["allowed_openai_params"] = ["top_logprobs", *arguments.get("allowed_openai_params", ())]
    if model.endpoint and model.name not in HANDLERS:
        provider = _provider(model.name)
        if provider is None and "api_base" in arguments:
            arguments["custom_llm_provider"] = provider = "openai"
        if provider == "openai" and not (os.environ.get("OPENAI_API_KEY") or litellm().api_key or litellm().openai_key):
            arguments.setdefault("api_key", "none")  # a server of one's own often has no key
    return arguments


def _grammar(schema: Schema) -> str:
    """The schema as llama.cpp's own constraint, in which whitespace, and the tokens it wastes, can be ruled out."""
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    return "%llguidance {}\nstart: %json " + json.dumps(schema | {"x-guidance": layout})


def warm_up(model: Model) -> None:
    """The slow part of a first call, for a thread to do."""
    if model.name not in HANDLERS and not model.is_encoder:
        litellm()
    if model.weights:
        local.serve(model.weights)


async def send(model: Model, request: Resolved, arguments: dict[str, Any]) -> Reply:
    """One attempt. Raises what `classify` makes of a failure."""
    if handler := HANDLERS.get(model.name):
        return await handler(model, request)
    if model.role == "embedding":
        return await _embed(model, request, arguments)
    asks = request.asks_for_logprobs or "logprobs" in request.features
    if asks and not _offers_logprobs(arguments["model"], arguments.get("custom_llm_provider")):
        raise NotOffered("logprobs")
    raw, needs_price = RawResponse(), not model.price and bool(_listed(model.name))
    try:
        async with asyncio.timeout(arguments["timeout"] + 1):
            response = await CONNECTIONS.run(_complete(arguments, raw, needs_price=needs_price))
    except Exception as error:
        if not (raw.counts or raw.ending):
            raise classify(error, model, request.features) from error
        return _unread(model, request, raw, classify(error, model, ()))
    choice = response.choices[0] if response.choices else None
    message = message_of(choice.message, raw) if choice else None
    if message and request.asks_for_logprobs:
        message["top_logprobs"] = top_logprobs_of(response.choices[0].model_dump())
    counts = response.usage.model_dump() if getattr(response, "usage", None) else {}
    usage = usage_of(counts) or estimate(request, message)
    if message and asks and not request.asks_for_logprobs:
        message["tokens"] = tokens_of(response.choices[0].model_dump())
    if choice and choice.finish_reason == "length" and not usage.completion_tokens:
        usage = estimate(request, completion_tokens=model.output_cap)  # litellm made this reply out of an error
    # litellm's figure knows cache discounts and tiers, but only the tokens that it has counted itself.
    as_counted = not usage.estimated and usage.completion_tokens == counts["completion_tokens"]
    usage = _priced(model, usage, raw, response._hidden_params.get("response_cost") if as_counted else None)
    if raw.ended(providers.BROKEN_OFF):
        raise Transient(f"the provider broke off its reply ({raw.ending})", usage=usage)
    return Reply(message, usage, raw.problem or defect(model, request, message, choice and choice.finish_reason))


async def _embed(model: Model, request: Resolved, arguments: dict[str, Any]) -> Reply:
    from inherit_mas.models.vectors import reply_with

    texts = [message["content"] for message in request.messages]
    if model.is_encoder:
        from inherit_mas.models.encoder import shared_encoder

        return reply_with(await call(lambda: list(map(shared_encoder(), texts))), texts, Usage())
    arguments = {name: _copy(value) for name, value in arguments.items() if name != "messages"}
    try:
        async with asyncio.timeout(arguments["timeout"] + 1):
            response = await CONNECTIONS.run(litellm().aembedding(**arguments | _ONCE, input=texts))
    except Exception as error:
        raise classify(error, model, ()) from error
    counts = response.usage.model_dump() if response.usage else {}
    # Some providers give only the total.
    usage = usage_of({"prompt_tokens": counts.get("prompt_tokens") or counts.get("total_tokens")}) or estimate(request)
    items = sorted(map(dict, response.data or ()), key=lambda item: item.get("index") or 0)
    return reply_with([item.get("embedding") for item in items], texts, replace(usage, cost_usd=price(model, usage)))


async def _complete(arguments: dict[str, Any], raw: RawResponse, *, needs_price: bool) -> Any:
    # A copy, because litellm edits messages and schemas in place.
    arguments = _copy(arguments) | _ONCE | {"logger_fn": raw.keep, "litellm_call_id": str(uuid4())}
    for tool in arguments.get("tools", ()) if _may_use_responses_api(arguments["model"]) else ():
        # The default there is strict, which makes every argument required. Reported in litellm 36979.
        tool["function"]["strict"] = False
    utils = litellm().utils
    record, arguments = utils.function_setup("acompletion", utils.Rules(), datetime.now(), **arguments)
    if not _has_listeners(record):
        # litellm would spend a third of its CPU on a log that nobody reads, and a price that we do not use.
        record.claim_async_success_log = lambda: False
        if not needs_price:
            record.response_cost_calculator = lambda *_, **__: None
    try:
        try:
            response = await litellm().acompletion(**arguments, litellm_logging_obj=record)
        finally:
            raw.keep(record.model_call_details)  # on the way to OpenAI's Responses API, litellm forgets `logger_fn`
    except Exception:
        if not raw.with_plain_content():
            raise
    # Given content in parts, litellm raises, or keeps only the last.
    return litellm().ModelResponse(**body) if (body := raw.with_plain_content()) else response


def _has_listeners(record: Any) -> bool:
    """Whether the program has given litellm a callback or a budget, for all calls or for the one of this record."""
    module, own = litellm(), record.dynamic_success_callbacks or record.dynamic_async_success_callbacks
    return bool(own or module.success_callback or module._async_success_callback or module.max_budget)


def _unread(model: Model, request: Resolved, raw: RawResponse, fault: Exception) -> Reply:
    """The model answered, and so was paid, but litellm raised on its answer."""
    usage = _priced(model, usage_of(raw.counts) or estimate(request, raw.message), raw)
    if problem := raw.problem or (isinstance(fault, ModelFailure) and str(fault)):
        return Reply(None, usage, problem)
    raise Transient(str(fault), usage=usage) from fault


def price(model: Model, usage: Usage) -> float | None:
    """Dollars by the user's price or litellm's list; None if the model is in neither."""
    rates = model.price
    if not rates and model.name not in HANDLERS:
        rates = catalog.rates_of(_listed(model.name), usage.prompt_tokens)
    return rates and usage.cost_at(rates)


def _priced(model: Model, usage: Usage, raw: RawResponse, by_litellm: float | None = None) -> Usage:
    """By the user's price, else by what the provider charged, else by litellm's list."""
    cost = price(model, usage)
    if not model.price:
        charged = charge_of(raw.counts)
        cost = charged if charged is not None else cost and (by_litellm or cost)
    return replace(usage, cost_usd=cost)


def _listed(name: str) -> dict[str, Any]:
    return catalog.entry_of(name, _provider(name), litellm().model_cost)


def _may_use_responses_api(name: str) -> bool:
    by_name = re.search(providers.USES_RESPONSES, name) or _listed(name).get("mode") == "responses"
    return bool(by_name or litellm().route_all_chat_openai_to_responses)


@functools.cache
def _offers_logprobs(name: str, provider: str | None) -> bool:
    return "logprobs" in (litellm().get_supported_openai_params(name, provider) or ["logprobs"])


@functools.cache
def _provider(name: str) -> str | None:
    try:
        return str(litellm().get_llm_provider(name)[1])
    except litellm().BadRequestError:
        return None


def _copy(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)  # as it was hashed
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value
