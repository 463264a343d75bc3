"""What a node is shown, and what is made of its replies."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel, field_validator

from inherit_mas import Node, Workflow, evolve, tool
from inherit_mas.runtime import evidence
from inherit_mas.runtime.written_calls import written_calls
from tests.scripted import MODEL, Say
from tests.support import SOLO, Quiz, run, team

LOOKUP = ["atlas.lookup"]


def part(asked):
    return asked.section("Your part")


def node_requests(server, name):
    return [asked for asked in server.asked("worker") if f"Be {name}." in part(asked)]


def looking_up(query, report="Found it."):
    def script(asked):
        if asked.may_call and not asked.results:
            return Say(calls=[("atlas_lookup", {"query": query})])
        return None if asked.schema else report

    return script


def test_evidence_travels_with_a_report_and_is_shown_once(cli, server):
    server.script = looking_up("Lisbon")
    run(server, workflow=team(("a", [], LOOKUP), ("b", [], LOOKUP), ("writer", ["a", "b"], [])))
    (writer,) = node_requests(server, "writer")
    assert writer.text.count("facts on Lisbon") == 1
    assert 'atlas.lookup(query="Lisbon")' in writer.section("Evidence")


def test_travelling_evidence_is_bounded_and_keeps_the_rows_that_a_report_mentions(cli, server):
    rows = [{"id": f"row{number}", "size": number * 7919} for number in range(600)]
    server.script = looking_up("all", report="It is row555.")
    run(server, Quiz(function=lambda query: rows), workflow=team(("a", [], LOOKUP), ("writer", ["a"], [])))
    shown = node_requests(server, "writer")[0].section("Evidence")
    assert f"row555|{555 * 7919}" in shown
    assert "[cut: " in shown
    assert len(shown) < evidence.ROOM_CHARS + 200


def test_the_last_node_sees_every_ancestors_report_and_the_others_only_their_inputs(cli, server):
    server.script = lambda asked: None if asked.schema else f"Said by {part(asked).rpartition('Be ')[2]}"
    run(server, workflow=team(("a", [], []), ("b", ["a"], []), ("c", ["b"], []), ("last", ["c"], [])))
    heard = {name: node_requests(server, name)[0].section("Reports").count("Said by") for name in ("b", "c", "last")}
    assert heard == {"b": 1, "c": 1, "last": 3}


def test_a_node_with_no_evidence_must_call_a_tool_and_is_told_so_if_it_does_not(cli, server):
    def script(asked):
        told = "Call one of your tools" in asked.messages[-1]["content"]
        return Say(calls=[("atlas_lookup", {"query": "x"})]) if told else {"answer": "From memory."}

    server.script, quiz = script, Quiz()
    run(server, quiz, workflow=SOLO)
    assert [asked.body.get("tool_choice") for asked in server.requests] == ["required", None, None]
    assert quiz.lookups == ["x"]


def test_a_node_that_was_handed_evidence_need_not_call(cli, server):
    run(server, workflow=team(("a", [], LOOKUP), ("last", ["a"], LOOKUP)))
    assert "tool_choice" not in node_requests(server, "last")[0].body


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "atlas_lookup", "arguments": {"query": "Rome"}}\n</tool_call>',
        'I will look.\n```json\n{"name": "atlas.lookup", "parameters": {"query": "Rome"}}\n```',
        '{"tool": "atlas_lookup", "arguments": "{\\"query\\": \\"Rome\\"}"}',
        "atlas.lookup(query='Rome')",
    ],
)
def test_a_call_written_as_text_is_run(cli, server, text):
    server.script, quiz = lambda asked: {"answer": "Rome"} if asked.results else text, Quiz()
    run(server, quiz, workflow=SOLO)
    assert quiz.lookups == ["Rome"]
    assert server.requests[-1].results == ["facts on Rome"]


@pytest.mark.parametrize(
    "text",
    [
        'I called search(query="x") and found nothing.',
        '{"name": "delete", "arguments": {}}',
        '{"name": "search", "age": 3, "city": "Rome"}',
        'search(query=__import__("os").getcwd())',
        "(" * 5000,
    ],
    ids=["a report", "another tool", "an output", "code", "deep"],
)
def test_other_text_is_no_call(text):
    assert written_calls(text, ["search"]) == []


def searching(cli, server, script, *nodes):
    """The returned output on the first example question."""
    workflow = Workflow(nodes=[n.but(tools=("search",) * bool(n.tools)) for n in team(*nodes).nodes])
    Path("team.json").write_text(workflow.model_dump_json())
    server.script = script
    cli.run("--workflow", "team.json", "--candidates", 1)
    return cli.sql("SELECT output FROM results")[0]["output"]


def number_of(words, text):
    return int(text.partition(words)[2].partition("[")[2].partition("]")[0])


def test_the_first_read_costs_no_model_call_and_the_output_cites_it_by_number(cli, server):
    def script(asked):
        number = number_of("discovered", asked.section("Evidence").partition("Polonium:")[2])
        return {
            "reasoning": "Private.",
            "answer": "Curie",
            "supporting_facts": [{"fact": "She did.", "number": number}],
        }

    output = searching(cli, server, script, ("only", [], []))
    (request,) = server.requests
    assert output == {"answer": "Curie", "supporting_facts": [{"title": "Polonium", "sentence": 1}]}
    assert next(iter(request.schema["properties"])) == "reasoning"
    assert request.schema["properties"]["supporting_facts"]["items"]["properties"]["number"][
        "maximum"
    ] == request.section("Evidence").count(" [")
    assert cli.sql("SELECT arguments FROM tool_calls") == [{"arguments": {"query": request.task}}]


def test_a_number_that_was_not_shown_is_repaired(cli, server):
    def script(asked):
        return {"answer": "Warsaw", "supporting_facts": ["[1]"] if asked.is_repair else [99]}

    assert len(searching(cli, server, script, ("only", [], []))["supporting_facts"]) == 1
    assert "no evidence has the number 99" in server.requests[1].messages[-1]["content"]


def test_a_reports_numbers_become_those_of_its_reader(cli, server):
    def script(asked):
        if asked.schema:
            return {"answer": "x", "supporting_facts": [int(asked.section("Reports").rpartition("[")[2].rstrip("]"))]}
        if not asked.results:
            return Say(calls=[("search", {"query": "Kilimanjaro" if "Be a." in part(asked) else "Huygens pendulum"})])
        return f"See [{number_of('pendulum', asked.results[0])}]" if "Be b." in part(asked) else "Nothing."

    output = searching(cli, server, script, ("a", [], LOOKUP), ("b", [], LOOKUP), ("last", ["a", "b"], []))
    assert output["supporting_facts"] == [{"title": "Christiaan Huygens", "sentence": 1}]


ALONE = Workflow(nodes=[Node(id="only", role="integrator", instruction="Do it.")])


def alone(server, **more):
    return evolve("Do it.", **{"model": MODEL, "api_base": server.url, "workflow": ALONE, "candidates": 1} | more)


def test_reasoning_is_no_part_of_the_output_unless_the_user_asked_for_it(cli, server):
    class Closed(BaseModel, extra="forbid"):
        size: int

    class Explained(BaseModel):
        size: int
        reasoning: str

    server.script = lambda asked: {"reasoning": "Because.", "size": 3}
    assert alone(server, output=Closed).output == Closed(size=3)
    assert alone(server, output=Explained).output.reasoning == "Because."


def test_no_node_is_told_to_keep_the_work_short(cli, server):
    evolve("Write an essay on tides.", model=MODEL, api_base=server.url, candidates=1)
    (tasks := Path("tasks.jsonl")).write_text('{"id": "1", "task": "Write an essay."}')
    cli.run("--data", tasks, "--candidates", 1, env="tasks")
    assert not [asked for asked in server.asked("worker") if "shortest" in asked.text or "short report" in asked.text]


def test_a_validator_that_trips_on_a_poor_reply_gets_a_repair_and_then_an_invalid_candidate(cli, server):
    class Coded(BaseModel):
        code: str

        @field_validator("code")
        @classmethod
        def known(cls, code):
            return {"a": "A"}[code]

    server.script = lambda asked: {"code": "z"}
    result = alone(server, output=Coded)
    assert (result.output, result.valid) == (None, False)
    assert "KeyError" in server.requests[1].messages[-1]["content"]


def test_only_the_writes_that_a_workflow_names_are_described_and_an_edit_can_add_one(cli, server):
    @tool(writes=True)
    def book_room(room_number: int) -> None:
        """Reserve a room."""

    @tool(writes=True)
    def send_note(recipient: str) -> None:
        """Post a note."""

    def rooms() -> str:
        """List the rooms."""
        return "7"

    def script(asked):
        if asked.kind == "synthesis":
            helper = {"role": "researcher", "instruction": "Look.", "tools": ["rooms"]}
            return {"writes": ["book_room"], "team": {"agents": [helper, helper | {"tools": []}]}}
        if asked.kind == "edit":
            return {"edit": "allow", "tool": "send_note", "instruction": "Also tell Ann."}
        return (
            {"answer": "", "actions": [{"tool": "send_note", "arguments": {"recipient": "Ann"}}]}
            if (asked.kind == "worker" and asked.schema)
            else None
        )

    server.script = script
    result = alone(server, tools=[rooms, book_room, send_note], workflow=None, candidates=2, drop=False)
    *helper, before, after = (json.dumps(asked.body) for asked in server.asked("worker"))
    assert "send_note(recipient)" in server.asked("synthesis")[0].system
    assert not any("book_room" in text for text in helper)
    assert (before.count("Reserve a room."), "send_note" in before, after.count("Post a note.")) == (1, False, 1)
    assert [candidate["valid"] for candidate in result.lineage] == [False, True]
    assert result.workflow.writes == ("book_room", "send_note")
    assert result.workflow.nodes[-1].instruction == "Also tell Ann."
