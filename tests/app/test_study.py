import json
import sys
from io import StringIO
from pathlib import Path

import pytest

from inherit_mas.app.methods import find_method
from inherit_mas.app.study import SHIPPED, read_study
from inherit_mas.core.settings import Settings
from tests.scripted import MODEL, Fail

pytestmark = pytest.mark.slow

STUDY = """
title = "Two arms"
seeds = [1, 2]

[settings]
judge_model = "a judge that --model replaces"
budget_tokens = 1_000_000
options = { max_tokens = 100 }

[arms]
alone = { method = "react" }
team = { candidates = 1 }

[[environments]]
name = "example"
limit = 2
metric = "f1"
paper.quality.F1 = { team = "0.497" }
"""


@pytest.fixture
def study(cli, server):
    def run(*arguments, text=STUDY, status=0):
        Path("study.toml").write_text(text)
        return cli("study", "study.toml", "--model", MODEL, "--api-base", server.url, *arguments, status=status)

    return run


def test_it_runs_every_arm_and_seed_and_a_second_time_repeats_nothing(study, cli, server):
    first = study("--yes", "--out", "tables.md")
    runs = cli.sql("SELECT method, settings ->> 'seed' AS seed FROM runs WHERE status = 'completed' ORDER BY ALL")
    assert [tuple(run.values()) for run in runs] == [(m, s) for m in ("inherit", "react") for s in "12"]
    page = Path("tables.md").read_text()
    assert "| run | f1 | difference | the paper's F1 |" in page
    assert next(line for line in page.splitlines() if line.startswith("| team")).endswith("| 0.497 |")
    server.reset()
    assert study().out == first.out
    assert study("--format", "markdown", "--concurrency", 3).out == page
    (comparison,) = study("--format", "json").json["comparisons"]
    assert [len(arm["run_ids"]) for arm in comparison["arms"]] == [2, 2]
    assert (server.served, len(cli.sql("FROM runs"))) == (0, 4)


def test_nothing_is_spent_until_the_ceiling_is_accepted(study, server, monkeypatch):
    assert "Ceiling: 1,000,000 tokens" in study(status=2).err
    monkeypatch.setattr(sys, "stdin", typed := StringIO("n\n"))
    typed.isatty = lambda: True
    assert "Ceiling: $3.00" in study("--budget-usd", 3, "--price", f"{MODEL}=1,1", status=1).err
    assert server.served == 0


@pytest.mark.parametrize(
    ("flag", "ceiling"), [("--budget-tokens", 6000), pytest.param("--budget-usd", 0.006, marks=pytest.mark.slow)]
)
def test_the_ceiling_holds_across_runs_and_a_higher_one_goes_on(study, cli, server, flag, ceiling):
    price = ["--yes", "--price", f"{MODEL}=1,1"]
    for _ in range(2):
        assert "run it again" in study(*price, flag, ceiling, status=3).err
        assert 4000 < server.tokens <= 6000
    assert [run["status"] for run in cli.sql("FROM runs ORDER BY started_at")] == ["completed", "stopped"]
    study(*price)
    assert len(cli.sql("FROM runs")) == 4
    assert len({json.dumps(asked.body) for asked in server.requests}) == server.served


def test_other_tasks_or_settings_make_other_runs(study, cli):
    text = STUDY.replace("seeds = [1, 2]", "").replace("candidates = 1", 'method = "react"')
    for count, flags in enumerate([[], ["--limit", 1], ["--temperature", 0.5]], 1):
        study("--yes", *flags, text=text)
        assert len(cli.sql("FROM runs")) == count


def test_an_arm_whose_code_or_prompts_changed_runs_again_and_the_others_stand(study, cli, server, monkeypatch):
    code = """
from inherit_mas.methods import Proposal
async def solve(context):
    return await context.evaluate(Proposal("first", context.single_agent))
"""
    Path("mine.py").write_text(code)
    Path("mine.toml").write_text('worker_final = "Conclude."')
    arms = 'candidates = 1, prompts = "mine.toml" }\nmine = { method = "mine.py:solve"'
    text = STUDY.replace("seeds = [1, 2]", "").replace("candidates = 1", arms)

    def again():
        for name in [name for name in sys.modules if name.startswith("_own_")]:
            monkeypatch.delitem(sys.modules, name)  # as in a new process
        server.reset()
        return study("--yes", text=text).err, len(cli.sql("FROM runs"))

    assert again()[1] == again()[1] == 3
    Path("mine.py").write_text(code.replace('"first"', '"renamed"'))
    said, runs = again()
    assert (said.count("its code changed"), runs, server.served) == (1, 4, 0)
    Path("mine.toml").write_text('worker_final = "Conclude now."')
    said, runs = again()
    assert (said.count("its prompts changed"), runs) == (1, 5)
    monkeypatch.setattr("inherit_mas.tools.version._engine", lambda: "an upgrade")
    assert again()[1] == 8


def test_an_unknown_name_lists_the_shipped_studies(cli):
    assert "paper-workbench" in cli("study", "paper", status=2).err


def test_a_refusal_by_the_provider_ends_the_study_at_its_first_run(study, cli, server):
    server.script = lambda asked: Fail(401)
    study("--yes", status=1)
    assert len(cli.sql("FROM runs")) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget_tokens = 1_000_000", "", "needs a ceiling"),
        ("budget_tokens = 1_000_000", "budget_usd = 5", "needs a price"),
        ("budget_tokens", "seed", "in place of `seed`"),
        ("candidates = 1", "budget_usd = 9", "set for the whole study"),
        ("candidates = 1", 'method = "rect"', "arm team: there is no method 'rect'"),
        ("candidates = 1", "candidate = 1", "arm team: bad setting: candidate"),
        ('"f1"', '"f2"', "no metric 'f2'"),
        ("{ team =", "{ teem =", "teem, which is not an arm"),
        ("limit", "limt", "study.toml: environments.0.limt"),
        ("[arms]", "[arms", "line 10"),
    ],
)
def test_a_fault_anywhere_in_the_file_is_named_before_anything_is_spent(study, server, old, new, message):
    assert message in study("--yes", text=STUDY.replace(old, new), status=2).err
    assert server.served == 0 and not Path("inherit.duckdb").exists()


def test_a_file_that_cannot_be_written_is_refused_before_anything_is_spent(study, server):
    assert "cannot write" in study("--yes", "--out", "absent/tables.md", status=2).err
    assert not server.served


def test_a_price_for_a_model_that_no_arm_uses_is_refused(study):
    assert "no arm uses" in study("--yes", "--price", "misspelt=1,1", status=2).err


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_study_is_well_formed(name):
    shipped = read_study(name)
    for fields in shipped.arms.values():
        settings = Settings.of(**shipped.settings | fields)
        assert find_method(settings.method) and (settings.budget_usd or settings.budget_tokens)


@pytest.mark.parametrize("path", SHIPPED.values(), ids=lambda path: path.stem)
def test_each_shipped_study_runs_to_its_tables(study, data, path):
    # The paper's HotpotQA questions and Wikipedia are not in the data folder, so dev questions stand in.
    text = path.read_text().replace('tasks = "paper"\ncorpus = "wikipedia.index"', "")
    out = study("--yes", "--limit", 1, "--budget-tokens", 10**7, "--format", "markdown", text=text).out
    assert ("| the paper's" in out) == path.stem.startswith("paper")
