"""Tool calls that a model wrote as text, where it should have made them."""

import ast
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from inherit_mas.core.hashing import digest
from inherit_mas.models.replies import whole_object, without_thought
from inherit_mas.models.types import Message

MAX_CHARS = 10_000
_WRAPPING = re.compile(r"</?(?:tool_call|function_call|code)>|```\w*|\[TOOL_CALLS]")


def written_calls(text: str, tools: Collection[str]) -> list[Message]:
    """Find calls of these tools that stand alone in the text, as JSON or Python, and return them as real calls.

    A call in the middle of a sentence is a report of one, and is left alone.
    """
    parts = _WRAPPING.split(without_thought(text)) if len(text) <= MAX_CHARS else []
    found = [(name.replace(".", "_"), given) for part in parts for name, given in _calls(part.strip())]
    return [
        # Nine letters or digits, the one form of id that every provider takes.
        {"id": digest([text, n])[:9], "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for n, (name, given) in enumerate(found)
        if name in tools
    ]


def _calls(text: str) -> Iterator[tuple[str, Any]]:
    with suppress(ValueError):
        match whole_object(text):
            case {"name": str(name), **rest} | {"tool": str(name), **rest} if len(rest) == 1:
                given = rest.get("arguments", rest.get("parameters"))
                yield name, given if isinstance(given, dict) else whole_object(str(given))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        match ast.parse(text, mode="eval").body:
            case ast.Call(func=function, args=[], keywords=keywords):
                given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
                yield ast.unparse(function), json.loads(json.dumps(given))
