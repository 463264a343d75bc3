"""The viewer's data, server and report. test_viewer_browser.py looks at the page itself."""

import base64
import csv
import gzip
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import httpx
import pytest

from inherit_mas.core.team import TeamSpec
from inherit_mas.report.requests import stored_calls
from inherit_mas.report.viewer import compare, runs, search, sql, tasks
from inherit_mas.report.viewer.scope import Scope
from inherit_mas.report.viewer.shown import labels
from inherit_mas.report.why import explain_node
from inherit_mas.testing import ScriptedModel
from inherit_store import Store
from tests.release.conftest import store_of
from tests.report.story import HOSTILE, LONG_INSTRUCTION, MODEL, command, serving
from tests.scripted import verdict

SUMS = """
SELECT coalesce(sum(prompt_tokens + completion_tokens) FILTER (NOT inherited), 0) AS spent,
       coalesce(sum(prompt_tokens + completion_tokens) FILTER (source_run_id = run_id), 0) AS within,
       coalesce(sum(prompt_tokens + completion_tokens) FILTER (source_run_id <> run_id), 0) AS earlier
FROM calls WHERE run_id = ?
"""


@pytest.fixture(scope="module")
def store(story):
    with Store(story.path) as store:
        yield store


@pytest.fixture
def scope(store):
    return Scope(store, f" --store {store.path}")


@pytest.fixture(scope="module")
def client(story, store):
    with serving(story.path) as viewer, httpx.Client(base_url=viewer.url, trust_env=False) as client:
        yield client


def only_task(scope, run_id):
    [task] = tasks.task_pages(scope, run_id)
    return task


@pytest.mark.long
def test_bulk_reading_says_what_why_says(scope, story):
    candidate = tasks.task(scope, story["evolved"], HOSTILE)["candidates"][1]
    known, reasons = list(map(json.loads, scope.values.texts())), set()
    for node in candidate["nodes"][-3:-1]:
        place = (scope.store, candidate["candidate_id"], node["node_id"])
        reasons.add((why := explain_node(*place))["reason"])
        assert (node["summary"], node["differences"]) == (why["summary"], why["differences"])
        calls = [call for call in candidate["calls"] if call["node_id"] == node["node_id"]]
        assert [([known[n] for n in c["messages"]], known[c["reply"]]) for c in calls] == [
            (call["messages"], call["reply"]) for call in stored_calls(*place)
        ]
    assert reasons == {"changed", "inherited"}


def test_the_queries_of_a_run_do_not_grow_with_its_nodes(scope, story, monkeypatch):
    asked, real = [], Store.sql
    monkeypatch.setattr(Store, "sql", lambda *given, **named: asked.append(given) or real(*given, **named))
    assert len(list(tasks.task_pages(scope, story["evolved"]))) == 3
    assert len(asked) <= 6


def test_a_run_s_table_and_rounds_add_up(scope, story):
    found, [sums] = runs.run(scope, story["evolved"]), scope.rows(SUMS, story["evolved"])
    [listed] = (run for run in runs.runs(scope)["runs"] if run["run_id"] == story["evolved"])
    assert {kind: sum(task[kind] for task in found["tasks"]) for kind in sums} == sums == {k: listed[k] for k in sums}
    scores = [task["scores"] for task in found["tasks"]]
    assert [row["score"] for row in found["rounds"]] == pytest.approx(list(map(fmean, zip(*scores, strict=True))))
    assert found["rounds"][-1]["best"] == pytest.approx(fmean(map(max, scores)))
    assert [(task["outcome"], task["output"], task["gold"]) for task in found["tasks"]] == [
        ("right", "Paris", "Paris"),
        ("wrong", "The Tagus", "Paris"),
        ("failed", None, "Paris"),
    ]


def test_a_task_that_stopped_early_keeps_its_best_score(cli, server):
    server.script = lambda a: verdict(a, 90 if "polonium" in a.task else 10) if a.kind == "judge" else None
    run = cli.run("--limit", 2, "--stop-at", 90, "--no-checks")
    with Store() as store:
        rounds = runs.run(Scope(store), run["run_id"])["rounds"]
    assert [(row["tasks"], row["score"], row["best"]) for row in rounds] == [(2, 50, 50), (1, 10, 50)]


@pytest.mark.parametrize(("name", "saved"), [("over_budget", 0), ("tacomas", 1)])
def test_calls_that_led_to_no_candidate_are_kept(scope, story, name, saved):
    task, [sums] = only_task(scope, story[name]), scope.rows(SUMS, story[name])
    calls = [call for owner in task["candidates"] + task["unsaved"] for call in owner["calls"]]
    assert (len(task["candidates"]), len(task["unsaved"])) == (saved, 1)
    assert sum(call["prompt_tokens"] + call["completion_tokens"] for call in calls) == sum(sums.values())


def test_a_payer_that_cannot_be_opened_says_why(scope, story):
    def absences(scope, name):
        calls = only_task(scope, story[name])["candidates"][0]["calls"]
        return {call["source"]["absence"] for call in calls if call["inherited"]}

    assert (absences(scope, "killed"), absences(scope, "rescuer")) == ({"removed"}, {None})
    assert absences(Scope(scope.store, only=[story["rescuer"]]), "rescuer") == {"left_out"}
    [node] = scope.rows("FROM node_runs WHERE run_id = ? AND node_id = 'writer'", story["killed"])
    assert "removed by `gc`" in explain_node(scope.store, node["candidate_id"], "writer")["summary"]


def test_a_difference_has_both_sides_whole(scope, story):
    [difference] = only_task(scope, story["hebrew"])["candidates"][0]["nodes"][-1]["differences"]
    before, after = (LONG_INSTRUCTION.replace("{}", ending) for ending in ("stop", "conclude"))
    assert (difference["before"], difference["after"]) == (before, after)
    assert difference["diff"] == [
        f"{sign} {line}" for sign, t in (("-", before), ("+", after)) for line in t.split("\n")
    ]


def test_tool_calls_that_were_never_run_are_found(scope, story):
    [candidate] = only_task(scope, story["plan"])["candidates"]
    refused = [(call["step"], call["name"]) for call in candidate["refused"]]
    assert refused == [(1, "calendar_teleport"), (2, "calendar_search_events")]


@pytest.mark.slow
def test_the_command_for_a_run_that_its_budget_stopped_completes_it(story, tmp_path):
    command("export", "store", "--store", story.path, "--out", copy := tmp_path / "my copy.duckdb")
    with Store(copy) as store, ScriptedModel(name=MODEL):
        ending = runs.run(Scope(store, f" --store '{store.path}'"), story["over_budget"])["ending"]
        assert "budgeted tokens" in ending["what"]
        assert command(*shlex.split(ending["command"])[1:])[0] == 0
        assert runs.run(Scope(store), story["over_budget"])["ending"] is None


@pytest.mark.long
def test_an_unfinished_run_is_compared_only_if_it_is_chosen(scope, story):
    names = ["evolved", "priced", "twin", "unfinished"]
    found = compare.compare(Scope(scope.store, only=[story[name] for name in names]))
    assert found["chosen"] == [story[name] for name in names[:3]] and found["groups"][0]["tasks"] == 3
    [group] = compare.compare(scope, [story["twin"], story["unfinished"], "nope"])["groups"]
    assert (group["tasks"], [arm["differs"] for arm in group["arms"]]) == (2, [["seed 2"], ["seed 3"]])
    assert json.loads(command(*shlex.split(group["command"])[1:], "--json")[1])["tasks"] == 2
    assert "no task in common" in compare.compare(scope, [story["twin"], story["plan"]])["groups"][0]["problem"]


def test_labels_name_what_differs_and_no_folder():
    one = {"drop": True, "concurrency": 1, "prompts": {"judge": "Be strict. " * 20}, "models": []}
    other = {"drop": False, "concurrency": 8, "origin": {"source": {"data": "/home/someone/rows.csv"}}}
    first, second = labels([one, other])
    assert re.fullmatch(r"drop on, prompts #\w{6}, data unset", ", ".join(first))
    assert second == ["drop off", "prompts unset", "data rows.csv"]
    react, inherit = {"method": "react", "code": "a" * 32}, {"method": "inherit", "code": "b" * 32}
    assert labels([react, inherit]) == [[], []]
    some = [react | {"candidates": 5}, inherit | {"candidates": 3}, inherit | {"candidates": 2}]
    assert labels(some) == [[], ["candidates 3"], ["candidates 2"]]
    assert labels([react, react | {"code": "c" * 32}]) == [["code aaaaaa"], ["code cccccc"]]


def test_a_search_adds_up_and_each_row_opens_beside_its_parent(scope, story):
    run_id = story["search"]
    teams, [sums] = runs.run(scope, run_id)["search"]["teams"], scope.rows(SUMS, run_id)
    assert sum(team["spent"] for team in teams) == sums["spent"]
    assert 0 < teams[0]["spent_by_then"] < teams[1]["spent_by_then"] < teams[2]["spent_by_then"] < sums["spent"]
    assert [(team.get("won"), team.get("lost")) for team in teams] == [(None, None), (4, 0), (0, 1)]

    [lost] = (row for row in search.team(scope, run_id, teams[2]["team_id"])["rows"] if not row["metric"])
    assert lost["rival_output"] == lost["gold"] != lost["output"]
    row = tasks.task(scope, run_id, lost["task_id"])
    assert [c["parent_id"] for c in row["candidates"]] == [None, *(c["candidate_id"] for c in row["candidates"][:2])]
    assert (row["status"], json.loads(row["gold"])) == ("val", lost["gold"])


def test_any_team_s_file_is_made_from_the_one_that_the_search_wrote(scope, story, monkeypatch):
    ids = [team["team_id"] for team in scope.rows("FROM teams ORDER BY round")]
    first, best, cheaper = (search.team_file(scope, story["search"], team_id) for team_id in ids)
    assert best == {"name": "team.json", "text": (story.path.parent / "team.json").read_text("utf-8")}
    first, cheaper = (TeamSpec.model_validate_json(file["text"]) for file in (first, cheaper))
    assert not first.examples and cheaper.examples and not cheaper.workflow.output.reasoning

    monkeypatch.setattr("inherit_store.records.Records.team_file", lambda *_: None)  # as while the search goes on
    assert search.team_file(Scope(scope.store), story["search"], ids[1])["name"] == "workflow.json"


def test_served_requests_are_shown(scope, story):
    [task] = runs.run(scope, story["served"])["tasks"]
    assert task["outcome"] == "completed" and task["spent"] > 0
    assert only_task(scope, story["served"])["candidates"][0]["calls"]


@pytest.mark.long
def test_a_read_only_store_of_format_1_opens(tmp_path, monkeypatch):
    (old_store := tmp_path / "inherit.duckdb").write_bytes(store_of("522e746"))
    monkeypatch.setattr(os, "access", lambda *_: False)
    with Store(old_store) as store:
        assert "gold" not in store.sql("FROM results").columns
        scope = Scope(store)
        [stopped] = (run["run_id"] for run in runs.runs(scope)["runs"] if run["status"] == "stopped")
        found, task = runs.run(scope, stopped), tasks.task(scope, stopped, "example-1")
    assert found["ending"]["command"].startswith(f"inherit-mas resume {stopped}")
    assert task["candidates"][0]["calls"] and task["gold"] is found["tasks"][0]["gold"] is None


def test_every_starter_query_runs(store):
    starters = sql.starters()["starters"]
    assert len(starters) > 5
    for starter in starters:
        assert sql.result(store, starter["query"])["columns"], starter["title"]


def test_the_starter_for_a_sure_judge_takes_any_main_metric(store):
    [query] = (starter["query"] for starter in sql.starters()["starters"] if "sure but wrong" in starter["title"])
    given = """WITH candidates AS (
        SELECT 'r' AS run_id, task_id, 'c' AS candidate_id, 95 AS score, metrics::JSON AS metrics, '' AS output,
               '' AS critique
        FROM (VALUES ('wrong', '{"mine": 0, "f1": 1}'), ('right', '{"mine": 1, "f1": 0}')) AS v(task_id, metrics))"""
    assert [(row["task_id"], row["main_metric"]) for row in store.sql(f"{given} {query}")] == [("wrong", "mine")]


def test_the_table_and_the_csv_hold_the_same_values(client):
    query = """SELECT 9007199254740993 AS n, '=cmd()' AS t, NULL AS z, 'nan'::DOUBLE AS x, 0.1::DOUBLE + 0.2 AS sum,
                      1234.5::DOUBLE AS usd, 0.000123456::DOUBLE AS cost_usd FROM range(600)"""
    result = client.post("sql", params={"csv": 1}, content=query).json()
    assert result["rows"][0] == ["9007199254740993", "=cmd()", None, "NaN", str(0.1 + 0.2), "1234.5", "0.000123456"]
    assert (len(result["rows"]), result["total"]) == (sql.SHOWN_ROWS, 600)
    lines = list(csv.reader(result["csv"].splitlines()))
    assert (len(lines), lines[1]) == (601, ["9007199254740993", "'=cmd()", "", "NaN", *result["rows"][0][4:]])
    assert client.post("csv", content=query).text == result["csv"]


@pytest.mark.parametrize("name", ["sql", "csv"])
@pytest.mark.parametrize(
    "query", ["DELETE FROM _private.run", "SELECT 1; SELECT 2", "FROM read_text('questions.json')", ""]
)
def test_the_sql_box_has_the_guards_of_sql(client, name, query):
    reply = client.post(name, content=query)
    assert reply.status_code == 400 and re.search("read-only|not allowed", reply.text)


def test_a_query_past_a_limit_gets_advice_for_the_page(client, monkeypatch):
    too_many = client.post("sql", content="FROM range(100001)").text
    monkeypatch.setattr(sql, "QUERY_SECONDS", 0.05)
    too_slow = client.post("sql", content="SELECT sum(hash(range)) FROM range(1e12::BIGINT)").text
    assert "GROUP BY" in too_many and "interrupted" in too_slow and "--" not in too_many + too_slow


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_and_hosts_are_refused_even_with_the_token(client, headers):
    assert client.get("stamp").status_code == 200
    assert client.get("runs", headers=headers).status_code == 403
    assert client.post("sql", content="SELECT 1", headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["/", "/runs", "//runs", "/wrong/runs", "/é/"])
def test_nothing_is_served_without_the_token(client, path):
    assert client.base_url.host == "127.0.0.1"
    reply = client.get(client.base_url.copy_with(path=path))
    assert (reply.status_code, "printed" in reply.text) == (403, True)


def test_the_address_given_to_a_browser_works_once(story):
    with serving(story.path) as viewer, httpx.Client(trust_env=False) as client:
        address = viewer.single_use_url()
        assert viewer.token not in address
        assert client.get(address, follow_redirects=True).url == viewer.url
        assert client.get(address).status_code == 403


def test_a_fault_of_a_view_is_shown_as_one(client, monkeypatch):
    monkeypatch.setattr(runs, "runs", lambda scope: 1 / 0)
    reply = client.get("runs")
    assert reply.status_code == 500 and "ZeroDivisionError" in reply.text


def test_what_is_not_there_is_named(client, story):
    assert "no run nope" in client.get("run", params={"run": "nope"}).text
    assert "removed by `gc`" in client.get("run", params={"run": story["removed"]}).text
    assert "no task nope" in client.get("task", params={"run": story["search"], "task": "nope"}).text
    for name in ("team", "team-file"):
        assert "no team nope" in client.get(name, params={"run": story["search"], "team": "nope"}).text
    assert client.get("static/app.js").status_code == 404


@pytest.mark.slow
def test_the_viewer_holds_the_store_only_while_it_answers(cli):
    cli.run("--candidates", 1)
    with serving(Path("inherit.duckdb")) as viewer, httpx.Client(base_url=viewer.url, trust_env=False) as client:
        with Store():  # another holder, which then leaves
            assert len(client.get("runs").json()["runs"]) == 1
        stamp = client.get("stamp").json()
        assert len(client.get("runs").json()["runs"]) == 1
        assert client.get("stamp").json() == stamp
        subprocess.run([sys.executable, "-c", "import duckdb; duckdb.connect('inherit.duckdb')"], check=True)
        cli.run("--seed", 1, "--candidates", 1)
        assert client.get("stamp").json() != stamp
        assert len(client.get("runs").json()["runs"]) == 2


@pytest.mark.slow
def test_ui_starts_in_an_empty_folder_leaves_it_empty_and_stops_cleanly(tmp_path):
    ui = [sys.executable, "-m", "inherit_mas", "ui", "--no-open", "--store", tmp_path / "new.duckdb"]
    with subprocess.Popen(ui, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            served, listed = (httpx.get(url + name, trust_env=False, timeout=60) for name in ("", "runs"))
        finally:
            process.send_signal(signal.SIGINT)
        assert "default-src 'none'" in served.text and "unsafe" not in served.text
        assert listed.json()["start"]["example"] == f"inherit-mas run example --store {tmp_path / 'new.duckdb'}"
        assert process.wait(60) == 0 and "Traceback" not in process.stderr.read()
    assert list(tmp_path.iterdir()) == []


def test_ui_names_a_file_that_is_no_store_and_a_taken_port(client, story):
    assert "not an inherit-mas store" in command("ui", "--store", story.path.parent / "rows.csv")[1]
    assert "--port" in command("ui", "--store", story.path, "--port", client.base_url.port)[1]


def parts_of(report):
    found = re.findall(r'data-part="([\w-]+)">([^<]*)<', report)
    return {name: json.loads(gzip.decompress(base64.b64decode(packed))) for name, packed in found}


@pytest.mark.slow
def test_a_report_holds_the_chosen_runs_each_value_once_and_no_folder(story, store, tmp_path):
    chosen = [story[name] for name in ("unfinished", "twin", "search")]
    command("report", chosen[0][:6], *chosen, "--store", story.path, "--out", out := tmp_path / "report.html")
    parts = parts_of(text := out.read_text("utf-8"))
    assert {name for name in parts if not name.startswith("team-")} == {"index", "values", *chosen}
    assert {run["run_id"] for run in parts["index"]["runs"]["runs"]} == {*chosen}
    assert len(parts["index"]["run"]) == 3 and list(parts["index"]["compare"]["ready"]) == [
        ",".join(sorted(chosen[:2]))
    ]
    assert parts["index"]["run"][0]["ending"]["command"] == f"inherit-mas resume {chosen[0]} --store story.duckdb"
    assert len(set(parts["values"])) == len(parts["values"])
    assert "onerror" in json.dumps(parts) and "onerror" not in text
    assert str(story.path.parent) not in json.dumps(parts)


def test_a_report_is_not_written_over_the_store_or_for_an_unknown_run(story, store, tmp_path):
    assert "is the store" in command("report", "--store", story.path, "--out", story.path)[1]
    assert "no run starts with" in command("report", "zz", "--store", story.path, "--out", tmp_path / "r.html")[1]
    assert list(tmp_path.iterdir()) == []
