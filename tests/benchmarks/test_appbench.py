"""AppBench's rules, on a few requests of our own."""

import asyncio
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.benchmarks.appbench import load
from inherit_mas.benchmarks.appbench.catalogue import catalogue
from inherit_mas.benchmarks.appbench.checks import check_plan
from inherit_mas.benchmarks.appbench.files import Spelled, parse_call
from inherit_mas.benchmarks.appbench.scoring import compare, depth_and_width
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.errors import InputError
from inherit_mas.tools.dry_run import dry_run
from inherit_mas.tools.plan import MAX_ACTIONS, Action
from inherit_mas.tools.references import Reference
from tests.scripted import agent, verdict


def act(tool, **arguments):
    return Action(tool=tool, arguments=arguments)


def item(request, *calls):
    return {"input": request, "output": {"used_app": [a for a, _ in calls], "api_results": [c for _, c in calls]}}


def search(city):
    return act("Restaurants.findrestaurants", category="Thai", location=city)


def reserve(name_from, city_from, time="19:00"):
    name, city = Reference(name_from, ("restaurant_name",)), Reference(city_from, ("location",))
    return act("Restaurants.reserverestaurant", restaurant_name=str(name), location=str(city), time=time)


def reordered(plan, order):
    """The calls at these indexes, with references that follow them."""

    def moved(value):
        found = Reference.of(value)
        return str(Reference(order.index(found.action - 1) + 1, found.path)) if found else value

    return [act(plan[i].tool, **{name: moved(value) for name, value in plan[i].arguments.items()}) for i in order]


def success(plan, gold):
    return compare(plan, gold)["success"]


def as_reply(plan):
    return {"actions": [action.model_dump() for action in plan]}


FORECAST = act("Weather.getweather", city="Oslo")
DINNER = [search("Oslo"), reserve(1, 1), FORECAST]
TWO_DINNERS = [search("Oslo"), search("Bergen"), reserve(1, 1), reserve(2, 2, "21:00")]
ITEMS = {
    "ss": [item("How is the weather in Oslo?", ("Weather", "wind, city = getweather(#city='Oslo')"))],
    "mm": [
        item(
            "Find Thai food in Oslo, get a table there at 7 pm, and check the weather.",
            ("Restaurants", "restaurant_name, location = findrestaurants(#category='Thai', #location='Oslo')"),
            (
                "Restaurants",
                "a = reserverestaurant(#restaurant_name=restaurant_name, #location=location, #time='19:00')",
            ),
            ("Weather", "wind = getweather(#city='Oslo')"),
        )
    ],
}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "appbench").mkdir()
    for split, items in ITEMS.items():
        (folder / f"test_{split}.json").write_text(json.dumps(items))
    return folder


# Reading


def test_splits_are_found_in_a_folder_its_parent_or_one_file(folder):
    def ids(*source, **flags):
        return [task.id for task in load(Source(*source, **flags)).tasks()]

    assert ids(folder) == ids(folder.parent) == ["ss#0000", "mm#0000"]
    assert ids(folder, split=(" MM",)) == ids(folder / "test_mm.json") == ["mm#0000"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"split": ("sm",)}, "has no test_sm.json. Run `inherit-mas data get appbench`"),
        ({"split": ("xl",)}, "no split 'xl'; choose from ss, sm, ms, mm"),
        ({"catalogue": "deep"}, "flat or hierarchical, not 'deep'"),
    ],
)
def test_a_bad_choice_is_named(folder, flags, message):
    with pytest.raises(InputError, match=message):
        load(Source(folder, **flags))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"input": "Rain?"}, "output: Field required"),
        (item(" ", ("Weather", "getweather(#city='Oslo')")), "needs a request"),
        (item("Rain?"), "and a call"),
        (item("Rain?", ("Weather", "getweather('Oslo')")), "is not a call"),
        (item("Rain?", ("Trains", "getweather(#city='Oslo')")), "no API 'Trains.getweather'"),
    ],
)
def test_a_bad_item_is_refused_by_its_place(folder, bad, message):
    (folder / "test_ss.json").write_text(json.dumps([*ITEMS["ss"], bad]))
    with pytest.raises(InputError, match=f"test_ss.json, record 2: .*{message}"):
        load(Source(folder))


@given(st.lists(st.text().filter(lambda text: "#" not in text), max_size=4))
def test_a_literal_may_hold_quotes_commas_and_brackets(values):
    arguments = {f"a{number}": f"'{value}'" for number, value in enumerate(values)}
    text = f"x, y = api({', '.join(f'#{name}={value}' for name, value in arguments.items())})"
    assert parse_call(text) == ("api", arguments)


@given(st.lists(st.text("ab#=,'\"() 1\n", max_size=20), max_size=3), st.lists(st.text(max_size=3), max_size=3))
def test_any_text_is_some_action_and_no_right_one(calls, apps):
    plan = Spelled(used_app=apps, api_results=calls).actions()
    assert (len(plan), success(plan, [FORECAST])) == (len(calls), 0)


def test_a_bare_name_means_the_latest_call_that_returns_it():
    find = "findrestaurants(#category='Thai', #location='Val d'Isère')"
    book = "reserverestaurant(#restaurant_name=restaurant_name, #time=time, #number_of_seats=2)"
    calls = [find, find, "getweather(#city='Oslo')", book]
    plan = Spelled(used_app=["Restaurants", "Weather"], api_results=calls).actions()
    booked = {"restaurant_name": "{{action2.restaurant_name}}", "time": "{{action4.time}}", "number_of_seats": "2"}
    assert plan == [*[search("Val d'Isère")] * 2, FORECAST, act("Restaurants.reserverestaurant", **booked)]


# Scoring


@pytest.mark.parametrize("order", [[1, 0, 2, 3], [1, 3, 0, 2], [0, 2, 1, 3]])
def test_independent_calls_may_come_in_any_order(order):
    assert success(reordered(TWO_DINNERS, order), TWO_DINNERS) == 1


@pytest.mark.parametrize(
    "last_two",
    [
        [reserve(2, 2), reserve(1, 1, "21:00")],
        [reserve(1, 2), reserve(2, 1, "21:00")],
        [reserve(1, 1), reserve(1, 1, "21:00")],
        [reserve(1, 1), reserve(4, 4, "21:00")],
        [reserve(1, 1), reserve(0, 0, "21:00")],
        [reserve(1, 1), reserve(2, 2, "")],
        [reserve(1, 1), act(TWO_DINNERS[3].tool, **TWO_DINNERS[3].arguments | {"location": "Bergen"})],
        [reserve(1, 1), act(TWO_DINNERS[3].tool, **TWO_DINNERS[3].arguments | {"date": "2019-03-01"})],
    ],
    ids=["swapped", "crossed", "shared", "itself", "zero", "empty", "literal for a reference", "extra argument"],
)
def test_the_right_apis_with_a_wrong_link_or_value_do_not_succeed(last_two):
    metrics = compare([*TWO_DINNERS[:2], *last_two], TWO_DINNERS)
    assert (metrics["success"], metrics["f1_app"], metrics["f1_api"]) == (0, 1, 1)


def test_a_call_must_follow_the_one_it_refers_to():
    assert success(reordered(DINNER, [1, 0, 2]), DINNER) == 0


def test_a_value_passed_on_may_be_taken_from_any_call_on_its_way():
    gold = [search("Oslo"), reserve(1, 1), reserve(2, 2, "21:00")]
    assert success([*gold[:2], reserve(1, 1, "21:00")], gold) == 1
    assert depth_and_width(gold) == (2, 2)


def test_case_spaces_and_a_fractions_last_zeros_do_not_count():
    gold = [
        act("Hotels.searchhouse", where_to="Oslo", rating="4.30", has_laundry_service="True", number_of_adults="10")
    ]
    same = {"WHERE_TO": " oslo ", "rating": 4.3, "has_laundry_service": True, "number_of_adults": 10, "other": None}
    assert success([act("hotels.SearchHouse", **same)], gold) == 1
    assert success([act("Hotels.searchhouse", **same | {"number_of_adults": "1"})], gold) == 0


def test_hits_are_counted_as_a_multiset_and_apps_apart_from_apis():
    gold = [act("Movies.findmovies", location="Oslo")] * 2
    assert compare(gold * 3, gold)["f1_api"] == 2 * 2 / (6 + 2)
    metrics = compare([gold[0], act("Media.findmovies", location="Oslo")], gold)
    assert (metrics["success"], metrics["f1_app"], metrics["f1_api"]) == (0, 0.5, 1)


def test_the_longest_plan_of_one_repeated_api_is_matched_at_once():
    half = MAX_ACTIONS // 2
    gold = [search("Oslo")] * half + [reserve(number, number) for number in range(1, half + 1)]
    started = time.process_time()
    assert success(reordered(gold, [*reversed(range(half)), *range(half, 2 * half)]), gold) == 1
    assert success([*gold[:-1], reserve(half, half, "20:00")], gold) == 0
    assert time.process_time() - started < 1


def test_a_prediction_file_takes_our_actions_or_the_benchmarks_calls(cli, folder, tmp_path):
    rows = [{"task_id": "ss#0000", "actions": None}, {"task_id": "mm#0000", **ITEMS["mm"][0]["output"]}]
    (file := tmp_path / "predictions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    scores = cli("score", "appbench", file, "--data", folder, "--json").json
    assert scores == pytest.approx({"success": 1 / 2, "f1_app": 6 / 7, "f1_api": 6 / 7})
    environment = load(Source(folder))
    rows = {name: row["success"] for name, row in environment.breakdown(environment.score_file(file)).items()}
    assert list(rows.items()) == [("ss", 0), ("mm", 1), ("depth 1", 0), ("depth 2", 1), ("width 1", 0), ("width 2", 1)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"task_id": "ss#0000", "actions": []}] * 2, "line 2: a second prediction"),
        ([{"task_id": "ss#0001", "actions": []}], "line 1: there is no task 'ss#0001'"),
        (
            [{"task_id": "sm#0001", "actions": []}],
            "has no prediction for the tasks at hand",
        ),
        ([{"task_id": "ss#0000"}], "line 1: actions: Field required"),
        ([{"task_id": "ss#0000", **as_reply([FORECAST] * (MAX_ACTIONS + 1))}], "at most 200"),
    ],
)
def test_a_bad_prediction_is_refused(folder, tmp_path, rows, message):
    (file := tmp_path / "predictions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match=message):
        load(Source(folder)).score_file(file)


# Checks


def findings(folder, plan):
    environment = load(Source(folder))
    tried = asyncio.run(dry_run(environment, environment.tasks()[0], plan, (), writes={"Weather", "Restaurants"}))
    return [str(finding) for finding in (*tried.findings, *check_plan(plan))]


def table(**changes):
    return act(
        "Restaurants.reserverestaurant", **{"restaurant_name": "X", "location": "Oslo", "time": "19:00"} | changes
    )


def test_a_right_plan_has_no_findings(folder):
    any_case = act("Restaurants.findrestaurants", category="Greek", location="Bodø", has_seating_outdoors="true")
    assert findings(folder, [*DINNER, any_case]) == []


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ([], "error: the plan is empty"),
        ([act("Ferries.sail")], "no write tool 'Ferries.sail'"),
        ([act("Restaurants.getweather", city="Oslo")], "getweather belongs to Weather"),
        ([act("Music.lookupmusic")], "Music is not among the workflow's writes"),
        ([act("Weather.getweather")], "needs the argument 'city'"),
        ([table(smoking="no")], "no argument 'smoking'"),
        ([FORECAST, reserve(1, 1)], "returns no 'restaurant_name'"),
        ([table(location=" ")], "error: action 1 gives location as ' '; it must be filled in"),
        ([table(date="2019-02-30")], "must be a date"),
        ([table(date="20190301")], "must be a date"),
        ([table(time="7 pm")], "must be a time"),
        ([table(number_of_seats="two")], "must be a number"),
        ([act(search("").tool, category="Thai", location="Oslo", price_range="low")], "one of cheap, moderate"),
        ([FORECAST, table(location="near {{action1.city}}")], "not a mixture"),
        ([search("Oslo"), table()], "warning: action 2 gives location as 'Oslo' again; write {{action1.location}}"),
    ],
)
def test_each_defect_is_one_finding(folder, plan, words):
    [finding] = findings(folder, plan)
    assert words in finding


# Runs


def script(*apps, plan=DINNER, pick=None):
    def reply(asked):
        if "apps" in (asked.schema or {}).get("properties", {}):
            return pick
        if asked.kind == "synthesis":
            helpers = [agent("planner", f"Plan the {app} calls.") for app in apps]
            return {"agents": [*helpers, agent("integrator", "Join the plans.")], "writes": apps}
        if asked.kind == "judge":
            return verdict(asked, 100)
        return as_reply(plan) if asked.kind == "worker" and asked.schema else None

    return reply


def run(cli, folder, *flags, status=0):
    return cli.run("--data", folder, "--split", "mm", "--candidates", 1, *flags, env="appbench", status=status)


def apps_shown(asked):
    return {api.group.name for api in catalogue().values() if api.name in json.dumps(asked.body)}


def test_a_team_sees_only_the_apis_of_the_apps_that_it_names(cli, server, folder):
    server.script = script("Restaurants", "Weather")
    assert run(cli, folder)["metrics"] == {"success": 1, "f1_app": 1, "f1_api": 1}
    [synthesis], [judge] = server.asked("synthesis"), server.asked("judge")
    assert all(api.name.partition(".")[2] in synthesis.text for api in catalogue().values())
    assert [apps_shown(asked) for asked in server.asked("worker")] == [{"Restaurants", "Weather"}] * 3
    assert "Weather.getweather(city, date?)" in judge.section("Evidence")


def test_a_workflow_file_may_name_its_apps_among_a_nodes_tools(cli, server, folder, tmp_path):
    node = {"id": "only", "role": "integrator", "instruction": "Plan.", "tools": ["Restaurants", "Weather"]}
    (tmp_path / "team.json").write_text(json.dumps({"nodes": [node]}))
    server.script = script()
    assert run(cli, folder, "--workflow", "team.json")["metrics"]["success"] == 1
    assert [apps_shown(asked) for asked in server.requests] == [{"Restaurants", "Weather"}]


def test_a_hierarchical_run_picks_apps_first_and_shows_only_theirs(cli, server, folder):
    server.script = script("Restaurants", "Weather", pick={"apps": ["weather", "Restaurants"]})
    summary = run(cli, folder, "--catalogue", "hierarchical")
    pick, *rest = server.requests
    assert "Trains: " in pick.system
    assert not any(api.name.partition(".")[2] in pick.text for api in catalogue().values())
    assert not any("Trains" in json.dumps(asked.body) for asked in rest)
    assert (summary["metrics"]["success"], summary["tokens"]["spent"]) == (1, server.tokens)


def test_a_failed_pick_offers_every_app(cli, server, folder):
    unknown, empty = (script("Restaurants", "Weather", pick={"apps": apps}) for apps in (["Ferries"], []))
    server.script = lambda asked: empty(asked) if asked.is_repair else unknown(asked)
    summary = run(cli, folder, "--catalogue", "hierarchical")
    assert "there is no app 'ferries'" in server.requests[1].text
    assert "findtrains" in server.asked("synthesis")[0].text
    assert "no apps were picked" in summary["stderr"]
    assert summary["metrics"]["success"] == 1


def test_a_call_in_an_app_that_was_not_granted_is_repaired_by_a_grant(cli, server, folder):
    def reply(asked):
        if asked.kind == "edit" and "Weather is not among" in asked.section("Checks"):
            return {"edit": "allow", "tool": "Weather"}
        return script("Restaurants")(asked)

    server.script = reply
    first, second = cli.candidates(run(cli, folder, "--candidates", 2))
    assert (first["valid"], second["valid"], second["selected"]) == (False, True, True)


def test_a_compile_finding_leads_to_a_repaired_plan(cli, server, folder):
    def reply(asked):
        if asked.kind == "edit" and "does not name an earlier action" in asked.section("Checks"):
            return {"edit": "rewrite integrator", "instruction": "Search before you reserve."}
        plan = DINNER if "Search before" in asked.section("Your part") else reordered(DINNER, [1, 0, 2])
        return script("Restaurants", "Weather", plan=plan)(asked)

    server.script = reply
    summary = run(cli, folder, "--candidates", 2)
    assert [(c["valid"], c["metrics"]["success"]) for c in cli.candidates(summary)] == [(False, 0), (True, 1)]
    assert summary["metrics"]["success"] == 1
    assert summary["tokens"]["inherited"] > 0  # the two planners were not asked again


def test_f1_is_pooled_alike_in_a_run_and_in_its_exported_file(cli, server, folder):
    server.script = script("Restaurants", "Weather", plan=[FORECAST, reserve(1, 1), reserve(1, 1), reserve(1, 1)])
    summary = run(cli, folder, "--split", "ss,mm", "--limit", 2)
    predicted, gold = 4 + 4, 1 + 3

    def f1(hits):
        precision, recall = hits / predicted, hits / gold
        return 2 * precision * recall / (precision + recall)

    pooled = pytest.approx({"success": 0, "f1_app": f1(1 + 3), "f1_api": f1(1 + 2)})
    cli("export", "predictions", "--out", "predictions.jsonl")
    assert summary["metrics"] == pooled
    assert cli("score", "appbench", "predictions.jsonl", "--data", folder, "--json").json == pooled
    assert list(summary["metrics"]) == ["success", "f1_app", "f1_api"]


def test_a_task_without_an_output_is_exported_and_scores_nothing(cli, server, folder):
    server.script = lambda asked: "No idea." if asked.kind == "worker" else None
    nothing = {"success": 0, "f1_app": 0, "f1_api": 0}
    assert run(cli, folder, status=1)["metrics"] == nothing
    assert cli("export", "predictions").json == {"task_id": "mm#0000", "actions": None}
