import asyncio
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas import Team, evolve_async, optimize
from inherit_mas.app.prompts import _multiline, prompts_file
from inherit_mas.core.prompts import DECLARED
from inherit_mas.testing import ScriptedModel
from tests.scripted import MODEL


@pytest.mark.long
def test_the_exported_file_unchanged_inherits_everything(cli, server):
    cli.run()
    cli("export", "prompts", "--out", "prompts.toml")
    assert {"judge", "edit", "tacomas_coach", "appbench_pick"} <= tomllib.loads(Path("prompts.toml").read_text()).keys()
    assert cli.run("--prompts", "prompts.toml")["tokens"]["spent"] == 0
    assert [run["settings"]["prompts"] for run in cli.sql("FROM runs")] == [None, None]


@pytest.mark.long
def test_each_prompt_of_the_loop_reaches_a_model(cli, server):
    texts = tomllib.loads(cli("export", "prompts").out)
    Path("marked.toml").write_text(prompts_file({name: f"{text}<{name}>" for name, text in texts.items()}))
    for method in ("inherit", "evoagent", "tacomas"):
        cli.run("--prompts", "marked.toml", "--method", method, "--candidates", 3)
    sent = str([asked.body for asked in server.requests])
    wanted = ["synthesize", "judge", "edit", "worker_role", "worker_report", "worker_final", "worker_think_on_evidence"]
    assert [name for name in [*wanted, "evoagent_merge", "tacomas_coach"] if f"<{name}>" not in sent] == []


@pytest.mark.long
def test_a_run_records_its_prompts_resumes_with_them_and_compare_names_them(cli, server):
    first = cli.run()
    Path("mine.toml").write_bytes('\ufeffJudge = """\r\nBe harsh: {"score": 0}.\r\n{setting}\r\n"""\r\n'.encode())
    second = cli.run("--prompts", "mine.toml", "--budget-tokens", 0, status=3)
    Path("mine.toml").unlink()
    server.reset()
    cli("resume", "--budget-tokens", 10**6)
    assert server.requests[0].system.startswith('Be harsh: {"score": 0}.\nA team was told')
    assert "Be harsh" in cli("export", "prompts", second["run_id"]).out
    comparison = cli("compare", first["run_id"], second["run_id"], "--json").json
    assert [arm["prompts_changed"] for arm in comparison["arms"]] == [[], ["judge"]]
    assert f"the prompts differ in run {second['run_id']}: judge" in comparison["warnings"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('judje = "x"', "did you mean judge?"),
        ('judge = "Score it."', "lacks the placeholder {setting}"),
        ('judge = "{setting} {task}"', "nothing fills {task}"),
        ('restart = " "', "must be a text"),
        ("[judge]\ntext = 1", "must be a text"),
        ('restart = "a"\nRestart = "b"', "given twice"),
        ("judge: x", "not valid TOML"),
    ],
)
def test_a_bad_prompt_is_refused_before_any_call(cli, server, text, message):
    Path("mine.toml").write_text(text)
    assert message in cli.run("--prompts", "mine.toml", status=2)["stderr"]
    assert server.served == 0


@given(st.text(st.sampled_from('"\\\n\r\t\x00\x7f é{}'), min_size=1))
def test_any_text_survives_the_file(text):
    assert tomllib.loads(f"a = {_multiline(text)}")["a"] == f"{text}\n"


@pytest.mark.long
def test_runs_side_by_side_keep_their_own_prompts():
    async def both(model):
        tasks = (
            evolve_async(f"Task {mark}", model=model, store=":memory:", prompts={"judge": f"{mark} {{setting}}"})
            for mark in "AB"
        )
        await asyncio.gather(*tasks)

    with ScriptedModel() as model:
        asyncio.run(both(model.name))
    assert {(a.task[-1], a.system[0]) for a in model.requests if a.kind == "judge"} == {("A", "A"), ("B", "B")}


def test_a_team_is_served_with_the_prompts_that_it_was_optimised_with(server, tmp_path):
    rows = [{"task": f"Row {number}", "answer": "ab"[number % 2]} for number in range(20)]
    route, prompts = {"model": MODEL, "api_base": server.url}, {"worker_final_without_tools": "Be bold."}
    optimize(rows, rounds=0, store=":memory:", prompts=prompts, **route).team.save(tmp_path / "team.json")
    Team.load(tmp_path / "team.json", **route).run("A new row")
    assert "Be bold." in server.requests[-1].system
    assert DECLARED["worker_final_without_tools"]() != "Be bold."
