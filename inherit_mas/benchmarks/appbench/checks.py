"""Checks of the argument values in an AppBench plan. The dry run checks its tool names, writes and references."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from inherit_mas.benchmarks.appbench.catalogue import Argument, catalogue
from inherit_mas.benchmarks.appbench.scoring import plain
from inherit_mas.core.environment import Finding
from inherit_mas.core.text import cut
from inherit_mas.tools.plan import Action
from inherit_mas.tools.references import Reference, references

MAX_VALUE_CHARS = 60

_FORMATS = {
    "date": (r"[0-9]{4}-[0-9]{2}-[0-9]{2}", "a date such as 2019-03-21"),
    "time": (r"([01][0-9]|2[0-3]):[0-5][0-9]", "a time such as 07:30 or 19:30"),
    "number": (r"[0-9]+(\.[0-9]+)?", "a number in digits alone"),
}


def check_plan(plan: Sequence[Action]) -> Iterator[Finding]:
    if not plan:
        yield Finding("error", "the plan is empty, and every request needs a call")
    returned: dict[tuple[str, str], Reference] = {}
    for number, action in enumerate(plan, 1):
        if not (api := catalogue().get(action.tool.lower())):
            continue
        for name, value in action.arguments.items():
            if name not in api.arguments or Reference.of(value):
                continue
            text = plain(value)
            given = f"action {number} gives {name} as {cut(str(value), MAX_VALUE_CHARS)!r}"
            if wanted := _wanted(api.arguments[name], text):
                yield Finding("error", f"{given}; it must be {wanted}")
            elif earlier := returned.get((name, text)):
                yield Finding("warning", f"{given} again; write {earlier}")
            elif name in api.fields:
                returned[name, text] = Reference(number, (name,))


def _wanted(argument: Argument, text: str) -> str | None:
    """Describe the value that the argument needs, or return None if `text` is acceptable."""
    if not text:
        return "filled in or left out"
    if references(text):
        return "a literal or one reference, not a mixture"
    if argument.values and text not in map(plain, argument.values):
        return f"one of {', '.join(argument.values)}"
    if argument.format:
        pattern, wanted = _FORMATS[argument.format]
        if not re.fullmatch(pattern, text) or (argument.format == "date" and not _exists(text)):
            return wanted
    return None


def _exists(day: str) -> bool:
    try:
        date.fromisoformat(day)
    except ValueError:
        return False
    return True
