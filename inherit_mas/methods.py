"""Methods by name."""

from collections.abc import Awaitable, Callable

from inherit_mas.errors import InputError
from inherit_mas.evolution import loop
from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate

Method = Callable[[Arena], Awaitable[Candidate]]


def find_method(name: str) -> Method:
    if name != "inherit":
        raise InputError(f"there is no method {name!r}: the one there is, is inherit")
    return loop.solve
