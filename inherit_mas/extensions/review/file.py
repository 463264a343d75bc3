"""A plan's file: read as people and planners spell it, and written back in the same form."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from inherit_mas.core.errors import InputError, prefixed
from inherit_mas.core.text import cut
from inherit_mas.data.files import read_json, read_text, reading
from inherit_mas.extensions.review.loop import Step
from inherit_mas.extensions.review.plan import MAX_STEPS, StepPlan
from inherit_mas.runtime.spec import MAX_TOOLS

MAX_BYTES = 2**18
MAX_DEPTH = 32

# Each field's spellings, the likeliest first, in lower case and without spaces, hyphens or underscores.
_SPELLINGS = {
    "query": ("query", "question", "task", "goal"),
    "tools": ("tools",),
    "name": ("name", "tool"),
    "description": ("description",),
    "steps": ("steps", "plan"),
    "step": ("step", "number", "stepnumber", "stepid", "id"),
    "tool": ("tool", "toolname"),
    "prompt": ("prompt", "instruction", "query"),
    "depends_on": ("dependson", "dependencies", "depends", "deps"),
}
_OF_A_STEP = ("step", "tool", "prompt", "depends_on")
_NUMBER = re.compile(r"(?:step)?[\s_#(]*(-?[0-9]{1,6})(?:\.0?)?[\s)]*", re.IGNORECASE)


@dataclass(frozen=True)
class PlanFile:
    """A plan with its query and tools, and the JSON document that they were read from."""

    query: str
    tools: dict[str, str]
    """Descriptions by name."""
    plan: StepPlan
    document: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        with _document(path) as document:
            query, tools = _text(document, "query"), _tools(_field(document, "tools"))
            if not query:
                raise ValueError("the query is empty")
            return cls(query, tools, read_plan(_field(document, "steps"), tools), document)

    def read_reference(self, path: Path) -> StepPlan:
        """Read the reference plan from a plan file, or one of steps alone. It measures others, so it must be sound."""
        with _document(path) as document:
            if _key(document, "query") and _text(document, "query").casefold().split() != self.query.casefold().split():
                raise ValueError("its query is not the plan's; if they mean the same, leave it out")
            reference = read_plan(_field(document, "steps") if _key(document, "steps") else document, self.tools)
            if findings := reference.findings(self.tools):
                raise ValueError(f"a reference must be sound, but {findings[0].message}")
            return reference

    def holding(self, plan: StepPlan) -> dict[str, Any]:
        """The document with these steps, spelled like its own. A step keeps its other fields if it keeps its prompt."""
        if plan == self.plan:
            return self.document
        steps = _field(self.document, "steps")
        given = _in_order(steps)
        keys = {name: next(filter(None, (_key(one, name) for one in given)), None) for name in _OF_A_STEP}
        by_prompt = {step.prompt: fields for step, fields in zip(self.plan.steps, given, strict=True)}

        def written(number: int, step: Step) -> dict[str, Any]:
            values = {"tool": step.tool, "prompt": step.prompt, "depends_on": list(step.depends_on)}
            if (label := _label(given[0])) is not None:
                values = {"step": _like(label, number)} | values
            old: dict[str, Any] = by_prompt.pop(step.prompt, {})
            return old | {_key(old, name) or keys[name] or name: value for name, value in values.items()}

        new: Any = [written(number, step) for number, step in enumerate(plan.steps, 1)]
        if isinstance(steps, dict):
            new = {_like(next(iter(steps)), number): fields for number, fields in enumerate(new, 1)}
        return self.document | {_key(self.document, "steps") or "steps": new}


def read_plan(steps: Any, tools: Collection[str]) -> StepPlan:
    """A plan from a file's or the optimizer's steps. Raises ValueError only for what cannot be read as steps."""
    names, read = {name.casefold(): name for name in tools}, []
    for number, fields in enumerate(_in_order(steps), 1):
        with prefixed(f"step {number}", ValueError):
            tool, key = _text(fields, "tool"), _key(fields, "depends_on")
            needs = _dependencies(fields[key] if key else None)
            read.append(Step(names.get(tool.casefold(), tool), _text(fields, "prompt"), needs))
    return StepPlan(steps=tuple(read))


@contextmanager
def _document(path: Path) -> Iterator[Any]:
    """The file's JSON. A ValueError in the block is a fault of the file."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a plan")
    level = [read_json(path)]
    for _ in range(MAX_DEPTH):
        level = [v for x in level if isinstance(x, dict | list) for v in (x.values() if isinstance(x, dict) else x)]
    try:
        if level:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        # Parsed again, because a step number that is used twice would otherwise lose a step unseen.
        yield json.loads(read_text(path), object_pairs_hook=_without_twins)
    except ValueError as error:
        raise InputError(f"{path}: {cut(str(error), 300)}") from None


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {twice[0]!r} appears twice in one object")
    return dict(pairs)


def _tools(tools: Any) -> dict[str, str]:
    if not isinstance(tools, dict | list) or not 1 <= len(tools) <= MAX_TOOLS:
        raise ValueError(f'`tools` must hold 1 to {MAX_TOOLS} tools, as in {{"sql": "what it does"}}')
    read: dict[str, str] = {}
    for label, tool in tools.items() if isinstance(tools, dict) else enumerate(tools, 1):
        with prefixed(f"tool {label!r}", ValueError):
            name = label.strip() if isinstance(label, str) else _text(tool, "name")
            description = tool.strip() if isinstance(tool, str) else _text(tool, "description")
            if not name or not description:
                raise ValueError("it needs a name and a description")
            if name.casefold() in map(str.casefold, read):
                raise ValueError(f"there is another named {name!r}")
        read[name] = description
    return read


def _in_order(steps: Any) -> list[Any]:
    if not isinstance(steps, dict | list) or not 1 <= len(steps) <= MAX_STEPS:
        raise ValueError(f"`steps` must hold 1 to {MAX_STEPS} steps, as a list or keyed by number")
    if isinstance(steps, dict):
        labels, steps = list(steps), list(steps.values())
    else:
        labels = [place if (label := _label(step)) is None else label for place, step in enumerate(steps, 1)]
    numbers = list(map(_number, labels))
    if sorted(numbers) != list(range(1, len(steps) + 1)):
        raise ValueError(f"number the steps 1 to {len(steps)}, each once, not {', '.join(map(str, numbers))}")
    return [steps[numbers.index(number)] for number in sorted(numbers)]


def _dependencies(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        value = [] if value.strip().lower() == "none" else list(filter(str.strip, value.strip("[] ").split(",")))
    return tuple(sorted(set(map(_number, value if isinstance(value, list) else [] if value is None else [value]))))


def _label(step: Any) -> Any:
    """A step's own number, as it is written."""
    return step[key] if (key := _key(step, "step")) else None


def _number(label: Any) -> int:
    if not (found := _NUMBER.fullmatch(str(label).strip())):
        raise ValueError(f"{label!r} is not a step's number")
    return int(found[1])


def _like(label: Any, number: int) -> Any:
    """`number`, written as `label` is: 2, "2" or "step_2"."""
    return re.sub("[0-9]+", str(number), label, count=1) if isinstance(label, str) else number


def _key(fields: Any, name: str) -> str | None:
    """Return the key under which `fields` has the field `name`, in any of its spellings, or None."""
    for spelling in _SPELLINGS[name] if isinstance(fields, dict) else ():
        if found := [key for key in fields if re.sub(r"[\s_-]", "", key).lower() == spelling]:
            if found[1:]:
                raise ValueError(f"{found[0]!r} and {found[1]!r} are the same field")
            return str(found[0])
    return None


def _field(fields: Any, name: str) -> Any:
    if not (key := _key(fields, name)):
        raise ValueError(f"`{name}` is missing" if isinstance(fields, dict) else f"it must be an object with `{name}`")
    return fields[key]


def _text(fields: Any, name: str) -> str:
    if not isinstance(text := _field(fields, name), str):
        raise ValueError(f"`{name}` must be text")
    return text.strip()
