"""Finding and reading the benchmark's four files.

They spell a plan as a list of apps, and calls such as `a, b = api(#x='literal', #y=name)`.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from inherit_mas.benchmarks.appbench.catalogue import catalogue, returned_by
from inherit_mas.benchmarks.appbench.downloads import SPLITS
from inherit_mas.core.errors import InputError
from inherit_mas.core.task import Task
from inherit_mas.core.text import cut
from inherit_mas.data import Record, data_folder, read_records
from inherit_mas.tools.plan import MAX_ACTIONS, Action
from inherit_mas.tools.references import Reference

_CALL = re.compile(r"(?:[\w\s,]*+=)?\s*+(\w++)\s*+\((.*)\)", re.DOTALL)
# Quotes cannot tell where a literal ends, because those inside one are not escaped. The next argument's name can.
_NEXT_ARGUMENT = re.compile(r"(?:^|,)\s*+#(\w++)\s*+=")


class Spelled(BaseModel):
    """A plan as the benchmark writes it: the apps used, and the text of each call."""

    used_app: list[str] = Field(max_length=MAX_ACTIONS)
    api_results: list[str] = Field(max_length=MAX_ACTIONS)

    def actions(self) -> list[Action]:
        """Parse the calls into actions, evaluating nothing. A text that is no call gives an action of no known tool."""
        actions = []
        producers: dict[str, int] = {}
        for number, text in enumerate(self.api_results, 1):
            api, spelled = parse_call(text) or ("", {})
            tool = f"{self._app(number, api)}.{api}"
            arguments = {name: _value(value, producers, number) for name, value in spelled.items()}
            actions.append(Action(tool=tool, arguments=arguments))
            producers |= dict.fromkeys(returned_by(tool), number)
        return actions

    def _app(self, number: int, api: str) -> str:
        """The app in the call's position or, if the lists differ in length, the first listed that has the API."""
        apps: Sequence[str] = [app.strip() for app in self.used_app]
        if len(apps) == len(self.api_results):
            return apps[number - 1]
        return next((app for app in apps if f"{app}.{api}".lower() in catalogue()), "")


def parse_call(text: str) -> tuple[str, dict[str, str]] | None:
    """The API's name and each argument's text, with its quotes."""
    if not (call := _CALL.fullmatch(text.strip())):
        return None
    before, *parts = _NEXT_ARGUMENT.split(call[2])
    if before.strip():
        return None
    return call[1], {name: value.strip() for name, value in zip(parts[::2], parts[1::2], strict=True)}


def _value(text: str, producers: dict[str, int], number: int) -> str:
    """An argument's value: a literal or, for a bare name, a reference to the latest call that returns it.

    If none does, the call is left referring to itself, which the checks then report.
    """
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    name = text.lower()
    if not name.isidentifier() or name in ("true", "false"):
        return text
    return str(Reference(producers.get(name, number), (name,)))


@dataclass(frozen=True)
class Case:
    """An AppBench task with its gold plan."""

    task: Task
    gold: Sequence[Action]


class _Item(BaseModel, str_strip_whitespace=True):
    input: str
    output: Spelled


def find_files(data: Path | None, names: Sequence[str]) -> dict[str, Path]:
    """The file of each split named or, if none is, of each that is there."""
    wanted = {name.strip().lower() for name in names}
    if unknown := sorted(wanted.difference(SPLITS)):
        raise InputError(f"appbench has no split {unknown[0]!r}; choose from {', '.join(SPLITS)}")
    place = data or data_folder() / "appbench"
    folders = (place, place / "appbench", place / "data/test")
    paths = [place, *(folder / name for folder in folders for name in SPLITS.values())]
    found = {
        split: path
        for split, name in SPLITS.items()
        if (split in wanted or not wanted) and (path := next((p for p in paths if p.name == name and p.exists()), None))
    }
    if not found or wanted.difference(found):
        missing = " or ".join(name for split, name in SPLITS.items() if split in (wanted or {*SPLITS}) - found.keys())
        raise InputError(f"{place} has no {missing}. Run `inherit-mas data get appbench`, or name a folder with --data")
    return found


def read_cases(files: Mapping[str, Path]) -> dict[str, Case]:
    cases = (
        _case(f"{split}#{number:04}", record)
        for split, path in files.items()
        for number, record in enumerate(read_records(path))
    )
    return {case.task.id: case for case in cases}


def split_of(task_id: str) -> str:
    return task_id.partition("#")[0]


def _case(id: str, record: Record) -> Case:
    item = record.parse(_Item)
    gold = item.output.actions()
    if not (item.input and gold):
        raise record.error("an item needs a request in `input` and a call in `output.api_results`")
    for text, action in zip(item.output.api_results, gold, strict=True):
        if not parse_call(text):
            raise record.error(f"{cut(text, 80)!r} is not a call such as date = getweather(#city='Paris', #date=date)")
        if action.tool.lower() not in catalogue():
            raise record.error(f"the catalogue has no API {cut(action.tool, 80)!r}; check `used_app` and the call")
    return Case(Task(id, item.input), gold)
