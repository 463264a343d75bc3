import asyncio
from pathlib import Path

import pytest

from inherit_mas import evolve
from inherit_mas.methods import Proposal, best
from inherit_mas.testing import ScriptedModel

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
EXAMPLE = PAGE.partition("two_opinions.py <<'END'\n")[2].partition("END\n")[0]


@pytest.mark.long
def test_it_gets_the_ledger_budgets_resume_inheritance_and_compare(cli, server, monkeypatch):
    Path("Mine.py").write_text(EXAMPLE)
    flags = ["--method", "Mine.py:solve", "--candidates", 3, "--option", "max_tokens=200"]
    stopped = cli.run(*flags, "--budget-tokens", 4000, status=3)
    assert 0 < server.tokens <= 4000
    store = Path("inherit.duckdb").absolute()
    with monkeypatch.context() as patch:
        patch.chdir(store.parent.parent)
        resumed = cli("resume", "--budget-tokens", 10**6, "--store", store, "--json").json
    assert resumed["tokens"]["spent"] == server.tokens
    assert [c["origin"] for c in cli.candidates(stopped)] == ["synthesis", "rival", "rival"]
    assert cli.run(*flags)["tokens"]["spent"] == 0
    arms = cli("compare", cli.run()["run_id"], stopped["run_id"], "--json").json["arms"]
    assert [arm["method"] for arm in arms] == ["inherit", "Mine.py:solve"]
    assert "\nrival = " in cli("export", "prompts", "--method", "Mine.py:solve").out


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def solve(context): pass", "must be an `async def`"),
        ("async def solve(): pass", "of one argument"),
        ("async def other(context): pass", "has no 'solve'"),
        ("async def solve(context): return 'done'", "must return a candidate"),
    ],
)
def test_a_function_that_is_no_method_is_named_before_any_call(cli, server, code, message):
    Path("mine.py").write_text(code)
    assert message in cli.run("--method", "mine.py:solve", status=2)["stderr"]
    assert server.served == 0


def test_a_function_from_python_may_evaluate_at_once_and_an_invalid_workflow_only_loses_its_slot():
    async def solve(context):
        alone = context.single_agent
        changes = {"instruction": "One."}, {"tools": ("delete",)}, {"instruction": "Two."}
        teams = (alone.with_nodes([alone.output.but(**change)]) for change in changes)
        await asyncio.gather(*(context.evaluate(Proposal("sample", team)) for team in teams))
        return best(context.candidates)

    with ScriptedModel() as model:
        lineage = evolve("Add 2 and 2.", method=solve, model=model.name, store=":memory:").lineage
    assert [(c["round"], c["status"]) for c in lineage] == [(0, "completed"), (1, "failed"), (2, "completed")]
    assert "not a read tool" in lineage[1]["error"]
