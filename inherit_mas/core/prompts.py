"""The engine's prompts by name, and a run's own versions of them."""

import difflib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from inherit_mas.core.errors import InputError

MAX_CHARS = 100_000
DECLARED: dict[str, "Prompt"] = {}
"""The prompts of every module that has been imported, by name."""

_PLACEHOLDER = re.compile(r"\{(\w+)}")
_overrides: ContextVar[Mapping[str, str]] = ContextVar("prompts")


@dataclass(frozen=True)
class Prompt:
    """A text for a model, which `--prompts` can replace. Calling it fills in its `{placeholders}`.

    Args:
        name: Its key in a file of prompts.
        purpose: When it is sent, in one line.
        text: The default. Braces around anything but a single word are plain text.

    Example:
        CRITIC = Prompt("critic", "Asks what is wrong with an output.", "Find the fault in {output}")
        CRITIC(output="2 + 2 = 5")
    """

    name: str
    purpose: str
    text: str

    def __post_init__(self) -> None:
        DECLARED[self.name] = self

    def __call__(self, **values: str) -> str:
        text = _overrides.get({}).get(self.name, self.text)
        return _PLACEHOLDER.sub(lambda found: values[found[1]], text)


@contextmanager
def overriding(texts: Mapping[str, str]) -> Iterator[None]:
    """Use these texts in the block and in the asyncio tasks that it starts. Runs side by side each have their own."""
    token = _overrides.set(texts)
    try:
        yield
    finally:
        _overrides.reset(token)


def checked(texts: Mapping[str, object]) -> dict[str, str]:
    """Check a user's prompts, and return those that differ from their defaults. Raises InputError for a bad one."""
    changed: dict[str, str] = {}
    for spelled, text in texts.items():
        if not (prompt := DECLARED.get(spelled) or DECLARED.get(spelled.strip().lower().replace("-", "_"))):
            near = difflib.get_close_matches(spelled, DECLARED, 1)
            hint = f"did you mean {near[0]}?" if near else "`inherit-mas export prompts` lists them"
            raise InputError(f"there is no prompt {spelled!r}; {hint}")
        if prompt.name in changed:
            raise InputError(f"the prompt {prompt.name} is given twice")
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_CHARS:
            raise InputError(f"the prompt {prompt.name} must be a text of 1 to {MAX_CHARS:,} characters")
        wanted, given = (set(_PLACEHOLDER.findall(one)) for one in (prompt.text, text))
        if missing := sorted(wanted - given):
            raise InputError(f"the prompt {prompt.name} lacks the placeholder {{{missing[0]}}}")
        if unknown := sorted(given - wanted):
            raise InputError(
                f"nothing fills {{{unknown[0]}}} in the prompt {prompt.name}: for plain text, put a space in the braces"
            )
        changed[prompt.name] = text.strip()
    return {name: text for name, text in sorted(changed.items()) if text != DECLARED[name].text.strip()}
