"""Reading the tables and the tasks from the benchmark's folder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inherit_mas.benchmarks.workbench.calls import parse_calls
from inherit_mas.benchmarks.workbench.scoring import is_callable
from inherit_mas.benchmarks.workbench.tables import (
    ANALYTICS,
    CALENDAR,
    COLUMNS,
    CRM,
    DIRECTORY,
    EMAIL,
    PLOTS,
    PROJECTS,
    Office,
    Row,
    Table,
    misformatted,
)
from inherit_mas.core.errors import InputError
from inherit_mas.core.task import Task
from inherit_mas.data import Record, data_folder, read_table, read_text
from inherit_mas.tools.plan import Action

DOMAINS = (ANALYTICS, CALENDAR, CRM, EMAIL, "multi_domain", PROJECTS)

_TABLE_FILES = {
    CALENDAR: "processed/calendar_events.csv",
    EMAIL: "processed/emails.csv",
    PROJECTS: "processed/project_tasks.csv",
    CRM: "processed/customer_relationship_manager_data.csv",
    ANALYTICS: "processed/analytics_data.csv",
}
_DIRECTORY_FILE = "raw/email_addresses.csv"
_TASK_LAYOUTS = ("queries_and_answers", "tasks_and_outcomes")
_MAY_BE_EMPTY = ("last_contact_date", "follow_up_by")
_GET_IT = "Run `inherit-mas data get workbench`, or name the folder with --data"


@dataclass(frozen=True)
class Case:
    """A WorkBench task with its gold plan."""

    task: Task
    gold: Sequence[Action]


def select_domains(names: Sequence[str]) -> Sequence[str]:
    wanted = {name.strip().lower().replace("-", "_") for name in names}
    if unknown := sorted(wanted.difference(DOMAINS)):
        raise InputError(f"workbench has no domain {unknown[0]!r}; choose from {', '.join(DOMAINS)}")
    return [domain for domain in DOMAINS if domain in wanted or not wanted]


def find_folder(data: Path | None) -> Path:
    folder = data or data_folder() / "workbench"
    if not (folder / "processed").is_dir() and (folder / "workbench").is_dir():
        folder /= "workbench"
    for file in (*_TABLE_FILES.values(), _DIRECTORY_FILE):
        if not (folder / file).exists():
            raise InputError(f"{folder} does not hold WorkBench's {file}. {_GET_IT}")
    return folder


def read_office(folder: Path) -> Office:
    rows = {
        name: [_row(record, COLUMNS[name]) for record in read_table(folder / file, COLUMNS[name])]
        for name, file in _TABLE_FILES.items()
    }
    words = re.split(r'[\s,;"]+', read_text(folder / _DIRECTORY_FILE).lower())
    rows[DIRECTORY] = [{"email_address": word} for word in words if "@" in word]
    if not rows[DIRECTORY]:
        raise InputError(f"{folder / _DIRECTORY_FILE} holds no email address; put one on each line")
    rows[PLOTS] = []
    return {name: Table(name, COLUMNS[name], tuple(rows[name])) for name in rows}


def read_tasks(folder: Path, domains: Sequence[str]) -> dict[str, Case]:
    """The tasks of those domains that have a file, in either layout."""
    cases = {}
    for domain in domains:
        paths = (
            parent / layout / f"{domain}_{layout}.csv"
            for layout in _TASK_LAYOUTS
            for parent in (folder / "processed", folder)
        )
        if path := next(filter(Path.exists, paths), None):
            records = read_table(path, ("query", "answer"), {"task": "query", "outcome": "answer"})
            for number, record in enumerate(records):
                case = _case(f"{domain}#{number:04}", record)
                cases[case.task.id] = case
    if not cases:
        raise InputError(f"{folder} holds no tasks for {', '.join(domains)}. {_GET_IT}")
    return cases


def _row(record: Record, columns: Sequence[str]) -> Row:
    """A checked row. Dates and ids are compared as text, so one that a spreadsheet respelled would match nothing."""
    # The published notes end in a space, which is theirs to keep.
    row = {column: record[column] if column == "notes" else record[column].strip() for column in columns}
    for column, cell in row.items():
        if (cell or column not in _MAY_BE_EMPTY) and (problem := misformatted(column, cell)):
            raise record.error(problem)
    return row


def _case(id: str, record: Record) -> Case:
    if not (text := record["query"].strip()):
        raise record.error("the task has no text")
    gold = parse_calls(record["answer"])
    if gold is None or not all(map(is_callable, gold)):
        example = """['email.delete_email.func(email_id="00000479")']"""
        raise record.error(f"the answer must be a list of calls to WorkBench's tools, such as {example} or []")
    return Case(Task(id, text), gold)
