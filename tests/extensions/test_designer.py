"""What needs no network: teams, collecting them, and choosing what to learn from."""

import subprocess
import sys
from itertools import combinations
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.environment import Finding
from inherit_mas.core.errors import InputError
from inherit_mas.core.task import Task, identity
from inherit_mas.core.workflow.graph import MAX_EDGES, MAX_NODES, Grammar
from inherit_mas.core.workflow.roles import ROLES, Role
from inherit_mas.extensions.designer import load_designer
from inherit_mas.extensions.designer.collect import trial_teams
from inherit_mas.extensions.designer.successes import Success, read_successes, stages
from inherit_mas.extensions.designer.topology import Topology
from inherit_store import Store
from tests.scripted import Fail, verdict
from tests.support import PAIR, SOLO, Quiz, run

pools = st.lists(
    st.builds(Role, st.sampled_from(["a", "a2", "b", "critic", "é"]), st.text(max_size=9), st.booleans()),
    min_size=1,
    unique_by=lambda role: role.name,
)
grammars = st.builds(
    lambda roles, readers, apps: Grammar(roles, [*readers, *apps], apps),
    pools,
    st.sampled_from([[], ["search"], ["search", "open"]]),
    st.sampled_from([[], ["hotels"]]),
)


class Graded(Quiz):
    """Its headline metric is what the question says, so a test chooses it."""

    def score(self, task, output):
        return {"right": float(task.text), "other": 1 - float(task.text)}


def judging(score):
    return lambda asked: verdict(asked, score) if asked.kind == "judge" else None


def learned(solved_at=90, **scope):
    with Store("inherit.duckdb") as store:
        return read_successes(store, solved_at, **scope)


@pytest.mark.long
@given(grammars, st.integers(1, MAX_NODES), st.floats(0, 1), st.randoms(use_true_random=True))
def test_any_edges_are_mended_into_a_valid_workflow_that_holds_the_tools(grammar, size, density, random):
    edges = [edge for edge in combinations(range(size), 2) if random.random() <= density]
    team = Topology.mended([random.choice(grammar.roles).name for _ in range(size)], edges)
    workflow = team.workflow(grammar)
    assert grammar.problem(workflow) is None
    assert workflow.grants == set(grammar.tools)
    assert Topology.of(workflow) == team
    assert team.edges >= set(edges) or len(team.edges) == MAX_EDGES


def test_roles_bring_their_instruction_and_tools():
    workflow = Topology.mended(["planner", "researcher", "integrator"], []).workflow(Grammar(ROLES, ["search"]))
    assert [node.tools for node in workflow.nodes] == [(), ("search",), ()]
    assert workflow.nodes[0].instruction == "Be the one who splits the task into steps."


@given(grammars, st.integers())
def test_trial_teams_are_one_dense_and_some_leaner(grammar, seed):
    teams = trial_teams([role.name for role in grammar.roles], Random(seed))
    assert all(grammar.problem(team.workflow(grammar)) is None for team in teams)
    edges = {origin: len(team.edges) for team, origin in teams.items()}
    of_four = [{"dense": 6, "pruned": kept, "chain": 2, "star": 2} for kept in (4, 5)]
    assert edges in [{"dense": 3, "pruned": 2, "chain": 1}, *of_four]


@pytest.mark.long
def test_a_stopped_collection_resumes_and_a_rerun_is_free(cli, server):
    flags = "--method", "collect", "--candidates", 4
    stopped = cli.run(*flags, "--budget-tokens", 1, status=3)
    cli("resume", "--budget-tokens", 10**6)
    assert [candidate["origin"] for candidate in cli.candidates(stopped)][:3] == ["dense", "pruned", "chain"]
    assert {asked.kind for asked in server.requests} == {"worker"}  # there is gold, so no judge is paid
    assert cli.run(*flags)["tokens"]["spent"] == 0


def test_without_gold_the_judge_says_what_succeeded(cli, server):
    server.script = judging(90)
    run(server, method="collect", candidates=2)
    assert [(success.by_gold, success.pool["critic"]) for success in learned()] == [(False, ROLES[2].description)] * 2
    assert learned(91) == []


def test_gold_outranks_the_judge_and_a_rerun_adds_nothing(cli, server):
    for score in 100, 0:
        server.script = judging(score)
        run(server, Graded(["0", "0.9", "1"]), workflow=SOLO, candidates=2, stop_at=0, seed=score)
    assert [(success.task, success.by_gold) for success in learned()] == [("0.9", True), ("1", True)]
    assert [success.task for success in learned(environment="Custom", tasks=[Task("any", "1")])] == ["1"]
    assert learned(environment="gsm8k") == []


def test_an_invalid_candidate_or_an_unfinished_task_teaches_nothing(cli, server):
    run(server, Graded(["1"], findings=lambda _: [Finding("error", "wrong")]), workflow=SOLO)
    server.script = lambda asked: Fail(503) if asked.kind == "edit" else judging(95)(asked)
    run(server, Graded(["0"]), workflow=PAIR, candidates=2, retries=0)
    assert cli.sql("FROM candidates WHERE valid AND score = 95 AND metrics IS NULL")
    assert learned() == []


def test_roles_are_described_as_their_run_recorded_them(cli, server):
    environment = Graded(["1"])
    environment.roles = [Role("researcher", "reads maps")]
    run(server, environment, workflow=SOLO)
    assert [success.pool for success in learned()] == [{"researcher": "reads maps"}]


def test_a_personal_task_is_learned_by_its_words():
    task = Task("1", "Change my\nflight.", attributes={"tier": "gold"})
    assert Success("any", identity(task), Topology.of(SOLO), {}, True).text == task.text != identity(task)


def test_a_tasks_densest_success_comes_first_and_its_leaner_ones_second():
    pair, solo, only = (
        Success("any", task, Topology.of(w), {}, True) for task, w in [("a", PAIR), ("a", SOLO), ("b", PAIR)]
    )
    assert stages([pair, solo, only]) == ([pair, only], [solo, only])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--collect"], "need an environment"),
        (["example", "--model", "any"], "go with --collect"),
        (["example", "--collect", "--out", "absent/d.safetensors"], "cannot write"),
        (["example", "--collect", "--out", "notes.txt"], "notes.txt exists"),
        (["example", "--collect", "--out", "inherit.duckdb"], "is the store"),
    ],
)
def test_a_mistaken_command_is_refused_before_the_store_is_made(cli, arguments, message):
    Path("notes.txt").write_text("mine")
    assert message in cli("designer", "train", "--out", "d.safetensors", *arguments, status=2).err
    assert not Path("inherit.duckdb").exists()


def test_a_missing_extra_is_named(monkeypatch):
    for name in "designer", "file":
        monkeypatch.delitem(sys.modules, f"inherit_mas.extensions.designer.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(InputError, match="`designer` extra"):
        load_designer(Path("d.safetensors"))


def test_jax_is_not_imported_until_it_is_used():
    code = "import sys, inherit_mas.cli, inherit_mas.extensions.designer;"
    code += "sys.exit('jax' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
