"""Content hashes that are the same in every process and on every platform."""

import json
import math
from collections.abc import Mapping
from typing import Any

import xxhash

from inherit_mas.core.text import well_formed

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


class Verbatim(dict[str, Any]):
    """JSON data that `canonical` spells as it is, with its own order of keys and its whole floats."""


def canonical(value: Any) -> str:
    """Write a value as JSON, in the one spelling that is hashed.

    The standard encoder is used because its output never changes.
    """
    return well_formed(_ENCODER.encode(_normal(value)))


def hash_text(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode("utf-8", "surrogatepass"))


def digest(value: Any) -> str:
    return hash_text(canonical(value))


def _normal(value: Any, *, keep_order: bool = False) -> Any:
    if value is None or isinstance(value, (str, int, Verbatim)):
        return value
    if isinstance(value, (list, tuple)):
        return [item if type(item) is str else _normal(item) for item in value]
    if isinstance(value, (dict, Mapping)):  # the first is far quicker to test for
        # The order of a schema's properties decides what a model writes first, so it is content.
        keys = value if keep_order else sorted(value)
        return {key: _normal(value[key], keep_order=key == "properties" and not keep_order) for key in keys}
    if isinstance(value, float) and math.isfinite(value) and value.is_integer():
        return int(value)
    return value
