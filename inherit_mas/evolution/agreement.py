"""How far two candidates say the same."""

from collections.abc import Iterator
from typing import Any

from inherit_mas.core.hashing import canonical
from inherit_mas.core.json_values import output_data
from inherit_mas.core.team import TeamSpec
from inherit_mas.evolution.candidate import Candidate

MAX_WORDS = 12
MAX_CHARS = 120
"""Two longer texts differ in their words whether or not they agree, and so are not compared."""

_Path = tuple[str | int, ...]
_QUOTES = "\"'\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_STOPS = ".,!\N{IDEOGRAPHIC FULL STOP}"


def agreement(team: TeamSpec, one: Candidate, other: Candidate) -> float | None:
    """From 0 to 1: that of the field in which they differ most. None if code cannot tell whether they agree."""
    ours, theirs = (dict(_values(claim(team, candidate))) for candidate in (one, other))
    if ours.keys() != theirs.keys():
        return 0
    likenesses = [_likeness(ours[path], theirs[path]) for path in ours]
    if 0 in likenesses:
        return 0
    return None if None in likenesses else min(filter(None, likenesses), default=None)


def can_be_compared(team: TeamSpec, candidate: Candidate) -> bool:
    """Not if it holds a long text. Nor if it is an empty plan, since agreeing to do nothing is no evidence."""
    return agreement(team, candidate, candidate) is not None


def claim(team: TeamSpec, candidate: Candidate) -> dict[str, Any]:
    """What an output asserts, as JSON data: the writes of a plan, or else all but its citations and reasoning."""
    data = output_data(candidate.output) if candidate.output else {}
    if not isinstance(data, dict):
        return {"output": data}
    if any(tool.writes for tool in team.tools.values()):
        return {"actions": sorted(actions, key=canonical)} if (actions := data.get("actions")) else {}
    return {name: value for name, value in data.items() if name not in (team.citation_field, team.reasoning_field)}


def _values(data: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Each value with its place."""
    if isinstance(data, dict) or (isinstance(data, list) and data):
        for name, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _values(value, (*path, name))
    else:
        yield path, data


def _likeness(one: Any, other: Any) -> float | None:
    """1 if they are equal, and a half if one text holds the other. That may only qualify it, but may also deny it."""
    if not (isinstance(one, str) and isinstance(other, str)):
        return float(one == other)
    shorter, longer = sorted((_plain(one), _plain(other)), key=len)
    if len(shorter) > MAX_CHARS or len(shorter.split()) > MAX_WORDS:
        return None
    return 1 if shorter == longer else 0.5 if f" {shorter} " in f" {longer} " else 0


def _plain(text: str) -> str:
    """Without letter case, quotation marks, a leading "the" and the stops after words. Other symbols count."""
    words = (word.strip(_QUOTES).rstrip(_STOPS + _QUOTES) or word for word in text.casefold().split())
    return " ".join(words).removeprefix("the ")
