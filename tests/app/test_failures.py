"""A run says what went wrong."""

import pytest

from inherit_mas.evolution.context import PreparingEnvironment
from tests.scripted import Fail, Say
from tests.support import SOLO, Quiz, run


@pytest.mark.long
@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Say("Half", finish="length"), "truncated"), (Fail(400, "against our content policy"), "refused")],
)
def test_a_task_with_no_output_has_failed_and_the_summary_counts_the_causes(cli, server, reply, cause):
    server.script = lambda asked: reply
    summary = cli.run(status=1)
    assert (summary["status"], summary["completed"], summary["failed"]) == ("failed", 0, 1)
    assert sum(count for name, count in summary["failed_calls"].items() if cause in name) == len(server.requests)
    assert [count for name, count in summary["fallbacks"].items() if cause in name] == [1]
    assert cause in cli.sql("SELECT error FROM results")[0]["error"]
    text = cli("resume", status=1).out
    assert "0 of 1 task done, 1 failed" in text
    assert "Failed calls: " in text


@pytest.mark.parametrize("passes", [True, False])
def test_authenticate_gates_an_environment_that_prepares_its_tasks(cli, server, passes):
    class Desk(Quiz, PreparingEnvironment):
        async def authenticate(self, task):
            return passes

        async def prepare(self, context):
            return context.spec

    assert (run(server, Desk()).failed, bool(server.requests)) == (not passes, passes)


@pytest.mark.long
@pytest.mark.parametrize(("temperature", "samples"), [(1, 6), (0, 1)])
def test_rows_with_one_text_are_sampled_separately_and_a_rerun_inherits_each(cli, server, temperature, samples):
    answers = iter(range(99))
    server.script = lambda asked: {"answer": str(next(answers))}
    flow = SOLO.with_nodes([SOLO.output.but(tools=())])
    runs = [run(server, Quiz(["Pick one."] * 6), workflow=flow, temperature=temperature, seed=1) for _ in range(2)]
    first, second = (cli.sql("SELECT output FROM results WHERE run_id = ? ORDER BY position", r.run_id) for r in runs)
    assert len({row["output"]["answer"] for row in first}) == samples
    assert len({asked.body["seed"] for asked in server.requests}) == len(server.requests) == samples
    assert second == first
