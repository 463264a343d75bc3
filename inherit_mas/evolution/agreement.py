"""How far two candidates say the same."""

import string
from collections.abc import Iterator
from typing import Any

from inherit_mas.core.hashing import canonical
from inherit_mas.core.team import TeamSpec
from inherit_mas.evolution.candidate import Candidate

MAX_WORDS = 12
MAX_CHARS = 120
"""Longer texts share most of their words whether or not they agree, and so are not compared."""

_Path = tuple[str | int, ...]


def agreement(team: TeamSpec, one: Candidate, other: Candidate) -> float | None:
    """From 0 to 1: that of the field in which they differ most. None if they have nothing that can be compared."""
    ours, theirs = (dict(_values(claim(team, candidate))) for candidate in (one, other))
    if ours.keys() != theirs.keys():
        return 0
    short = (path for path in ours if _is_short(ours[path]) or _is_short(theirs[path]))
    return min((_likeness(ours[path], theirs[path]) for path in short), default=None)


def can_be_compared(team: TeamSpec, candidate: Candidate) -> bool:
    """Not for a long text, and not for an empty plan, since agreeing to do nothing is no evidence."""
    return agreement(team, candidate, candidate) is not None


def claim(team: TeamSpec, candidate: Candidate) -> dict[str, Any]:
    """What an output asserts, as JSON data: its plan if it has one, and else all but its citations and reasoning."""
    data = candidate.output.model_dump(mode="json", by_alias=True) if candidate.output else {}
    if not isinstance(data, dict):
        return {"output": data}
    if any(tool.writes for tool in team.tools.values()) and (actions := data.pop("actions", None)):
        return {"actions": actions}
    return {name: value for name, value in data.items() if name not in (team.citation_field, team.reasoning_field)}


def _values(data: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Each value with its place. The order of a list does not count."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _values(value, (*path, name))
    elif isinstance(data, list) and data:
        for position, value in enumerate(sorted(data, key=lambda value: canonical(value).casefold())):
            yield from _values(value, (*path, position))
    else:
        yield path, data


def _is_short(value: Any) -> bool:
    return not isinstance(value, str) or (len(value) <= MAX_CHARS and len(value.split()) <= MAX_WORDS)


def _likeness(one: Any, other: Any) -> float:
    """1 if they are equal, and a half if one text only adds words to the other. Two names may share most of theirs."""
    if not (isinstance(one, str) and isinstance(other, str)):
        return float(one == other)
    ours, theirs = _words(one), _words(other)
    if not (ours and theirs):
        return float(one == other)
    return 1 if ours == theirs else 0.5 if ours < theirs or theirs < ours else 0


def _words(text: str) -> set[str]:
    edges = string.punctuation.replace("-", "") + "\N{IDEOGRAPHIC FULL STOP}"  # a minus sign is part of its number
    return {word.strip(edges) for word in text.casefold().split()} - {"", "the"}
