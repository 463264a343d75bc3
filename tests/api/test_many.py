"""`evolve_many`: rows in, one run, results in order."""

import asyncio
import csv
import json
import tempfile
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

import inherit_mas
from inherit_mas import InputError, Node, Role, Stopped, Store, Workflow, tool
from inherit_mas.api.arguments import environment_of
from inherit_mas.core.grades import graded
from inherit_mas.core.metrics import Grade
from inherit_mas.report import lineage
from tests.scripted import MODEL
from tests.support import Quiz
from tests.test_docs import ROOT, blocks

ALONE = Workflow(nodes=[Node(id="only", role="integrator", instruction="Do it.")])
TICKETS = [
    {"Subject": "Refund", "Body": "I paid twice.", "Queue": "billing", "Note": "SECRET-NOTE"},
    {"Subject": "Crash", "Body": "It will not start.", "Queue": "SECRET-QUEUE", "Note": ""},
    {"Subject": "", "Body": "An invoice, please.", "Queue": "billing", "Note": ""},
]
COLUMNS = {"input": ["subject", "body"], "answer": "queue"}


@pytest.fixture
def settings(cli, server):
    server.script = lambda asked: {"answer": "billing"} if asked.kind == "worker" else None
    return {"model": MODEL, "api_base": server.url, "candidates": 1, "workflow": ALONE}


@pytest.fixture
def many(settings):
    return lambda rows, **more: inherit_mas.evolve_many(rows, **settings | more)


class Ticket(BaseModel):
    reason: str
    queue: Literal["billing", "faults"]


def test_a_batch_is_one_run_in_the_rows_order_and_no_other_column_reaches_a_model(
    many, server, cli, capsys, monkeypatch
):
    monkeypatch.setattr(lineage, "_TASKS_AT_ONCE", 2)
    server.script = lambda asked: {"answer": asked.section("Task")} if asked.kind == "worker" else None
    batch = many(TICKETS, **COLUMNS, candidates=2, stop_at=None, free_edits=False, brief="Route the ticket.")
    assert [result.output for result in batch] == [
        "subject: Refund\nbody: I paid twice.",
        "subject: Crash\nbody: It will not start.",
        "body: An invoice, please.",
    ]
    assert [{row["task_id"] for row in result.lineage} for result in batch] == [{r.task_id} for r in batch]
    assert {asked.kind for asked in server.requests} >= {"worker", "judge", "edit"}
    assert all("SECRET" not in json.dumps(a.body) and "Route the ticket." in a.text for a in server.requests)
    assert [run["run_id"] for run in cli.sql("FROM runs")] == [batch.run_id]
    assert batch.ledger["spent_tokens"] == sum(result.ledger["spent_tokens"] for result in batch) == server.tokens
    assert "Input: 'Subject', 'Body'. Id: a hash of the input. Answer: 'Queue'." in capsys.readouterr().err
    exported = [json.loads(line) for line in cli("export", "predictions").out.splitlines()]
    assert [(row["output"], row["gold"]) for row in exported] == [(r["output"], r["Queue"]) for r in batch.rows()]


def test_the_ten_line_script_of_the_docs_scores_a_frame_and_writes_its_predictions(
    settings, server, monkeypatch, capsys
):
    monkeypatch.setenv("INHERIT_MAS_MODEL", MODEL)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    [script] = (code for _, code in blocks(ROOT / "docs/python.md") if "evolve_many(" in code)
    exec(script, {})
    assert len(script.splitlines()) <= 10 and "{'metric': 0.5}" in capsys.readouterr().out
    written = csv.DictReader(Path("predictions.csv").read_text().splitlines())
    assert [(row["queue"], row["output"]) for row in written] == [("billing", "billing"), ("faults", "billing")]


def test_the_metric_gets_the_output_and_the_whole_row_and_names_its_column(many):
    async def same_queue(output, row):
        return output == row["Queue"], row["Note"]

    batch = many([row | {"output": "mine"} for row in TICKETS], **COLUMNS, metric=same_queue)
    assert batch.metrics == {"same_queue": pytest.approx(2 / 3)} and batch[1].metrics == {"same_queue": 0}
    added = {"given_output": "mine", "task_id": batch[0].task_id, "output": "billing", "valid": True, "same_queue": 1}
    assert batch.rows()[0] == TICKETS[0] | added


@pytest.mark.parametrize(
    ("metric", "why"),
    [
        (lambda output, row: row["queue"], "raised KeyError: 'queue'. The row's columns are 'id', 'task'"),
        (lambda output, row: float("nan"), "returned nan"),
        (lambda output, row: "good", "returned 'good'"),
    ],
)
def test_a_faulty_metric_stops_the_run_and_names_the_row(many, cli, metric, why):
    with pytest.raises(InputError, match=f"on the row with the id '007', the metric {why}"):
        many([{"id": "007", "task": "Route it."}], metric=metric)
    assert cli.sql("SELECT metrics FROM results") == [{"metrics": None}]


def test_no_output_scores_zero_without_the_metric_and_a_row_without_an_answer_is_not_scored():
    rows = [{"task": "a", "answer": "x"}, {"task": "b", "answer": None}]
    environment = environment_of(rows, metric=lambda output, row: (0.5, f"{output} for {row['answer']}"))
    (a, b), output = environment.tasks(), environment.output(answer="y")
    grades = [asyncio.run(graded(environment, *pair)) for pair in [(a, output), (a, None), (b, output)]]
    assert grades == [Grade({"metric": 0.5}, "y for x"), Grade({"metric": 0.0}), None]


@pytest.mark.parametrize(
    ("output", "reply", "gold", "em"),
    [
        (None, {"answer": "Wien"}, ["Vienna", "wien"], 1),
        (int, {"answer": 7}, 7.0, 1),
        (bool, {"answer": True}, "TRUE", 1),
        (list[int], {"answer": [1, 2]}, [1, 2], 1),
        (list[int], {"answer": [1, 2]}, "[1, 2]", 1),
        (list[int], {"answer": [1]}, [1, 2], 0),
        (Ticket, {"reason": "r", "queue": "faults"}, "Faults", 1),
        (Ticket, {"reason": "r", "queue": "faults"}, {"queue": "faults", "reason": "r"}, 1),
        (Ticket, {"reason": "r", "queue": "faults"}, '{"queue": "faults", "reason": "other"}', 0),
    ],
)
def test_any_type_of_output_is_compared_with_the_answer(output, reply, gold, em):
    environment = environment_of([{"task": "t", "queue": gold}], answer="queue", output=output)
    assert asyncio.run(graded(environment, environment.tasks()[0], environment.output(**reply))).metrics["em"] == em


@pytest.mark.parametrize(
    ("rows", "more", "why"),
    [
        (TICKETS, {}, "columns are 'Subject', 'Body', 'Queue', 'Note': name each with input="),
        (TICKETS, {"input": "body", "answer": "label"}, "no column 'label'.*answer="),
        (TICKETS, {"input": "body", "answer": "BODY"}, "both an input and the answer"),
        (TICKETS, {"input": "body", "answer": "note", "output": Ticket}, "no field of Ticket is named 'Note'"),
        (TICKETS, {"input": [1.5]}, "names of columns"),
        (["a"], {"metric": lambda output: 1}, "a function of an output and its row"),
        (["a"], {"roles": ["critic", "critic"]}, "a name of its own"),
        (["a", " "], {}, "index 1: the task is missing"),
        (["a", {"task": "b"}], {}, "index 1: rows must all be"),
        ({"task": ["a"]}, {}, "a dict for each row"),
        ([], {}, "rows is empty"),
        ("absent.csv", {}, "does not exist"),
        (Quiz(), {"brief": "Be brief."}, "leave out brief="),
    ],
)
def test_wrong_rows_and_arguments_are_refused_before_the_store_is_made(many, server, rows, more, why):
    with pytest.raises(InputError, match=why):
        many(rows, **more)
    assert not server.served and not list(Path().iterdir())


def test_one_budget_covers_all_rows_and_a_stop_keeps_what_was_done(many, server):
    texts = [f"Ticket {number}." for number in range(4)]
    whole = many(texts, store=":memory:").ledger["spent_tokens"]
    server.reset()
    with pytest.raises(Stopped) as stop:
        many(texts, budget_tokens=(budget := whole - 1), concurrency=1, options={"max_tokens": 30})
    partial = stop.value.batch
    assert partial[0].output == "billing" and "stopped before" in partial[3].findings[0].message
    assert partial.ledger["spent_tokens"] == server.tokens <= budget
    batch = many(texts, options={"max_tokens": 30})
    assert all(result.valid for result in batch) and server.tokens == whole


def test_an_environment_passes_through_and_a_task_that_fails_is_a_result(many):
    class Graded(Quiz):
        gold = ("a name that it used for itself",)

        def authenticate(self, task):
            return task.id == "q0"

        async def score(self, task, output):
            return {"right": float(output is not None)}

    batch = many(Graded(["One?", "Two?"]), progress=False)
    assert [result.valid for result in batch] == [True, False] and batch.metrics == {"right": 0.5}
    assert "authentication did not pass" in batch[1].findings[0].message
    assert batch.rows()[0] == {
        "task": "One?",
        "task_id": "q0",
        "output": {"answer": "billing"},
        "valid": True,
        "right": 1,
    }


@pytest.mark.long
def test_a_store_in_memory_leaves_no_file_and_its_plans_can_be_applied(settings, server, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files, notes = [], []

    @tool(writes=True)
    def note(text: str) -> None:
        notes.append(text)

    def script(asked):
        files.extend(tmp_path.iterdir())
        return {"answer": "ok", "actions": [{"tool": "note", "arguments": {"text": "hi"}}]}

    assert inherit_mas.evolve("Say it.", store=":memory:", **settings).apply() == []
    server.script = script
    result = inherit_mas.evolve("Note it.", tools=[note], store=":memory:", **settings)
    assert len(result.apply()) == 1 and result.apply() == [] and notes == ["hi"]
    with Store(":memory:") as store:
        first, again = (inherit_mas.evolve("Note it.", store=store, **settings) for _ in range(2))
        assert again.ledger["inherited_tokens"] == first.ledger["spent_tokens"] > 0
        with pytest.raises(inherit_mas.QueryError):
            store.sql("FROM read_text('a.txt')")
    assert files == list(tmp_path.iterdir()) == []


def test_evolve_takes_a_brief_roles_and_documents_with_any_output(settings, server):
    Path("handbook").mkdir()
    Path("handbook/queues.txt").write_text("A double payment goes to billing.")
    reply = {"answer": {"reason": "paid twice", "queue": "billing"}, "supporting_facts": [1]}
    server.script = lambda asked: reply if asked.kind == "worker" else None
    result = inherit_mas.evolve(
        "Where does a double payment go?",
        **settings | {"workflow": None},
        output=Ticket,
        check=lambda ticket: inherit_mas.Finding("warning", ticket.reason),
        brief="Route the ticket.",
        roles=[Role("night clerk", "sorts the post"), "critic"],
        docs="handbook",
    )
    assert result.output == Ticket(**reply["answer"]) and list(map(str, result.findings)) == ["warning: paid twice"]
    assert result.lineage[0]["output"]["supporting_facts"][0]["title"].startswith("queues.txt")
    told = server.asked("synthesis")[0].text
    assert "Route the ticket." in told and "sorts the post" in told and "planner" not in told
    assert "A double payment goes to billing." in server.asked("worker")[-1].section("Evidence")
