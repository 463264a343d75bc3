"""The thirteen read tools."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice
from statistics import fmean
from typing import Any

from inherit_mas.benchmarks.workbench.operation import Operations
from inherit_mas.benchmarks.workbench.tables import (
    ANALYTICS,
    CALENDAR,
    COLUMNS,
    CRM,
    DIRECTORY,
    EMAIL,
    PROJECTS,
    Row,
    Table,
    moment,
)
from inherit_mas.core.errors import Refusal

READS = Operations()


class UnreadableDate(Refusal):
    """A date argument that cannot be parsed. It is the only refusal that makes a scored plan fail."""


@READS.add(CALENDAR)
def search_events(events: Table, query: str = "", time_min: str = "", time_max: str = "") -> Any:
    """Find up to 5 events.
    query: part of the name or address, if any. They overlap the times (YYYY-MM-DD HH:MM:SS)."""
    earliest, latest = _period(time_min, time_max)

    def matches(event: Row) -> bool:
        start = datetime.fromisoformat(event["event_start"])
        named = any(query.lower() in event[column].lower() for column in ("event_name", "participant_email"))
        return named and start <= latest and start + timedelta(minutes=int(event["duration"])) >= earliest

    return _listing(events, filter(matches, events.rows), 5)


@READS.add(CALENDAR, field=COLUMNS[CALENDAR])
def get_event_information_by_id(events: Table, event_id: str, field: str) -> Row:
    """One field of an event."""
    return _cell(events, event_id, field)


@READS.add(EMAIL)
def search_emails(emails: Table, query: str = "", date_min: str = "", date_max: str = "") -> Any:
    """Find the 5 newest matching emails.
    Each word of query must be in the subject, body or address."""
    first, last = (bound.date().isoformat() for bound in _period(date_min, date_max))
    words = query.lower().split()

    def matches(email: Row) -> bool:
        text = f"{email['subject']} {email['body']} {email['sender/recipient']}".lower()
        return first <= email["sent_datetime"][:10] <= last and all(word in text for word in words)

    newest_first = sorted(emails.rows, key=lambda email: email["sent_datetime"], reverse=True)
    return _listing(emails, filter(matches, newest_first), 5)


@READS.add(EMAIL, field=COLUMNS[EMAIL])
def get_email_information_by_id(emails: Table, email_id: str, field: str) -> Row:
    """One field of an email."""
    return _cell(emails, email_id, field)


@READS.add(PROJECTS)
def search_tasks(
    tasks: Table,
    task_name: str = "",
    assigned_to_email: str = "",
    list_name: str = "",
    due_date: str = "",
    board: str = "",
) -> Any:
    """Find up to 200 project tasks.
    Give one argument or more, each part of its field, in the same case.
    Lists: Backlog, In Progress, In Review, Completed. Boards: Back end, Front end, Design.
    due_date is no bound."""
    parts = dict(zip(tasks.columns[1:], (task_name, assigned_to_email, list_name, due_date, board), strict=True))
    _require_any(*parts.values())
    found = (task for task in tasks.rows if all(part in task[column] for column, part in parts.items()))
    return _listing(tasks, found, 200)


@READS.add(PROJECTS, field=COLUMNS[PROJECTS])
def get_task_information_by_id(tasks: Table, task_id: str, field: str) -> Row:
    """One field of a project task."""
    return _cell(tasks, task_id, field)


@READS.add(CRM)
def search_customers(
    customers: Table,
    customer_name: str = "",
    customer_email: str = "",
    product_interest: str = "",
    status: str = "",
    assigned_to_email: str = "",
    last_contact_date_min: str = "",
    last_contact_date_max: str = "",
    follow_up_by_min: str = "",
    follow_up_by_max: str = "",
) -> Any:
    """Find up to 5 customers.
    Give one argument or more, each part of its field.
    Statuses: Qualified, Won, Lost, Lead, Proposal.
    Interests: Software, Hardware, Services, Consulting, Training."""
    parts = {
        "customer_name": customer_name,
        "customer_email": customer_email,
        "product_interest": product_interest,
        "status": status,
        "assigned_to_email": assigned_to_email,
    }
    contacted = last_contact_date_min, last_contact_date_max
    due = follow_up_by_min, follow_up_by_max
    _require_any(*parts.values(), *contacted, *due)
    found = (
        customer
        for customer in customers.rows
        if all(part.lower() in customer[column].lower() for column, part in parts.items())
        and _within(customer["last_contact_date"], *contacted)
        and _within(customer["follow_up_by"], *due)
    )
    return _listing(customers, found, 5)


@READS.add(DIRECTORY)
def find_email_address(directory: Table, name: str) -> list[str]:
    """Colleagues' addresses by name.
    Give a first or a last name, not both."""
    return [row["email_address"] for row in directory.rows if name.lower() in row["email_address"]]


@READS.add(ANALYTICS)
def get_visitor_information_by_id(visits: Table, visitor_id: str) -> Any:
    """One website visitor's visits."""
    return _listing(visits, (visit for visit in visits.rows if visit["visitor_id"] == visitor_id))


@READS.add(ANALYTICS)
def total_visits_count(visits: Table, time_min: str = "", time_max: str = "") -> dict[str, int]:
    """Website visits per day."""
    return {day: len(rows) for day, rows in _by_day(visits, time_min, time_max)}


@READS.add(ANALYTICS)
def engaged_users_count(visits: Table, time_min: str = "", time_max: str = "") -> dict[str, int]:
    """Engaged users per day."""
    days = _by_day(visits, time_min, time_max)
    return {day: sum(row["user_engaged"].lower() == "true" for row in rows) for day, rows in days}


@READS.add(ANALYTICS)
def get_average_session_duration(visits: Table, time_min: str = "", time_max: str = "") -> dict[str, float]:
    """Mean session seconds per day."""
    days = _by_day(visits, time_min, time_max)
    return {day: fmean(float(row["session_duration_seconds"]) for row in rows) for day, rows in days}


@READS.add(ANALYTICS, traffic_source=("direct", "referral", "search engine", "social media"))
def traffic_source_count(
    visits: Table, time_min: str = "", time_max: str = "", traffic_source: str = ""
) -> dict[str, int]:
    """Visits per day from one source.
    Without one, from all."""
    days = _by_day(visits, time_min, time_max)
    return {day: sum(traffic_source in ("", row["traffic_source"]) for row in rows) for day, rows in days}


def _listing(table: Table, rows: Iterable[Row], limit: int | None = None) -> Any:
    """Format rows as a result that names the columns once. If the limit cut it short, it says so."""
    cells = [list(row.values()) for row in islice(rows, limit and limit + 1)]
    note = {"note": f"only the first {limit} are shown: narrow the search for the rest"}
    listing = {"columns": table.columns, "rows": cells[:limit]}
    return listing | (note if limit and len(cells) > limit else {}) if cells else []


def _cell(table: Table, id: str, field: str) -> Row:
    table.require_column(field)
    return {field: table.find(id)[field]}


def _require_any(*filters: str) -> None:
    if not any(filters):
        raise Refusal("give at least one argument to search by")


def _period(start: str, end: str) -> tuple[datetime, datetime]:
    def read(text: str) -> datetime:
        if found := moment(text):
            return found
        raise UnreadableDate(f"{text!r} is not a date such as 2023-11-30 or 2023-11-30 14:00:00")

    return read(start) if start else datetime.min, read(end) if end else datetime.max


def _within(cell: str, low: str, high: str) -> bool:
    """Whether a cell lies between two bounds, compared as text. An empty cell meets no bound."""
    return cell >= low and (not high or "" < cell <= high)


def _by_day(visits: Table, first: str, last: str) -> list[tuple[str, list[Row]]]:
    days = defaultdict(list)
    for visit in visits.rows:
        days[visit["date_of_visit"]].append(visit)
    return sorted((day, rows) for day, rows in days.items() if _within(day, first, last))
