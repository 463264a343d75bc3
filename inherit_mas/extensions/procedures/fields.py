"""Fields, which are paths into a customer's attributes or a tool's outcome, and how a procedure spells them.

A step is written as `tool(name = path['key'], other = 'constant')`.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from inherit_mas.core.text import cut

OUTCOMES = "dynamic_results"
ANSWERS = "user_provided_info"
UNKNOWN: Any = object()
MAX_CHARS = 10_000

_TEXT = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_NUMBER = r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?"
_KEY = re.compile(rf"\.(\w+)|\[\s*(?:({_TEXT})|([0-9]{{1,9}}))\s*\]")
_PATH = re.compile(rf"([^\W\d]\w*)((?:{_KEY.pattern})*)")
_ARGUMENT = re.compile(rf"""\s*([\w-]+)\s*=((?:{_TEXT}|[^,'"])++)(?:,|$)""")
_STEP = re.compile(rf"""([\w.-]+)\s*(?:\(((?:{_TEXT}|[^()'"])*+)\))?\s*(?:->.*)?""", re.DOTALL)
_WORDS = {"true": True, "false": False, "null": None, "none": None}


@dataclass(frozen=True)
class Field:
    """A path to one value in a customer's attributes or in a tool's outcome."""

    keys: tuple[str | int, ...]
    tool: str | None = None
    """Whose outcome the keys lead into. Without one they lead into the attributes."""

    @property
    def is_on_file(self) -> bool:
        """Whether it has to be looked up: neither a step nor the customer will tell it."""
        return self.tool is None and self.keys[0] != ANSWERS

    def within(self, value: Any, absent: Any = None) -> Any:
        for key in self.keys:
            if isinstance(value, Mapping):
                value = value.get(key, value.get(str(key), UNKNOWN))
                if value is UNKNOWN:
                    return absent
            elif isinstance(value, list | tuple) and isinstance(key, int) and key < len(value):
                value = value[key]
            else:
                return None
        return value

    def __str__(self) -> str:
        keys = (f".{key}" if re.fullmatch(r"\w+", str(key)) else f"[{spelled(key)}]" for key in self.keys)
        return f"{self.tool}.result{''.join(keys)}" if self.tool else "".join(keys).removeprefix(".")


def spelled(value: Any) -> str:
    """Write a field as its path and anything else as JSON, so that a value can pass for neither a field nor a step."""
    return str(value) if isinstance(value, Field) else to_json(value, fallback=str).decode()


def parse_step(text: Any) -> tuple[str, dict[str, Any]]:
    """Parse a step into its tool and its arguments. What follows `->` only tells a reader what the tool returns."""
    if not (step := _STEP.fullmatch(_stripped(text))):
        raise ValueError(f"{quoted(text)} is not of the form tool(name = value, ...)")
    arguments, rest = {}, (step[2] or "").strip()
    while rest:
        if not (argument := _ARGUMENT.match(rest)):
            raise ValueError(f"{quoted(rest.strip())} is not of the form name = value")
        if argument[1] in arguments:
            raise ValueError(f"the argument {argument[1]!r} is given twice")
        arguments[argument[1]], rest = parse_value(argument[2]), rest[argument.end() :]
    return step[1], arguments


def parse_value(text: str) -> Any:
    """Parse an argument's text as a constant, or else as a field."""
    text = _stripped(text)
    if re.fullmatch(_TEXT, text):
        return _unquoted(text)
    if re.fullmatch(_NUMBER, text):
        return json.loads(text)
    return _WORDS[text.lower()] if text.lower() in _WORDS else parse_field(text)


def parse_field(text: Any) -> Field:
    if not (path := _PATH.fullmatch(_stripped(text))):
        raise ValueError(f"{quoted(text)} is not a field such as account['status']; a constant text goes in quotes")
    written = (word or index or _unquoted(key) for word, key, index in _KEY.findall(path[2]))
    keys = tuple(int(key) if re.fullmatch("0|[1-9][0-9]{0,8}", key) else key for key in written)
    if path[1] != OUTCOMES:
        return Field((path[1], *keys))
    if not keys:
        raise ValueError(f"{OUTCOMES} needs a tool, as in {OUTCOMES}['tool']['key']")
    return Field(keys[1:], str(keys[0]))


def quoted(value: Any) -> str:
    return repr(cut(value, 80)) if isinstance(value, str) else f"a value of type {type(value).__name__}"


def _stripped(text: Any) -> str:
    if not isinstance(text, str):
        raise ValueError(f"{quoted(text)} stands where text is needed")
    if len(text) > MAX_CHARS:
        raise ValueError(f"{quoted(text)} is longer than the limit of {MAX_CHARS:,} characters")
    return text.strip()


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(['"\\])""", r"\1", text[1:-1])
