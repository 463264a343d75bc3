"""A user's rows as tasks, each with an id and perhaps an answer."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import normalize

from inherit_mas.app.tasks.gold import decoded
from inherit_mas.app.tasks.personal import personal_reader
from inherit_mas.app.tasks.rows import EmptyTask, by_key, chat_parts, json_data, task_text, value_text
from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import hash_text
from inherit_mas.core.logs import log
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text
from inherit_mas.data.columns import (
    ANSWERS,
    INPUTS,
    LAST_RESORTS,
    PROMPT,
    REPLY,
    ColumnChoice,
    Columns,
    column_key,
    listed,
)
from inherit_mas.data.rows import Rows, read_rows
from inherit_mas.data.table import warn_skipped

ONLY_TASK = "1"
"""The id of a task that was given alone."""

_USUAL_NAMES = ColumnChoice()
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class TaskTable:
    """Tasks, with all that their rows hold for scoring alone."""

    tasks: Sequence[Task]
    answers: Mapping[str, Any] = field(default_factory=dict)
    """By id, the cells that are not empty, as JSON data. What they accept depends on the output's type."""
    rows: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By id, as they were given."""
    columns: Columns = field(default_factory=Columns)
    """It names no input for plain texts."""
    choice: ColumnChoice = _USUAL_NAMES
    is_text: bool = False
    """Whether the file could hold nothing but text."""

    def describe(self, answered: int, *, has_metric: bool) -> str:
        """Which columns were taken, for the user to check. It is empty if there were none to choose from."""
        columns = self.columns
        if not columns.inputs:
            return ""
        said = f"Input: {listed(columns.inputs)}. Id: {repr(columns.id) if columns.id else 'a hash of the input'}."
        if self.choice.positions:
            said += f" The first task is {self.tasks[0].text[:40]!r}."  # which shows a header that was read as one
        if answered:
            lacking = len(self.tasks) - answered
            unscored = f", empty and so not scored in {lacking:,} of {len(self.tasks):,} rows" * bool(lacking)
            return f"{said} Answer: {columns.answer!r}{unscored}."
        others = [
            name for name in self.rows[self.tasks[0].id] if name not in (*columns.inputs, columns.id, columns.answer)
        ]
        remedy = f": {self.choice.flag('answer')} can name one of {listed(others)}" if others else ""
        return said if has_metric else f"{said} No answers, so nothing is scored{remedy}."


def read_tasks(source: Any, choice: ColumnChoice = _USUAL_NAMES) -> TaskTable:
    """The tasks in a file, a data frame or a list. Raises `InputError`, which names the row at fault."""
    rows = _without_header(read_rows(source, choice), choice)
    names = dict.fromkeys(name for record in rows.records for name in (*record.fields, *chat_parts(record.fields)))
    columns = _with_reply_as_answer(choice.choose(names, rows.path), names, choice)
    inputs, answer = dict.fromkeys(map(column_key, columns.inputs)), column_key(columns.answer or "")
    keys = {*map(column_key, names)}
    personal = personal_reader(rows.path, keys - {answer}) if list(inputs) == ["task"] else None
    may_skip = not (rows.is_plain and isinstance(source, list | tuple))  # such results are paired by their order
    tasks, answers, kept, empty = [], [], [], list[str]()
    for record in rows.records:
        cells = inputs | by_key(record.fields)  # JSON leaves out what a table leaves empty
        try:
            tasks.append(Task("", task_text(cells, columns.inputs), **personal(cells) if personal else {}))
            answers.append(_answer(cells.get(answer), is_list=answer == "golden_answers") if answer else None)
            kept.append(record)
        except InputError as error:
            if not (isinstance(error, EmptyTask) and may_skip) or len(empty) + 1 == len(rows.records):
                raise record.error(str(error)) from None
            empty.append(record.place)
    if empty:
        warn_skipped(rows.path, empty, f"nothing in {listed(columns.inputs)}")
    if tasks[-1].text.lower().rstrip(":") in _TOTALS:
        log().warning(f"{kept[-1].error('this row looks like a total')}; it is read as a task unless you delete it")
    rows = replace(rows, records=kept)
    if not (ids := _given_ids(rows, columns, choice)):
        ids, columns = _made_ids(tasks, answers), replace(columns, id=None)
    return TaskTable(
        [replace(task, id=id) for id, task in zip(ids, tasks, strict=True)],
        {id: answer for id, answer in zip(ids, answers, strict=True) if answer is not None},
        {id: record.fields for id, record in zip(ids, rows.records, strict=True)},
        replace(columns, inputs=()) if rows.is_plain else columns,
        choice,
        rows.is_text,
    )


def _without_header(rows: Rows, choice: ColumnChoice) -> Rows:
    """Drop the first row if the columns were chosen by number and that row turns out to be a header."""
    first, usual = rows.records[0], (*INPUTS, *LAST_RESORTS, *ANSWERS)
    if rows.records[1:] and any(column_key(str(first.get(number))) in usual for number in choice.positions):
        warn_skipped(rows.path, [first.place], "a header")
        return replace(rows, records=rows.records[1:])
    return rows


def _with_reply_as_answer(columns: Columns, names: Collection[str], choice: ColumnChoice) -> Columns:
    """Where chats end with the assistant's turn and no column has the answers, that turn is the answer."""
    if f"{columns.answer}{REPLY}" in names:
        columns = replace(columns, answer=f"{columns.answer}{REPLY}")
    for name in columns.inputs:
        chat = name.removesuffix(PROMPT)
        if chat not in names or chat + REPLY not in names or chat + REPLY in columns.inputs:
            continue
        if columns.answer in (None, chat + REPLY):
            inputs = tuple(chat + PROMPT if other == chat else other for other in columns.inputs)
            columns = replace(columns, inputs=inputs, answer=chat + REPLY)
        elif name == chat:
            log().warning(
                f"agents see the assistant's last turn; to hide it, use {choice.flag('input', chat + PROMPT)}"
            )
    return columns


def _answer(cell: Any, *, is_list: bool) -> Any:
    """Read a cell as an answer. `is_list` says that the column holds lists, even if they are written as text."""
    data: Any = json_data(cell)
    if isinstance(data, str):
        data = decoded(value_text(data)) if is_list else value_text(data)
    spans = data if isinstance(data, list) else [data]
    if spans and all(isinstance(span, dict) and {"text", "answer_start"} <= span.keys() for span in spans):  # SQuAD's
        return [span["text"] for span in spans] if isinstance(data, list) else data["text"]
    return None if data == "" else data


def _given_ids(rows: Rows, columns: Columns, choice: ColumnChoice) -> list[str]:
    """The rows' own ids, or none if they have none to tell them apart. Ids that the user named must be sound."""
    if not columns.id:
        return []
    cells = [by_key(record.fields).get(column_key(columns.id)) for record in rows.records]
    if rows.path.suffix.lower() == ".parquet" and not choice.id and columns.inputs[0].strip().lower() == "task":
        # Stored runs know such an id, a decimal or a date, by its JSON.
        cells = [cell if isinstance(cell, str | float | list | dict | None) else as_text(cell) for cell in cells]
    if not choice.id and all(cell in (None, "") for cell in cells):
        return []
    places: dict[str, str] = {}
    for record, cell in zip(rows.records, cells, strict=True):
        if isinstance(cell, list | dict):
            fault = "the id must be text or a number"
        elif not (id := value_text(cell)):
            fault = "the id is missing"
        elif id in places:
            fault = f"the id {id!r} is already that of {places[id]}"
        else:
            places[id] = record.place
            continue
        if choice.id:
            raise record.error(f"{fault}; correct it, or leave out {choice.flag('id')}")
        log().warning(f"{record.error(fault)}, so each task is known by a hash of its input")
        return []
    return list(places)


def _made_ids(tasks: Sequence[Task], answers: Sequence[Any]) -> list[str]:
    """A hash of each task, after a letter that keeps a spreadsheet from reading it as a number.

    Equal tasks are numbered in the order of their answers, so that the order of the rows counts for nothing.
    """
    ids, seen = [f"r{hash_text(normalize('NFC', identity(task)))[:10]}" for task in tasks], Counter[str]()
    for position in sorted(range(len(ids)), key=lambda position: str(answers[position])):
        seen[id := ids[position]] += 1
        ids[position] = id if seen[id] == 1 else f"{id}-{seen[id]}"
    return ids
