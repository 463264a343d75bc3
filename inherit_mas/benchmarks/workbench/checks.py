"""Warnings about a plan, from its task, the tables and what was read. Each says what to do instead."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from inherit_mas.benchmarks.workbench.mentions import words
from inherit_mas.benchmarks.workbench.operation import as_given
from inherit_mas.benchmarks.workbench.reading import Reading
from inherit_mas.benchmarks.workbench.searches import TOOLS
from inherit_mas.benchmarks.workbench.tables import CALENDAR, EMAIL, NOW, Office, Row, Table, misformatted
from inherit_mas.benchmarks.workbench.writes import WRITES
from inherit_mas.core.environment import Finding
from inherit_mas.core.text import cut
from inherit_mas.tools.dry_run import MAX_FINDING_CHARS
from inherit_mas.tools.plan import Action

FREE_TEXT = ("event_name", "task_name", "customer_name", "customer_phone", "subject", "body", "notes")


@dataclass(frozen=True)
class Write:
    """An action of a plan, as what it does to a table."""

    number: int
    table: Table
    row: Row
    """The row that it names by id. Empty if there is none."""
    cells: Row
    """What it writes, by argument or field."""

    @property
    def id(self) -> str | None:
        return self.row.get(self.table.key)


def plan_warnings(actions: Sequence[Action], reading: Reading) -> list[Finding]:
    """Warn of the first fault of each kind in a plan, so that one mistake made on many rows is one warning."""
    writes = list(_writes(actions, reading.office))
    checks = (_foreign_ids, _other_rows, _cut_searches, _empty_searches, _own_wording, _past_events, _clashes)
    messages = (next(check(writes, reading), None) for check in checks)
    return [Finding("warning", cut(message, MAX_FINDING_CHARS)) for message in messages if message]


def _writes(actions: Sequence[Action], office: Office) -> Iterator[Write]:
    for number, action in enumerate(actions, 1):
        if action.tool in WRITES:
            table, cells = office[WRITES[action.tool].table], as_given(action.arguments)
            id = cells.pop(table.key, None)
            row = next((row for row in table.rows if row[table.key] == id), {})
            if "field" in cells:
                cells = {cells["field"]: cells.get("new_value", "")}
            yield Write(number, table, row, cells)


def _foreign_ids(writes: Sequence[Write], reading: Reading) -> Iterator[str]:
    """Find writes whose id was read from another table, an easy slip since every table counts its ids from zero.

    The dry run reports an id that was read nowhere.
    """
    for write in writes:
        sources = [table for table, ids in reading.ids.items() if write.id in ids]
        if sources and write.table.name not in sources:
            yield (
                f"action {write.number} is on {write.table.name}, but its id {write.id} was read from {sources[0]}. "
                f"Use a {sources[0]} action, or take the id from {TOOLS[write.table.name]}"
            )


def _other_rows(writes: Sequence[Write], reading: Reading) -> Iterator[str]:
    """Find writes to rows that do not match a value that the task names.

    A value that the plan writes to the table, such as a new owner, says nothing about which row is meant.
    """
    for write in (write for write in writes if write.row):
        written = {value.lower() for other in writes if other.table is write.table for value in other.cells.values()}
        for column, mentioned in reading.mentions[write.table.name].items():
            asked = [value for value in mentioned if value.lower() not in written]
            if asked and write.row[column] not in mentioned:
                yield (
                    f"action {write.number} is on a row whose {column} is {write.row[column]!r}, but the task names "
                    f"{' and '.join(map(repr, asked))}. Act only on rows that match the task"
                )


def _cut_searches(writes: Sequence[Write], reading: Reading) -> Iterator[str]:
    """Find searches that the plan relies on although they showed only some of their matches.

    Emails come newest first, so the unread ones matter only to a plan that takes all those shown.
    """
    for search in reading.searches:
        table = search.table
        chosen = {write.id for write in writes if write.table is table}.intersection(search.shown)
        if not chosen or reading.ids[table.name].issuperset(row[table.key] for row in search.matches):
            continue
        from_whole_lists = {id for s in reading.searches if s.table is table and not s.is_cut for id in s.shown}
        if chosen - from_whole_lists and (table.name != EMAIL or len(chosen) == len(search.shown)):
            yield f"the plan rests on a search that has more rows than it showed. Read the rest, by dates: {search}"


def _empty_searches(writes: Sequence[Write], reading: Reading) -> Iterator[str]:
    """Find searches that returned nothing because their filters fit no row.

    Finding nothing between two dates is often the answer, so only the other filters are doubted.
    """
    for search in reading.searches:
        if search.shown or any(write.table is search.table for write in writes):
            continue
        filters = {name: value for name, value in search.arguments.items() if name not in search.bounds}
        if filters and not replace(search, arguments=filters).shown and (better := reading.instead_of(search)):
            yield f"a search found nothing because its filters fit no row. Before concluding, try {better[0]}"


def _own_wording(writes: Sequence[Write], reading: Reading) -> Iterator[str]:
    known = set(words(f"{reading.task} {reading.results}"))
    for write in writes:
        for column in FREE_TEXT:
            if not known.issuperset(words(write.cells.get(column, ""))):
                yield (
                    f"the {column} of action {write.number} has words that are in neither the task nor any result. "
                    "Copy the task's wording, and leave out what it does not ask for"
                )


def _past_events(writes: Sequence[Write], reading: Reading) -> Iterator[str]:
    for write in writes:
        if (start := min(event.get("event_start", NOW) for event in (write.row, write.cells))) < NOW:
            yield f"action {write.number} is on an event at {start}, which is past. Choose one from {NOW} on"


def _clashes(writes: Sequence[Write], reading: Reading) -> Iterator[str]:
    """Find new events that overlap others, at an hour that the task does not give."""
    numbers = {int(number) for number in re.findall(r"(?<!\d)\d\d?(?!\d)", reading.task)}
    for write in writes:
        if any(misformatted(name, write.cells.get(name, "")) for name in ("event_start", "duration")):
            continue
        start, end = _span(write.cells)
        day = sorted(span for span in map(_span, reading.office[CALENDAR].rows) if span[0].date() == start.date())
        if numbers.isdisjoint({start.hour, start.hour % 12}) and any(a < end and start < b for a, b in day):
            taken = ", ".join(f"{a:%H:%M} to {b:%H:%M}" for a, b in day)
            yield f"action {write.number} overlaps another event. Choose a free time: {start.date()} is taken {taken}"


def _span(event: Row) -> tuple[datetime, datetime]:
    start = datetime.fromisoformat(event["event_start"])
    return start, start + min(timedelta(minutes=int(event["duration"])), datetime.max - start)
