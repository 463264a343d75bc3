"""WorkBench against its public data and its authors' recorded runs."""

import asyncio
import csv
import json
import re
import time
from collections import Counter

import pytest

from experiments import plan_checks, workbench_tasks
from inherit_mas.benchmarks.base import Source
from inherit_mas.benchmarks.workbench import DOWNLOADS, load
from inherit_mas.benchmarks.workbench.files import DOMAINS, read_tasks
from inherit_mas.tools.dry_run import dry_run

UNREAD = "neither the task nor any result|nothing was read"


@pytest.fixture(scope="module")
def bench(data):
    return load(Source(data))


@pytest.fixture(scope="module")
def checks(data):
    return data / "workbench" / "checks"


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.long
@pytest.mark.parametrize("run", plan_checks.RUNS)
def test_every_recorded_verdict_agrees_within_two_seconds(bench, checks, run):
    started = time.process_time()
    metrics = bench.score_file(checks / f"{run}.jsonl")
    assert time.process_time() - started < 2
    assert len(metrics) == 690
    assert {id: (row["completion"], row["side_effects"]) for id, row in metrics.items()} == {
        r["task_id"]: (r["expected_correct"], r["expected_side_effects"]) for r in records(checks / f"{run}.jsonl")
    }


@pytest.mark.long
def test_plots_that_end_today_cost_gpt_4_38_tasks(bench, checks):
    metrics = bench.score_file(checks / "gpt-4_all.jsonl").values()
    assert Counter(row["completion_either_day"] - row["completion"] for row in metrics) == {0: 652, 1: 38}


@pytest.mark.long
def test_every_recorded_read_agrees(bench, checks):
    tools = {tool.name: tool for tool in bench.tools(bench.tasks()[0])}
    reads = records(checks / "read_calls.jsonl")
    assert len(reads) == 966

    async def check(read):
        seen = await tools[read["tool"]].invoke(read["arguments"])
        assert seen.failed == read.get("refused", False), read
        if "ids" in read:
            found = json.loads(seen.result) or {"rows": []}
            assert [row[0] for row in found["rows"]] == read["ids"], read
        elif "result" in read:
            assert json.loads(seen.result) == read["result"], read

    async def check_all():
        for read in reads:
            await check(read)

    asyncio.run(check_all())


@pytest.mark.slow
def test_gold_plans_complete_and_pass_the_checks(bench, data):
    cases = read_tasks(data / "workbench", DOMAINS).values()
    assert len(cases) == 690

    async def check_all():
        for case in cases:
            plan = plan_checks.Plan(actions=case.gold)
            assert bench.score(case.task, plan) == {"completion": 1, "side_effects": 0, "completion_either_day": 1}
            tried = await dry_run(bench, case.task, case.gold, [])
            findings = [*tried.findings, *bench.check(case.task, plan, [])]
            # Nothing was read, which is all that a gold plan may be warned of.
            assert [f for f in findings if f.severity == "error" or not re.search(UNREAD, f.message)] == []
            assert len(tried.changes.splitlines()) == len(case.gold)

    asyncio.run(check_all())


@pytest.mark.long
@pytest.mark.parametrize(("paper", "tasks", "floor"), [(False, 690, 124), (True, 130, 25)])
def test_the_floor_is_what_doing_nothing_completes(bench, checks, paper, tasks, floor):
    metrics = bench.score_file(checks / "gpt-4_all.jsonl")
    chosen = {id: metrics[id] for id in bench.paper_task_ids()} if paper else metrics
    rows = bench.breakdown(chosen)
    assert list(rows) == [*DOMAINS, "all"]
    assert len(chosen) == tasks
    assert rows["all"]["do_nothing"] == pytest.approx(floor / tasks)
    assert rows["all"]["completion"] == pytest.approx((80 if paper else 294) / tasks)


def test_the_samples_of_tasks_cover_every_domain_and_share_no_template(data):
    templates = {}
    for domain in DOMAINS:
        path = data / "workbench/processed/queries_and_answers" / f"{domain}_queries_and_answers.csv"
        with path.open(encoding="utf-8", newline="") as file:
            templates |= {f"{domain}#{n:04}": row["base_template"] for n, row in enumerate(csv.DictReader(file))}
    samples = workbench_tasks.MEASURED, workbench_tasks.READ, workbench_tasks.FURTHER
    assert [*map(len, samples), len({templates[id] for ids in samples for id in ids})] == [26, 10, 33, 69]
    assert [{id.partition("#")[0] for id in ids} for ids in samples] == [set(DOMAINS)] * 3


def test_the_downloads_are_the_files_that_were_checked(data):
    assert [download.flaw(data / download.path) for download in DOWNLOADS["workbench"]] == [None] * 12


@pytest.mark.slow
@pytest.mark.parametrize("run", plan_checks.RUNS)
def test_a_right_plan_has_errors_only_for_actions_it_does_not_need(bench, checks, run):
    async def check_all():
        replays = await plan_checks.replay(bench, checks / f"{run}.jsonl")
        flagged = [r for r in replays if r.right and "error" in r.severities]
        assert flagged
        for r in flagged:
            changes = (await dry_run(bench, r.task, r.plan.actions, [])).changes
            accepted = [r.plan.actions[int(line.partition(".")[0]) - 1] for line in changes.splitlines()]
            assert bench.score(r.task, plan_checks.Plan(actions=accepted))["completion"] == 1

    asyncio.run(check_all())


@pytest.mark.slow
def test_the_manual_shows_what_the_experiment_prints(data, capsys, monkeypatch, pytestconfig):
    monkeypatch.setattr("sys.argv", ["plan_checks", "--data", str(data)])
    plan_checks.main()
    tables = capsys.readouterr().out.strip().split("\n\n")
    manual = (pytestconfig.rootpath / "docs" / "results.md").read_text(encoding="utf-8")
    assert [table in manual for table in tables] == [True, True, True]
