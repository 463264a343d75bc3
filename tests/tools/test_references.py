"""One action's result in another's arguments."""

from contextlib import nullcontext
from datetime import date
from typing import Any, Literal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import inherit_mas
from inherit_mas import InheritError, Node, Store, Tool, Workflow, tool
from inherit_mas.core.text import as_text
from inherit_mas.tools.references import Reference, accepting_references, references, resolved, result_of
from tests.scripted import MODEL

ALONE = Workflow(nodes=[Node(id="only", role="integrator", instruction="Do it.")])


class Ticket(BaseModel):
    id: int
    labels: list[str] = ["new"]
    due: date = date(2027, 1, 4)


class Desk:
    def __init__(self, next_id):
        self.next_id, self.log, self.broken = next_id, [], set()

    @property
    def tools(self):
        return [self.open_ticket, self.comment, self.postpone]

    @tool(writes=True)
    def open_ticket(self, title: str) -> Ticket:
        self._note("open", title)
        return Ticket(id=self.next_id)

    @tool(writes=True)
    def comment(self, ticket_id: int, text: str) -> None:
        if ticket_id != self.next_id:
            raise inherit_mas.Refusal(f"no ticket {ticket_id}")
        self._note("comment", ticket_id, text)

    @tool(writes=True)
    def postpone(self, day: date) -> dict:
        self._note("postpone", day)
        return {"moved": True}

    def _note(self, *entry):
        if entry[0] in self.broken:
            raise OSError("down")
        self.log.append(entry)


OPEN = ("open_ticket", {"title": "Lift"})
COMMENT = ("comment", {"ticket_id": "{{action1.id}}", "text": "Number {{action1.id}} is {{action1.labels.0}}."})


@pytest.fixture
def desk():
    return Desk(7)


@pytest.fixture
def planning(server, tmp_path, desk):
    def plan(*calls, **more):
        reply = {"answer": "Done.", "actions": [{"tool": name, "arguments": arguments} for name, arguments in calls]}
        server.script = lambda asked: reply if asked.kind == "worker" else None
        usual = {"model": MODEL, "api_base": server.url, "store": tmp_path / "s.duckdb", "candidates": 1}
        return inherit_mas.evolve("Report the lift.", **usual | {"tools": desk.tools, "workflow": ALONE} | more)

    return plan


def test_the_dry_run_uses_the_copys_results_and_apply_the_real_ones(planning, desk, server, tmp_path):
    copy = Desk(100)
    result = planning(OPEN, COMMENT, ("postpone", {"day": "{{action1.due}}"}), sandbox=lambda: nullcontext(copy.tools))
    assert result.valid and not result.findings and not desk.log
    assert copy.log[1] == ("comment", 100, "Number 100 is new.")
    assert "-> {id, labels, due}" in server.requests[0].system and "{{action1.name}}" in server.requests[0].system
    result.apply()
    assert desk.log == [("open", "Lift"), ("comment", 7, "Number 7 is new."), ("postpone", date(2027, 1, 4))]
    with Store(tmp_path / "s.duckdb") as store:
        assert store.sql("SELECT arguments FROM actions WHERE position = 1").rows[0][0]["ticket_id"] == 7


@pytest.mark.long
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("comment", {"ticket_id": "{{action2.id}}", "text": "x"}), "does not name an earlier action"),
        (("comment", {"ticket_id": 7, "text": "See {{action0}}"}), "does not name an earlier action"),
        (("comment", {"ticket_id": "{{action1.key}}", "text": "x"}), "returns no 'key', only id, labels, due"),
        (("comment", {"ticket_id": "{{action1.id.x}}", "text": "x"}), "returns no 'x'"),
        (("comment", {"ticket_id": "{{action1}}", "text": "x"}), "gives object, and ticket_id takes integer"),
        (("comment", {"ticket_id": "{{action1.id}}", "text": ["x"]}), "text: ['x'] is not of type 'string'"),
    ],
)
def test_a_bad_reference_is_an_error_without_a_sandbox(planning, call, message):
    result = planning(OPEN, call)
    [finding] = [finding for finding in result.findings if finding.severity == "error"]
    assert message in finding.message and not result.valid


def test_the_judge_is_told_of_a_bad_reference(planning, server):
    planning(OPEN, COMMENT, ("comment", {"ticket_id": "{{action2}}", "text": "x"}), candidates=2)
    assert "comment declares no result" in server.asked("judge")[0].section("Checks")


def test_a_field_of_a_free_result_is_checked_once_the_result_is_known(planning, desk):
    calls = ("postpone", {"day": "2027-02-01"}), ("open_ticket", {"title": "{{action1.name}}"})
    tried = planning(*calls, sandbox=lambda: nullcontext(Desk(1).tools))
    assert """there is no 'name' in {"moved":true}""" in tried.findings[0].message
    with pytest.raises(InheritError, match=r"action 2 .* failed: .*there is no 'name'"):
        planning(*calls).apply()
    assert [entry[0] for entry in desk.log] == ["postpone"]


def test_a_copy_that_only_describes_its_change_spoils_no_plan(planning):
    def open_ticket(title: str) -> str:
        return "would open a ticket"

    assert planning(OPEN, COMMENT, sandbox=lambda: nullcontext([open_ticket])).valid


def test_a_retry_in_another_run_reads_the_stored_result(planning, desk):
    desk.broken = {"comment"}
    with pytest.raises(InheritError, match="down"):
        planning(OPEN, COMMENT).apply()
    desk.broken = set()
    planning(OPEN, COMMENT).apply(retry=True)
    assert desk.log == [("open", "Lift"), ("comment", 7, "Number 7 is new.")]


def test_an_action_that_needs_a_skipped_one_is_never_called(planning, desk):
    desk.broken, result = {"open"}, planning(OPEN, COMMENT)
    with pytest.raises(InheritError, match="down"):
        result.apply()
    with pytest.raises(InheritError, match="action 1 has no result"):
        result.apply(skip=True)
    assert result.apply(skip=True) == [] == desk.log


def returning(annotation):
    def make(count: int, name: str, size: Literal["s", "l"], urgent: bool, ids: list[int]): ...

    make.__annotations__["return"] = annotation
    return Tool.of(tool(make, writes=True))


@pytest.mark.parametrize(
    ("annotation", "widened"),
    [(None, ""), (str, "size"), (int, "count size ids"), (list[bool], "urgent ids"), (dict, "count size urgent ids")],
)
def test_the_schema_allows_a_reference_only_where_a_result_could_fit(annotation, widened):
    writer = returning(annotation)
    fields = accepting_references(writer.parameters, [writer])["properties"]
    assert [name for name, field in fields.items() if "pattern" in str(field)] == widened.split()


@pytest.mark.parametrize(
    ("annotation", "value", "data"),
    [
        (str, "1.10", "1.10"),
        (str, "null", "null"),
        (str | None, None, None),
        (int, 7, 7),
        (date, date(2027, 1, 4), "2027-01-04"),
        (UUID, UUID(int=1), str(UUID(int=1))),
        (Any, "plain words", "plain words"),
    ],
)
def test_a_stored_result_comes_back_as_the_data_it_was(annotation, value, data):
    assert result_of(returning(annotation), as_text(value)) == data


@given(st.text(), st.integers(1, 200), st.lists(st.from_regex(r"[a-z_0-9]{1,8}", fullmatch=True), max_size=3))
def test_a_result_arrives_unchanged_and_is_never_read_as_a_reference(text, action, path):
    reference, value = Reference(action, tuple(path)), f"{text}{{{{action1}}}}"
    result = value
    for name in reversed(path):
        result = {name: result}
    assert references([{"deep": f"a {reference} b"}]) == [reference] == [Reference.of(str(reference))]
    arguments = {"name": str(reference), "ids": [f"<{reference}>", "$1.50 {{1}} {{name}}"]}
    filled = {"name": value, "ids": [f"<{value}>", "$1.50 {{1}} {{name}}"]}
    assert resolved(returning(str), arguments, {action: result}) == filled
