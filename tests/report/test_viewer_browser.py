"""The viewer's page in a real browser: Playwright driving the `chromium` on PATH."""

import csv
import json
import re
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from itertools import combinations
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inherit_mas import evolve
from inherit_mas.core.text import as_text
from inherit_mas.report.viewer.page import report
from inherit_mas.testing import ScriptedModel
from inherit_store import Store
from tests.report.story import HEBREW, HOSTILE, LONG_INSTRUCTION, LONG_NAMES, MARKUP, command, serving

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
expect = playwright.expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.slow

WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def browser(story, sequel):  # the runs come first: Playwright keeps an event loop going in this thread
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the browser tests need chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since a new one costs more than most of them. It lists its own problems."""
    tab = browser.new_page(viewport=WIDE)
    tab.problems = []
    tab.on("pageerror", lambda error: tab.problems.append(error.message))
    tab.on("console", lambda message: "Policy" in message.text and tab.problems.append(message.text))
    return tab


@pytest.fixture
def page(tab):
    """It must end without a script error, a breach of its policy, or markup that took effect."""
    tab.problems.clear()
    tab.set_viewport_size(WIDE)
    yield tab
    assert tab.evaluate("window.struck") is None and not tab.problems


@pytest.fixture(scope="module")
def url(story):
    with Store(story.path), serving(story.path, f" --store {story.path}") as viewer:
        yield viewer.url


@pytest.fixture(scope="module")
def reported(story, tmp_path_factory):
    """The address of a report. It lacks the run that paid for the rescuer's first call."""
    path = tmp_path_factory.mktemp("report") / "report.html"
    with Store(story.path) as store:
        path.write_text(report(store, [story[name] for name in ("evolved", "priced", "rescuer", "search")]), "utf-8")
    return path.as_uri()


@pytest.fixture(params=["url", "reported"])
def either(request):
    """`ui`, and then a report."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def visit(page, url, story):
    """Go to a view, by the name of its run, and wait until it is drawn."""

    def go(name=None, at=url, **place):
        page.goto(f"{at}#{urlencode(({'run': story[name]} if name else {}) | place)}")
        view = "task" if "task" in place else "run" if name else {"sql": "starters"}.get(place.get("view"))
        key = [view or place.get("view", "runs"), name and story[name], place.get("task")]
        expect(page.locator("main")).to_have_attribute("data-key", as_text(key))

    return go


def click(locator):
    """Without the frames that a real click waits for, which are dear."""
    locator.dispatch_event("click")


def cells(page, title):
    return page.locator(f'.tasks td[data-label="{title}"]')


def overlap(one, other):
    sides = (("x", "width"), ("y", "height"))
    return all(one[at] < other[at] + other[size] and other[at] < one[at] + one[size] for at, size in sides)


def test_an_empty_folder_says_how_to_start_and_then_follows_the_first_run(page, tmp_path):
    go_on, path = threading.Event(), tmp_path / "inherit.duckdb"
    model = ScriptedModel(lambda asked: (asked.kind == "edit" and go_on.wait(120), None)[1])
    with serving(path) as viewer, model, ThreadPoolExecutor() as pool:
        page.goto(viewer.url)
        expect(page.locator(".command").first).to_have_text("inherit-mas run example")
        run = pool.submit(evolve, "Why?", model=model.name, store=path, candidates=2, stop_at=None, free_edits=False)
        try:
            expect(page.locator(".title .badge")).to_have_text("running")
            click(page.locator("a.task"))
            click(page.locator(".node").first)
            click(page.get_by_text("system", exact=True))
            expect(page.locator("article:has(.graph)")).to_have_count(1)
        finally:
            go_on.set()
            run.result()
        expect(page.locator(".title .badge")).to_have_text("completed")
        expect(page.locator("article")).to_have_count(2)
        expect(page.get_by_text("You are one agent in a team").first).to_be_visible()
    expect(page.get_by_text("The viewer does not answer")).to_be_visible()


@pytest.mark.parametrize(
    ("name", "what", "flags"),
    [
        ("over_budget", "The run stopped: 1 of the 50,001 budgeted tokens remain", r" --budget-tokens \d+"),
        ("killed", "The run was killed", ""),
        ("evolved", "1 task: there is no output", None),
    ],
)
def test_a_run_that_did_not_complete_says_why_and_how_to_go_on(page, visit, story, name, what, flags):
    visit(name)
    expect(page.locator(".ending")).to_contain_text(what)
    commands = [] if flags is None else [re.compile(f"^inherit-mas resume {story[name]}{flags} --store")]
    expect(page.locator(".ending .command")).to_have_text(commands)


def test_wrong_answers_are_found_beside_their_gold(page, visit, either):
    visit("evolved", either)
    expect(page.locator(".tasks th", has_text=re.compile("Metric: em|Judge's score"))).to_have_count(2)
    click(page.get_by_role("button", name="Wrong or failed"))
    expect(page.locator(".tasks .badge")).to_have_text(["wrong", "failed"])
    expect(page.locator(".tasks .badge.completed")).to_have_count(0)
    click(page.get_by_role("button", name="Wrong 1"))
    expect(cells(page, "Output").or_(cells(page, "Gold"))).to_have_text(["The Tagus", "Paris"])
    click(page.locator("a.task"))
    expect(page.locator(".answer")).to_contain_text(re.compile("The Tagus.*Gold answerParis.*Metrics.*The judge"))
    click(page.locator(".trail a").last)
    expect(page.locator("a.task .id")).to_have_text(["plain"])


def test_every_metric_and_the_cost_are_shown_and_sort(page, visit, story):
    results = story.sql("SELECT task_id, metrics FROM results WHERE run_id = ?", story["priced"])
    costs = story.sql("SELECT task_id, sum(cost_usd) AS usd FROM calls WHERE run_id = ? GROUP BY 1", story["priced"])
    costs.sort(key=lambda row: -row["usd"])
    visit("priced")
    for _ in range(2):
        click(page.get_by_role("button", name="Cost"))
    expect(page.locator("a.task .id")).to_have_text([row["task_id"] for row in costs])
    expect(cells(page, "Cost")).to_have_text([f"${row['usd']:.4f}" for row in costs])
    click(page.get_by_role("button", name="joint_recall"))
    expect(page.locator("th[aria-sort]")).to_have_text("joint_recall")
    page.get_by_role("searchbox").fill("WHICH river")
    click(page.locator("a.task"))
    expect(page.locator(".measures dt")).to_have_text(list(results[0]["metrics"]))
    assert len(results[0]["metrics"]) == 12


def test_chosen_runs_are_compared_under_labels_of_what_differs(page, visit, story):
    visit(view="compare")
    click(page.locator(".set", has_text="hotpotqa").get_by_role("button"))
    expect(page.locator(".comparison h2")).to_have_text("hotpotqa · 3 tasks")
    click(page.get_by_role("checkbox", name=story["evolved"]))
    expect(page.locator(".arm .chip")).to_have_text(["seed 1", "seed 2"])
    assert not overlap(*(circle.bounding_box() for circle in page.locator(".point circle").all()))
    click(page.get_by_role("checkbox", name=story["unfinished"]))
    expect(page.locator(".comparison h2")).to_have_text("hotpotqa · 2 tasks")
    status, printed = command(*shlex.split(page.locator(".comparison .command").inner_text())[1:], "--json")
    assert (status, len(json.loads(printed)["arms"])) == (0, 3)


def test_the_two_savings_are_apart_and_a_share_keeps_its_half_percent(page, visit, story):
    def tile(name):
        return page.locator(".tile", has_text=name).locator("dd")

    sums = """SELECT sum(if(source_run_id = run_id, prompt_tokens + completion_tokens, 0)) AS within,
                     sum(prompt_tokens + completion_tokens) AS total FROM calls WHERE run_id = ?"""
    [calls] = story.sql(sums, story["evolved"])
    visit("evolved")
    share = f"{round(100 * calls['within'] / calls['total'], 1):g}% of all tokens"
    expect(tile("Inherited in this run")).to_have_text([f"{calls['within']:,}", share])
    visit("rescuer")
    expect(tile("From earlier runs")).to_have_text(["50,000", "99.5% of all tokens"])
    expect(tile("Inherited in this run")).to_have_text(["0", "0% of all tokens"])


@pytest.mark.parametrize("name", ["over_budget", "tacomas"])
def test_every_call_of_a_task_is_counted_and_can_be_reached(page, visit, story, name):
    tokens = "sum(if(inherited, 0, prompt_tokens + completion_tokens))"
    [calls] = story.sql(f"SELECT count(*) AS count, {tokens} AS spent FROM calls WHERE run_id = ?", story[name])
    visit(name, task="one")
    expect(page.locator(".under dd").first).to_have_text(f"{calls['spent']:,}")
    reached = 0
    for opener in page.locator(".node, .opener").all():
        click(opener)
        expect(opener).to_have_attribute("aria-current", "true")
        reached += page.locator(".call").count()
    assert reached == calls["count"]


def test_an_inherited_call_leads_to_the_one_that_paid_or_says_why_not(page, visit, reported, story):
    inspector = page.locator(".inspector")
    visit("rescuer", task="one")
    click(page.get_by_role("link", name="Meta-model's call"))
    click(inspector.get_by_role("link", name=f"of run {story['over_budget']}"))
    expect(inspector).to_contain_text("tokens spent50,000")
    expect(page.locator(".explanation")).to_contain_text("The run ended before these calls led to a candidate")

    visit("killed", task="שאלה-1")
    click(page.locator(".node").last)
    expect(inspector).to_contain_text("That run was removed by gc")
    visit("rescuer", reported, task="one")
    click(page.get_by_role("link", name="Meta-model's call"))
    expect(inspector).to_contain_text(re.compile("which paid 50,000 tokens .* That run is not in this report"))
    expect(inspector.get_by_role("link")).to_have_text(["Close"])


def test_a_node_that_ran_again_shows_both_sides_whole(page, visit):
    visit("hebrew", task="שאלה-1")
    click(page.locator(".node").last)
    sides = [LONG_INSTRUCTION.replace("{}", ending) for ending in ("stop", "conclude")]
    expect(page.locator(".inspector .diff .text")).to_have_text(sides)
    expect(page.locator(".inspector ins")).to_have_text(["conclude."] * 14)


def test_a_failed_edit_a_restart_and_a_draft_are_explained(page, visit):
    def explanation(number):
        return page.locator(f'[aria-label="Round {number}"] .explanation')

    visit("stalled", task="one")
    expect(explanation(1)).to_contain_text("asked for an edit and gave no valid one")
    expect(explanation(4)).to_contain_text("started again with a new workflow")
    visit("reviewed", task="one")
    expect(explanation(-1)).to_contain_text("This draft never ran")
    expect(page.locator('[aria-label="Round 0"] .cause')).to_contain_text("step 1, too complex")
    click(page.get_by_role("link", name="critic: draft"))
    expect(page.locator(".inspector")).to_contain_text("Find the river and answer.")


def test_a_plan_is_whole_and_numbered_with_errors_first_and_its_bad_calls(page, visit):
    visit("plan", task="calendar#0000")
    expect(page.locator(".answer .finding").first).to_contain_text("error action 6 is refused")
    plan = page.locator(".answer ol.plan").first
    expect(plan.locator("> li")).to_have_count(6)
    assert plan.evaluate("list => getComputedStyle(list).listStyleType") == "decimal"
    is_cut = "box => box.scrollHeight > box.clientHeight + 1 && getComputedStyle(box).overflowY !== 'visible'"
    assert page.locator(".answer, .answer *").evaluate_all(f"boxes => boxes.filter({is_cut}).length") == 0
    bad = page.locator(".labelled", has_text="Bad tool calls").locator(".finding")
    expect(bad).to_contain_text(["you have no tool", "the JSON is broken", "soon"])
    click(bad.first.get_by_role("link"))
    expect(page.locator(".call .badge")).to_have_text(["ran", "refused", "refused", "failed", "ran", "ran"])
    expect(page.locator(".inspector th")).to_contain_text(["event_id", "event_name"])
    expect(page.locator(".change").first).to_contain_text(re.compile("gains email_id.*person0@example.com"))


def test_typed_sql_outlives_a_reload_and_a_starter(page, visit):
    visit(view="sql")
    box = page.get_by_label("Query", exact=True)
    box.fill("SELECT 42 AS mine")
    page.reload()
    expect(box).to_have_value("SELECT 42 AS mine")
    click(page.get_by_role("button", name="Where is the judge sure but wrong?"))
    expect(page.locator("th")).to_contain_text(["judge_score", "main_metric"])
    box.fill("SELECT 43 AS another")
    click(page.get_by_role("button", name="SELECT 42 AS mine"))
    expect(page.locator("td")).to_have_text(["42"])
    expect(page.locator(".own")).to_have_count(2)
    for query in ("SELECT 1", "SELECT 2", "SELECT 3"):
        box.fill(query)
    box.press_sequentially(" AS typed")
    expect(page.locator(".own")).to_contain_text(["SELECT 3 AS typed", "SELECT 2", "SELECT 1"])
    expect(page.locator(".own")).to_have_count(5)


def test_the_csv_is_the_table_figures_are_exact_and_advice_is_for_the_page(page, visit):
    visit(view="sql")
    box = page.get_by_label("Query", exact=True)
    box.fill("SELECT random() AS draw, task, 0.1::DOUBLE + 0.2 AS usd FROM results WHERE task_id LIKE 'host%' LIMIT 1")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    _, (draw, task, usd) = csv.reader(download.value.path().read_text().splitlines())
    expect(page.locator("td")).to_have_text([draw, task, usd])
    assert usd == str(0.1 + 0.2) and MARKUP in task
    box.fill("FROM range(100001)")
    box.press("Control+Enter")
    expect(page.locator("main .notice")).to_have_text(re.compile("add a LIMIT, or sum the rows up with GROUP BY$"))


def test_right_to_left_text_keeps_its_order_and_long_names_their_boxes(page, visit):
    def sides(locator):
        """Where its first and its last character stand."""
        return locator.evaluate("""({firstChild: text}) => [0, text.length - 1].map((at) => {
            const range = new Range();
            range.setStart(text, at), range.setEnd(text, at + 1);
            return range.getBoundingClientRect().x;
        })""")

    visit("hebrew", task="שאלה-1")
    expect(page.locator("h1")).to_have_text(HEBREW)
    for text in (page.locator("h1"), page.locator(".answer .text").first):
        first, last = sides(text)
        assert last < first
    for node, name in zip(page.locator(".node").all(), LONG_NAMES, strict=False):
        assert "".join(node.locator(".name").all_text_contents()) == name
        box = node.locator(".box").bounding_box()
        lines = [line.bounding_box() for line in node.locator(".name, .state").all()]
        assert all(line["x"] + line["width"] < box["x"] + box["width"] for line in lines)
        assert not any(overlap(line, lines[-1]) for line in lines[:-1])


def test_no_view_is_wider_than_a_phone(page, visit):
    def width():
        return page.evaluate("document.documentElement.scrollWidth")

    page.set_viewport_size(PHONE)
    tasks = [("evolved", "long"), ("plan", "calendar#0000"), ("hebrew", "שאלה-1")]
    places = [{}, {"view": "compare"}, {"view": "sql"}, {"name": "evolved"}]
    for place in [*places, *({"name": name, "task": task} for name, task in tasks), {"name": "search"}]:
        visit(**place)
        assert width() == PHONE["width"], place
        assert page.locator(".graph").evaluate_all("all => all.every((g) => g.scrollWidth <= g.clientWidth)"), place
    expect(page.locator(".teams .narrow").first).to_be_visible()
    expect(page.locator(".teams .narrow").first).to_contain_text(re.compile(r"tokens a task · \$"))
    click(page.locator(".edit a").last)
    expect(page.locator("h1")).to_contain_text("Team 2")
    assert width() == PHONE["width"]


def test_a_search_leads_from_its_teams_to_a_lost_row_and_gives_the_team_file(page, visit, either, story):
    visit("search", either)
    expect(page.locator(".teams .edit a")).to_contain_text(
        ["the first team", "6 nearest examples", "without reasoning"]
    )
    expect(page.locator(".teams .badge")).to_have_text(["validated", "best", "frontier"])
    expect(page.locator(".teams tbody tr")).to_contain_text(["0.200", "+4 \u22120", "+0 \u22121"])
    quality, progress = page.locator(".plot").all()
    expect(progress.locator(".point text")).to_have_text(["0", "1"])
    boxes = [circle.bounding_box() for circle in quality.locator(".point circle").all()]
    assert len(boxes) == 3 and not any(overlap(*pair) for pair in combinations(boxes, 2))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the team file").click()
    assert download.value.path().read_bytes() == (story.path.parent / "team.json").read_bytes()

    click(quality.get_by_role("link", name="Team 2"))
    expect(page.locator(".diff .line")).to_contain_text(["reasoningon", "reasoningoff"])
    click(page.get_by_role("button", name="Lost"))
    expect(page.locator("a.task")).to_have_count(1)
    click(page.locator("a.task"))
    expect(page.locator(".candidate .score b")).to_have_text(["1.000", "0.000"])
    click(page.locator(".node").last)
    expect(page.locator(".inspector")).to_contain_text(re.compile("differed from planner in round 1.*Model call", re.S))
    expect(page.locator(".inspector .same").first).to_contain_text("# Examples")


def test_from_runs_to_a_task_to_a_node(page, visit, either, story):
    visit(at=either)
    click(page.get_by_role("link", name=story["evolved"]))
    click(page.get_by_role("link", name=HOSTILE))
    expect(page.locator("h1")).to_contain_text(MARKUP)
    first, second, third = (page.locator(f'[aria-label="Round {n}"]') for n in range(3))
    expect(first.locator(".node .state")).to_have_text(["ran"] * 8)
    expect(second.locator(".node .state")).to_contain_text(["inherited", "edited", "dropped"])
    expect(third.locator(".node .state")).to_contain_text(["added", "rerun"])
    expect(second.locator(".cause")).to_contain_text(f"Unproven. {MARKUP}")
    expect(second.locator(".diff ins")).to_have_text(["date and", "a second", "researcher3"])

    second.get_by_role("link", name="verifier: edited").click()
    node = page.locator(".inspector")
    expect(node).to_contain_text("ran live because its instruction differed")
    expect(node.locator(".call", has_text="Tool call").first).to_contain_text(f"found in Paris. {MARKUP}")
    expect(node.locator(".call pre").last).to_contain_text(f"{MARKUP}\\u202e")
    click(second.get_by_role("link", name="planner: inherited"))
    expect(node.locator("h2")).to_have_text("planner")
    click(node.get_by_role("link", name="planner in round 0"))
    expect(node).to_contain_text("it is the first planner")
    expect(page.locator("main img, main script")).to_have_count(0)


def test_a_report_compares_chosen_runs_without_a_request(page, reported, story):
    page.goto("about:blank")
    requests = []
    page.on("request", note := lambda request: requests.append(request.url))
    page.goto(f"{reported}#view=compare")
    expect(page.locator(".point")).to_have_count(2)
    click(page.get_by_role("checkbox", name=story["rescuer"]))
    expect(page.locator("main .notice")).to_contain_text("no task in common")
    expect(page.get_by_role("link", name="SQL")).to_have_count(0)
    page.remove_listener("request", note)
    assert [address.partition("#")[0] for address in requests] == [reported]


def test_a_node_opens_and_closes_by_keyboard(page, visit):
    visit("evolved", task=HOSTILE)
    page.locator(".node").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("complementary", name="researcher", exact=True)).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".inspector")).to_have_count(0)
    expect(page.locator(".node").nth(1)).to_be_focused()


@pytest.fixture(scope="module")
def sequel_at(sequel):
    with Store(sequel.path) as store, serving(sequel.path) as viewer:
        (path := sequel.path.with_suffix(".html")).write_text(report(store, list(sequel.runs.values())), "utf-8")
        yield {"ui": viewer.url, "report": path.as_uri()}


@pytest.fixture(params=["ui", "report", "phone"])
def see(request, page, sequel, sequel_at):
    """Go to a view of the sequel: in `ui`, in a report, and in a report on a phone."""
    page.set_viewport_size(PHONE if request.param == "phone" else WIDE)

    def go(name, **place):
        page.goto(f"{sequel_at.get(request.param, sequel_at['report'])}#{urlencode({'run': sequel[name]} | place)}")
        subject = place.get("task") or place.get("team")
        key = [next((view for view in ("task", "team") if view in place), "run"), sequel[name], subject]
        expect(page.locator("main")).to_have_attribute("data-key", as_text(key))
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]

    return go


def look(node):
    return node.locator(".box").evaluate("b => (s => [s.rx, s.fill, s.strokeDasharray].join())(getComputedStyle(b))")


def test_a_task_shows_its_confidence_its_evidence_and_why_it_was_returned(page, see, sequel):
    see("followed", task="0")
    rows = sequel.sql("FROM candidates WHERE run_id = ? AND task_id = '0' ORDER BY round", sequel["followed"])
    for row in rows[:2]:
        card = page.locator(f'[aria-label="Round {row["round"]}"]')
        expect(card.locator(".score", has_text="confidence").locator("b")).to_have_text(f"{row['confidence']:.2f}")
        expect(card.locator(".labelled", has_text="Parts of the").locator("dt")).to_have_text(list(row["signals"]))
    expect(page.locator('[aria-label="Round 1"] .evidence')).to_contain_text("Harbour Guild")
    expect(page.locator(".why-returned")).to_contain_text("Round 1 was returned. It replaced round 0: it had more")
    assert look(page.locator(".node.read").first) != look(page.locator(".node.agent").last)


def test_the_node_at_fault_a_tie_and_a_lookalike_are_marked(page, see):
    see("tied", task="0")
    expect(page.locator(".flag").first).to_have_text("at fault")
    expect(page.locator(".why-returned")).to_contain_text("Round 1 did not replace it")
    expect(page.locator(".lookalikes del")).to_have_text(["␣"])


def test_a_recalled_task_links_to_the_one_that_it_came_from(page, see, sequel):
    see("recalling", task="0")
    click(page.locator(".explanation a"))
    expect(page.locator("h1")).to_have_text("Count the open orders of nadia")
    expect(page.locator(".trail a").last).to_have_text(sequel["recalled"])


def test_a_run_pictures_its_judge_and_next_keeps_to_the_filter(page, see, sequel):
    see("followed")
    judge = json.loads(command("audit", sequel["followed"], "--store", sequel.path, "--json")[1])["judge"]
    expect(page.locator(".judge .band")).to_have_text([f"{b['right']} of {b['candidates']}" for b in judge["bands"]])
    expect(page.locator(".judge")).to_contain_text(judge["verdict"])
    expect(page.locator(".repairs")).to_contain_text("repaired 2 and broke 1")
    click(page.locator(".repairs a").first)
    expect(page.locator("a.task .id")).to_have_text(["0", "2"])
    click(page.locator("a.task").first)
    click(page.get_by_role("link", name="Next"))
    expect(page.locator(".trail span")).to_have_text("2")
    expect(page.get_by_role("link", name="Next")).to_have_count(0)
    see("followed", filter="postscript")
    expect(page.locator("a.task .id")).to_have_text(["3"])


def test_confused_labels_open_their_rows(page, see, sequel):
    found = sequel.shown("confused")
    see("confused")
    expect(page.locator(".labels td.label")).to_have_text([row["label"] for row in found["labels"]])
    [confusion] = found["confusions"]
    expect(page.locator(".confusions td")).to_have_text(["billing", "faults", f"{confusion['rows']} rows"])
    click(page.locator(".confusions a"))
    expect(cells(page, "Gold")).to_have_text(["billing"] * confusion["rows"])
    page.get_by_role("searchbox").fill("validation")
    [billing] = (row for row in found["labels"] if row["label"] == "billing")
    expect(page.locator("a.task")).to_have_count(billing["val_rows"])
    see("fields")
    expect(page.locator(".fields td")).to_have_text(["size", "0.000", "0.000", "kind", "1.000", "1.000"])


def test_a_cascade_shows_its_stages_and_an_abstaining_team_its_threshold(page, see, sequel):
    found = sequel.shown("cascade")
    see("cascade")
    shares = [f"{round(100 * stage[name], 1):g}%" for stage in found["stages"] for name in ("share", "cost_share")]
    expect(page.locator(".stages td:has(.bar)")).to_have_text(shares)
    expect(page.locator(".holds-rows")).to_be_visible()
    sql = "SELECT task_id FROM node_runs JOIN results USING (run_id, task_id, candidate_id) WHERE run_id = ?"
    [easy, *_] = sequel.sql(f"{sql} AND node_runs.status = 'skipped'", sequel["cascade"])
    see("cascade", team=found["best"]["team_id"], task=easy["task_id"])
    kinds = [page.locator(f".node{kind}").last for kind in (".classifier", ".skipped", ".agent:not(.skipped)")]
    assert len(set(map(look, kinds))) == 3
    expect(page.locator(".edge.escalates")).to_have_count(1)
    click(kinds[0])
    expect(page.locator(".call h3")).to_have_text(["Embedding"])

    curve = sequel.shown("abstaining")["curve"]
    see("abstaining")
    expect(page.locator(".curve .key")).to_contain_text(f"{curve['chosen']['threshold']:.3f}")
    line = page.locator(".curve polyline").get_attribute("points").split()
    assert len(line) == len(curve["points"])
    assert ",".join(page.locator(".curve circle").get_attribute(name) for name in ("cx", "cy")) in line


def test_a_large_integer_keeps_its_digits_and_emails_are_listed_as_records(functions):
    assert functions.evaluate("String(parseExactly('9007199254740993'))") == "9007199254740993"
    emails = json.dumps([{"id": 1, "body": "Please read this. " * 20}])
    names = "text => [...toolResult(text)[0].querySelectorAll('dt')].map((name) => name.textContent)"
    assert functions.evaluate(names, emails) == ["id", "body"]


@pytest.fixture(scope="module")
def functions(browser):
    """A blank page with the scripts that only compute."""
    page = browser.new_page()
    static = files("inherit_mas.report.viewer") / "static"
    names = ("dom", "format", "parts", "values", "layout")
    page.add_script_tag(content="".join((static / f"{name}.js").read_text("utf-8") for name in names))
    return page


def test_only_nothing_is_0_percent_and_only_everything_100(functions):
    shares = functions.evaluate("[0, 1, 50, 9999, 10000].map((part) => percent(part, 10000))")
    assert shares == ["0%", "<0.1%", "0.5%", ">99.9%", "100%"]


def test_in_any_graph_no_node_overlaps_another_or_an_edge(functions):
    size = {"along": 100, "across": 50, "gap": 40, "space": 10}
    lay_out = "given => { const laid = layOut(...given); return [[...laid.corners.values()], laid.routes] }"

    @settings(max_examples=25)
    @given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)).filter(lambda e: e[0] < e[1]), max_size=20))
    def check(pairs):
        edges = [{"from": a, "to": b} for a, b in pairs]
        corners, routes = functions.evaluate(lay_out, [list(range(10)), edges, size])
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
