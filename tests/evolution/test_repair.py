"""What the judge and the editor are shown, and when a task ends."""

import pytest

from tests.evolution.test_loop import evolve
from tests.scripted import Say, verdict
from tests.support import PAIR, team


def judging(score, **fields):
    return lambda asked: verdict(asked, score) | fields if asked.kind == "judge" else None


def test_the_editor_sees_the_calls_report_and_earlier_instructions_of_the_node_at_fault(cli, server):
    instructions = iter(["Look harder.", "Look elsewhere."])

    def script(asked):
        if asked.kind == "edit":
            return {"edit": "rewrite finder", "instruction": next(instructions)}
        if asked.may_call:
            return "It is Porto." if asked.results else Say(calls=[("atlas_lookup", {"query": "port"})])
        return judging(30, at_fault="finder")(asked)

    evolve(cli, server, [0, 0, 0], script, workflow=PAIR)
    assert server.asked("edit")[-1].section("At fault").splitlines() == [
        "finder",
        "Was told before: Be finder.",
        'Called atlas.lookup(query="port") -> facts on port',
        "Said: It is Porto.",
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("decision", "node", "tools"),
    [
        ({"edit": "toggle writer"}, "writer", ["atlas.lookup"]),
        ({"edit": "feed writer", "role": "researcher", "tools": []}, "researcher", []),
        ({"edit": "feed writer", "role": "critic", "tools": ["atlas.lookup"]}, "critic", ["atlas.lookup"]),
    ],
)
def test_an_edit_carries_an_instruction_and_a_new_node_gets_the_tools_asked_for(cli, server, decision, node, tools):
    reply = decision | {"instruction": "Check the year."}
    child = evolve(cli, server, [10, 20], lambda asked: reply if asked.kind == "edit" else None, workflow=PAIR)[1]
    (changed,) = (found for found in child["workflow"]["nodes"] if found["id"] == node)
    assert (changed["instruction"], changed["tools"]) == ("Check the year.", tools)


def test_a_rewrite_that_copies_the_instruction_gains_the_editors_reason(cli, server):
    reply = {"reason": "Give the year.", "edit": "rewrite writer", "instruction": "Be writer."}
    child = evolve(cli, server, [10, 20], lambda asked: reply if asked.kind == "edit" else None, workflow=PAIR)[1]
    assert child["workflow"]["nodes"][-1]["instruction"] == "Be writer. Give the year."


def test_a_harmful_node_is_left_to_the_editor(cli, server):
    flow = team(("a", [], []), ("b", [], []), ("writer", ["a", "b"], []))
    script = judging(30, verdicts={"a": "harmful", "b": "useless"})
    assert evolve(cli, server, [0, 0], script, workflow=flow)[1]["dropped"] == ["b"]
    assert "Harmful: a" in server.asked("edit")[0].section("Review")


@pytest.mark.long
@pytest.mark.parametrize(
    ("score", "defect", "stop_at", "rounds"),
    [(95, "None.", 100, 1), (95, "None of the dates is right.", 100, 3), (20, "none", 100, 3), (95, "none", None, 3)],
)
def test_no_defect_ends_the_task(cli, server, score, defect, stop_at, rounds):
    assert len(evolve(cli, server, [0] * 3, judging(score, defect=defect), stop_at=stop_at)) == rounds


@pytest.mark.long
@pytest.mark.parametrize(("score", "stop_at", "offered"), [(80, 100, True), (40, 100, False), (80, None, False)])
def test_the_editor_may_stop_at_a_likely_right_answer(cli, server, score, stop_at, offered):
    def script(asked):
        if asked.kind == "edit" and "stop" in asked.schema["properties"]["edit"]["enum"]:
            return {"reason": "It is as good as it gets.", "edit": "stop"}
        return judging(score)(asked)

    rounds = evolve(cli, server, [0] * 3, script, stop_at=stop_at)
    assert [c["origin"] for c in rounds[1:]] == (["stop"] if offered else ["refinement"] * 2)
    assert ("It is as good as it gets." in cli("show").out) == offered
    (task,) = cli("show", "--json").json["tasks"]
    assert sum(candidate["tokens"]["spent"] for candidate in task["candidates"]) == server.tokens


@pytest.mark.long
@pytest.mark.parametrize("method", ["inherit", "best-of-n", "evoagent", "evomas", "tacomas"])
def test_a_shorter_run_after_a_longer_one_makes_no_call(cli, server, method):
    server.script = judging(50)
    longer = cli.candidates(cli.run("--method", method, "--candidates", 6))
    assert method != "inherit" or [c["origin"] for c in longer[3:]] == ["refinement", "restart", "refinement"]
    server.reset()
    for count in (5, 3, 2):
        assert len(cli.candidates(cli.run("--method", method, "--candidates", count))) <= count
    assert server.requests == []


def test_the_judge_states_the_tasks_needs_first_and_reads_a_text_once(cli, server):
    essay = "The tide rises twice a day.\nThe moon pulls on the sea."

    def script(asked):
        if asked.kind == "worker":
            return {"answer": essay} if asked.schema else f"My draft:\n{essay}"
        return judging(50, task_asks_for="Two causes.")(asked)

    (only,) = evolve(
        cli,
        server,
        [0],
        script,
        workflow=team(("drafter", [], []), ("writer", ["drafter"], [])),
        stop_at=1,
        candidates=2,
    )
    (judge,) = server.asked("judge")
    assert next(iter(judge.schema["properties"])) == "task_asks_for"
    assert (judge.prompt.count("The moon pulls"), "My draft:" in judge.prompt) == (1, True)
    assert only["critique"].startswith("Asked for: Two causes.")
