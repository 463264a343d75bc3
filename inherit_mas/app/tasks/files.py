"""A file of tasks: `id`, `task` and, if it is known, `answer`. A task may carry a procedure and attributes."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.core.logs import log
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text
from inherit_mas.data import Record, read_json, read_records, read_table, read_text
from inherit_mas.data.files import parse_json

MAX_TASK_CHARS = 1_000_000

_RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def read_tasks(path: Path) -> tuple[list[Task], dict[str, str]]:
    """The tasks, and the answers by id."""
    if (suffix := path.suffix.lower()) in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path} is a workbook; save its sheet as CSV UTF-8")
    tasks, answers, places = [], {}, dict[str, str]()
    read_procedure = cache(_read_procedure)
    records = list(read_records(path) if suffix in _RECORD_SUFFIXES else read_table(path, ["id", "task"]))
    personal = _is_personal(path, {name.strip().lower() for record in records for name in record.fields})
    for record in records:
        task_id, text, answer = (_cell(record, name) for name in ("id", "task", "answer"))
        if not task_id or not text:
            raise record.error(f"the {'task' if task_id else 'id'} is missing; each record needs id and task")
        if len(text) > MAX_TASK_CHARS:
            raise record.error(f"a task has at most {MAX_TASK_CHARS:,} characters")
        if task_id in places:
            raise record.error(f"the id {task_id!r} is already that of {places[task_id]}")
        places[task_id] = record.place
        procedure, attributes = (_procedure(record, read_procedure), _attributes(record)) if personal else (None, {})
        tasks.append(Task(task_id, text, procedure=procedure, attributes=attributes))
        if answer:
            answers[task_id] = answer
    if not tasks:
        raise InputError(f"{path} has a header and no tasks")
    return tasks, answers


def _is_personal(path: Path, columns: set[str]) -> bool:
    """Whether the file has both procedures and attributes.

    Alone, such a column may well be the user's own, and hold something that no agent should see.
    """
    procedure, attributes = columns & {"procedure", "procedure_file"}, columns & {"attributes"}
    if bool(procedure) != bool(attributes):
        needs = "attributes" if procedure else "procedure"
        log().warning(f"{min(procedure | attributes)} is ignored: add {needs}, even empty, to use it", file=str(path))
    return bool(procedure and attributes)


def _procedure(record: Record, read: Callable[[Path], Any]) -> Any:
    given = _field(record, "procedure")
    procedure = given if isinstance(given, dict) else _cell(record, "procedure") or None
    if not (file := _cell(record, "procedure_file")):
        return procedure
    if procedure:
        raise record.error("give procedure or procedure_file, not both")
    return read(record.path.parent / Path(file).expanduser())


def _read_procedure(path: Path) -> Any:
    if not (procedure := read_json(path) if path.suffix.lower() == ".json" else read_text(path).strip()):
        raise InputError(f"{path} is empty")
    return procedure


def _attributes(record: Record) -> dict[str, Any]:
    attributes = _field(record, "attributes")
    if isinstance(attributes, str):  # as in a cell of a table
        attributes = parse_json(attributes.strip() or "{}", f"{record.path}, {record.place}, attributes")
    if not isinstance(attributes, dict | None):
        raise record.error('attributes must be a JSON object, such as {"tier": "gold"}')
    return attributes or {}


def _field(record: Record, name: str) -> Any:
    return next((value for key, value in record.fields.items() if key.strip().lower() == name), None)


def _cell(record: Record, name: str) -> str:
    value = _field(record, name)
    if isinstance(value, list | dict):
        raise record.error(f"the {name} must be text or a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else as_text(value).replace("\N{NO-BREAK SPACE}", " ").strip()
