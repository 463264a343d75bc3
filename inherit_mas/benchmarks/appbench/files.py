"""Finding and reading the benchmark's four files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from inherit_mas.benchmarks.appbench.calls import Spelled, parse_call
from inherit_mas.benchmarks.appbench.catalogue import catalogue
from inherit_mas.benchmarks.appbench.downloads import SPLITS
from inherit_mas.core.errors import InputError
from inherit_mas.core.task import Task
from inherit_mas.core.text import cut
from inherit_mas.data import Record, data_folder, read_records
from inherit_mas.tools.plan import Action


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
