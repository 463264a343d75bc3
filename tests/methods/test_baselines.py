import itertools

import pytest

from inherit_mas.app.methods import find_method, for_method
from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import Settings
from inherit_mas.core.workflow.roles import Role
from tests.scripted import Say, agent, usual, verdict
from tests.support import SOLO, Quiz, after_a_lookup, run

BASELINES = ["react", "best-of-n", "evoagent", "evomas", "tacomas"]


def fields(asked):
    return (asked.schema or {}).get("properties", {})


def asked_for(server, field):
    return [asked for asked in server.requests if field in fields(asked) and not asked.is_repair]


def scoring(*scores):
    """A judge that gives these scores in turn, and the last for ever."""
    left = itertools.chain(scores, itertools.repeat(scores[-1]))
    return lambda asked: verdict(asked, next(left)) if asked.kind == "judge" else None


def either(*scripts):
    return lambda asked: next((reply for script in scripts if (reply := script(asked)) is not None), None)


def never_stop(asked):
    return usual(asked) | {"stop": False} if "stop" in fields(asked) else None


def rounds(cli, server, method, environment=None, **settings):
    runner = run(server, environment, method=method, **settings)
    assert not runner.problem
    query = """SELECT c.*, p.round AS parent FROM candidates c LEFT JOIN candidates p ON p.candidate_id = c.parent_id
               WHERE c.run_id = ? ORDER BY c.task_id, c.round"""
    return cli.sql(query, runner.run_id)


def column(rows, name):
    return [row[name] for row in rows]


def nodes(row, field):
    return {node["id"]: node[field] for node in row["workflow"]["nodes"]}


def test_an_unknown_method_is_refused_with_the_list_of_methods():
    with pytest.raises(InputError, match=r"from inherit, best-of-n, evoagent, evomas, react, tacomas, or write"):
        find_method("-teams")


def test_a_method_has_its_own_number_of_candidates_unless_one_is_asked_for():
    usual = [for_method(Settings(method=name)).candidates for name in ("inherit", "evoagent", "tacomas")]
    assert usual == [5, 4, 10]
    assert for_method(Settings(method="tacomas", candidates=5)).candidates == 5


def test_a_baseline_refuses_a_given_workflow_that_it_would_ignore():
    with pytest.raises(InputError, match="makes its own workflows"):
        for_method(Settings(method="react", workflow=SOLO))


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize("benchmark", ["hotpotqa", "workbench"])
@pytest.mark.slow
def test_each_finishes_both_benchmarks_with_an_exact_ledger(cli, server, data, method, benchmark):
    server.script = never_stop
    source = ["--data", data / "hotpotqa/layouts/hf_columns_20.jsonl"] if benchmark == "hotpotqa" else []
    summary = cli.run("--method", method, "--limit", 2, "--candidates", 3, *source, env=benchmark)
    assert (summary["completed"], summary["tokens"]["spent"]) == (2, server.tokens)
    assert all(row["output"] and row["metrics"] for row in cli.sql("FROM results"))


class Riddle(Quiz):
    roles = (Role("poet", "rhymes"),)

    def tools(self, task):
        return []


@pytest.mark.long
@pytest.mark.parametrize("method", BASELINES)
def test_each_works_without_tools_and_with_any_roles_and_a_rerun_takes_the_same_path(cli, server, method):
    server.script = never_stop
    first = rounds(cli, server, method, Riddle(), candidates=4)
    assert len(first) == (1 if method == "react" else 4)
    assert {role for row in first if row["workflow"] for role in nodes(row, "role").values()} == {"poet"}
    server.reset()
    again = rounds(cli, server, method, Riddle(), candidates=4)
    assert server.served == 0
    for name in ("origin", "parent", "workflow", "output", "selected"):
        assert column(again, name) == column(first, name)


@pytest.mark.parametrize("method", ["inherit", *BASELINES[1:]])
@pytest.mark.slow
def test_each_honours_the_task_budget_even_when_all_is_inherited(cli, server, method):
    server.script = never_stop
    rounds(cli, server, method, candidates=1)
    budget = 2 * server.tokens
    assert len(rounds(cli, server, method, candidates=3)) == 3
    server.reset()
    assert len(rounds(cli, server, method, candidates=3, task_budget_tokens=budget - 1)) == 1
    assert len(rounds(cli, server, method, candidates=2, task_budget_tokens=budget)) == 2
    assert server.served == 0


@pytest.mark.long
@pytest.mark.parametrize("method", ["evoagent", "evomas", "tacomas"])
def test_a_meta_model_that_makes_no_sense_uses_up_slots_and_the_task_still_ends(cli, server, method):
    server.script = lambda asked: "Pardon?" if asked.body["model"] == "meta" else None
    rows = rounds(cli, server, method, candidates=3, meta_model="openai/meta")
    assert (rows[-1]["status"], len(rows)) == ("failed", 3)
    assert next(row for row in rows if row["selected"])["output"]


def test_react_takes_twenty_steps_whatever_the_caps_on_a_team_member(cli, server):
    quiz = Quiz()
    quiz.max_turns = quiz.max_tool_calls = 2
    server.script = lambda asked: (
        Say(calls=[("atlas_lookup", {"query": str(len(asked.results))})]) if asked.may_call else {"answer": "Paris"}
    )
    (only,) = rounds(cli, server, "react", quiz, candidates=5)
    assert (len(quiz.lookups), only["output"], only["score"]) == (20, {"answer": "Paris"}, None)
    assert server.served == 21


def test_best_of_n_samples_separately_and_returns_the_best_valid_one(cli, server):
    answers = iter([{"answer": "a"}, {"answer": "b"}, "no JSON", "none again", {"answer": "d"}])
    server.script = either(scoring(30, 60, 90, 50), after_a_lookup(lambda asked: next(answers)))
    rows = rounds(cli, server, "best-of-n", candidates=4)
    assert column(rows, "score") == [30, 60, 90, 50]
    assert column(rows, "selected") == [False, True, False, False]
    assert {asked.body["temperature"] for asked in server.asked("worker")} == {0.7}


def test_best_of_n_stops_early_as_evolution_does(cli, server):
    server.script = scoring(100)
    assert len(rounds(cli, server, "best-of-n", candidates=4, stop_at=100)) == 1


def test_evoagent_merges_each_lone_experts_answer_into_the_current_one(cli, server):
    server.script = lambda asked: {"reason": "New.", "keep": True} if "keep" in fields(asked) else None
    rows = rounds(cli, server, "evoagent", candidates=4)
    assert column(rows, "parent") == [None, 0, 1, 2]
    assert rows[-1]["selected"] and not server.asked("judge")
    for before, row in itertools.pairwise(rows):
        told, answer = nodes(row, "instruction"), before["output"]["answer"]
        assert row["rationale"] in told["researcher"] and answer not in told["researcher"]
        assert answer in told["integrator"]
        assert nodes(row, "tools") == {"researcher": ["atlas.lookup"], "integrator": []}
    last = asked_for(server, "persona")[-1]
    assert last.section("Earlier experts").splitlines() == column(rows[1:3], "rationale")


def test_evoagent_keeps_the_fifth_persona_whatever_the_checker_thinks(cli, server):
    server.script = lambda asked: {"reason": "Dull.", "keep": False} if "keep" in fields(asked) else None
    rows = rounds(cli, server, "evoagent", candidates=2)
    invented = [asked.reply["persona"] for asked in asked_for(server, "persona")]
    assert (len(set(invented)), len(asked_for(server, "keep"))) == (5, 4)
    assert rows[1]["rationale"] == invented[-1]


def test_evoagent_keeps_its_answer_when_a_merge_gives_none(cli, server):
    server.script = lambda asked: "Hm." if "You are the integrator" in asked.prompt else None
    assert column(rounds(cli, server, "evoagent", candidates=2), "selected") == [True, False]


def test_evomas_adapts_the_two_seeds_that_the_meta_model_picks(cli, server):
    picks = {"first": "two researchers", "second": "plan then research"}
    server.script = lambda asked: picks if "second" in fields(asked) else None
    rows = rounds(cli, server, "evomas", candidates=2)
    assert column(rows, "rationale") == list(picks.values())
    shown = [asked.section("Seed team").splitlines() for asked in server.asked("synthesis")]
    assert [[line.split()[0].strip(":") for line in seed] for seed in shown] == [
        ["researcher", "researcher2", "integrator"],
        ["planner", "researcher"],
    ]


@pytest.mark.parametrize(("scores", "winner"), [((81, 80), 1), ((90, 80), 0)])
def test_evomas_gives_up_a_point_of_score_for_ten_thousand_tokens(cli, server, scores, winner):
    teams = iter([agent("researcher", "Be thorough."), agent("researcher", "Be brief.")])
    dear = Say('{"answer": "long"}', usage={"prompt_tokens": 30_000})
    server.script = either(
        scoring(*scores),
        lambda asked: {"agents": [next(teams)]} if asked.kind == "synthesis" else None,
        lambda asked: dear if "Be thorough." in asked.prompt else None,
    )
    assert rounds(cli, server, "evomas", candidates=2)[winner]["selected"]


def test_evomas_mutates_one_aspect_of_the_best_or_crosses_the_best_two(cli, server):
    teams = itertools.cycle(["A", "B"])

    def script(asked):
        if asked.kind == "synthesis":
            side = next(teams)
            parts = [agent("planner", f"{side} plans."), agent("critic", f"{side} doubts.", reads=[1])]
            return {"agents": [*parts, agent("integrator", f"{side} writes.", reads=[2])]}
        if asked.kind == "judge":
            return verdict(asked, 90 if "B plans" in asked.text else 50)
        if "You are the planner" in asked.prompt and not asked.schema:
            return asked.section("Your part")
        if "Cross two" in asked.system:
            return {"planner": "B planner", "critic": "A critic", "integrator": "A integrator"}
        if "agents it reads" in asked.system:
            return {"critic": [], "integrator": ["planner", "critic"]}
        if "tools it may call" in asked.system:
            return {"critic": ["atlas.lookup"]}

    server.script = script
    # With this seed the dice call for a crossover, and then for each kind of mutation.
    _, _, crossed, *mutants = rows = rounds(cli, server, "evomas", candidates=6, seed=72)
    assert (crossed["origin"], crossed["parent"]) == ("crossover", 1)
    assert list(nodes(crossed, "instruction").values()) == ["A plans.", "B doubts.", "B writes."]
    changes = []
    for mutant in mutants:
        parent = rows[mutant["parent"]]
        assert parent["score"] == 90
        changes.append([a for a in ("inputs", "instruction", "tools") if nodes(mutant, a) != nodes(parent, a)])
    assert sorted(changes) == [["inputs"], ["instruction"], ["tools"]]


def test_evomas_charges_a_workflow_for_the_nodes_it_inherits(cli, server):
    # Both seeds become one team, so the second costs nothing. That must not make it the better.
    team = {"agents": [agent("researcher", "Be brief.")]}
    server.script = lambda asked: team if asked.kind == "synthesis" else None
    assert column(rounds(cli, server, "evomas", candidates=2), "selected") == [True, False]


def test_evomas_falls_back_to_the_parent_of_an_invalid_child(cli, server):
    server.script = lambda asked: {"researcher": 7} if asked.section("History") else None
    *seeds, child = rounds(cli, server, "evomas", candidates=3)
    assert child["status"] == "failed" and seeds[child["parent"]]["selected"]


def reshaping(**update):
    return lambda asked: {"links": [], "add": [], "remove": []} | update if "links" in fields(asked) else None


@pytest.mark.long
def test_tacomas_advises_every_round_and_reshapes_every_second_one(cli, server):
    critic = {"role": "critic", "instruction": "Doubt.", "reads": ["verifier"], "read_by": "integrator"}
    unlink = {"op": "remove_edge", "source": "researcher", "node": "integrator"}
    update = reshaping(links=[unlink], add=[critic], remove=["planner"])
    server.script = either(scoring(50, 80, 60), never_stop, update)
    rows = rounds(cli, server, "tacomas", candidates=4)
    assert column(rows, "origin") == ["seed", "advice", "reshape", "advice"]
    assert column(rows, "selected") == [False, True, False, False]
    assert list(nodes(rows[1], "role")) == ["planner", "researcher", "researcher2", "verifier", "integrator"]
    assert nodes(rows[2], "inputs") == {
        "researcher": [],
        "researcher2": [],
        "verifier": ["researcher", "researcher2"],
        "critic": ["verifier"],
        "integrator": ["researcher2", "verifier", "critic"],
    }
    advice = [asked.reply["notes"]["verifier"]["advice"] for asked in asked_for(server, "notes")]
    told = [nodes(row, "instruction")["verifier"] for row in (rows[0], rows[3])]
    assert told[1] == " ".join([told[0], *advice])


@pytest.mark.long
@pytest.mark.parametrize(
    "update",
    [
        {"remove": ["integrator"]},
        {"remove": ["planner", "researcher", "verifier"]},
        {"remove": ["planner", "nobody"]},
        {"remove": ["planner"], "links": [{"op": "add_edge", "source": "verifier", "node": "researcher"}]},
    ],
)
def test_tacomas_keeps_its_shape_when_any_of_an_update_is_invalid(cli, server, update):
    server.script = either(never_stop, reshaping(**update))
    first, _, third = rounds(cli, server, "tacomas", candidates=3)
    assert third["error"] and nodes(third, "inputs") == nodes(first, "inputs")


def test_tacomas_stops_at_a_full_score_or_when_the_meta_model_says_so(cli, server):
    server.script = either(scoring(50, 100), never_stop)
    assert len(rounds(cli, server, "tacomas", candidates=10, stop_at=100)) == 2
    server.script = lambda asked: {"notes": {}, "stop": True} if "stop" in fields(asked) else None
    assert len(rounds(cli, server, "tacomas", candidates=10, seed=1)) == 1
