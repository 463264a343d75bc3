"""The user's own function as the judge, and what a check may be."""

import runpy
from pathlib import Path

import pytest

import inherit_mas
from inherit_mas import InputError
from tests.scripted import MODEL

EXAMPLE = Path(__file__).parents[2] / "examples/passing_tests.py"


@pytest.fixture
def evolve(cli, server):
    return lambda **more: inherit_mas.evolve("Name a number.", **{"model": MODEL, "api_base": server.url} | more)


def one_agent(answers):
    """A single agent, which gives the first answer whose cue is in its instruction. The editor quotes its review."""

    def script(asked):
        if asked.kind == "synthesis":
            return {"team": {"single": {"role": "integrator", "instruction": "Answer."}}}
        if asked.kind == "edit":
            return {"edit": "rewrite integrator", "instruction": asked.section("Review")}
        return {"answer": next(answer for cue, answer in answers.items() if cue in asked.section("Your part"))}

    return script


def test_the_functions_feedback_reaches_the_editor_and_no_model_judges(evolve, server):
    async def judge(number):
        return (1, None) if number == 7 else (0.25, "Go higher.")

    server.script = one_agent({"Go higher.": 7, "": 3})
    result = evolve(output=int, judge=judge)
    assert (result.output, [candidate["score"] for candidate in result.lineage]) == (7, [25, 100])
    assert server.asked("judge") == []


def test_a_judge_that_trips_scores_nothing_and_says_why(evolve, server):
    server.script = one_agent({"ZeroDivisionError": 4, "": 0})
    result = evolve(output=int, judge=lambda number: 4 / number == 1)
    assert [candidate["score"] for candidate in result.lineage] == [0, 100]


@pytest.mark.long
@pytest.mark.parametrize("grade", [85, -0.1, float("nan"), None, "good", ("good", 1)])
def test_a_grade_that_is_not_from_0_to_1_stops_the_run_at_once(evolve, server, grade):
    with pytest.raises(InputError, match="the judge returned"):
        evolve(judge=lambda output: grade)
    assert server.asked("edit") == []


@pytest.mark.parametrize("wrong", [{"judge": 3}, {"judge": lambda: 1}, {"judge": len, "judge_model": MODEL}])
def test_a_wrong_judge_is_refused_before_any_call(evolve, server, wrong):
    with pytest.raises(InputError, match="judge"):
        evolve(**wrong)
    assert server.requests == []


@pytest.mark.long
@pytest.mark.parametrize("verdict", [0.5, 0, [1], {"score": 1}])
def test_a_check_that_returns_a_number_stops_at_once_and_points_to_judge(evolve, server, verdict):
    with pytest.raises(InputError, match="judge="):
        evolve(check=lambda output: verdict)
    assert server.asked("judge") == server.asked("edit") == []


def test_a_check_may_be_async(evolve):
    async def check(output):
        return "Too long."

    assert [str(finding) for finding in evolve(check=check, candidates=1).findings] == ["error: Too long."]


@pytest.mark.long
def test_the_flag_names_a_judge_that_may_take_the_task_and_is_found_again_on_resume(cli, server, tmp_path, monkeypatch):
    Path("grading.py").write_text("def grade(output, task):\n    return output == task.id, 'Say the id.'\n")
    Path("tasks.csv").write_text("id,task\nt1,Name it.\n")
    server.script = one_agent({"Say the id.": "t1", "": "no"})
    flags = ["--data", "tasks.csv", "--judge", "grading.py:grade", "--budget-tokens", 1]
    run = cli.run(*flags, env="tasks", status=3)
    monkeypatch.chdir(tmp_path.parent)
    cli("resume", "--budget-tokens", 10**6, "--store", store := tmp_path / "inherit.duckdb")
    assert [candidate["score"] for candidate in cli.candidates(run, store)] == [0, 100]


@pytest.mark.long
def test_the_example_returns_the_candidate_that_passes_the_most_tests(evolve, server):
    head = "import re\ndef duration(text):\n    units = dict(s=1, m=60, h=3600, d=86400)\n"
    partly = head + "    return sum(int(n) * units[u] for n, u in re.findall(r'(\\d+)([smhd])', text))"
    server.script = one_agent({"1H 5S": "```python\ndef duration(text): pass\n```", "": partly})
    result = evolve(judge=runpy.run_path(str(EXAMPLE))["run_tests"], candidates=2)
    assert ([candidate["score"] for candidate in result.lineage], result.output) == ([60, 0], partly)
