"""The office's tables. A write replaces a row and never alters one, so copies share their rows."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from inherit_mas.core.errors import Refusal
from inherit_mas.core.evidence import shortened

Row = dict[str, str]

NOW = "2023-11-30 00:00:00"

CALENDAR = "calendar"
EMAIL = "email"
PROJECTS = "project_management"
CRM = "customer_relationship_manager"
ANALYTICS = "analytics"
DIRECTORY = "company_directory"
PLOTS = "plots"

COLUMNS = {
    CALENDAR: ("event_id", "event_name", "participant_email", "event_start", "duration"),
    EMAIL: ("email_id", "inbox/outbox", "sender/recipient", "subject", "sent_datetime", "body"),
    PROJECTS: ("task_id", "task_name", "assigned_to_email", "list_name", "due_date", "board"),
    CRM: (
        *("customer_id", "assigned_to_email", "customer_name", "customer_email", "customer_phone"),
        *("last_contact_date", "product_interest", "status", "follow_up_by", "notes"),
    ),
    ANALYTICS: (
        *("date_of_visit", "visitor_id", "page_views"),
        *("session_duration_seconds", "traffic_source", "user_engaged"),
    ),
    DIRECTORY: ("email_address",),
    PLOTS: ("file_path",),
}

_ADDRESSES = ("participant_email", "sender/recipient", "assigned_to_email", "customer_email")
_DAY = "a date such as 2023-11-30", r"(?P<moment>\d{4}-\d\d-\d\d)"
_TIME = "a time such as 2023-11-30 14:00:00", r"(?P<moment>\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)"
_FORMATS = {
    **dict.fromkeys(("event_start", "sent_datetime"), _TIME),
    **dict.fromkeys(("due_date", "last_contact_date", "follow_up_by", "date_of_visit"), _DAY),
    **dict.fromkeys(("time_min", "time_max"), _DAY),
    **dict.fromkeys(("event_id", "email_id", "task_id", "customer_id"), ("eight digits", r"\d{8}")),
    "visitor_id": ("four digits or more", r"\d{4,}"),
    "duration": ("a whole number of minutes", r"\d{1,6}"),
    "session_duration_seconds": ("a number of seconds", r"\d{1,9}(\.\d+)?"),
    "user_engaged": ("True or False", r"(?i)true|false"),
}


def misformatted(name: str, value: str) -> str | None:
    """What is wrong with the form of a cell, or of the argument of the same name."""
    if name not in _FORMATS:
        return None
    expected, pattern = _FORMATS[name]
    match = re.fullmatch(pattern, value, re.ASCII)
    if match and ("moment" not in match.groupdict() or moment(value)):
        return None
    return f"{name} must be {expected}, not {shortened(value)!r}"


def moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text.strip()).replace(tzinfo=None)
    except ValueError:
        return None


@dataclass
class Table:
    """One of the office's tables, whose first column is the id. Each write returns a line on what it changed."""

    name: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...] = ()

    @property
    def key(self) -> str:
        return self.columns[0]

    def find(self, id: str) -> Row:
        for row in self.rows:
            if row[self.key] == id:
                return row
        raise Refusal(f"no row has the {self.key} {id!r}")

    def require_column(self, field: str) -> None:
        if field not in self.columns:
            raise Refusal(f"there is no field {field!r}; the fields are {', '.join(self.columns)}")

    def add(self, cells: Row) -> str:
        row = {column: _stored(column, cells.get(column, "")) for column in self.columns}
        if self.key not in cells:
            ids = (other[self.key] for other in self.rows)
            highest = max((int(id) for id in ids if id.isdecimal() and len(id) < 20), default=-1)
            row[self.key] = f"{highest + 1:08}"
        self.rows += (row,)
        return f"{self.name} gains {self.key} {row[self.key]}"

    def update(self, id: str, field: str, value: str) -> str:
        old, value = self.find(id), _stored(field, value)
        if field not in self.columns:
            self.columns += (field,)
        self.rows = tuple(row | {field: value} if row[self.key] == id else row for row in self.rows)
        return f"{self._named(old)} {field}: {old.get(field, '')!r} -> {value!r}"

    def delete(self, id: str) -> str:
        old = self.find(id)
        self.rows = tuple(row for row in self.rows if row[self.key] != id)
        return f"{self._named(old)} is deleted"

    def _named(self, row: Row) -> str:
        """Describe a row just enough to recognise it. The rest of it is in the evidence."""
        label = next((row[column] for column in self.columns if column.endswith(("_name", "subject"))), "")
        return f"{self.name} {row[self.key]} {shortened(label)!r}"


Office = dict[str, Table]


def private_copy(office: Office) -> Office:
    return {name: replace(table) for name, table in office.items()}


def _stored(column: str, value: str) -> str:
    return value.lower() if column in _ADDRESSES else value
