"""Trying a plan on a private copy of the data, before anyone judges it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.environments.base import Environment, Finding, Task
from inherit_mas.models.schemas import inlined
from inherit_mas.text import cut
from inherit_mas.tools.evidence import leaves, unescaped
from inherit_mas.tools.plan import Action
from inherit_mas.tools.tool import Observation, Tool

MAX_FINDING_CHARS = 300

_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(uu)?ids?)$|[a-z](Id|ID)s?$")


@dataclass(frozen=True)
class DryRun:
    findings: Sequence[Finding] = ()
    changes: str = ""
    """What the plan would change, for the judge and the editor."""


async def dry_run(
    environment: Environment, task: Task, actions: Sequence[Action], observations: Sequence[Observation]
) -> DryRun:
    """An error for each action that is refused, and a warning for each address or id that has no source."""
    writers = {tool.name: tool for tool in environment.tools(task) if tool.writes}
    results = dict.fromkeys(seen.result for seen in observations if not seen.failed)
    sources = [_searchable(text) for text in (environment.brief, task.text, *results)]
    findings, changes, checked = [], [], set()
    with environment.sandbox(task) as copies:
        rehearsed = {tool.name: tool for tool in copies or ()}
        for number, action in enumerate(actions, 1):
            change, problem = await _attempt(action, writers.get(action.tool), rehearsed.get(action.tool))
            if problem:
                message = f"action {number} is refused: {problem}"
                findings.append(Finding("error", cut(message, MAX_FINDING_CHARS)))
            for value in _references(action.arguments):
                if value.lower() not in checked and not _appears(value, sources):
                    message = f"action {number} uses {value!r}, which is in neither the task nor any result"
                    findings.append(Finding("warning", cut(message, MAX_FINDING_CHARS)))
                checked.add(value.lower())
            if change:
                changes.append(f"{number}. {change}")
                sources.append(_searchable(change))
    return DryRun(findings, "\n".join(changes))


async def _attempt(action: Action, tool: Tool | None, copy: Tool | None) -> tuple[str, str | None]:
    """What the action changes, or why it is refused. Only the copy is ever called."""
    if tool is None:
        return "", f"there is no write tool {action.tool!r}"
    if problem := tool.misuse(action.arguments):
        return "", problem
    if copy is None:
        return "", _mistyped(tool, action.arguments)
    outcome = await copy.invoke(action.arguments)
    if outcome.failed:
        return "", outcome.result.removeprefix("Error: ") or "no reason given"
    return outcome.result, None


def _mistyped(tool: Tool, arguments: dict[str, Any]) -> str | None:
    import jsonschema

    schema = inlined(tool.parameters)
    validator = jsonschema.validators.validator_for(schema)(schema)
    error = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
    if error is None:
        return None
    return f"{'.'.join(map(str, error.absolute_path)) or tool.name}: {error.message}"


def _references(arguments: dict[str, Any]) -> Iterator[str]:
    """The values of arguments named as ids, and the email addresses anywhere."""
    for name, text in leaves(arguments):
        if text and _ID_NAME.search(name):
            yield text
        else:
            yield from _ADDRESS.findall(unescaped(text))


def _searchable(text: str) -> str:
    return f"{text}\n{unescaped(text)}".lower()


def _appears(value: str, sources: Sequence[str]) -> bool:
    """As a whole token: 12 is not in 2023-12-01, nor is lee@a.com in ann.lee@a.com."""
    for spelling in {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}:
        text = spelling.lower()
        whole = re.compile(rf"(?<!\w)(?<!\w[.@+-]){re.escape(text)}(?![.@+-]?\w)")
        if any(text in source and whole.search(source) for source in sources):
            return True
    return False
