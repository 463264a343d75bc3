"""What a provider's error means for the run. The wordings are in providers.py."""

import errno
import re
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from inherit_mas.core.errors import ProviderError, Stopped
from inherit_mas.core.text import as_text, cut
from inherit_mas.models import providers
from inherit_mas.models.endpoints import redact
from inherit_mas.models.model import LOWEST_OUTPUT_CAP, Model
from inherit_mas.models.types import Feature, ModelFailure, Transient, Unsupported

_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DROPPED = r"Disconnected|RemoteProtocolError|ReadError|ConnectionReset|ClientPayloadError|IncompleteRead"
"""The names of aiohttp's, httpx's and Python's errors for a connection that ended before the reply did."""


class Unreachable(ProviderError):
    """A failure to connect. It means a wrong address if the model has not answered yet, and else an outage."""


class Rejected(ProviderError):
    """A 4xx error of no known kind. It means a wrong setting if the model has not answered yet. Else its task ends."""


class _Error:
    """A provider's error, without secrets and ready to be searched."""

    def __init__(self, error: Exception, model: Model) -> None:
        self.status = getattr(error, "status_code", None)
        self.causes = list(_causes(error))
        whole = " ".join(redact(as_text(str(error)), model.options).partition("Traceback")[0].split())[:10_000]
        self.said = cut(re.sub(r"^(litellm\.\w+: |\w+Error: |\w+Exception - )+", "", whole), 400)
        # The name of litellm's class is telling, and so is a code that it keeps apart from the message.
        self._text = " ".join([whole, *(code for e in self.causes if isinstance(code := getattr(e, "code", 0), str))])

    def mentions(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self._text, re.IGNORECASE)

    def number(self, pattern: str) -> int | None:
        return int(found[1]) if (found := self.mentions(pattern)) else None

    def has_errno(self, *numbers: int) -> bool:
        return any(getattr(cause, "errno", None) in numbers for cause in self.causes)

    def has_cause(self, pattern: str) -> bool:
        return any(re.search(pattern, type(cause).__name__) for cause in self.causes)

    @property
    def wait(self) -> float:
        """The seconds that the provider asks for, in a header or in words."""
        for cause in self.causes:
            headers = getattr(getattr(cause, "response", None), "headers", None) or {}
            if value := headers.get("retry-after"):
                with suppress(ValueError):
                    return max(0, float(value))
                with suppress(ValueError):
                    return max(0, parsedate_to_datetime(value).timestamp() - time.time())
        hint = self.mentions(providers.WAIT)
        parts = re.findall(r"([\d.]+) ?([a-z]+)", hint[1].lower()) if hint else []
        return sum(float(count) * _SECONDS[unit] for count, unit in parts)


def classify(failure: Exception, model: Model, features: Collection[Feature]) -> Exception:
    """The error that says what to do next: retry, do without a feature, fail the node, or stop the run."""
    error = _Error(failure, model)
    status, said, mentions = error.status, error.said, error.mentions
    flag = {"worker": "--model", "embedding": "--embeddings"}.get(model.role, f"--model or --{model.role}-model")
    if error.has_errno(errno.EMFILE, errno.ENFILE):
        return Stopped("this process has run out of file descriptors: raise `ulimit -n`, or lower --concurrency")
    if mentions(providers.BAD_GENERATION):  # first, because these quote the prompt or the reply, which may say anything
        return ModelFailure(f"refused by the provider: {said}")
    if status == 402 or mentions(providers.NO_QUOTA):
        return Stopped(f"the quota for {model.name} is exhausted: {said}")
    if status == 413 or mentions("request too large"):  # also as a 429 that no wait would cure
        return _too_large(error, model, features)
    if status == 429:
        return Transient(f"rate limited: {said}", crowded=True, wait=error.wait)
    if status == 408 or isinstance(failure, TimeoutError):
        return Transient("timed out: no reply within --timeout", timed_out=True)
    if status in (401, 403) or mentions(providers.NO_KEY):
        return ProviderError(f"{model.name} refused the key: check {model.profile.key_variables} ({said})")
    if (status == 404 or mentions(providers.NO_MODEL)) and not mentions(providers.NO_ROUTE):
        how = "update it with `optimize` and" if model.role == "embedding" else "give"
        retired = f"If it is retired and a saved team names it, {how} --replace-model {model.name}=NEW"
        return ProviderError(f"{model.name} was not found: check {flag} and --api-base ({said}). {retired}")
    if _is_unreachable(error):
        where = model.endpoint or "its provider"
        return Unreachable(f"cannot reach {model.name} at {where}: check --api-base and that the server is up")
    if error.has_cause(_DROPPED) or error.has_errno(errno.ECONNRESET):
        return Transient(f"the connection dropped before the reply came: {said}", timed_out=True)
    if mentions(providers.OVERFLOW) or (mentions(providers.CAP_TOO_HIGH) and "top_logprobs" not in features):
        return _too_large(error, model, features)
    if mentions(providers.NO_CHOICES):
        return ModelFailure("empty reply: the provider returned no choices")
    # Some servers answer an unsupported feature with 500 or 501.
    never_sent = any(isinstance(cause, TypeError | AttributeError) for cause in error.causes)  # a malformed option
    if (status in range(400, 500) and status != 409) or never_sent or mentions("not support|unsupported"):
        if mentions(providers.FILTERED):
            return ModelFailure(f"refused by the provider: {said}")
        if feature := _refused(error, features):
            return Unsupported(feature, said, certain=feature == "logprobs")
        if "logprobs" in features:  # in words that we do not know, or for its cap of one token
            return Unsupported("logprobs", said)
        if "temperature" in model.options and mentions("temperature"):
            return ProviderError(f"{model.name} refuses this temperature: leave out --temperature ({said})")
        return Rejected(f"{model.name} rejected the request: check {flag}, --api-base and --option ({said})")
    return Transient(f"provider error: {said}", wait=error.wait)


def _refused(error: _Error, features: Collection[Feature]) -> Feature | None:
    refused = next((f for f, words in providers.REFUSALS.items() if f in features and error.mentions(words)), None)
    if refused == "json_schema" and (error.mentions(providers.THIS_SCHEMA) or not error.mentions(providers.ANY_SCHEMA)):
        return next((feature for feature in features if feature.startswith("json_schema:")), refused)
    return refused


def _too_large(error: _Error, model: Model, features: Collection[Feature]) -> Exception:
    """Return the error for a request that is too large: either its prompt is too long, or its output cap too high."""
    cap, limit = model.output_cap, error.number(providers.SHARED_LIMIT)
    if limit is None:
        to_blame = hopeless = bool(error.mentions(providers.CAP_TOO_HIGH))
    else:
        prompt = error.number(providers.PROMPT_SIZE) or (error.number(providers.WHOLE_SIZE) or cap) - cap
        counts = bool(error.mentions(providers.CAP_COUNTS))
        # A lower cap holds for every later call, so one long prompt must not bring it far down.
        to_blame = counts and 2 * cap >= limit and prompt + LOWEST_OUTPUT_CAP <= limit
        hopeless = counts and cap >= limit
    if to_blame and (feature := f"output_cap:{cap}") in features:
        return Unsupported(feature, error.said)
    if hopeless and f"output_cap:{cap}" not in features:
        return ProviderError(
            f"an output cap of {cap} is too high for {model.name}: lower --option {model.cap_option} ({error.said})"
        )
    cure = "; raise --option num_ctx" if model.profile.is_ollama else ""
    return ModelFailure(f"context overflow: {error.said}{cure}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(16):  # a chain can loop
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _is_unreachable(error: _Error) -> bool:
    no_route = error.has_errno(errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH)
    no_name = any(isinstance(cause, socket.gaierror) for cause in error.causes)
    # litellm reports some of aiohttp's dropped connections as httpx's ConnectError.
    return no_route or no_name or (error.has_cause("Connect(or)?Error") and not error.has_cause(_DROPPED))
