"""A file of tasks: `id`, `task` and, if it is known, `answer`."""

from pathlib import Path

from inherit_mas.data import Record, read_records, read_table
from inherit_mas.environments.base import Task
from inherit_mas.errors import InputError
from inherit_mas.text import as_text

MAX_TASK_CHARS = 1_000_000

_RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def read_tasks(path: Path) -> tuple[list[Task], dict[str, str]]:
    """The tasks, and the answers by id."""
    if (suffix := path.suffix.lower()) in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path} is a workbook; save its sheet as CSV UTF-8")
    tasks, answers, places = [], {}, dict[str, str]()
    for record in read_records(path) if suffix in _RECORD_SUFFIXES else read_table(path, ["id", "task"]):
        task_id, text, answer = (_cell(record, name) for name in ("id", "task", "answer"))
        if not task_id or not text:
            raise record.error(f"the {'task' if task_id else 'id'} is missing; each record needs id and task")
        if len(text) > MAX_TASK_CHARS:
            raise record.error(f"a task has at most {MAX_TASK_CHARS:,} characters")
        if task_id in places:
            raise record.error(f"the id {task_id!r} is already that of {places[task_id]}")
        places[task_id] = record.place
        tasks.append(Task(task_id, text))
        if answer:
            answers[task_id] = answer
    if not tasks:
        raise InputError(f"{path} has a header and no tasks")
    return tasks, answers


def _cell(record: Record, name: str) -> str:
    value = next((value for key, value in record.fields.items() if key.strip().lower() == name), None)
    if isinstance(value, list | dict):
        raise record.error(f"the {name} must be text or a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else as_text(value).replace("\N{NO-BREAK SPACE}", " ").strip()
