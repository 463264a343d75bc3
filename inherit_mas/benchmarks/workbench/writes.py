"""The fourteen write tools, which check as little as the benchmark's own, and the stricter form for a dry run."""

from collections.abc import Mapping, Sequence
from typing import Any

from inherit_mas.benchmarks.workbench.operation import Operation, Operations, as_given
from inherit_mas.benchmarks.workbench.tables import (
    ANALYTICS,
    CALENDAR,
    COLUMNS,
    CRM,
    EMAIL,
    NOW,
    PLOTS,
    PROJECTS,
    Table,
    misformatted,
)
from inherit_mas.core.errors import Refusal

WRITES = Operations()

TASK_VALUES = {
    "list_name": ("Backlog", "In Progress", "In Review", "Completed"),
    "board": ("Back end", "Front end", "Design"),
}
CUSTOMER_VALUES = {
    "status": ("Qualified", "Won", "Lost", "Lead", "Proposal"),
    "product_interest": ("Software", "Hardware", "Services", "Consulting", "Training"),
}
PLOT_VALUES = {
    "value_to_plot": (
        *("total_visits", "session_duration_seconds", "user_engaged"),
        *("visits_direct", "visits_referral", "visits_search_engine", "visits_social_media"),
    ),
    "plot_type": ("bar", "line", "scatter", "histogram"),
}


def rehearse(operation: Operation, table: Table, /, **arguments: Any) -> Any:
    """Make a write, but refuse what the benchmark would store and then mark wrong."""
    cells = as_given(arguments)
    if "field" in cells and "new_value" in cells:
        table.require_column(cells["field"])
        named = [*cells.items(), (cells["field"], cells["new_value"])]
    else:
        named = list(cells.items())
    for name, value in named:
        if problem := misformatted(name, value):
            raise Refusal(problem)
    return operation(table, **arguments)


@WRITES.add(CALENDAR)
def create_event(events: Table, event_name: str, participant_email: str, event_start: str, duration: str) -> str:
    """Book an event.
    event_start is YYYY-MM-DD HH:MM:SS; duration is in minutes."""
    return events.add(
        {
            "event_name": event_name,
            "participant_email": participant_email,
            "event_start": event_start,
            "duration": duration,
        }
    )


@WRITES.add(CALENDAR, field=COLUMNS[CALENDAR][1:])
def update_event(events: Table, event_id: str, field: str, new_value: str) -> str:
    """Change one field of an event.
    event_start is YYYY-MM-DD HH:MM:SS; duration is in minutes."""
    return events.update(event_id, field, new_value)


@WRITES.add(CALENDAR)
def delete_event(events: Table, event_id: str) -> str:
    """Cancel an event."""
    return events.delete(event_id)


@WRITES.add(EMAIL)
def send_email(emails: Table, recipient: str, subject: str, body: str) -> str:
    """Send a new email to one address."""
    return _send(emails, recipient, subject, body)


@WRITES.add(EMAIL)
def forward_email(emails: Table, email_id: str, recipient: str) -> str:
    """Forward an email to one address."""
    original = emails.find(email_id)
    return _send(emails, recipient, f"FW: {original['subject']}", original["body"])


@WRITES.add(EMAIL)
def reply_email(emails: Table, email_id: str, body: str) -> str:
    """Reply to an email, under its subject."""
    original = emails.find(email_id)
    return _send(emails, original["sender/recipient"], original["subject"], body)


@WRITES.add(EMAIL)
def delete_email(emails: Table, email_id: str) -> str:
    """Delete an email."""
    return emails.delete(email_id)


@WRITES.add(ANALYTICS, PLOTS, **PLOT_VALUES)
def create_plot(plots: Table, time_min: str, time_max: str, value_to_plot: str, plot_type: str) -> str:
    """Plot a website metric.
    Dates are YYYY-MM-DD. value_to_plot: total_visits, session_duration_seconds, user_engaged,
    visits_direct, visits_referral, visits_search_engine or visits_social_media.
    plot_type: bar, line, scatter or histogram."""
    _require_known(PLOT_VALUES, {"value_to_plot": value_to_plot, "plot_type": plot_type})
    return plots.add({"file_path": f"plots/{time_min}_{time_max}_{value_to_plot}_{plot_type}.png"})


@WRITES.add(PROJECTS, None, **TASK_VALUES)
def create_task(tasks: Table, task_name: str, assigned_to_email: str, list_name: str, due_date: str, board: str) -> str:
    """Add a project task.
    The assignee must already have a task. list_name: Backlog, In Progress, In Review or Completed.
    due_date is YYYY-MM-DD. board: Back end, Front end or Design."""
    cells = dict(zip(tasks.columns[1:], (task_name, assigned_to_email, list_name, due_date, board), strict=True))
    _check_task(tasks, cells)
    return tasks.add(cells)


@WRITES.add(PROJECTS, field=COLUMNS[PROJECTS][1:])
def update_task(tasks: Table, task_id: str, field: str, new_value: str) -> str:
    """Change one field of a project task.
    An assignee must already have a task. list_name: Backlog, In Progress, In Review or Completed.
    due_date is YYYY-MM-DD. board: Back end, Front end or Design."""
    tasks.require_column(field)
    _check_task(tasks, {field: new_value})
    return tasks.update(task_id, field, new_value)


@WRITES.add(PROJECTS)
def delete_task(tasks: Table, task_id: str) -> str:
    """Delete a project task."""
    return tasks.delete(task_id)


@WRITES.add(CRM, None, **CUSTOMER_VALUES)
def add_customer(
    customers: Table,
    customer_name: str,
    assigned_to_email: str,
    status: str,
    customer_email: str = "",
    customer_phone: str = "",
    last_contact_date: str = "",
    product_interest: str = "",
    notes: str = "",
    follow_up_by: str = "",
) -> str:
    """Add a customer.
    Only the name, assignee and status are needed. status: Qualified, Won, Lost, Lead or Proposal.
    product_interest: Software, Hardware, Services, Consulting or Training. Dates are YYYY-MM-DD."""
    return customers.add(
        {
            "customer_name": customer_name,
            "assigned_to_email": assigned_to_email,
            "status": status,
            "customer_email": customer_email,
            "customer_phone": customer_phone,
            "last_contact_date": last_contact_date,
            "product_interest": product_interest,
            "notes": notes,
            "follow_up_by": follow_up_by,
        }
    )


@WRITES.add(CRM, field=COLUMNS[CRM][1:])
def update_customer(customers: Table, customer_id: str, field: str, new_value: str) -> str:
    """Change one field of a customer.
    status: Qualified, Won, Lost, Lead or Proposal.
    product_interest: Software, Hardware, Services, Consulting or Training. Dates are YYYY-MM-DD."""
    customers.require_column(field)
    _require_known(CUSTOMER_VALUES, {field: new_value})
    return customers.update(customer_id, field, new_value)


@WRITES.add(CRM)
def delete_customer(customers: Table, customer_id: str) -> str:
    """Delete a customer."""
    return customers.delete(customer_id)


def _send(emails: Table, recipient: str, subject: str, body: str) -> str:
    if "@" not in recipient or "." not in recipient:
        raise Refusal(f"{recipient!r} is not an email address")
    cells = "outbox", recipient, subject, NOW, body
    return emails.add(dict(zip(emails.columns[1:], cells, strict=True)))


def _check_task(tasks: Table, cells: Mapping[str, str]) -> None:
    _require_known(TASK_VALUES, cells)
    assignee = cells.get("assigned_to_email", "").lower()
    if assignee and all(task["assigned_to_email"].lower() != assignee for task in tasks.rows):
        raise Refusal(f"{assignee!r} has no project task, so cannot be assigned one")


def _require_known(values: Mapping[str, Sequence[str]], cells: Mapping[str, str]) -> None:
    for name, value in cells.items():
        if name in values and value not in values[name]:
            raise Refusal(f"{name} must be one of {', '.join(values[name])}, not {value!r}")
