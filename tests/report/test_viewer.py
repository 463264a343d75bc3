"""The viewer's data, server and report. test_viewer_browser.py looks at the page itself."""

import base64
import gzip
import json
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import httpx
import pytest

from inherit_mas.cli import main
from inherit_mas.report.lineage import task_lineage
from inherit_mas.report.requests import stored_calls
from inherit_mas.report.viewer import views
from inherit_mas.report.viewer.server import Viewer
from inherit_mas.report.viewer.tasks import Values, task_pages
from inherit_mas.report.why import explain_node
from inherit_store import Store
from tests.scripted import MODEL, Say, Scripted, agent, verdict

MARKUP = "</script><img src=x onerror='window.struck=1'><b id=struck>bold</b>"
QUESTIONS = [
    ("hostile/1 & #2?", f"Where was polonium found? {MARKUP}"),
    ("plain", "Which river flows through Madrid?"),
    ("long", "Which is higher? " + "Kilimanjaro or Mont Blanc, and by how much? " * 40 + "W" * 300),
]
EIGHT = [
    agent("planner", "Split the question into the facts that it needs."),
    agent("researcher", "Find the first fact and quote its sentence.", ["search"], [1]),
    agent("researcher", "Find the second fact and quote its sentence.", ["search"], [1]),
    agent("researcher", f"Look for anything else. {MARKUP}", ["search"]),
    agent("critic", "Say what the reports leave open.", reads=[2, 3]),
    agent("verifier", "Check each quotation against its source.", ["search"], [1, 5]),
    agent("critic", "Argue against the likely answer.", reads=[4]),
    agent("integrator", "Answer from the reports.", reads=[2, 6, 7]),
]


def story(asked):
    """Eight nodes; then one is dropped and one rewritten; then one is added. Markup is everywhere."""
    if asked.kind == "synthesis":
        return {"agents": EIGHT} if "Madrid" not in asked.prompt else None
    if asked.kind == "edit" and "Madrid" not in asked.prompt:
        edit = "rewrite verifier" if "critic2" in asked.section("Just dropped") else "feed verifier"
        instruction = "Check each date and quotation against a second source."
        return {"reason": MARKUP, "edit": edit, "tool": "search", "role": "planner", "instruction": instruction}
    if asked.kind == "judge":
        nodes = asked.schema["properties"]["verdicts"]["properties"]
        useless = {"critic2": "useless"} if "critic2" in nodes else {}
        return verdict(asked, asked.random().randint(20, 95), **useless) | {"critique": f"Unproven. {MARKUP}"}
    if "Argue against" in asked.prompt and "higher" in asked.prompt:
        return Say("Cut off", finish="length")
    if asked.kind == "worker" and asked.schema and "polonium" in asked.section("Task"):
        return {"answer": "Paris", "supporting_facts": [{"title": "Polonium", "sentence": 0}]}
    if asked.kind == "worker" and (asked.results or not asked.may_call) and not asked.schema:
        return f"Report {asked.random().randrange(1000)}: {MARKUP}\u202e"
    return None


def story_command(folder, server):
    paragraphs = [["Polonium", [f"Polonium was found in Paris. {MARKUP}"]], ["Madrid", ["Its river."]]]
    gold = {"answer": "Paris", "supporting_facts": [["Polonium", 0]], "context": paragraphs}
    data = folder / "questions.json"
    data.write_text(json.dumps([{"_id": name, "question": text} | gold for name, text in QUESTIONS]))
    flags = ["--data", data, "--model", MODEL, "--api-base", server.url, "--store", folder / "inherit.duckdb"]
    return ["run", "hotpotqa", *map(str, flags), "--candidates", "3", "--stop-at", "never", "--no-restart"]


def run_story(folder, server, *arguments):
    with pytest.raises(SystemExit) as exit:
        main([*story_command(folder, server), *arguments])
    assert not exit.value.code


@pytest.fixture(scope="module")
def storied(tmp_path_factory):
    """A store with two runs, of which the second inherits from the first."""
    folder = tmp_path_factory.mktemp("storied")
    with Scripted(story) as server:
        run_story(folder, server)
        run_story(folder, server, "--candidates", "1")
    return folder / "inherit.duckdb"


@contextmanager
def serving(store):
    with Viewer(store) as viewer:
        threading.Thread(target=viewer.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield viewer
        finally:
            viewer.shutdown()


def run_ids(path):
    with Store(path) as store:
        return [run_id for (run_id,) in store.sql("SELECT run_id FROM runs ORDER BY started_at").rows]


@pytest.fixture(scope="module")
def client(storied):
    with serving(storied) as viewer, httpx.Client(base_url=viewer.url, trust_env=False) as client:
        yield client


def test_bulk_reading_says_what_why_and_show_say(storied):
    reasons = set()
    with Store(storied) as store:
        for run_id in run_ids(storied):
            values = Values()
            page = list(task_pages(store, run_id, values))[-1]
            known = list(map(json.loads, values.texts()))
            lineage = task_lineage(store, run_id, page["task_id"])["candidates"]
            for candidate, expected in zip(page["candidates"], lineage, strict=True):
                paid = [call for call in candidate["calls"] if not call["inherited"]]
                spent = sum(call["prompt_tokens"] + call["completion_tokens"] for call in paid)
                assert spent == expected["tokens"]["spent"]
                for node in candidate["nodes"][-3:]:
                    place = (store, candidate["candidate_id"], node["node_id"])
                    why = explain_node(*place)
                    reasons.add(why["reason"])
                    assert (node["summary"], node["differences"]) == (why["summary"], why["differences"])
                    calls = [call for call in candidate["calls"] if call["node_id"] == node["node_id"]]
                    assert [([known[n] for n in c["messages"]], known[c["reply"]]) for c in calls] == [
                        (call["messages"], call["reply"]) for call in stored_calls(*place)
                    ]
    assert reasons >= {"first", "changed", "inherited", "failed_before"}


def test_the_queries_of_a_run_do_not_grow_with_its_nodes(storied, monkeypatch):
    run_id, asked, sql = run_ids(storied)[0], [], Store.sql
    monkeypatch.setattr(Store, "sql", lambda *given, **named: asked.append(given) or sql(*given, **named))
    with Store(storied) as store:
        assert len(list(task_pages(store, run_id, Values()))) == len(QUESTIONS)
    assert len(asked) <= 5


def test_a_run_s_table_and_rounds_add_up(client, storied):
    page = client.get("run", params={"run": run_ids(storied)[0]}).json()
    for kind in ("spent", "inherited"):
        assert sum(task[kind] for task in page["tasks"]) == page["run"]["tokens"][kind] > 0
    scores = [task["scores"] for task in page["tasks"]]
    assert [row["score"] for row in page["rounds"]] == pytest.approx(list(map(fmean, zip(*scores, strict=True))))
    assert page["rounds"][-1]["best"] == pytest.approx(fmean(map(max, scores)))
    assert page["run"]["spent_usd"] is None


def test_a_task_that_stopped_early_keeps_its_best_score(cli, server):
    def script(asked):
        if asked.kind == "judge":
            return verdict(asked, 90 if "polonium" in asked.section("Task") else 10)

    server.script = script
    run = cli.run("--limit", 2, "--stop-at", 90, "--no-checks")
    with Store() as store:
        rounds = views.run(store, run["run_id"])["rounds"]
    assert [(row["tasks"], row["score"], row["best"]) for row in rounds] == [(2, 50, 50), (1, 10, 50)]


def test_runs_on_the_same_tasks_are_compared_at_their_cold_cost(client):
    (group,) = client.get("compare").json()["groups"]
    first, heir = (arm["tokens"] for arm in group["arms"])
    assert 0 < heir["low"] < heir["mean"] < heir["high"] and heir["mean"] < first["mean"]


def test_every_starter_query_runs(client):
    starters = client.get("starters").json()["starters"]
    assert len(starters) > 5
    for starter in starters:
        assert client.post("sql", content=starter["query"]).json()["columns"], starter["title"]


def test_results_keep_large_integers_and_csv_holds_no_formula(client):
    query = "SELECT 9007199254740993 AS n, '=cmd()' AS t, NULL AS z, 'nan'::DOUBLE AS x FROM range(600)"
    result = client.post("sql", content=query).json()
    assert result["rows"][0] == ["9007199254740993", "=cmd()", None, "NaN"]
    assert (len(result["rows"]), result["total"]) == (views.SHOWN_ROWS, 600)
    lines = client.post("csv", content=query).text.splitlines()
    assert (len(lines), lines[1]) == (601, "9007199254740993,'=cmd(),,NaN")


@pytest.mark.parametrize("name", ["sql", "csv"])
@pytest.mark.parametrize(
    "query", ["DELETE FROM _private.run", "SELECT 1; SELECT 2", "FROM read_text('questions.json')", ""]
)
def test_the_sql_box_has_the_guards_of_sql(client, name, query):
    reply = client.post(name, content=query)
    assert reply.status_code == 400 and re.search("read-only|not allowed", reply.text)


def test_a_runaway_query_is_interrupted(client, monkeypatch):
    monkeypatch.setattr("inherit_mas.report.viewer.server.QUERY_SECONDS", 0.05)
    assert "interrupted" in client.post("sql", content="SELECT sum(hash(range)) FROM range(1e12::BIGINT)").text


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
    assert client.get("runs").status_code == 200
    assert client.get("runs", headers=headers).status_code == 403
    assert client.post("sql", content="SELECT 1", headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["/", "/runs", "//runs", "/wrong/runs", "/é/"])
def test_nothing_is_served_without_the_token(client, path):
    assert client.base_url.host == "127.0.0.1"
    reply = client.get(client.base_url.copy_with(path=path))
    assert (reply.status_code, "printed" in reply.text) == (403, True)


def test_the_address_given_to_a_browser_works_once(storied):
    with serving(storied) as viewer, httpx.Client(trust_env=False) as client:
        address = viewer.single_use_url()
        assert viewer.token not in address
        assert client.get(address, follow_redirects=True).url == viewer.url
        assert client.get(address).status_code == 403


def test_what_is_not_there_is_named(client, storied):
    assert "no run nope" in client.get("run", params={"run": "nope"}).text
    assert "no task nope" in client.get("task", params={"run": run_ids(storied)[0], "task": "nope"}).text
    assert client.get("static/app.js").status_code == 404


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


def test_ui_prints_its_address_and_stops_cleanly(storied):
    command = [sys.executable, "-m", "inherit_mas", "ui", "--no-open", "--store", storied]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            page = httpx.get(process.stdout.readline().strip(), trust_env=False)
        finally:
            process.send_signal(signal.SIGINT)
        assert "default-src 'none'" in page.text and "unsafe" not in page.text
        assert process.wait(10) == 0 and "Traceback" not in process.stderr.read()


def test_ui_names_a_missing_store_and_a_taken_port(cli, client, storied):
    assert "there is no store" in cli("ui", status=2).err
    assert "--port" in cli("ui", "--store", storied, "--port", client.base_url.port, status=2).err


def parts_of(report):
    found = re.findall(r'data-part="(\w+)">([^<]*)<', Path(report).read_text("utf-8"))
    return {name: json.loads(gzip.decompress(base64.b64decode(packed))) for name, packed in found}


def test_a_report_holds_the_chosen_runs_and_each_value_once(cli, storied):
    first, second = run_ids(storied)
    cli("report", "--store", storied, "--out", "latest.html")
    latest = parts_of("latest.html")
    assert latest.keys() == {"index", "values", second}
    assert [run["run_id"] for run in latest["index"]["runs"]["runs"]] == [second]

    cli("report", first[:6], second, first, "--store", storied, "--out", "both.html")
    both = parts_of("both.html")
    assert len(both["index"]["run"]) == 2 and len(both["index"]["compare"]["groups"]) == 1
    assert len(set(both["values"])) == len(both["values"])
    assert "onerror" in json.dumps(both) and "onerror" not in Path("both.html").read_text("utf-8")
    assert str(storied.parent) not in json.dumps(both)


def test_a_report_is_not_written_over_the_store_or_for_an_unknown_run(cli, storied):
    assert "is the store" in cli("report", "--store", storied, "--out", storied, status=2).err
    assert "no run starts with" in cli("report", "zz", "--store", storied, "--out", "r.html", status=2).err
    assert len(run_ids(storied)) == 2 and not Path("r.html").exists()
