"""AppBench on its published files."""

import asyncio
import json
from collections import Counter

import pytest

from experiments.appbench_gold import flags
from inherit_mas.benchmarks.appbench import DOWNLOADS
from inherit_mas.benchmarks.appbench.catalogue import catalogue
from inherit_mas.benchmarks.appbench.downloads import SPLITS
from inherit_mas.benchmarks.appbench.files import find_files, read_cases, split_of
from inherit_mas.benchmarks.appbench.scoring import compare
from inherit_mas.tools.references import Reference, references
from tests.benchmarks.test_appbench import act, as_reply, reordered
from tests.scripted import agent

PERFECT = {"success": 1, "f1_app": 1, "f1_api": 1}


@pytest.fixture(scope="module")
def cases(data):
    return read_cases(find_files(data, ()))


def latest_first(plan):
    """Always the last call that waits for no other."""
    order = []
    while left := [index for index in range(len(plan)) if index not in order]:
        order.append(max(i for i in left if all(r.action - 1 in (*order, i) for r in references(plan[i].arguments))))
    return reordered(plan, order)


def emptied(plan):
    return [act(a.tool, **{name: v if Reference.of(v) else "" for name, v in a.arguments.items()}) for a in plan]


def swapped(plan):
    """The first two references of a call trade places."""
    for index, action in enumerate(plan):
        if len(names := [name for name, value in action.arguments.items() if Reference.of(value)]) > 1:
            traded = {names[0]: action.arguments[names[1]], names[1]: action.arguments[names[0]]}
            return [*plan[:index], act(action.tool, **action.arguments | traded), *plan[index + 1 :]]
    return plan


def dropped(plan):
    return plan[:-1]


def misplaced(plan):
    return [*plan[:-1], act(f"Media.{plan[-1].tool.partition('.')[2]}", **plan[-1].arguments)]


def test_the_files_are_the_pinned_ones(data, cases):
    assert [download.flaw(data / download.path) for download in DOWNLOADS["appbench"]] == [None] * 4
    assert Counter(map(split_of, cases)) == {"ss": 200, "sm": 200, "ms": 201, "mm": 200}


def test_the_catalogue_has_the_benchmarks_names_and_none_of_its_descriptions(data):
    if not (file := data / "appbench/catalogue.json").exists():
        pytest.skip("`data get` does not fetch the benchmark's own catalogue")
    theirs = {f"{app['app']}.{api['name']}": (app, api) for app in json.loads(file.read_text()) for api in app["apis"]}
    assert {api.name for api in catalogue().values()} == set(theirs)
    for ours in catalogue().values():
        app, api = theirs[ours.name]
        required, optional, returns = ([a["name"] for a in api[part]] for part in ("required", "optional", "returns"))
        assert (ours.parameters["required"], list(ours.arguments)) == (required, required + optional)
        assert list(ours.fields) == returns
        assert ours.description.lower() not in api["description"]
        assert ours.group.description.lower() not in app["description"]
        for argument in api["required"] + api["optional"]:
            own = ours.arguments[argument["name"]]
            kind = {"int": "number", "float": "number", "bool": ("True", "False")}.get(
                argument["type"], argument["type"]
            )
            assert kind in ("str", own.format, own.values)
            assert "only be" not in argument["description"] or all(v in argument["description"] for v in own.values)


def test_the_oddities_of_the_gold_are_read(cases):
    assert [action.tool.partition(".")[0] for action in cases["mm#0010"].gold] == ["Movies"] * 4 + ["Restaurants"] * 3
    assert cases["mm#0133"].gold[0].arguments["number_of_tickets"] == "2"
    values = [value for case in cases.values() for action in case.gold for value in action.arguments.values()]
    assert sum("'" in value for value in values) == 17


@pytest.mark.parametrize("split", SPLITS)
def test_the_published_gold_scores_one(cli, data, split, tmp_path):
    items = json.loads((file := data / "appbench" / SPLITS[split]).read_text())
    rows = [{"task_id": f"{split}#{number:04}", **item["output"]} for number, item in enumerate(items)]
    (tmp_path / "gold.json").write_text(json.dumps(rows))
    assert cli("score", "appbench", "gold.json", "--data", file, "--json").json == PERFECT


def test_gold_scores_one_with_independent_calls_reordered(cases):
    pairs = [(latest_first(case.gold), case.gold) for case in cases.values()]
    assert sum(plan != gold for plan, gold in pairs) > 300
    assert all(compare(plan, gold).items() >= PERFECT.items() for plan, gold in pairs)


@pytest.mark.long
@pytest.mark.parametrize(
    ("spoil", "lowered"),
    [
        (emptied, {"success"}),
        (swapped, {"success"}),
        (dropped, {"success", "f1_app", "f1_api"}),
        (misplaced, {"success", "f1_app"}),
    ],
)
def test_each_defect_fails_every_plan_that_it_touches(cases, spoil, lowered):
    scores = [compare(plan, case.gold) for case in cases.values() if (plan := spoil(case.gold)) != case.gold]
    assert len(scores) > 400
    assert all({name for name in PERFECT if metrics[name] < 1} == lowered for metrics in scores)


@pytest.mark.slow
def test_the_checks_flag_only_the_gold_plans_that_the_docs_count(cases):
    flagged = asyncio.run(flags(cases))
    assert Counter(map(split_of, flagged)) == {"mm": 36}
    assert Counter(reason for reasons in flagged.values() for reason in set(reasons)) == {
        "an argument that the catalogue lacks": 32,
        "a value that the catalogue lacks": 16,
        "a reference that no earlier call returns": 4,
        "warning: action 2 repeats action 1. Plan each write once": 1,
    }


@pytest.mark.slow
def test_all_four_splits_finish_against_a_server_that_answers_with_the_gold(cli, server, data, cases):
    gold = {case.task.text: case.gold for case in cases.values()}

    def reply(asked):
        plan = gold[asked.section("Task")]
        if asked.kind == "synthesis":
            return {"agents": [agent("planner", "Write the plan.", {a.tool.partition(".")[0] for a in plan})]}
        return as_reply(plan) if asked.kind == "worker" else None

    server.script, server.keep = reply, False
    summary = cli.run("--data", data, "--limit", len(cases), "--candidates", 1, env="appbench")
    # Three items share one request and differ in their gold, so even this server must miss two.
    best = pytest.approx(PERFECT | {"success": 799 / 801})
    assert (summary["status"], summary["completed"], len(gold), summary["metrics"]) == ("completed", 801, 799, best)
    assert summary["tokens"]["spent"] == server.tokens
    assert cli.sql("SELECT count(*) AS n FROM calls WHERE NOT inherited") == [{"n": server.served}]
    assert cli.sql("SELECT count(*) AS n FROM candidates WHERE NOT valid") == [{"n": 36}]
    cli("export", "predictions", "--out", "predictions.jsonl")
    assert cli("score", "appbench", "predictions.jsonl", "--data", data, "--json").json == best
