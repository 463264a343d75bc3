"""The viewer's page in a real browser: Playwright driving the `chromium` on PATH."""

import os
import shutil
import subprocess
import sys
import threading
import time
from importlib.resources import files
from pathlib import Path
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_store import Store
from tests.extensions.test_review import compound, reviewing, split
from tests.report.test_viewer import MARKUP, QUESTIONS, run_ids, serving, storied, story, story_command  # noqa: F401
from tests.scripted import MODEL, Scripted

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
expect = playwright.expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.slow

HOSTILE = QUESTIONS[0][0]


@pytest.fixture(scope="module")
def store(storied):  # noqa: F811
    return storied


@pytest.fixture(scope="module")
def browser(store):  # the runs come first: Playwright keeps an event loop going in this thread
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the browser tests need chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """It must end without a script error, a breach of its policy, or markup that took effect."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: "Policy" in message.text and problems.append(message.text))
    yield page
    assert page.evaluate("window.struck") is None and not problems
    page.close()


@pytest.fixture(scope="module")
def url(store):
    with serving(store) as viewer:
        yield viewer.url


def walk_from_runs_to_a_node(page, run_id):
    page.get_by_role("link", name=run_id).click()
    expect(page.locator(".tile", has_text="Cost")).to_contain_text("unknown")
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    first, second, third = (page.get_by_role("article", name=f"Round {n}") for n in range(3))
    expect(first.locator(".node .state")).to_have_text(["ran"] * 8)
    for name in ("planner: inherited", "verifier: edited", "critic2: dropped"):
        expect(second.get_by_role("link", name=name)).to_be_visible()
    for name in ("planner2: added", "integrator: rerun"):
        expect(third.get_by_role("link", name=name)).to_be_visible()
    expect(second.locator(".cause")).to_contain_text(f"Unproven. {MARKUP}")
    expect(second.locator(".diff ins")).to_have_text(["date and", "a second", "researcher3"])

    second.get_by_role("link", name="verifier: edited").click()
    node = page.get_by_role("complementary", name="verifier")
    expect(node).to_contain_text("ran live because its instruction differed")
    expect(node.locator(".call", has_text="Tool call")).to_contain_text(f"found in Paris. {MARKUP}")
    expect(node.locator(".call pre").last).to_contain_text(f"{MARKUP}\\u202e")

    second.get_by_role("link", name="planner: inherited").click()
    page.get_by_role("link", name="planner in round 0").click()
    expect(page.get_by_role("complementary")).to_contain_text("it is the first planner")
    expect(page.locator("main img, main script")).to_have_count(0)


def test_from_runs_to_a_task_to_a_node(page, url, store):
    page.goto(url)
    walk_from_runs_to_a_node(page, run_ids(store)[0])


def test_a_report_opens_from_disk_without_a_request(page, store, cli):
    cli("report", *run_ids(store), "--store", store, "--out", "report.html")
    requests, address = [], Path("report.html").resolve().as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    walk_from_runs_to_a_node(page, run_ids(store)[0])
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".point")).to_have_count(2)
    expect(page.locator(".interval")).to_have_count(2)
    expect(page.get_by_role("link", name="SQL")).to_have_count(0)
    assert requests == [address]

    cli("report", "--store", store, "--out", "one.html")
    page.goto(Path("one.html").resolve().as_uri())
    expect(page.locator("a.task")).to_have_count(len(QUESTIONS))


def test_tasks_sort_and_filter_and_stay_so_after_a_visit(page, url, store):
    page.goto(f"{url}#run={run_ids(store)[0]}")
    ids = page.locator("a.task .id")
    page.get_by_role("button", name="Spent").click()
    expect(ids).to_have_text(["plain", HOSTILE, "long"])
    page.get_by_role("button", name="Spent").click()
    page.get_by_role("searchbox").press_sequentially("WHICH completed")
    expect(ids).to_have_text(["long", "plain"])
    ids.first.click()
    expect(page.get_by_role("link", name="critic2: ran, failed")).to_be_visible()
    page.get_by_role("navigation", name="Trail").get_by_role("link").last.click()
    expect(ids).to_have_text(["long", "plain"])


def test_a_node_opens_and_closes_by_keyboard(page, url, store):
    page.goto(f"{url}#run={run_ids(store)[0]}&task=plain")
    page.locator(".node").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("complementary", name="researcher2")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("complementary")).to_have_count(0)
    expect(page.locator(".node").nth(1)).to_be_focused()


def test_a_query_runs_is_refused_or_downloads(page, url):
    page.goto(f"{url}#view=sql")
    page.get_by_role("button", name="What did each run save?").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Query", exact=True).fill("DROP VIEW runs")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".notice")).to_contain_text("read-only")
    page.get_by_label("Query", exact=True).fill("SELECT DISTINCT task FROM results WHERE position = 0")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("td")).to_contain_text(MARKUP)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text() == f"task\n{QUESTIONS[0][1]}\n"


def test_a_live_run_advances_and_the_reader_keeps_their_place(page, browser, server, tmp_path):
    go_on = threading.Event()
    server.script = lambda asked: (asked.kind == "edit" and go_on.wait(120), story(asked))[1]
    Store(path := tmp_path / "inherit.duckdb", create=True).close()
    with serving(path) as viewer:
        page.goto(viewer.url)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        run = subprocess.Popen([sys.executable, "-m", "inherit_mas", *story_command(tmp_path, server)])
        try:
            page.locator("tbody a").click(timeout=60_000)
            expect(page.locator(".title .badge")).to_have_text("running")
            page.get_by_role("searchbox").fill("polonium")

            other = browser.new_page(viewport={"width": 1280, "height": 400})
            other.goto(f"{viewer.url}#run={run_ids(path)[0]}&task=long")
            other.get_by_role("link", name="verifier: ran").click(timeout=120_000)
            other.get_by_text("system", exact=True).first.click()
            place = "[scrollY, document.querySelector('.inspector').scrollTop]"
            before = other.evaluate(place)
            expect(other.get_by_role("article")).to_have_count(1)
        finally:
            go_on.set()
            assert run.wait(120) == 0

        expect(page.locator(".title .badge")).to_have_text("completed")
        expect(page.locator(".tasks tbody .badge")).to_have_text(["completed"])
        expect(page.get_by_role("searchbox")).to_be_focused()
        expect(other.get_by_role("article")).to_have_count(3)
        expect(other.get_by_text("You are one agent in a team").first).to_be_visible()
        assert other.evaluate(place) == before != [0, 0]
        other.close()
    expect(page.get_by_text("The viewer does not answer")).to_be_visible()


@pytest.mark.parametrize("view", ["", "view=compare", "view=sql", "run={}", "run={}&task=long"])
def test_no_view_is_wider_than_a_phone(page, url, store, view):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{url}#{view.format(run_ids(store)[0])}")
    expect(page.locator("h1")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_in_any_graph_no_node_overlaps_another_or_an_edge(page):
    static = files("inherit_mas.report.viewer") / "static"
    page.add_script_tag(content="".join((static / f"{name}.js").read_text("utf-8") for name in ("parts", "layout")))
    size = {"along": 100, "across": 50, "gap": 40, "space": 10}
    lay_out = "given => { const laid = layOut(...given); return [[...laid.corners.values()], laid.routes] }"

    @given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)).filter(lambda e: e[0] < e[1]), max_size=20))
    def check(pairs):
        edges = [{"from": a, "to": b} for a, b in pairs]
        corners, routes = page.evaluate(lay_out, [list(range(10)), edges, size])
        for index, (x, y) in enumerate(corners):
            assert all(x != u or abs(y - v) >= size["across"] for u, v in corners[:index])
        for (source, reader), route in zip(pairs, routes, strict=True):
            assert (route[0][0], route[-1][0]) == (corners[source][0] + size["along"], corners[reader][0])
            for leave, enter in zip(route[::2], route[1::2], strict=True):
                assert enter[0] - leave[0] == size["gap"]
            for enter, leave in zip(route[1:-1:2], route[2::2], strict=True):
                assert enter[1] == leave[1]
                assert not any(x == enter[0] and y <= enter[1] <= y + size["across"] for x, y in corners)

    check()


@pytest.mark.skipif("INHERIT_MAS_LARGE_STORE" not in os.environ, reason="set INHERIT_MAS_LARGE_STORE to time it")
def test_a_large_run_opens_in_about_a_second(page, cli, capsys):
    """Prints the figures of docs/viewer.md."""
    path = Path(os.environ["INHERIT_MAS_LARGE_STORE"])

    def opening(address):
        page.goto("about:blank")
        started, cpu = time.perf_counter(), time.process_time()
        page.goto(address)
        page.wait_for_selector("a.task")
        run, cpu = time.perf_counter(), time.process_time() - cpu
        page.locator("a.task").first.dispatch_event("click")
        page.wait_for_selector(".node")
        return run - started, cpu, time.perf_counter() - run

    started = time.process_time()
    cli("report", "--store", path, "--out", report := Path("report.html").resolve())
    lines = [f"report: {report.stat().st_size / 1e6:.2f} MB in {time.process_time() - started:.1f} s of CPU"]
    with serving(path) as viewer:
        for name, address in [("report", report.as_uri()), ("ui", f"{viewer.url}#run={run_ids(path)[-1]}")]:
            run, cpu, task = map(median, zip(*(opening(address) for _ in range(5)), strict=True))
            lines.append(f"{name}: the run opens in {run:.2f} s ({cpu:.2f} s of Python CPU), a task in {task:.2f} s")
    with capsys.disabled():
        print("", *lines, sep="\n")
    assert run < 2


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviewed")
    with Scripted() as server:
        reviewing(server, ["Find the river and find its length and answer."], compound, split)
        flags = ["--model", MODEL, "--api-base", server.url, "--limit", "1", "--candidates", "2", "--review"]
        subprocess.run([sys.executable, "-m", "inherit_mas", "run", "example", *flags], cwd=folder, check=True)
    return folder / "inherit.duckdb"


def test_drafts_stand_before_the_workflow_that_ran(page, reviewed):
    with serving(reviewed) as viewer:
        page.goto(viewer.url)
        page.get_by_role("link", name=run_ids(reviewed)[0]).click()
        page.locator("a.task").click()
        first, ran = (page.get_by_role("article", name=f"Round {n}") for n in (-2, 0))
        expect(first.locator(".badge")).to_have_text(["draft"])
        expect(ran.locator(".cause")).to_contain_text("step 1, too complex")
        first.get_by_role("link", name="critic: draft").click()
        expect(page.get_by_role("complementary")).to_contain_text("Find the river and find")
