"""What a script may answer, and made-up values that fit a schema."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inherit_mas.core.schemas import Schema


@dataclass
class Say:
    """A model's reply in full, such as `Say(calls=[("population", {"city": "Vienna"})])`."""

    content: str | None = None
    calls: Sequence[tuple[str, Mapping[str, Any] | str]] = ()
    """Each is a tool's name, and its arguments as a dict or as raw text."""
    finish: str | None = None
    """Why the reply ended early: "length" or "content_filter"."""
    usage: Mapping[str, Any] | bool = True
    """A dict sets `prompt_tokens` or `completion_tokens`. False reports no count, so that the engine estimates."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """For a `yes_no` request, the likeliest first tokens, such as `{"Yes": 0.7, "no": 0.2}`."""
    confidence: float | None = None
    """The probability of `content`, for a stage of a cascade that asks for log-probabilities."""


@dataclass
class Fail:
    """A provider's HTTP error, such as `Fail(429, headers={"Retry-After": "1"})`."""

    status: int
    message: str = "failed"
    headers: Mapping[str, str] = field(default_factory=dict)
    code: str | None = None
    """The provider's own name for the error, such as "insufficient_quota"."""


ScriptedReply = str | Mapping[str, Any] | float | Say | Fail
"""A dict is sent as JSON. A number answers a `yes_no` request with that probability of "yes"."""

_FORMATTED = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "duration": "PT1H",
    "email": "someone@example.com",
    "time": "12:00:00",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def instance(schema: Schema, rng: random.Random) -> Any:
    """A random value of the schema's shape, within its bounds. A string's `pattern` is not followed."""
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if options := schema.get("anyOf"):
        return instance(rng.choice([option for option in options if "pattern" not in option] or options), rng)
    kind = schema.get("type", "string")
    match kind := rng.choice(kind) if isinstance(kind, list) else kind:
        case "object":
            return {name: instance(part, rng) for name, part in schema.get("properties", {}).items()}
        case "array" if "prefixItems" in schema:
            return [instance(part, rng) for part in schema["prefixItems"]]
        case "array":
            fewest = schema.get("minItems", 0)
            count = rng.randint(fewest, max(fewest, min(schema.get("maxItems", 3), 4)))
            return [instance(schema.get("items", {}), rng) for _ in range(count)]
        case "integer" | "number":
            return _number(schema, rng)
        case "boolean":
            return rng.random() < 0.5
        case "null":
            return None
    return _FORMATTED.get(schema.get("format", "")) or f"text {rng.randrange(10**6)}"


def _number(schema: Schema, rng: random.Random) -> Any:
    """A whole number, if one lies within the bounds."""
    high: Any = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
    low: Any = schema.get("minimum", schema.get("exclusiveMinimum", 0 if high > 0 else high - 3))
    high = low + 3 if high == math.inf else high
    first = math.floor(low) + 1 if "exclusiveMinimum" in schema else math.ceil(low)
    last = math.ceil(high) - 1 if "exclusiveMaximum" in schema else math.floor(high)
    return rng.randint(first, last) if first <= last else (low + high) / 2
