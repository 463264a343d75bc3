"""What goes to a model, what comes back, and the ways that can fail."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.schemas import Schema

Message = dict[str, Any]
Feature = str
"""A part of a request that it can do without: `tools`, `tool_choice`, `tool_required`, `json_schema`, `json_mode`,
`temperature`, `seed`, `logprobs`, `max_tokens` by that name, one schema (`json_schema:HASH`) or a default cap
(`output_cap:N`). `top_logprobs` marks a request for one token."""


def system(text: str) -> Message:
    return {"role": "system", "content": text}


def user(text: str) -> Message:
    return {"role": "user", "content": text}


@dataclass(frozen=True)
class Request:
    """What a caller wants, whatever the model can do. The first message is a system message."""

    messages: Sequence[Message]
    schema: Schema | None = None
    """The strict schema of the final reply."""
    tools: Sequence[Schema] = ()
    """The tools that may be called. Each has `name`, `description` and strict `parameters`."""
    must_conclude: bool = False
    temperature: float = 0
    """A default: the user's own temperature wins, and a model that takes none gets none."""
    sample: tuple[int, int] = (0, 0)
    """Tells apart requests that are meant to be sampled separately: the attempt and the replica."""
    must_call: bool = False
    """The reply should be a tool call. A model that cannot be made to is left to choose. `must_conclude` wins."""
    model: str | None = None
    """A node's own model, in place of its role's."""
    logprobs: bool = False
    """Asks for one token. The reply's `top_logprobs` lists the likeliest, each with `token` and `logprob`."""
    token_logprobs: bool = False
    """Asks that the reply list its `tokens`, each as its text and its log-probability, if the model can."""


@dataclass(frozen=True)
class Resolved:
    """A request as it is sent: all that decides the reply, and no secret."""

    messages: Sequence[Message]
    setup: dict[str, Any]
    features: frozenset[Feature]

    @property
    def asks_for_logprobs(self) -> bool:
        """Whether it is for the log-probabilities of one token, and not for text."""
        return "top_logprobs" in self.setup and self.setup.get("max_tokens") == 1


@dataclass(frozen=True)
class Usage:
    """The tokens and dollars of one call. Cached tokens are among the prompt's, reasoning among the completion's."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = False
    cost_usd: float | None = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def cost_at(self, rates: tuple[float, float]) -> float:
        """The dollars, at these for a million prompt tokens and a million completion tokens."""
        return (self.prompt_tokens * rates[0] + self.completion_tokens * rates[1]) / 1e6


@dataclass(frozen=True)
class Reply:
    """What a model answered to one request, and what that cost."""

    message: Message | None
    usage: Usage
    error: str | None = None
    """Why the reply cannot be used, if it cannot."""
    parts: Sequence["Reply"] = ()
    """If the request was for several vectors, a reply for each, with its share of the usage."""


class ModelFailure(Exception):
    """An error that means that a model gave no usable reply. Its node or step fails, and the run goes on."""


class Unsupported(Exception):
    """The model refused a feature that the request can do without.

    `certain` means that no later reply is needed to confirm it.
    """

    def __init__(self, feature: Feature, message: str, *, certain: bool = False) -> None:
        super().__init__(message)
        self.feature, self.certain = feature, certain


class NotOffered(Unsupported):
    """The provider is known to lack a feature, so the request was not sent and there is nothing to book."""

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature, f"the provider does not offer {feature}", certain=True)


class Transient(Exception):
    """A fault that is worth another try.

    `crowded` is a rate limit. `timed_out` is a request that was sent and never answered, so its cost is unknown.
    `usage` is what the attempt is known to have cost, and `wait` the seconds that the provider asks for.
    """

    def __init__(
        self,
        message: str,
        *,
        crowded: bool = False,
        timed_out: bool = False,
        wait: float = 0,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.crowded, self.timed_out, self.wait, self.usage = crowded, timed_out, wait, usage
