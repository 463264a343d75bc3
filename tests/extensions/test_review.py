"""The review's rules, on workflows, and stored lineages as examples. The server decides from what it is asked."""

import re
from pathlib import Path

import pytest

from inherit_mas.extensions.review.loop import MAX_PASSES, MAX_RESCANS
from tests.scripted import Say, agent, verdict
from tests.support import Quiz, run


def fields(asked):
    return (asked.schema or {}).get("properties", {})


def reviewing(server, first, tag, repair):
    """`tag(instruction)` evaluates, and `repair(instructions, index)` optimizes. Returns the instructions looked at."""
    looked_at = []

    def chain(instructions):
        return {"agents": [agent("critic", text, reads=[n] * bool(n)) for n, text in enumerate(instructions)]}

    def script(asked):
        if "tag" in fields(asked):
            looked_at.append(asked.section("Step").partition("] ")[2])
            return {"feedback": "Because.", "tag": tag(looked_at[-1])}
        if feedback := asked.section("Feedback"):
            instructions = re.findall(r"\] (.*)", asked.section("Plan"))
            return chain(repair(instructions, int(re.search(r"\d+", feedback)[0]) - 1))
        return chain(first) if asked.kind == "synthesis" else None

    server.script = script
    return looked_at


def split(plan, index):
    return [*plan[:index], *plan[index].rsplit(" and ", 1), *plan[index + 1 :]]


def compound(instruction):
    return "Too_Complex" if " and " in instruction else "fine"


def lineage(cli):
    return [tuple(row.values()) for row in cli.sql("SELECT round, origin, status FROM candidates ORDER BY round")]


def test_a_change_of_length_looks_at_the_same_place_again_and_an_unchanged_pass_ends_it(cli, server):
    looked_at = reviewing(server, ["a and b and c", "d"], compound, split)
    run(server, review=True, reuse="off")
    assert looked_at == ["a and b and c", "a and b", "a", "b", "c", "d", *"abcd"]
    assert lineage(cli) == [(-2, "synthesis", "draft"), (-1, "review", "draft"), (0, "review", "completed")]
    [winner] = cli.sql("FROM candidates WHERE selected")
    assert [node["instruction"] for node in winner["workflow"]["nodes"]] == [*"abcd"]
    assert winner["rationale"] == "step 1, too complex: Because."
    assert len(cli.sql("FROM lineage WHERE candidate_id = ?", winner["candidate_id"])) == 2
    assert cli.sql("SELECT sum(spent_tokens) AS n FROM savings") == [{"n": server.tokens}]


def test_the_evaluator_sees_a_step_and_its_dependencies_and_no_worker_runs_before_the_end(cli, server):
    reviewing(server, ["first", "second", "x and y"], compound, split)
    run(server, Quiz(["SECRET question"]), review=True)
    evaluations = [asked for asked in server.requests if "tag" in fields(asked)]
    assert not any("SECRET" in asked.text for asked in evaluations)
    assert "second" in evaluations[2].section("Depends on") and "first" not in evaluations[2].prompt
    assert len(evaluations) == 5, "the second pass is inherited"
    first_worker = next(n for n, asked in enumerate(server.requests) if asked.section("Your part"))
    assert server.requests[first_worker - 1] is evaluations[-1]
    assert all("SECRET" in asked.prompt for asked in server.requests if asked.section("Feedback"))


def test_a_repair_of_the_same_length_moves_on_and_the_passes_are_capped(cli, server):
    looked_at = reviewing(server, ["a", "b"], lambda _: "wrong prompt", lambda p, i: [*p[:i], p[i] + "!", *p[i + 1 :]])
    run(server, review=True)
    assert looked_at == [text + "!" * n for n in range(4) for text in "ab"] and MAX_PASSES == 4


def test_the_looks_at_one_place_are_capped(cli, server):
    looked_at = reviewing(server, ["a and b and c and d and e"], compound, split)
    run(server, review=True, reuse="off")
    assert [text.count(" and ") for text in looked_at[: MAX_RESCANS + 2]] == [4, 3, 2, 0]
    assert looked_at[-5:] == [*"abcde"], "the next pass finishes the job"


@pytest.mark.parametrize("tag", ["fine", "wrong tool"])
def test_a_plan_that_is_fine_or_sent_back_unchanged_takes_one_pass(cli, server, tag):
    looked_at = reviewing(server, ["a", "b"], lambda _: tag, lambda plan, _: plan)
    run(server, review=True, reuse="off")
    assert looked_at == ["a", "b"] and lineage(cli) == [(0, "synthesis", "completed")]


def test_a_revision_that_is_no_valid_workflow_is_not_taken_and_the_record_says_so(cli, server):
    reviewing(server, ["a and b"], compound, lambda plan, _: plan * 9)
    run(server, review=True)
    [only] = cli.sql("FROM candidates")
    assert only["origin"] == "synthesis" and "It was not repaired: malformed reply" in only["error"]


def test_the_tasks_budget_ends_a_review(cli, server):
    looked_at = reviewing(server, ["a and b"], compound, split)
    run(server, review=True, task_budget_tokens=1)
    assert not looked_at and lineage(cli) == [(0, "synthesis", "completed")]


@pytest.mark.long
def test_drafts_take_no_slot_survive_a_stop_and_show_in_every_report(cli, server):
    reviewing(server, ["a and b and c"], compound, split)
    whole = cli.run("--review", "--store", "whole.duckdb")
    stopped = cli.run("--review", "--budget-tokens", 9000, status=3)
    cli("resume", "--budget-tokens", 10**6)
    assert cli.candidates(stopped) == cli.candidates(whole, "whole.duckdb")
    assert [number for number, _, _ in lineage(cli)] == [-2, -1, 0, 1]
    assert cli("show").out.count("draft, not run") == 2
    draft = cli.sql("FROM candidates WHERE round = -1")[0]["candidate_id"]
    assert "no workflow of it was run" in cli("why", draft, "critic", status=2).err
    compared = cli("compare", stopped["run_id"], cli.run()["run_id"], "--json").json
    assert [arm["candidates"] for arm in compared["arms"]] == [2, 2]
    cli("report", stopped["run_id"], "--out", "run.html")
    cli("check")


def test_only_the_method_inherit_takes_these(cli):
    assert "--review needs the method inherit" in cli.run("--review", "--method", "react", status=2)["stderr"]


@pytest.mark.long
def test_a_runs_good_lineages_are_examples_for_similar_tasks(cli, server):
    tasks = {"river": "How long is the Danube river?", "peak": "How high is Triglav?", "poor": "Name a long river."}
    Path("t.csv").write_text("id,task\n" + "".join(f"{name},{text}\n" for name, text in tasks.items()))

    def script(asked):
        if asked.kind == "edit":
            return {"reason": "Be exact.", "edit": "rewrite critic", "instruction": "Give the exact figure."}
        if asked.kind == "judge":
            return verdict(asked, 90 if "exact" in asked.section("Output") and "Name" not in asked.prompt else 40)
        if asked.kind == "worker":
            return Say(f'{{"answer": "{"exact" if "exact" in asked.prompt else "vague"}"}}')
        return {"agents": [agent("critic", "Guess at it.")]}

    server.script = script
    earlier = cli.run("--data", "t.csv", "--limit", 3, "--no-restart", env="tasks")["run_id"]
    Path("t.csv").write_text(f"id,task\nnew,What length has the Rhine river?\nriver,{tasks['river']}\n")
    server.reset()
    cli.run("--data", "t.csv", "--limit", 2, "--examples", earlier[:6], env="tasks")
    shown = {asked.section("Task"): asked.section("Teams that did well") for asked in server.asked("synthesis")}
    assert shown["What length has the Rhine river?"].splitlines() == [
        "Another task: How long is the Danube river?",
        "It began with critic.",
        "Then rewrite critic: Be exact.",
        "This team scored 90:",
        "critic: Give the exact figure.",
    ]
    assert "Triglav" in shown[tasks["river"]] and "Danube" not in shown[tasks["river"]]
    assert "has no examples for example" in cli.run("--examples", earlier, status=2)["stderr"]
    assert "no run starts with" in cli.run("--examples", "zz", status=2)["stderr"]


def test_a_run_without_a_good_winner_has_no_examples(cli, server):
    server.script = lambda asked: verdict(asked, 69) if asked.kind == "judge" else None
    assert "scored 70 or more" in cli.run("--examples", cli.run()["run_id"], status=2)["stderr"]
