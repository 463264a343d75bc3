"""What explains a verdict: one figure for one thing wherever it is shown, and advice that helps."""

import json
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import pytest

from inherit_mas import Team, evolve_many
from inherit_mas.report.lineage import why_returned
from inherit_mas.report.optimization import optimization, teams_of
from inherit_mas.report.viewer import runs, search, tasks
from inherit_mas.report.viewer.scope import Scope
from inherit_mas.testing import Fail, Say, ScriptedModel
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.tables import Run
from inherit_store.tables import Team as TeamRow
from tests.optimizer.conftest import write
from tests.optimizer.tickets import tickets
from tests.report.sequel import confusing
from tests.report.story import command

pytestmark = pytest.mark.slow

BOOKS = """SELECT coalesce(sum(prompt_tokens + completion_tokens) FILTER (NOT inherited), 0) AS spent,
                  coalesce(sum(prompt_tokens + completion_tokens) FILTER (inherited), 0) AS inherited
           FROM calls WHERE run_id = ?"""
STARTS = {"run": ["run", "tasks", "--method", "react"], "search": ["optimize", "tasks", "--rounds", 0]}


@pytest.fixture
def model(copied_stores, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("rows.csv", tickets(12))
    with ScriptedModel(confusing) as model, Store(create=True) as model.store:
        flags = ["--data", "rows.csv", "--model", model.name, "--concurrency", 1, "--retries", 0]
        model.start = lambda kind, *more: command(*STARTS[kind], *flags, "--option", "max_tokens=50", *more)
        yield model


def after(model, calls, then):
    """The model answers so many calls as usual, and the rest with `then`."""
    model.script = lambda asked: confusing(asked) if len(model.requests) <= calls else then(asked)


def latest(store):
    return runs.run(Scope(store), runs.runs(Scope(store))["runs"][0]["run_id"])


def assert_one_figure(store, status):
    page, [listed] = latest(store), json.loads(command("runs", "--json")[1])
    run_id, shown = listed["run_id"], json.loads(command("show", "--json")[1])
    [books], audit = store.sql(BOOKS, [run_id]), json.loads(command("audit", "--json")[1])
    assert page["run"]["status"] == listed["status"] == status
    assert page["run"]["tokens"] == listed["tokens"] == books and books["spent"] > 0
    assert page["audit"]["total"] == audit["total"] and audit["total"]["spent_tokens"] == books["spent"]
    assert page["run"]["metrics"] == listed["metrics"]
    assert json.loads(json.dumps(page["ending"])) == shown["ending"]
    if found := page["search"]:
        for name in ("verdict", "first", "best", "gain", "confusions", "stages"):
            assert found[name] == shown[name] == optimization(store, run_id)[name]
        spent = [part["spent"] for part in (*found["teams"], found["cut_short"], found["embedding"]) if part]
        assert sum(spent) == books["spent"]
        if status == "completed":
            [(mean,)] = store.sql("SELECT avg(metric) FROM evaluations WHERE split = 'test'").rows
            assert found["best"]["test"] == listed["metrics"]["em"] == fmean(t["metric"] for t in page["tasks"]) == mean
        else:
            assert "Nothing beat" not in found["verdict"] and not page["tasks"] and not listed["metrics"]
    else:
        [(mean,)] = store.sql("SELECT avg((metrics ->> 'em')::DOUBLE) FROM results").rows
        assert [listed["metrics"]["em"], page["rounds"][0]["metric"]] == pytest.approx([mean, mean])
        assert sum(task["spent"] for task in page["tasks"]) == books["spent"]
        assert page["judge"] == audit["judge"]
    return page


@pytest.mark.parametrize("kind", STARTS)
def test_a_running_and_a_finished_run_have_one_figure_for_one_thing(model, kind):
    reached, go_on = threading.Event(), threading.Event()
    after(model, 3, lambda asked: (reached.set(), go_on.wait(120), confusing(asked))[-1])

    def watch():
        try:
            assert reached.wait(120)
            threading.Event().wait(1)  # for the rows that are on their way to the store
            assert_one_figure(model.store, "running")
        finally:
            go_on.set()

    with ThreadPoolExecutor() as pool:  # a command handles signals, so it needs the main thread
        watched = pool.submit(watch)
        assert model.start(kind)[0] == 0
        watched.result()
    assert_one_figure(model.store, "completed")


@pytest.mark.parametrize("kind", STARTS)
@pytest.mark.parametrize("trouble", ["budget", "quota", "key", "kill"])
def test_a_run_that_ended_early_has_one_figure_and_the_advised_command_completes_it(model, kind, trouble):
    failure = Fail(401, "bad key") if trouble == "key" else Fail(429, "no credit", code="insufficient_quota")
    if trouble != "budget":
        after(model, 3, lambda _: failure)
    assert model.start(kind, *["--budget-tokens", 800 if kind == "run" else 500] * (trouble == "budget"))[0]
    if trouble == "kill":
        [row] = Records(model.store).get(Run, [latest(model.store)["run"]["run_id"]]).values()
        Records(model.store).put(Run.model_validate(row, update={"status": "running"}))
    status = {"key": "failed", "kill": "killed"}.get(trouble, "stopped")
    advised = assert_one_figure(model.store, status)["ending"]["command"]
    model.script = confusing
    assert command(*shlex.split(advised)[1:])[0] == 0
    assert latest(model.store)["run"]["status"] == "completed"


def test_where_resuming_cannot_help_it_is_not_advised_and_what_is_advised_helps(model):
    def cut_off(asked):
        return (
            Say("Cut", finish="length") if asked.body["max_tokens"] == 50 and "puzz" in asked.task else confusing(asked)
        )

    model.script = cut_off
    assert model.start("run")[0] == 1
    ending = assert_one_figure(model.store, "failed")["ending"]
    assert ending["command"] is None and "max_tokens" in ending["advice"]
    assert command("resume")[0] == 1
    assert model.start("run", "--option", "max_tokens=99")[0] == 0

    for flags, word in ((["--offline", "--seed", 1], "--offline"), (["--shard", "1/2"], "merge")):
        model.script = confusing
        model.start("run", *flags)
        ending = latest(model.store)["ending"]
        assert ending["command"] is None and word in ending["advice"]


def test_tasks_that_fail_count_in_the_metric_of_every_round(model):
    model.script = lambda a: (
        None if a.kind != "worker" else Say("", finish="length") if "bad" in a.task else {"answer": "a"}
    )
    rows = [
        {"task": f"{kind} {n}", "answer": "b" if n == 5 else "a"} for n, kind in enumerate(["ok"] * 6 + ["bad"] * 2)
    ]
    batch = evolve_many(rows, model=model.name, candidates=2, store=model.store, progress=False)
    assert [row["metric"] for row in latest(model.store)["rounds"]] == [5 / 8] * 2
    assert latest(model.store)["run"]["metrics"] == batch.metrics


def test_a_store_that_the_environment_names_is_in_the_advised_command(model, monkeypatch):
    monkeypatch.setenv("INHERIT_MAS_STORE", "other.duckdb")
    model.start("run", "--budget-tokens", 0)
    advised = json.loads(command("show", "--json")[1])["ending"]["command"]
    assert advised.endswith(" --store other.duckdb")


@pytest.fixture
def scope(sequel):
    with Store(sequel.path) as store:
        yield Scope(store)


def test_show_and_why_name_the_task_that_was_recalled_the_node_at_fault_and_a_tie(sequel, scope):
    [task], source = sequel.shown("recalling")["tasks"], sequel["recalled"]
    first, flag = task["candidates"][0], ("--store", sequel.path)
    assert task["recalled_from"] == {"run_id": source, "task_id": "0", "candidate_id": first["parent_id"]}
    assert f"inherit-mas show {source} 0" in command("show", sequel["recalling"], *flag)[1]
    assert source in command("why", first["candidate_id"], first["nodes"][0]["node_id"], *flag)[1]
    printed = " ".join(command("show", sequel["tied"], *flag)[1].split())
    assert "at fault" in printed and tasks.task(scope, sequel["tied"], "0")["why_returned"] in printed
    unexplained = [row | {"reason": None} for row in sequel.shown("tied")["tasks"][0]["candidates"]]
    assert "40, as it did round 1" in why_returned(unexplained)


def test_a_recalled_task_outlives_the_one_that_it_came_from(sequel, tmp_path):
    command("export", "store", "--store", sequel.path, "--out", copy := tmp_path / "copy.duckdb")
    assert command("gc", sequel["recalled"], "--store", copy)[0] == 0
    assert command("show", sequel["recalling"], "--store", copy)[0] == 0
    with Store(copy) as store:
        assert tasks.task(Scope(store), sequel["recalling"], "0")["recalled_from"] is None


def test_the_chosen_threshold_has_the_coverage_and_precision_of_the_team_s_own_rows(sequel):
    found = sequel.shown("abstaining")
    [own] = sequel.sql(
        """SELECT avg((NOT abstained)::INT) AS coverage, avg(metric) FILTER (NOT abstained) AS precision
           FROM evaluations WHERE team_id = ? AND split = 'val'""",
        found["best"]["team_id"],
    )
    assert {name: found["curve"]["chosen"][name] for name in own} == pytest.approx(own)
    assert (
        found["curve"]["points"][-1]["coverage"] == 1 and found["curve"]["points"][-1]["precision"] < own["precision"]
    )


def test_every_validated_team_has_a_file_and_embeddings_are_only_summed(sequel, scope, tmp_path):
    run_id = sequel["cascade"]
    found, [books] = runs.run(scope, run_id)["search"], scope.rows(BOOKS, run_id)
    assert sum(part["spent"] for part in (*found["teams"], found["embedding"])) == books["spent"]
    assert [team["team_id"] for team in found["teams"]] == list(scope.teams(run_id))
    for team in found["teams"]:
        page = search.team(scope, run_id, team["team_id"])
        assert all(call["role"] == "meta" for call in page["calls"])
        assert (team["download"] == "team") == (team["status"] == "validated")
        if team["download"] == "team":
            Path(path := tmp_path / "team.json").write_text(
                text := search.team_file(scope, run_id, team["team_id"])["text"]
            )
            assert bool(json.loads(text).get("examples")) == team["holds_rows"]
            with ScriptedModel(name=scope.settings(run_id)["model"]), Team.load(path, store=":memory:") as loaded:
                assert loaded.workflow.model_dump(mode="json") == page["workflow"]
    list(tasks.task_pages(scope, run_id))
    assert not any('"vector"' in text for text in scope.values.texts())


def test_a_team_without_a_parent_is_held_against_the_best_before_it(story, tmp_path):
    command("export", "store", "--store", story.path, "--out", copy := tmp_path / "copy.duckdb")
    with Store(copy) as store:
        _, best, last = teams_of(store, story["search"])
        [row] = Records(store).get(TeamRow, [last["team_id"]]).values()
        Records(store).put(TeamRow.model_validate(row, update={"parent_id": None, "origin": "synthesis"}))
        page = search.team(Scope(store), story["search"], last["team_id"])
    assert (page["parent"], page["rival"]["team_id"], page["won"], page["lost"]) == (None, best["team_id"], 0, 1)
