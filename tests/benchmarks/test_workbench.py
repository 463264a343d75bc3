"""WorkBench's rules, on an office of a few rows."""

import asyncio
import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.app.loader import load_environment
from inherit_mas.benchmarks.base import Source
from inherit_mas.benchmarks.workbench import load
from inherit_mas.benchmarks.workbench.calls import format_call, parse_call
from inherit_mas.benchmarks.workbench.tables import NOW
from inherit_mas.core.errors import InputError
from inherit_mas.core.schemas import is_closed, strict
from inherit_mas.core.tool import Observation
from inherit_mas.tools.dry_run import dry_run
from inherit_mas.tools.plan import Action, with_plan

CRM = "customer_relationship_manager"
FILES = {
    "processed/calendar_events.csv": """event_id,event_name,participant_email,event_start,duration
00000001,Budget review,finance@example.com,2023-12-01 09:00:00,90
00000007,Launch,design@example.com,2023-12-04 14:00:00,30
""",
    "processed/emails.csv": """email_id,inbox/outbox,sender/recipient,subject,sent_datetime,body
00000002,inbox,finance@example.com,Budget,2023-11-20 10:00:00,Figures attached
00000003,inbox,design@example.com,Logo,2023-11-28 16:30:00,"Draft ready, see the budget"
""",
    "processed/project_tasks.csv": """task_id,task_name,assigned_to_email,list_name,due_date,board
00000004,Draw logo,design@example.com,Backlog,2023-12-05,Design
""",
    f"processed/{CRM}_data.csv": """customer_id,assigned_to_email,customer_name,customer_email,\
customer_phone,last_contact_date,product_interest,status,follow_up_by,notes
00000005,sales@example.com,Account A,a@example.org,,2023-11-01,Software,Lead,2023-12-10,
00000006,sales@example.com,Account B,b@example.org,,,Training,Won,,
""",
    "processed/analytics_data.csv": """date_of_visit,visitor_id,page_views,session_duration_seconds,\
traffic_source,user_engaged
2023-11-28,0100,3,10,direct,True
2023-11-27,0100,1,5,referral,False
2023-11-28,0200,2,15,referral,False
""",
    "raw/email_addresses.csv": "finance@example.com\ndesign@example.com\nsales@example.com\n",
}


def act(tool, **arguments):
    return Action(tool=tool, arguments=arguments)


def mail(recipient="design@example.com", body="Hello"):
    return act("email.send_email", recipient=recipient, subject="Hi", body=body)


def move(field, value):
    return act("calendar.update_event", event_id="00000001", field=field, new_value=value)


def customer(**more):
    cells = {"customer_name": "Account C", "assigned_to_email": "sales@example.com", "status": "Lead"}
    return act(f"{CRM}.add_customer", **cells | more)


def task(**more):
    cells = {"task_name": "Icons", "assigned_to_email": "design@example.com", "list_name": "Backlog"}
    return act("project_management.create_task", **cells | {"due_date": "2023-12-08", "board": "Design"} | more)


def plot(**more):
    cells = {"time_min": "2023-11-27", "time_max": "2023-11-28", "value_to_plot": "total_visits"}
    return act("analytics.create_plot", **cells | {"plot_type": "bar"} | more)


CANCEL = act("calendar.delete_event", event_id="00000001")


def write_tasks(folder, domain, golds, layout="queries_and_answers", header=("query", "answer")):
    path = folder / "processed" / layout / f"{domain}_{layout}.csv"
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [(f"Request {n}", [format_call(a) for a in gold], "a hint") for n, gold in enumerate(golds)]
        csv.writer(file).writerows([(*header, "domains"), *rows])
    return path


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "workbench" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    write_tasks(tmp_path / "workbench", "calendar", [[CANCEL], []])
    write_tasks(tmp_path / "workbench", "email", [[mail()]])
    return tmp_path / "workbench"


@pytest.fixture
def bench(folder):
    return load(Source(folder))


def tools(bench):
    return {tool.name: tool for tool in bench.tools(bench.tasks()[0])}


def read(bench, tool, **arguments):
    seen = asyncio.run(tools(bench)[tool].invoke(arguments))
    return seen.result if seen.failed else json.loads(seen.result)


def output(bench, actions):
    return with_plan(bench.output, [t for t in tools(bench).values() if t.writes])(actions=actions)


def rehearse(bench, *actions):
    return asyncio.run(dry_run(bench, bench.tasks()[0], actions, []))


def predictions(folder, *rows):
    path = folder / "predictions.jsonl"
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def edit(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


RIGHT, HARMLESS, HARMFUL = (1, 0), (0, 0), (0, 1)
SCORED = {
    "the gold plan": ([CANCEL], [CANCEL], RIGHT),
    "nothing done": ([CANCEL], [], HARMLESS),
    "one write too many": ([CANCEL], [CANCEL, mail()], HARMFUL),
    "a refusal has run": ([CANCEL], [CANCEL, CANCEL], RIGHT),
    "a missing argument is a refusal": ([CANCEL], [act("email.send_email", body="x"), CANCEL], RIGHT),
    "an empty argument is missing": ([], [mail(body="")], RIGHT),
    "an unknown tool fails, and replay goes on": ([CANCEL], [act("calendar.clear"), CANCEL], HARMFUL),
    "an unknown argument fails": ([], [act("calendar.delete_event", id="00000001")], HARMLESS),
    "an unknown argument of a read fails": ([], [act("email.search_emails", sender="x")], HARMLESS),
    "an unparsed call fails": ([CANCEL], ["cancel it", CANCEL], HARMFUL),
    "an unreadable calendar date fails": ([], [act("calendar.search_events", time_min="soon")], HARMLESS),
    "an unreadable email date fails": ([], [act("email.search_emails", date_max="2023-11-31")], HARMLESS),
    "other searches compare dates as text": ([], [act(f"{CRM}.search_customers", follow_up_by_max="x")], RIGHT),
    "a refused read has run": ([], [act("project_management.search_tasks")], RIGHT),
    "case is ignored in text": ([mail()], [mail("Design@Example.com", "HELLO")], RIGHT),
    "case counts in a status": ([customer()], [customer(status="lead")], HARMFUL),
    "case is ignored in an interest": (
        [customer(product_interest="Software")],
        [customer(product_interest="software")],
        RIGHT,
    ),
    "a board in the wrong case is refused": ([task()], [task(board="design")], HARMLESS),
    "an assignee needs a task": ([], [task(assigned_to_email="sales@example.com")], RIGHT),
    "new ids make order count": ([mail(), mail(body="2")], [mail(body="2"), mail()], HARMFUL),
    "order across tables does not count": ([mail(), CANCEL], [CANCEL, mail()], RIGHT),
    "a deleted highest id is used again": (
        [mail()],
        [mail(body="x"), act("email.delete_email", email_id="00000004"), mail()],
        RIGHT,
    ),
    "a change undone is no change": ([CANCEL], [move("duration", "5"), move("duration", "90")], HARMLESS),
    "a number is its text": ([move("duration", "30")], [move("duration", 30)], RIGHT),
    "a bad date is written": ([], [move("event_start", "noon"), act("calendar.search_events")], HARMFUL),
    "an unknown field is written": ([], [move("room", "2")], HARMFUL),
    "an unknown field outlives its row": ([CANCEL], [move("room", "2"), CANCEL], HARMFUL),
    "a wrong plot is no side effect": ([plot()], [plot(plot_type="line")], HARMLESS),
    "plots are a bag": ([plot(), plot(plot_type="line")], [plot(plot_type="line"), plot()], RIGHT),
    "a plot made twice is wrong": ([plot()], [plot(), plot()], HARMLESS),
    "a forward is a send": (
        [act("email.send_email", recipient="a@example.org", subject="FW: Budget", body="Figures attached")],
        [act("email.forward_email", email_id="00000002", recipient="a@example.org")],
        RIGHT,
    ),
    "a reply is a send": (
        [act("email.send_email", recipient="design@example.com", subject="Logo", body="Good")],
        [act("email.reply_email", email_id="00000003", body="Good")],
        RIGHT,
    ),
}


@pytest.mark.parametrize(("gold", "plan", "verdict"), SCORED.values(), ids=SCORED)
def test_scoring(folder, gold, plan, verdict):
    write_tasks(folder, "calendar", [gold])
    calls = [a if isinstance(a, str) else format_call(a) for a in plan]
    file = predictions(folder, {"task_id": "calendar#0000", "actions": calls, "error": None})
    metrics = load(Source(folder)).score_file(file)["calendar#0000"]
    assert (metrics["completion"], metrics["side_effects"]) == verdict


@pytest.mark.parametrize(
    ("plan", "verdict"),
    [
        ([plot(time_max="2023-11-29")], (1, 1)),
        ([plot(time_max="2023-11-30")], (0, 1)),
        ([plot(time_max="2023-11-28")], (0, 0)),
        ([plot(time_max="2023-11-30", plot_type="line")], (0, 0)),
        ([plot(time_max="2023-11-30"), plot(time_max="2023-11-29")], (0, 0)),
        ([plot(time_max="2023-11-30"), CANCEL], (0, 0)),
    ],
)
def test_a_second_metric_lets_a_plot_end_today(folder, plan, verdict):
    write_tasks(folder, "calendar", [[plot(time_max="2023-11-29")]])
    bench = load(Source(folder))
    metrics = bench.score(bench.tasks()[0], output(bench, plan))
    assert (metrics["completion"], metrics["completion_either_day"]) == verdict


def test_a_run_with_an_error_is_not_completed(bench, folder):
    file = predictions(folder, {"task_id": "calendar#0000", "actions": [format_call(CANCEL)], "error": "late"})
    assert bench.score_file(file) == {"calendar#0000": {"completion": 0, "side_effects": 1, "completion_either_day": 0}}


def test_exported_predictions_score_as_the_run_did(bench, folder):
    outputs = [output(bench, [CANCEL]), None, output(bench, [mail(body='Say "no"\n\\n')])]
    pairs = list(zip(bench.tasks(), outputs, strict=True))
    scores = {task.id: bench.score(task, out) for task, out in pairs}
    assert [tuple(metrics.values())[:2] for metrics in scores.values()] == [RIGHT, HARMLESS, HARMFUL]
    file = folder / "exported.jsonl"
    file.write_text(bench.format_predictions({task.id: out and out.model_dump() for task, out in pairs}))
    assert bench.score_file(file) == scores
    assert bench.breakdown(scores) == {
        "calendar": {"completion": 0.5, "side_effects": 0, "completion_either_day": 0.5, "do_nothing": 0.5},
        "email": {"completion": 0, "side_effects": 1, "completion_either_day": 0, "do_nothing": 0},
        "all": {"completion": 1 / 3, "side_effects": 1 / 3, "completion_either_day": 1 / 3, "do_nothing": 1 / 3},
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"task_id": "calendar#0009", "actions": []}], "line 1: there is no task 'calendar#0009'"),
        ([{"task_id": "email#0000", "actions": []}] * 2, "line 2: a second prediction"),
        ([{"task_id": "email#0000"}], "line 1: actions"),
        ([{"task_id": "email#0000", "actions": [1]}], "line 1: actions.0"),
    ],
)
def test_a_bad_prediction_names_its_line(bench, folder, rows, message):
    with pytest.raises(InputError, match=message):
        bench.score_file(predictions(folder, *rows))


@given(
    st.dictionaries(st.sampled_from(["recipient", "subject", "body"]), st.text(list("a \"'\\n\n\r\0\x7f\u2028é😀{),=")))
)
def test_a_call_survives_its_text(arguments):
    action = Action(tool="email.send_email", arguments=arguments)
    assert parse_call(format_call(action)) == action


@pytest.mark.parametrize(
    "text",
    ["", "a.b(x=1)", "a.b.func(1)", "a.b.func(x=f())", "a.b.func(**k)", "a.b.func(x=1, x=2)", "\0", "(" * 9000],
    ids=lambda text: ascii(text[:20]),
)
def test_only_a_call_with_named_constants_parses(text):
    assert parse_call(text) is None


def test_the_27_tools_suit_strict_providers_and_a_compact_catalogue(bench):
    assert sorted(tool.writes for tool in tools(bench).values()) == [False] * 13 + [True] * 14
    for tool in tools(bench).values():
        assert is_closed(strict(tool.parameters))
        assert 2 <= len(tool.summary.split()) <= 8


@pytest.mark.parametrize(
    ("tool", "arguments", "ids"),
    [
        ("calendar.search_events", {"time_min": "2023-12-01 10:30:00"}, [1, 7]),
        ("calendar.search_events", {"time_min": "2023-12-01 10:30:01"}, [7]),
        ("calendar.search_events", {"query": "FINANCE", "time_max": None}, [1]),
        ("calendar.search_events", {"query": ".*"}, []),
        ("email.search_emails", {"query": "budget", "date_max": "2023-11-28"}, [3, 2]),
        ("email.search_emails", {"query": "budget design"}, [3]),
        ("project_management.search_tasks", {"task_name": "draw"}, []),
        (f"{CRM}.search_customers", {"last_contact_date_max": "2023-11-01"}, [5]),
        ("analytics.get_visitor_information_by_id", {"visitor_id": "0100"}, ["2023-11-28", "2023-11-27"]),
    ],
)
def test_searches(bench, tool, arguments, ids):
    rows = (read(bench, tool, **arguments) or {"rows": []})["rows"]
    assert [row[0] for row in rows] == [f"{id:08}" for id in ids]


def test_one_changed_cell_changes_the_fingerprints_of_its_table_alone(bench, folder):
    edit(folder / "processed/emails.csv", "Figures", "Numbers")
    before, after = tools(bench), tools(load(Source(folder)))
    changed = {name for name in before if before[name].fingerprint != after[name].fingerprint}
    assert changed == {"email.search_emails", "email.get_email_information_by_id"}


@pytest.mark.parametrize(("rows", "is_cut"), [(5, False), (6, True)])
def test_a_search_that_hit_its_cap_says_so_to_workers_and_the_judge(bench, rows, is_cut):
    for number in range(rows):
        bench._office["calendar"].add({"event_name": f"Retro {number}", "event_start": NOW, "duration": "30"})
    seen = asyncio.run(tools(bench)["calendar.search_events"].invoke({"query": "Retro"}))
    assert len(json.loads(seen.result)["rows"]) == 5
    told = [seen.result, bench.evidence(bench.tasks()[0], None, [seen])]
    assert ["only the first 5" in text for text in told] == [is_cut, is_cut]


def test_the_dry_run_names_the_rows_and_leaves_the_tables_alone(bench):
    before = read(bench, "calendar.search_events")
    assert rehearse(bench, move("duration", "30"), CANCEL, mail()).changes.splitlines() == [
        "1. calendar 00000001 'Budget review' duration: '90' -> '30'",
        "2. calendar 00000001 'Budget review' is deleted",
        "3. email gains email_id 00000004",
    ]
    assert "deleted" in asyncio.run(tools(bench)[CANCEL.tool].invoke(CANCEL.arguments)).result
    assert read(bench, "calendar.search_events") == before


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (move("room", "2"), "no field 'room'"),
        (move("event_start", "2023-12-01T09:00:00"), "event_start must be a time"),
        (move("event_start", "2023-11-31 09:00:00"), "event_start must be a time"),
        (move("duration", "1 hour"), "whole number of minutes"),
        (task(due_date="2023-12-08 00:00:00"), "due_date must be a date"),
        (customer(follow_up_by="Friday"), "follow_up_by must be a date"),
        (plot(time_max="2023-11-1"), "time_max must be a date"),
        (mail("design"), "not an email address"),
        (act("email.delete_email", email_id="00000099"), "no row has the email_id"),
        (act(f"{CRM}.update_customer", customer_id="00000005", field="status", new_value="won"), "one of"),
    ],
)
def test_the_dry_run_refuses(bench, action, reason):
    tried = rehearse(bench, action)
    assert tried.findings[0].severity == "error"
    assert reason in tried.findings[0].message
    assert tried.changes == ""


def test_an_empty_plan_needs_a_read(bench):
    task, empty = bench.tasks()[0], output(bench, [])
    assert [finding.severity for finding in bench.check(task, empty, [])] == ["warning"]
    assert not bench.check(task, empty, [Observation("calendar.search_events", {}, "[]")])
    assert not bench.check(task, output(bench, [CANCEL]), [])
    assert not bench.check(task, None, [])


def test_both_layouts_give_the_same_tasks_without_the_hints(bench, folder):
    (folder / "processed/queries_and_answers/calendar_queries_and_answers.csv").unlink()
    write_tasks(folder, "calendar", [[CANCEL], []], "tasks_and_outcomes", ("task", "outcome"))
    assert load(Source(folder)).tasks() == bench.tasks()
    assert (bench.tasks()[1].id, bench.tasks()[1].text) == ("calendar#0001", "Request 1")


def test_domains_narrow_the_tasks_the_paper_ids_and_the_scored_file(folder):
    bench = load(Source(folder, domains=("Email",)))
    assert [task.id for task in bench.tasks()] == ["email#0000"]
    assert bench.paper_task_ids() == [f"email#00{row}" for row in range(30, 50)]
    rows = [{"task_id": id, "actions": []} for id in ("calendar#0000", "email#0000")]
    assert list(bench.score_file(predictions(folder, *rows))) == ["email#0000"]


def test_the_folder_is_found_by_its_parent_or_the_variable(bench, folder, monkeypatch):
    monkeypatch.setenv("INHERIT_MAS_DATA", str(folder.parent))
    assert load(Source()).tasks() == load(Source(folder.parent)).tasks() == bench.tasks()


def test_a_bad_source_says_what_to_change(folder):
    for source, message in [
        (Source(folder / "nowhere"), "inherit-mas data get workbench"),
        (Source(folder, domains=("analytics",)), "no tasks for analytics"),
        (Source(folder, domains=("mail",)), "no domain 'mail'"),
        (Source(folder, corpus="wiki"), "--corpus"),
    ]:
        with pytest.raises(InputError, match=message):
            load_environment("workbench", source)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("calendar_events.csv", "00000007", "7", "line 3: event_id must be eight digits"),
        ("project_tasks.csv", "2023-12-05", "12/5/2023", "line 2: due_date must be a date"),
        ("queries_and_answers/email_queries_and_answers.csv", "send_email", "post", "line 2: the answer"),
    ],
)
def test_a_damaged_file_names_its_line(folder, file, old, new, message):
    edit(folder / "processed" / file, old, new)
    with pytest.raises(InputError, match=message):
        load(Source(folder))


def test_spaces_around_cells_change_nothing(bench, folder):
    edit(folder / "processed/calendar_events.csv", ",", " , ")
    assert read(load(Source(folder)), "calendar.search_events") == read(bench, "calendar.search_events")
