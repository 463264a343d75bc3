"""The method's rules, against the scripted server."""

import threading

import pytest

from inherit_mas.core.environment import Finding
from inherit_mas.evolution.candidate import Candidate, Judgement, Proposal
from inherit_mas.evolution.rank import best
from tests.scripted import agent, verdict
from tests.support import PAIR, Quiz, first, run, team


def evolve(cli, server, scores, script=lambda asked: None, environment=None, **settings):
    """Each refinement rewrites the last node, and the judge gives these scores in turn."""
    given, edits = iter(scores), iter(range(99))

    def scripted(asked):
        if (reply := script(asked)) is not None:
            return reply
        if asked.kind == "judge":
            return verdict(asked, next(given))
        if asked.kind == "edit":
            label = [entry for entry in asked.schema["properties"]["edit"]["enum"] if entry.startswith("rewrite")][-1]
            return {"reason": "Why not.", "edit": label, "instruction": f"Try {next(edits)}."}

    server.script = scripted
    runner = run(server, environment, **{"candidates": len(scores)} | settings)
    assert not runner.problem
    return cli.sql("FROM candidates ORDER BY round")


def test_each_round_inherits_the_latest_and_the_best_is_returned(cli, server):
    rounds = evolve(cli, server, [50, 80, 20, 30])
    assert [c["origin"] for c in rounds] == ["synthesis"] + ["refinement"] * 3
    assert [c["parent_id"] for c in rounds[1:]] == [c["candidate_id"] for c in rounds[:-1]]
    assert [c["selected"] for c in rounds] == [False, True, False, False]
    depths = cli.sql("SELECT depth FROM lineage WHERE candidate_id = ? ORDER BY depth", rounds[-1]["candidate_id"])
    assert [row["depth"] for row in depths] == [1, 2, 3]


def test_only_the_edited_node_runs_again(cli, server):
    child = evolve(cli, server, [50, 60])[1]
    nodes = cli.sql("SELECT inherited FROM node_runs WHERE candidate_id = ? ORDER BY position", child["candidate_id"])
    assert [node["inherited"] for node in nodes] == [True, True, False]


def test_unwanted_nodes_are_dropped_and_then_no_edit_is_needed(cli, server):
    def script(asked):
        if asked.kind == "judge" and "researcher2" in asked.prompt:
            return verdict(asked, 40, researcher="useless", researcher2="HARMFUL", integrator="harmful")
        return {"edit": "keep"} if asked.kind == "edit" else None

    child = evolve(cli, server, [0, 0], script)[1]
    assert (child["dropped"], child["edit"]) == (["researcher"], None)
    assert [node["id"] for node in child["workflow"]["nodes"]] == ["researcher2", "integrator"]


def test_a_malformed_reply_gets_one_repair_that_quotes_the_error(cli, server):
    bad = {"agents": [agent("wizard", "Cast.")]}
    (only,) = evolve(cli, server, [50], first(1, bad))
    assert "'wizard'" in server.requests[1].messages[-1]["content"]
    assert only["origin"] == "synthesis"


def test_a_synthesis_that_fails_twice_falls_back_to_one_node_with_every_tool(cli, server):
    (only,) = evolve(cli, server, [50], first(2, "I would rather not."))
    assert (only["origin"], only["valid"]) == ("fallback", True)
    assert [node["tools"] for node in only["workflow"]["nodes"]] == [["atlas.lookup"]]


def test_a_failed_refinement_uses_its_slot_and_is_quoted_to_the_next(cli, server):
    script = first(2, {"edit": "teleport"}, lambda asked: asked.kind == "edit")
    rounds = evolve(cli, server, [95, 96, 0], script)
    assert [c["status"] for c in rounds] == ["completed", "failed", "completed"]
    assert rounds[2]["parent_id"] == rounds[0]["candidate_id"]
    assert "teleport" in server.asked("edit")[-1].section("History")


@pytest.mark.long
@pytest.mark.parametrize(
    ("scores", "last"),
    [
        ([60, 61, 9, 9, 0], "restart"),
        ([60, 62, 9, 9, 0], "refinement"),
        ([90, 90, 9, 9, 0], "refinement"),
        ([10, 10], "refinement"),
    ],
)
def test_the_fifth_slot_restarts_only_after_refinement_has_stalled(cli, server, scores, last):
    assert evolve(cli, server, scores)[-1]["origin"] == last


def test_with_nothing_valid_the_restart_is_told_what_failed(cli, server):
    quiz = Quiz(findings=lambda output: [Finding("error", "no such city")])
    last = evolve(cli, server, [95, 99, 99, 99, 0], environment=quiz)[-1]
    assert (last["origin"], last["parent_id"]) == ("restart", None)
    for asked in (server.asked("synthesis")[-1], server.asked("judge")[0], server.asked("edit")[0]):
        assert "no such city" in asked.prompt


@pytest.mark.long
@pytest.mark.parametrize(
    ("warn", "stop_at", "rounds"), [(False, 100, 2), (False, 70, 1), (True, 100, 3), (False, None, 3)]
)
def test_a_clean_candidate_that_reaches_the_mark_ends_the_task(cli, server, warn, stop_at, rounds):
    quiz = Quiz(findings=lambda output: [Finding("warning", "hm")] * warn)
    assert len(evolve(cli, server, [70, 100, 100], environment=quiz, stop_at=stop_at)) == rounds


def test_ranking_is_by_validity_then_score_then_warnings_then_age():
    def candidate(number, score, *severities):
        findings = [Finding(severity, "") for severity in severities]
        return Candidate("", number, Proposal("", PAIR), [None], findings, judgement=Judgement(score and score / 100))

    order = [
        candidate(5, 80),
        candidate(6, 80),
        candidate(4, 80, "warning"),
        candidate(3, 0),
        candidate(2, None),
        candidate(1, 100, "error"),
    ]
    order.append(Candidate("", 0, Proposal("", None)))
    assert [best(order[start:][::-1]) for start in range(6)] == order[:6]


def test_independent_nodes_run_at_the_same_time(cli, server):
    together = threading.Barrier(2, timeout=20)
    server.script = lambda asked: None if asked.schema else f"Arrived {together.wait()}."
    assert not run(server, workflow=team(("left", [], []), ("right", [], []), ("last", ["left", "right"], []))).problem
    assert server.peak == 2


def test_each_role_has_its_own_model_and_options(cli, server):
    cli.run("--meta-model", "openai/m", "--judge-model", "openai/j", "--option", "judge.max_tokens=77")
    seen = {(asked.kind, asked.body["model"], asked.body["max_tokens"]) for asked in server.requests}
    assert seen == {("synthesis", "m", 8192), ("edit", "m", 8192), ("judge", "j", 77), ("worker", "scripted", 4096)}


@pytest.mark.long
def test_prompts_start_with_text_that_is_the_same_for_every_task(cli, server):
    cli.run("--limit", 3)
    assert len({asked.system for asked in server.requests if asked.kind != "worker"}) == 3
    assert len({asked.system for asked in server.asked("worker")}) == 1
    openings = {asked.prompt.partition("\n\n# Task")[0][:300] for asked in server.asked("worker")}
    assert len(openings) == 3  # the nodes of a task share its first reads


def test_without_tools_the_judge_is_not_told_to_ask_for_evidence(cli, server):
    class Riddle(Quiz):
        def tools(self, task):
            return []

    run(server, Riddle())
    (asked,) = server.asked("judge")
    assert "your own reasoning" in asked.system
    assert "# Evidence" not in asked.prompt


def test_one_tasks_failure_does_not_end_the_others(cli, server):
    class Brittle(Quiz):
        def check(self, task, output, observations):
            return [][:: int(task.id != "q1")]

        def score(self, task, output):
            return {"answered": float(output is not None)}

    runner = run(server, Brittle(["A?", "B?", "C?"]))
    results = cli.sql("SELECT status, metrics.answered AS answered FROM results ORDER BY position")
    assert [tuple(row.values()) for row in results] == [("completed", 1), ("failed", 0), ("completed", 1)]
    assert (str(runner.problem), runner.problem.exit_status) == ("1 of 3 tasks failed", 1)
