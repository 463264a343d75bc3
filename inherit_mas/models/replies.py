"""Reading what a model wrote."""

import json
import re
from typing import Any

from inherit_mas.core.text import well_formed

MAX_DEPTH = 64
_END_OF_THOUGHT = "</think>"
_OBJECT_START = re.compile(r'\{\s*["}]')


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


_DECODER = json.JSONDecoder(strict=False, parse_constant=_refuse_constant)


def without_thought(text: str) -> str:
    return text.rpartition(_END_OF_THOUGHT)[2].strip()


def whole_object(text: str) -> dict[str, Any]:
    """Parse a text that is one JSON object and nothing else. Raises ValueError for any other."""
    try:
        found = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"the JSON is broken: {error.msg}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(found, dict):
        raise ValueError("the JSON is not an object")
    return dict(_clean(found, 0))


def final_object(text: str) -> dict[str, Any]:
    """The last JSON object of a reply, whether it is bare, fenced, or follows prose or reasoning."""
    try:
        return whole_object(text)  # first, because a string in it may mention the end of thought
    except ValueError:
        return dict(_clean(_last_object(without_thought(text)), 0))


def _last_object(text: str) -> dict[str, Any]:
    found, problem, position = None, "the reply holds no JSON object", 0
    while start := _OBJECT_START.search(text, position):
        try:
            found, position = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            # An earlier object was a draft, or part of a broken whole: neither is the answer.
            found, problem, position = None, f"the JSON is broken: {error.msg}", max(error.pos, start.end())
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(found, dict):
        raise ValueError(problem)
    return found


def _clean(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("the JSON is nested too deeply")
    if isinstance(value, dict):
        return {well_formed(key): _clean(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_clean(item, depth + 1) for item in value]
    return well_formed(value) if isinstance(value, str) else value
