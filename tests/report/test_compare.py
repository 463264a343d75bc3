import random
import statistics
from pathlib import Path

import pytest

from inherit_mas.cli.compare import escaped
from inherit_mas.report.bootstrap import interval, intervals
from inherit_mas.report.compare import compare_arms, compare_runs
from inherit_store import Store
from tests.scripted import Say, verdict
from tests.support import Quiz, after_a_lookup, run, write_questions


class Marked(Quiz):
    """The answer is a number, which is also its mark."""

    def score(self, task, output):
        mark = float(output.answer) if output else 0.0
        return {"mark": mark, "rest": 1 - mark}


def answering(server, marks, scores=(), **settings):
    """A run of one task at a time, whose workers and judge give these replies in turn."""
    marks, scores = iter(marks), iter(scores)
    server.script = after_a_lookup(
        lambda asked: verdict(asked, next(scores)) if asked.kind == "judge" else {"answer": str(next(marks))}
    )
    settings = {"method": "react", "reuse": "off", "concurrency": 1} | settings
    return run(server, Marked(settings.pop("questions", "abc")), **settings).run_id


def compared(*run_ids, **options):
    with Store() as store:
        return compare_runs(store, run_ids, **options)


def test_the_interval_of_a_large_sample_is_the_normal_one_and_is_repeatable():
    rng = random.Random(1)
    values = [rng.gauss(5, 2) for _ in range(400)]
    mean, low, high = interval(values)
    assert mean == statistics.fmean(values)
    half = 1.96 * statistics.stdev(values) / 20
    assert (mean - low, high - mean) == pytest.approx((half, half), rel=0.08)
    assert intervals([values[::-1], values])[1] == (mean, low, high)
    assert interval([3]) == (3, 3, 3)


@pytest.mark.long
def test_differences_are_paired_so_a_steady_gain_shows_through_varied_tasks(cli, server):
    first, second = answering(server, [0, 0.5, 0.75]), answering(server, [0.25, 0.75, 1])
    base, better = compared(first, second)["arms"]
    assert better["quality"]["low"] < base["quality"]["high"]
    assert better["quality_difference"] == {"mean": 0.25, "low": 0.25, "high": 0.25}
    assert better["changed"] == {"returned": 3, "any_candidate": 3}
    assert compared(first, second, metric="REST")["arms"][1]["quality_difference"]["mean"] == -0.25


@pytest.mark.long
def test_a_weighted_metric_is_pooled_alike_by_the_summary_and_the_comparison(cli, server, monkeypatch):
    weights = {"a": 1, "b": 1, "c": 6}
    monkeypatch.setattr(Marked, "score", lambda _, task, out: {"m": float(out.answer), "m:weight": weights[task.text]})
    first, second = answering(server, [1, 1, 0]), answering(server, [0, 0, 1])
    base, other = compared(first, second)["arms"]
    assert (base["quality"]["mean"], other["quality"]["mean"]) == pytest.approx((0.25, 0.75))
    assert other["quality_difference"]["mean"] == pytest.approx(0.5)
    assert other["stages"]["returned"] == 0.75
    assert [run["metrics"] for run in cli("runs", "--json").json if run["run_id"] == second] == [{"m": 0.75}]


def test_seeds_are_averaged_within_a_task_before_tasks_are_resampled(cli, server):
    seeds = [answering(server, [0, 1, 0]), answering(server, [1, 0, 1])]
    with Store() as store:
        (arm,) = compare_arms(store, [("react", seeds)])["arms"]
    assert arm["quality"] == {"mean": 0.5, "low": 0.5, "high": 0.5}


def test_first_last_returned_and_best_are_told_apart_and_the_judge_is_marked(cli, server):
    marks, scores = [0.1, 0.9, 0.5, 0.5, 0.3], [20, 20, 80, 60, 40]
    run_id = answering(server, marks, scores, method="best-of-n", candidates=5, questions="a")
    (arm,) = compared(run_id)["arms"]
    assert arm["stages"] == {"first": 0.1, "last": 0.3, "returned": 0.5, "best": 0.9}
    # Of ten pairs, one is truly equal. The judge ties 0.1 with 0.9, and puts 0.9 below the three others.
    assert arm["judge"] == {"pairs": 9, "tied": 1, "agreement": 5.5 / 9}
    (row,) = cli.sql("FROM results")
    assert [row[f"{stage}_metrics"]["mark"] for stage in ("first", "last", "best")] == [0.1, 0.3, 0.9]


@pytest.mark.long
def test_a_warm_store_gives_the_cost_of_a_cold_one(cli, server):
    # A truncated reply is never inherited, so the warm run pays for it again.
    cut_short = Say("Half", finish="length")
    server.script = lambda asked: cut_short if asked.kind == "worker" and "second" in asked.prompt else None
    flags = ["--limit", 2, "--candidates", 3, "--price", "openai/scripted=1,1"]
    cold, warm = cli.run(*flags), cli.run(*flags)
    assert 0 < warm["tokens"]["spent"] < cold["tokens"]["spent"] and cold["tokens"]["inherited"]
    for arm in cli("compare", cold["run_id"], warm["run_id"], "--json").json["arms"]:
        assert arm["tokens"]["mean"] == cold["tokens"]["spent"] / 2
        assert arm["usd"] == pytest.approx(arm["tokens"]["mean"] / 1e6)
    assert arm["changed"] == {"returned": 0, "any_candidate": 0}


@pytest.mark.long
def test_runs_on_different_tasks_are_refused_unless_the_common_ones_are_asked_for(cli):
    def on(*questions):
        path = write_questions("questions.json", *((name, text, "A fact.") for name, text in questions))
        return cli.run("--data", path, "--method", "react", "--limit", 9, env="hotpotqa")["run_id"]

    first, reworded = on(("a", "Who?"), ("b", "Where?")), on(("b", "When?"), ("a", "Who?"))
    assert "--common" in cli("compare", first, reworded, status=2).err
    comparison = cli("compare", first, reworded, "--common", "--format", "JSON").json
    assert comparison["tasks"] == 1 and "left out" in comparison["warnings"][0]
    assert "no task in common" in cli("compare", first, on(("c", "Why?")), "--common", status=2).err


@pytest.mark.long
def test_an_unfinished_run_and_another_model_are_flagged(cli, server):
    flags = ["--method", "react", "--limit", 3, "--concurrency", 1, "--option", "max_tokens=50"]
    whole = cli.run(*flags)
    other = [*flags, "--model", "openai/other", "--budget-tokens"]
    part = cli.run(*other, whole["tokens"]["spent"] * 5 // 6, status=3)
    comparison = cli("compare", whole["run_id"], part["run_id"], "--json").json
    assert 0 < comparison["tasks"] == part["completed"] < 3
    warnings = "\n".join(comparison["warnings"])
    assert "unfinished" in warnings and "worker models differ: openai/scripted, openai/other" in warnings
    nothing = cli.run(*other, 0, "--seed", 1, status=3)
    assert "no task has finished" in cli("compare", whole["run_id"], nothing["run_id"], status=2).err


def test_a_failed_task_counts_as_no_output(cli, server):
    whole, broken = answering(server, [1, 1, 1]), answering(server, [1, "not a number", 1])
    comparison = compared(whole, broken)
    assert comparison["arms"][1]["stages"] == dict.fromkeys(["first", "last", "returned", "best"], 2 / 3)
    assert "failed on 1" in comparison["warnings"][0]


@pytest.mark.long
def test_tasks_without_gold_answers_are_compared_on_cost_alone(cli, server):
    runs = [run(server, method=method).run_id for method in ("react", "best-of-n")]
    out = cli("compare", *runs).out
    assert "Cost of a task" in out and "Quality" not in out
    assert "no gold answers" in cli("compare", *runs, "--metric", "f1", status=2).err


@pytest.mark.long
def test_the_table_and_the_markdown_hold_the_same_figures(cli, server):
    first, second = answering(server, [0, 0.5, 0.75]), answering(server, [0.25, 0.75, 1])
    gain = "+0.250 [+0.250, +0.250]"
    assert gain in cli("compare", first[:8], second[:8]).out
    lines = cli("compare", first, second, "--format", "markdown").out.splitlines()
    assert f"| react {second} | 0.667 [0.250, 1.000] | {gain} |" in lines
    assert "two runs or more" in cli("compare", first, status=2).err


def test_names_stay_text_in_markdown():
    assert escaped("a|b\n<i> [x](y) _z_ joint_f1") == r"a\|b \<i> [x]\(y) \_z\_ joint_f1"


def on_rows(cli, name, answers, *flags):
    rows = (f"{number},Task {number}" + f",{answer}" * bool(answer) for number, answer in enumerate(answers))
    Path(name).write_text("\n".join(["id,task" + ",answer" * any(answers), *rows]))
    return cli.run("--data", name, "--method", "react", "--limit", 99, *flags, env="tasks")["run_id"]


@pytest.mark.long
def test_other_gold_is_a_warning_and_a_run_without_the_metric_is_left_out(cli, server):
    server.script = lambda asked: {"answer": "cat"}
    wrong, corrected = on_rows(cli, "a.csv", ["dog", "cat"]), on_rows(cli, "b.csv", ["cat", "cat"])
    assert "other gold answers than run " + wrong + " on 1 of the 2" in cli("compare", wrong, corrected).out
    assert [run["title"] for run in cli("runs", "--json").json] == ["b.csv", "a.csv"]
    found = compared(bare := on_rows(cli, "c.csv", ["", ""]), wrong, corrected)
    assert [arm["quality"]["mean"] for arm in found["arms"]] == [0.5, 1] and bare in found["warnings"][0]


@pytest.mark.long
def test_macro_f1_is_compared_as_the_summary_has_it(cli, server):
    runs = []
    for seed, answer in enumerate(["cat", "dog"]):
        server.script = lambda asked, answer=answer: {"answer": answer}
        runs.append(on_rows(cli, "a.csv", ["cat", "cat", "cat", "dog"], "--metric", "macro_f1", "--seed", seed))
    found, listed = compared(*runs), [run["metrics"]["macro_f1"] for run in cli("runs", "--json").json]
    assert found["metric"] == "macro_f1"
    assert [arm["quality"]["mean"] for arm in found["arms"]] == listed[::-1] == pytest.approx([3 / 7, 1 / 5])
    assert found["arms"][1]["quality_difference"]["mean"] == pytest.approx(1 / 5 - 3 / 7)
