"""A search of one table: the rows that it shows, those that its row limit hides, and how to split it to see all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

from inherit_mas.benchmarks.workbench.reads import READS
from inherit_mas.benchmarks.workbench.tables import CALENDAR, CRM, EMAIL, PROJECTS, Row, Table
from inherit_mas.core.text import call_text

MAX_ROWS = 25
"""A search that matches more is too wide to be read to its end."""

TOOLS = {
    CALENDAR: "calendar.search_events",
    EMAIL: "email.search_emails",
    PROJECTS: "project_management.search_tasks",
    CRM: "customer_relationship_manager.search_customers",
}
_PERIODS = {
    CALENDAR: ("event_start", "time_min", "time_max"),
    EMAIL: ("sent_datetime", "date_min", "date_max"),
    CRM: ("last_contact_date", "last_contact_date_min", "last_contact_date_max"),
}
"""The column that a search can be split by, and the arguments that bound it."""


@dataclass(frozen=True)
class Search:
    """A call of a table's search tool."""

    table: Table
    arguments: Mapping[str, str]

    def __str__(self) -> str:
        return call_text(*self.call)

    @property
    def call(self) -> tuple[str, dict[str, Any]]:
        return TOOLS[self.table.name], dict(self.arguments)

    @cached_property
    def shown(self) -> list[str]:
        """The ids in its result."""
        return self._ids_among(self.table.rows)

    @cached_property
    def matches(self) -> list[Row]:
        """The rows that it would find without its cap. Past `MAX_ROWS`, not all of them."""
        ids, page = set(self.shown), self.shown
        while page and len(ids) <= max(MAX_ROWS, len(self.shown)):
            page = self._ids_among([row for row in self.table.rows if row[self.table.key] not in ids])
            ids.update(page)
        return [row for row in self.table.rows if row[self.table.key] in ids]

    @property
    def is_cut(self) -> bool:
        return len(self.matches) > len(self.shown)

    @property
    def is_too_wide(self) -> bool:
        return self.is_cut and len(self.matches) > MAX_ROWS

    @property
    def is_for_newest(self) -> bool:
        """Whether it searches emails with no first day. They come newest first, so it needs no more than it shows."""
        return self.table.name == EMAIL and "date_min" not in self.arguments

    @property
    def bounds(self) -> dict[str, str]:
        return {name: value for name, value in self.arguments.items() if name.endswith(("_min", "_max"))}

    def pages(self) -> list["Search"]:
        """Split this search into several, each over a run of days that fits within the row limit."""
        if not self.is_cut or self.is_too_wide or self.is_for_newest:
            return [self]
        column, low, high = _PERIODS[self.table.name]
        runs: list[list[str]] = []
        for _, same in groupby(sorted(row[column][:10] for row in self.matches if row[column])):
            days = list(same)
            if runs and len(runs[-1]) + len(days) <= len(self.shown):
                runs[-1] += days
            else:
                runs.append(days)
        end_of_day = " 23:59:59" if self.table.name == CALENDAR else ""
        pages = []
        for days in runs:
            start = {} if days is runs[0] else {low: days[0]}
            end = {} if days is runs[-1] else {high: days[-1] + end_of_day}
            pages.append(replace(self, arguments={**self.arguments, **start, **end}))
        return pages

    def _ids_among(self, rows: Sequence[Row]) -> list[str]:
        listing = READS[TOOLS[self.table.name]](replace(self.table, rows=tuple(rows)), **self.arguments)
        return [cells[0] for cells in listing["rows"]] if listing else []
