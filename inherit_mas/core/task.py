"""A task, and the text by which the store knows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from inherit_mas.core.hashing import digest
from inherit_mas.core.text import as_text

_PERSONAL = "\n[procedure and attributes "


@dataclass(frozen=True)
class Task:
    """One task for a team, with all that the agents are told about it.

    Its right answer stays in the environment, where only `score` reads it.
    """

    id: str
    text: str
    procedure: str | Mapping[str, Any] | None = field(default=None, kw_only=True, hash=False)
    """What the agents must follow, in prose or in the structured form. They see it pruned to `attributes`."""
    attributes: Mapping[str, Any] = field(default_factory=dict, kw_only=True, hash=False)
    """What is known beforehand about whom the task is for, as JSON data."""


def is_personal(task: Task) -> bool:
    return task.procedure is not None or task.attributes != {}


def identity(task: Task) -> str:
    """Return the text by which the store knows a task.

    It covers the procedure and attributes, since two customers who say the same words have different tasks.
    """
    if not is_personal(task):
        return as_text(task.text)
    return f"{as_text(task.text)}{_PERSONAL}{digest([task.procedure, task.attributes])}]"


def own_words(identity: str) -> str:
    return identity.partition(_PERSONAL)[0]
