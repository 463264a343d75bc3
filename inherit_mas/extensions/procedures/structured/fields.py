"""Paths into a customer's attributes or a tool's outcome."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

OUTCOMES = "dynamic_results"
ANSWERS = "user_provided_info"
UNKNOWN: Any = object()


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
    """A field by its path and anything else as JSON, so that a value can pass for neither a field nor a step."""
    return str(value) if isinstance(value, Field) else to_json(value, fallback=str).decode()
