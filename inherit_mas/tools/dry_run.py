"""Trying a plan on a private copy of the data, before anyone judges it."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from inherit_mas.core.environment import Environment, Finding
from inherit_mas.core.errors import Refusal
from inherit_mas.core.evidence import leaves, shortened, unescaped
from inherit_mas.core.schemas import inlined, kinds
from inherit_mas.core.task import Task
from inherit_mas.core.text import cut
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.tools.plan import Action, unavailable
from inherit_mas.tools.references import Unresolved, check_references, references, resolved, result_of

MAX_FINDING_CHARS = 300

_NOTHING = ("", "[]", "{}", "null")
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(uu)?ids?)$|[a-z](Id|ID)s?$")


@dataclass(frozen=True)
class DryRun:
    """What trying a plan showed."""

    findings: Sequence[Finding] = ()
    changes: str = ""
    """What the plan would change, for the judge."""


async def dry_run(
    environment: Environment,
    task: Task,
    actions: Sequence[Action],
    observations: Sequence[Observation],
    *,
    writers: Sequence[Tool] | None = None,
    writes: Collection[str] = (),
) -> DryRun:
    """Try a plan on a private copy of the data, and return the findings and what it would change.

    A refused action is an error. A repeat, or an address or id that has no source, is a warning.

    `writers` default to the environment's. `writes` are those that the workflow names.
    """
    if writers is None:
        writers = [tool for tool in environment.tools(task) if tool.writes]
    results = dict.fromkeys(seen.result for seen in observations if not seen.failed)
    sources = [_searchable(text) for text in (environment.brief, task.text, *results)]
    findings, changes, repeats, checked = [], [], [], set()
    with environment.sandbox(task) as copies:
        trial = _Trial(writers, writes, copies or ())
        for number, action in enumerate(actions, 1):
            change = ""
            try:
                change = await trial.attempt(action)
            except (Refusal, Unresolved) as problem:
                findings.append(Finding("error", cut(f"action {number} is refused: {problem}", MAX_FINDING_CHARS)))
            else:
                if action in actions[: number - 1]:
                    repeats.append(f"action {number} repeats action {actions.index(action) + 1}. Plan each write once")
            for value in _identifiers(action.arguments):
                if value.lower() not in checked and not _appears(value, sources):
                    findings.append(_guessed(f"action {number} uses", value))
                checked.add(value.lower())
            if change:
                changes.append(f"{number}. {change}")
                sources.append(_searchable(change))
    findings += [Finding("warning", message) for message in repeats[:1]]
    if not actions:
        findings += islice(_fruitless_guesses(observations, sources), 1)
    return DryRun(findings, "\n".join(changes))


class _Trial:
    """A plan's actions, one after the other. Only copies are ever called."""

    def __init__(self, writers: Sequence[Tool], writes: Collection[str], copies: Sequence[Tool]) -> None:
        self._writers, self._writes = writers, writes
        self._copies = {tool.name: tool for tool in copies}
        self._tools: list[Tool | None] = []
        self._results: dict[int, Any] = {}

    async def attempt(self, action: Action) -> str:
        """What the action changes. Raises Refusal or Unresolved."""
        tool = next((tool for tool in self._writers if tool.name == action.tool), None)
        earlier, self._tools = self._tools, [*self._tools, tool]
        if (problem := unavailable(action.tool, self._writers, self._writes)) or tool is None:
            raise Refusal(problem)
        if problem := tool.misuse(action.arguments):
            raise Refusal(problem)
        check_references(tool, action.arguments, earlier)
        known = {
            name: value
            for name, value in action.arguments.items()
            if all(reference.action in self._results for reference in references(value))
        }
        arguments = resolved(tool, known, self._results)
        if tool.name not in self._copies or len(known) < len(action.arguments):
            _check_types(tool, arguments)
            return ""
        outcome = await self._copies[tool.name].invoke(arguments)
        if outcome.failed:
            raise Refusal(outcome.result.removeprefix("Error: ") or "no reason given")
        result = result_of(tool, outcome.result)
        # A copy may only describe the change, where the real tool returns data.
        if outcome.result and (not isinstance(result, str) or "string" in kinds(tool.returns or {})):
            self._results[len(self._tools)] = result
        return outcome.result


def _check_types(tool: Tool, arguments: dict[str, Any]) -> None:
    """Raise Refusal if an argument does not fit the tool's schema. Some arguments may be missing."""
    import jsonschema

    schema = inlined(tool.parameters)
    schema["required"] = [name for name in schema.get("required", ()) if name in arguments]
    validator = jsonschema.validators.validator_for(schema)(schema)
    if error := jsonschema.exceptions.best_match(validator.iter_errors(arguments)):
        raise Refusal(f"{'.'.join(map(str, error.absolute_path)) or tool.name}: {error.message}")


def _fruitless_guesses(observations: Sequence[Observation], sources: Sequence[str]) -> Iterator[Finding]:
    """Reads by a guessed address or id, with a tool that was never tried without a guess and never found anything."""
    read = [seen for seen in observations if not seen.failed]
    for tool in dict.fromkeys(seen.tool for seen in read):
        calls = [seen for seen in read if seen.tool == tool]
        if all(seen.result.strip() in _NOTHING for seen in calls):
            guesses = [[v for v in _identifiers(seen.arguments) if not _appears(v, sources)] for seen in calls]
            if all(guesses):
                yield _guessed(f"the plan is empty, but {tool} only looked for", guesses[0][0])


def _guessed(use: str, value: str) -> Finding:
    message = f"{use} {shortened(value)!r}, which is in neither the task nor any result. Look up the right one"
    return Finding("warning", cut(message, MAX_FINDING_CHARS))


def _identifiers(arguments: dict[str, Any]) -> Iterator[str]:
    """The values of arguments named as ids, and the email addresses anywhere."""
    for name, text in leaves(arguments):
        if text and _ID_NAME.search(name) and not references(text):
            yield text
        else:
            yield from _ADDRESS.findall(unescaped(text))


def _searchable(text: str) -> str:
    return f"{text}\n{unescaped(text)}".lower()


def _appears(value: str, sources: Sequence[str]) -> bool:
    """Whether a source holds the value as a whole token: 12 is not in 2023-12-01, nor lee@a.com in ann.lee@a.com."""
    for spelling in {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}:
        text = spelling.lower()
        whole = re.compile(rf"(?<!\w)(?<!\w[.@+-]){re.escape(text)}(?![.@+-]?\w)")
        if any(text in source and whole.search(source) for source in sources):
            return True
    return False
