"""Small things done to text that a model will read."""

import re
from typing import Any
from unicodedata import normalize

from pydantic_core import to_json

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can spell but UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def as_text(value: Any) -> str:
    """A string as it is, anything else as compact JSON."""
    return well_formed(value) if isinstance(value, str) else to_json(value, fallback=str).decode()


def cut(text: str, limit: int) -> str:
    """Shorten to `limit` characters and say so."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]} [cut: {len(text) - limit} more characters]"


def ends(text: str, limit: int) -> str:
    """Shorten to `limit` characters by leaving out the middle, and say so."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [cut: {len(text) - limit} characters] {text[limit // 2 - limit :]}"


def same_input(text: str) -> str:
    """A form that is equal for inputs that differ only in letter case, spacing and Unicode form."""
    return " ".join(normalize("NFKC", text).casefold().split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sections(**parts: str) -> str:
    """Join the parts of a prompt, each under its name as a heading. Empty parts are left out."""
    return "\n\n".join(f"# {name.replace('_', ' ').capitalize()}\n{t}" for name, t in parts.items() if t)


def call_text(tool: str, arguments: dict[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={to_json(value).decode()}' for name, value in arguments.items())})"
