"""What a provider's error means for the run. Every quirk of wording lives here."""

import errno
import re
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from inherit_mas.core.errors import ProviderError, Stopped
from inherit_mas.core.text import as_text, cut
from inherit_mas.models.endpoints import provider_of, redact
from inherit_mas.models.model import Model
from inherit_mas.models.types import Feature, ModelFailure, Transient, Unsupported

_OVERFLOW = r"context.{0,12}(length|window|size)|(prompt|input) is too long|input token count"
_FILTERED = r"content.?(policy|filter|management)|invalid.prompt|tool_use_failed|json_validate_failed"
_NO_QUOTA = r"insufficient.(quota|credits?|balance|funds)|credit balance|billing.hard.limit|(usage|spend\w*) limit"
_NO_QUOTA += r"|exceeded your current quota(?!.*(minute|retry))"  # Gemini says the same of a minute's limit
_NO_MODEL = r"provider not provided|model.{0,80}(not.found|not exist)|(unknown|invalid) model"
_NO_KEY = r"(missing|invalid|incorrect|no).{0,24}(api.?key|credentials)|api.?key.{0,30}(must be set|not valid)"
_REFUSALS: dict[Feature, str] = {
    "temperature": r"temperature",
    "seed": r"\bseed\b",
    "json_schema": r"schema|response.?format|structured output",
    "json_mode": r"json.(object|mode)|response.?format",
    "tool_choice": r"tool.choice(?<!auto-tool-choice)(?!.*auto-tool-choice)",
    "tool_required": r"tool.choice(?<!auto-tool-choice)(?!.*auto-tool-choice)|forced? tool",
    "tools": r"support.{0,40}(tool|function)|(tool|function).{0,60}(not.{0,12}support|unsupported)|auto-tool-choice",
}


class Unreachable(ProviderError):
    """No connection. A wrong address if the model has not answered yet, else an outage."""


class Rejected(ProviderError):
    """A 4xx of no known kind. A wrong setting if the model has not answered yet, else the end of its task."""


def classify(error: Exception, model: Model, features: Collection[Feature]) -> Exception:
    status = getattr(error, "status_code", None)
    whole = " ".join(redact(as_text(str(error)), model.options).partition("Traceback")[0].split())[:10_000]
    said = cut(re.sub(r"^(litellm\.\w+: |\w+Error: |\w+Exception - )+", "", whole), 400)
    causes = list(_causes(error))

    def mentions(pattern: str) -> re.Match[str] | None:
        return re.search(pattern, whole, re.IGNORECASE)  # with the name of litellm's class, which is telling

    flag = "--model" if model.role == "worker" else f"--model or --{model.role}-model"
    if status == 402 or mentions(_NO_QUOTA) or any(getattr(e, "code", "") == "insufficient_quota" for e in causes):
        return Stopped(f"the quota for {model.name} is exhausted: {said}")
    if status == 413 or mentions("request too large"):  # also as a 429 that no wait would cure
        return ModelFailure(f"context overflow: {said}")
    if status == 429:
        hint = mentions(r"(?:retry|try again) in (\d+(?:\.\d+)?) ?s")
        return Transient(
            f"rate limited: {said}", crowded=True, wait=_retry_after(causes) or float(hint[1] if hint else 0)
        )
    if status == 408 or isinstance(error, TimeoutError):
        return Transient("timed out: no reply within --timeout", timed_out=True)
    if status in (401, 403) or mentions(_NO_KEY):
        variable = f"{(provider_of(model.name) or 'openai').upper().replace('-', '_')}_API_KEY"
        return ProviderError(f"{model.name} refused the key: check {variable} ({said})")
    if status == 404 or mentions(_NO_MODEL):
        return ProviderError(f"{model.name} was not found: check {flag} and --api-base ({said})")
    if any(map(_is_refused_connection, causes)):
        where = model.endpoint or "its provider"
        return Unreachable(f"cannot reach {model.name} at {where}: check --api-base and that the server is up")
    if mentions(_OVERFLOW):
        room = mentions(r"context length is (\d+)")
        if room and model.output_cap >= int(room[1]) and mentions("max_(completion_)?tokens|in the completion"):
            return ProviderError(f"the output cap leaves no room for a prompt: lower --option max_tokens ({said})")
        return ModelFailure(f"context overflow: {said}")
    if mentions("no choices|choices.{0,20}(empty|missing)"):
        return ModelFailure("empty reply: the provider returned no choices")
    # Some servers answer an unsupported feature with 500 or 501.
    never_sent = any(isinstance(cause, TypeError | AttributeError) for cause in causes)  # a malformed option
    if (status in range(400, 500) and status != 409) or never_sent or mentions("not support|unsupported"):
        if mentions(_FILTERED):
            return ModelFailure(f"refused by the provider: {said}")
        for feature, pattern in _REFUSALS.items():
            if feature in features and mentions(pattern):
                return Unsupported(feature, said)
        if "temperature" in model.options and mentions("temperature"):
            return ProviderError(f"{model.name} refuses this temperature: leave out --temperature ({said})")
        return Rejected(f"{model.name} rejected the request: check {flag}, --api-base and --option ({said})")
    return Transient(f"provider error: {said}", wait=_retry_after(causes))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(16):  # a chain can loop
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _is_refused_connection(error: BaseException) -> bool:
    no_route = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH)
    by_name = "ConnectError" in type(error).__name__ or "ConnectorError" in type(error).__name__
    return by_name or isinstance(error, socket.gaierror) or getattr(error, "errno", None) in no_route


def _retry_after(causes: list[BaseException]) -> float:
    for error in causes:
        headers = getattr(getattr(error, "response", None), "headers", None) or {}
        if value := headers.get("retry-after"):
            with suppress(ValueError):
                return max(0, float(value))
            with suppress(ValueError):
                return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0
