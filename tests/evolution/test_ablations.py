"""Each switch is tested beside its default, so that the test shows the switch at work."""

import pytest

from tests.scripted import verdict


def judging(*scores, **verdicts):
    left = iter(scores)
    return lambda asked: verdict(asked, next(left, scores[-1]), **verdicts) if asked.kind == "judge" else None


@pytest.mark.long
@pytest.mark.parametrize(("flags", "dropped"), [([], ["researcher2"]), (["--no-drop"], [])])
def test_no_drop_keeps_a_useless_node(cli, server, flags, dropped):
    server.script = judging(50, researcher2="useless")
    assert cli.candidates(cli.run(*flags))[1]["dropped"] == dropped


@pytest.mark.long
@pytest.mark.parametrize(("flags", "checked"), [([], True), (["--no-checks"], False)])
def test_no_checks_lets_an_empty_answer_pass_and_tells_the_judge_nothing(cli, server, flags, checked):
    empty = {"answer": "", "supporting_facts": []}
    server.script = lambda asked: empty if asked.kind == "worker" and asked.schema else None
    (only,) = cli.candidates(cli.run("--candidates", 1, *flags))
    assert only["valid"] is not checked
    assert bool(server.asked("judge")[0].section("Checks")) is checked


@pytest.mark.long
@pytest.mark.parametrize(("flags", "last"), [([], "restart"), (["--no-restart"], "refinement")])
def test_no_restart_refines_to_the_end_though_evolution_has_stalled(cli, server, flags, last):
    server.script = judging(50)
    assert cli.candidates(cli.run("--candidates", 5, *flags))[-1]["origin"] == last


@pytest.mark.long
@pytest.mark.parametrize(("flags", "parent"), [([], 1), (["--inherit-from", "best"], 0)])
def test_inherit_from_best_goes_back_past_a_worse_candidate(cli, server, flags, parent):
    server.script = judging(95, 40)
    cli.run("--candidates", 3, *flags)
    rows = cli.sql("FROM candidates ORDER BY round")
    assert rows[2]["parent_id"] == rows[parent]["candidate_id"]


def test_the_first_candidate_runs_however_small_the_task_budget(cli):
    assert len(cli.candidates(cli.run("--task-budget-tokens", 1))) == 1
