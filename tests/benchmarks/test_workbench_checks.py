"""WorkBench's warnings and further reads, on an office of a few rows."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.plan_checks import Plan
from inherit_mas.benchmarks.workbench.environment import WorkBench
from inherit_mas.benchmarks.workbench.files import Case
from inherit_mas.benchmarks.workbench.reads import READS
from inherit_mas.benchmarks.workbench.tables import CALENDAR, COLUMNS, CRM, DIRECTORY, EMAIL, PROJECTS, Table
from inherit_mas.benchmarks.workbench.writes import WRITES
from inherit_mas.core.task import Task
from inherit_mas.tools.plan import Action
from tests.scripted import Say
from tests.support import run, team

FINANCE, DESIGN, SALES = ADDRESSES = [f"{team}.team@example.com" for team in ("finance", "design", "sales")]
ROWS = {
    CALENDAR: [
        ("Budget review", FINANCE, "2023-12-01 09:00:00", "90"),
        ("Launch", DESIGN, "2023-11-20 14:00:00", "30"),
        *(("Retro", SALES, f"2023-12-{day} 10:00:00", "30") for day in (19, 18, 17, 16, 15, 14, 13)),
    ],
    EMAIL: [
        ("inbox", FINANCE, "Notes on Budget review", "2023-11-02 10:00:00", "Figures"),
        *(("inbox", SALES, "Quota", f"2023-11-{day} 10:00:00", "Met") for day in range(20, 27)),
    ],
    PROJECTS: [("Draw logo", FINANCE, "In Review", "2023-12-05", "Front end")],
    CRM: [(SALES, f"Account {n}", "", "", "2023-11-01", "Software", "Won" if n else "Lead", "", "") for n in range(30)],
}
OFFICE = {name: Table(name, columns) for name, columns in COLUMNS.items()}
for name, rows in ROWS.items():
    for cells in rows:
        OFFICE[name].add(dict(zip(COLUMNS[name][1:], cells, strict=True)))
OFFICE[DIRECTORY].rows = tuple({"email_address": address} for address in ADDRESSES)
BENCH = WorkBench(OFFICE, {}, ())
TOOLS = {tool.name.partition(".")[2]: tool for tool in BENCH.tools(Task("", ""))}


def call(tool, **arguments):
    return Action(tool=TOOLS[tool].name, arguments=arguments)


def observe(calls):
    return [asyncio.run(TOOLS[c.tool.partition(".")[2]].invoke(c.arguments)) for c in calls]


def warnings(task, reads, plan):
    findings = BENCH.check(Task("", task), Plan(actions=plan), observe(reads))
    assert {finding.severity for finding in findings} <= {"warning"}
    return [finding.message for finding in findings]


def further(task, reads):
    return [Action(tool=t, arguments=a) for t, a in BENCH.further_reads(Task("", task), observe(reads))]


def delete(kind, *ids):
    return [call(f"delete_{kind}", **{f"{kind}_id": f"{id:08}"}) for id in ids]


def move(start):
    return [call("update_event", event_id="00000000", field="event_start", new_value=start)]


def book(start):
    return [call("create_event", event_name="Chat", participant_email=SALES, event_start=start, duration="30")]


def write_to_sales(body):
    return [call("send_email", recipient=SALES, subject="Hello", body=body)]


FRIDAY = call("search_events", time_min="2023-12-01", time_max="2023-12-02")
RETROS = call("search_events", query="retro")
SALES_MAIL = call("search_emails", query="sales")
GUESSED = call("search_tasks", assigned_to_email="finance@example.org")
FAULTS = {
    "an id of another table": (
        ("Cancel Friday's meeting", [FRIDAY]),
        (delete("task", 0), "is on project_management, but its id 00000000 was read from calendar"),
        delete("event", 0),
    ),
    "another person's row": (
        ("Delete the email from Finance", [call("search_emails", date_max="2023-11-20")]),
        (delete("email", 1), f"whose sender/recipient is '{SALES}', but the task names '{FINANCE}'"),
        delete("email", 0),
    ),
    "a row of another category": (
        ("Delete the leads", [call("search_customers", customer_name=f"Account {n}") for n in (0, 5)]),
        (delete("customer", 5), "whose status is 'Won', but the task names 'Lead'"),
        delete("customer", 0),
    ),
    "all the emails that were shown": (
        ("Delete mail from Sales", [SALES_MAIL]),
        (delete("email", 7, 6, 5, 4, 3), "more rows than it showed"),
        delete("email", 7),
    ),
    "one event of a list in no order": (
        ("Cancel the next retro", [RETROS]),
        (delete("event", 6), "more rows than it showed"),
        [],
    ),
    "words of its own": (
        ("Email Sales, titled Hello, saying 'Well done!'", []),
        (write_to_sales("Dear all, well done"), "the body of action 1 has words"),
        write_to_sales("Well done!"),
    ),
    "a past event": (
        ("Book a chat", []),
        (book("2023-11-29 09:00:00"), "which is past"),
        book("2023-11-30 09:00:00"),
    ),
    "an event moved into the past": (
        ("Move the budget review", []),
        (move("2023-11-29 09:00:00"), "which is past"),
        move("2023-12-04 09:00:00"),
    ),
    "a time that is taken": (
        ("Book a chat when I am free", []),
        (book("2023-12-01 10:15:00"), "2023-12-01 is taken 09:00 to 10:30"),
        book("2023-12-01 10:30:00"),
    ),
}


@pytest.mark.parametrize(("case", "fault", "sound"), FAULTS.values(), ids=FAULTS)
def test_a_fault_gets_one_warning_and_the_plan_without_it_none(case, fault, sound):
    plan, message = fault
    (warning,) = warnings(*case, plan)
    assert message in warning
    assert warnings(*case, sound) == []


def test_what_the_task_asks_for_is_no_fault():
    assert warnings("Book a chat at 10", [], book("2023-12-01 10:00:00")) == []
    forward = call("forward_email", email_id="00000000", recipient=SALES)
    assert warnings("Forward the notes on budget review to Sales", [], [forward]) == []
    won = call("update_customer", customer_id="00000000", field="status", new_value="Won")
    assert warnings("Mark Account 0 as won", [], [won]) == []


def test_a_warning_about_a_search_ends_once_the_further_reads_are_made():
    for task, read, plan in ("Finish Finance's tasks", GUESSED, []), ("Cancel a retro", RETROS, delete("event", 6)):
        assert len(warnings(task, [read], plan)) == 1
        reads = [read, *further(task, [read])]
        assert warnings(task, reads, plan) == further(task, reads) == []


def test_nothing_between_two_dates_is_no_fault():
    assert (
        warnings("Delete today's mail from Sales", [call("search_emails", query="sales", date_min="2023-11-30")], [])
        == []
    )


FURTHER = {
    "a colleague's address": ("Write to Sales", [], [call("find_email_address", name="sales")]),
    "an address that is given": (f"Write to {SALES}", [], []),
    "a customer": ("Call Account 7", [], [call("search_customers", customer_name="Account 7")]),
    "the newest emails are there": ("Reply to Sales", [SALES_MAIL], []),
    "a whole list": ("Cancel Friday's meetings", [FRIDAY], []),
    "a guessed address": (
        f"Finish the tasks of {FINANCE}",
        [GUESSED],
        [call("search_tasks", assigned_to_email=FINANCE)],
    ),
    "a word that the task never said": (
        "Cancel Friday's meetings",
        [call("search_events", query="meeting", **FRIDAY.arguments)],
        [FRIDAY],
    ),
    "dates with nothing between them": (
        f"Reply to {SALES}",
        [call("search_emails", query="from:sales", date_min="2023-11-30")],
        [call("search_emails", query=SALES)],
    ),
    "a subject, and not the event in it": (
        "Delete the notes on budget review",
        [call("search_events", query="notes"), call("search_emails", query="subject:notes")],
        [call("search_emails", query="Notes on Budget review")],
    ),
    "too many rows, of which the task names a category": (
        "Delete Sales's leads",
        [call("search_customers", assigned_to_email=SALES, product_interest="software", status="o")],
        [call("search_customers", assigned_to_email=SALES, status="Lead")],
    ),
    "the wrong table": (
        f"Delete the leads of {SALES}",
        [call("search_tasks", task_name="Lead")],
        [call("search_customers", assigned_to_email=SALES, status="Lead")],
    ),
    "too many rows to read": ("Count the customers", [call("search_customers", status="Won")], []),
}


@pytest.mark.parametrize(("task", "reads", "expected"), FURTHER.values(), ids=FURTHER)
def test_further_reads(task, reads, expected):
    assert further(task, reads) == expected


@pytest.mark.parametrize("read", [RETROS, call("search_emails", query="quota", date_min="2023-11-01")])
def test_a_cut_search_is_read_to_its_end(read):
    results = [json.loads(seen.result) for seen in observe([read, *further("", [read])])]
    assert len({row[0] for result in results for row in result["rows"]}) == 7


def test_evolution_repairs_a_plan_that_rested_on_a_guess(cli, server):
    gold = delete("task", 0)
    bench = WorkBench(OFFICE, {"t#0": Case(Task("t#0", "Delete Finance's task"), gold)}, ())

    def script(asked):
        if asked.kind != "worker":
            return None
        if "Draw logo" in asked.text:
            return Plan(actions=gold).model_dump()
        guess = Say(calls=[(GUESSED.tool.replace(".", "_"), GUESSED.arguments)])
        return {"actions": []} if asked.results else guess

    server.script = script
    alone = team(("only", [], [GUESSED.tool]))
    run(server, bench, workflow=alone, candidates=2, free_edits=True, confidence=True)
    candidates = cli.sql("SELECT origin, selected, metrics FROM candidates ORDER BY round")
    assert [(c["origin"], c["selected"], c["metrics"]["completion"]) for c in candidates] == [
        ("given", False, 0),
        ("free_edit", True, 1),
    ]


def any_call(operations):
    values = st.sampled_from([None, "", "(", 7, "00000000", "event_start", "9999-12-31 23:59:59", "2023-12-01", "30"])

    def calls(operation):
        arguments = st.fixed_dictionaries({}, optional=dict.fromkeys(operation.parameters["properties"], values))
        return st.builds(Action, tool=st.just(operation.name), arguments=arguments)

    return st.lists(st.one_of(*map(calls, operations.values())), max_size=3)


@pytest.mark.long
@given(any_call(READS), any_call(WRITES))
def test_any_plan_can_be_checked_and_every_further_read_succeeds(reads, plan):
    task = "Move the leads of Sales to Finance, and cancel the retro"
    warnings(task, reads, plan)
    assert not any(seen.failed for seen in observe(further(task, reads)))
