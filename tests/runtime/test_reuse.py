"""When a call is inherited, and when it must not be."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from inherit_mas.core.schemas import record
from tests.scripted import MODEL, Fail, Say, Scripted, usual
from tests.support import PAIR, PAPER_FLAGS, SOLO, Quiz, run, team, write_questions

pytestmark = pytest.mark.usefixtures("cli")

PAID = "SELECT sum(prompt_tokens + completion_tokens) AS n FROM calls WHERE run_id = ? AND NOT inherited"


@pytest.mark.long
@pytest.mark.wire
def test_the_ledger_agrees_with_the_server_to_the_token(cli, server, data):
    def rough(asked):
        luck = asked.random().random()
        return (
            "No JSON here."
            if luck < 0.1 and not asked.is_repair
            else Say("cut", finish="length")
            if luck > 0.95
            else None
        )

    server.script = rough
    summary = cli.run(
        "--data", data / "hotpotqa/layouts/official_records_20.jsonl", "--limit", 5, "--candidates", 5, env="hotpotqa"
    )
    assert any(asked.is_repair for asked in server.requests)
    assert cli.sql("FROM calls WHERE error LIKE 'truncated%'")
    assert summary["tokens"]["spent"] == server.tokens == cli.sql(PAID, summary["run_id"])[0]["n"]
    assert len(cli.sql("FROM calls WHERE NOT inherited")) == server.served
    assert summary["tokens"]["inherited"] > 0


@pytest.mark.store_file
@pytest.mark.slow
def test_a_rerun_in_a_new_process_sends_no_request_and_never_imports_litellm(cli, server):
    summary = cli.run("--candidates", 4)
    server.reset()
    flags = ["--model", MODEL, "--api-base", server.url, "--limit", "1", "--candidates", "4", "--stop-at", "never"]
    command = [sys.executable, "-X", "importtime", "-m", "inherit_mas", "run", "example", *flags, *PAPER_FLAGS]
    rerun = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert f"0 spent, {sum(summary['tokens'].values()):,} inherited" in rerun.stdout
    assert not server.requests
    assert "litellm" not in rerun.stderr


@pytest.mark.long
def test_the_three_reuse_modes_give_the_same_candidates(cli):
    runs = {mode: cli.run("--reuse", mode, "--candidates", 5, "--limit", 2) for mode in ("off", "workers", "all")}
    assert cli.candidates(runs["off"]) == cli.candidates(runs["workers"]) == cli.candidates(runs["all"])
    assert len({sum(summary["tokens"].values()) for summary in runs.values()}) == 1
    assert runs["off"]["tokens"]["inherited"] == 0 < runs["workers"]["tokens"]["inherited"]
    heirs = "SELECT DISTINCT role, source_run_id FROM calls WHERE run_id = ? AND inherited"
    again = cli.run("--reuse", "workers", "--candidates", 5)["run_id"]
    assert cli.sql(heirs, again) == [{"role": "worker", "source_run_id": again}]


@pytest.mark.long
def test_no_request_holds_a_gold_answer(cli, server):
    summary = cli.run(
        "--data", write_questions("q.json", ("1", "Which page?", "A page.")), "--candidates", 5, env="hotpotqa"
    )
    assert "f1" in summary["metrics"]
    assert {asked.kind for asked in server.requests} == {"synthesis", "worker", "judge", "edit"}
    assert not any("gold" in str(asked.body).lower() for asked in server.requests)


@pytest.mark.long
@pytest.mark.parametrize("by_variable", [False, True])
def test_one_model_name_on_two_endpoints_shares_nothing(server, monkeypatch, by_variable):
    with Scripted() as other:
        for endpoint in (server, other):
            if by_variable:
                monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
            run(endpoint, **({"api_base": None} if by_variable else {}))
        assert other.served == server.served > 0


@pytest.mark.long
@pytest.mark.parametrize("as_option", [False, True])
@pytest.mark.wire
def test_a_new_key_inherits_and_no_key_is_stored_or_logged(cli, server, monkeypatch, as_option):
    keys, printed = [f"sk-{secrets.token_hex(12)}" for _ in range(2)], ""
    faults = [Fail(500, f"the key {keys[0]} upset us")]
    server.script = lambda asked: faults.pop() if faults else None
    for key in keys:
        if not as_option:
            monkeypatch.setenv("OPENAI_API_KEY", key)
        summary = cli.run(*(["--option", f"api_key={key}"] if as_option else []))
        printed += str(summary)
    assert summary["tokens"]["spent"] == 0
    assert {asked.headers["Authorization"] for asked in server.requests} == {f"Bearer {keys[0]}"}
    tables = [row["table_name"] for row in cli.sql("SELECT table_name FROM duckdb_tables()")]
    stored = str([cli.sql(f"FROM _private.{table}") for table in tables])
    assert "upset us" in stored
    assert "upset us" in printed
    assert not any(key in stored + printed for key in keys)


@pytest.mark.long
@pytest.mark.parametrize(
    "change", [{"description": "Find a place."}, {"parameters": record(query={"type": ["string", "integer"]})}]
)
def test_a_changed_tool_schema_is_not_inherited(server, change):
    run(server, workflow=SOLO)
    server.reset()
    run(server, Quiz(**change), workflow=SOLO)
    assert [len(asked.results) for asked in server.requests if asked.tools] == [0, 1]


@pytest.mark.long
@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 0.5},
        {"seed": 1},
        {"options": {"max_tokens": 99}},
        {"options": {"unheard_of": 1}},
        {"model": "openai/other"},
    ],
)
def test_a_changed_option_is_not_inherited(server, change):
    run(server)
    assert run(server, **change).ledger.inherited_tokens == 0
    assert run(server, **change).ledger.spent_tokens == 0


def test_time_outs_retries_and_concurrency_are_not_in_the_key(server):
    run(server)
    assert run(server, timeout=7, retries=1, concurrency=3).ledger.spent_tokens == 0


def test_a_changed_output_schema_is_not_inherited(server):
    class Longer(BaseModel):
        answer: str
        reason: str

    class Explained(Quiz):
        output = Longer

    run(server, workflow=PAIR)
    server.reset()
    run(server, Explained(), workflow=PAIR)
    assert [list(asked.schema["properties"]) for asked in server.requests] == [["reasoning", "answer", "reason"]]


VOTERS = team(*((f"voter{n}", [], []) for n in (1, 2, 3)), ("counter", ["voter1", "voter2", "voter3"], []))


def test_three_identical_voters_give_three_samples_and_a_rerun_inherits_them(cli, server):
    server.script = lambda asked: None if asked.schema else secrets.token_hex(8)
    votes = "SELECT output FROM node_runs WHERE run_id = ? AND node_id LIKE 'voter%' ORDER BY node_id"
    sampled = cli.sql(votes, run(server, workflow=VOTERS, temperature=1, seed=5).run_id)
    assert len({row["output"] for row in sampled}) == 3
    assert len({asked.body["seed"] for asked in server.requests if not asked.schema}) == 3
    assert cli.sql(votes, run(server, workflow=VOTERS, temperature=1, seed=5).run_id) == sampled
    assert server.served == 4


def test_identical_requests_in_flight_are_made_once(cli, server):
    server.latency = 0.1
    run(server, workflow=VOTERS)
    assert server.served == 2
    assert len(cli.sql("FROM calls WHERE inherited")) == 2


def test_two_files_with_one_id_for_different_questions_share_nothing(cli):
    cli.run("--data", write_questions("a.json", ("1", "Which page?", "A page.")), "--candidates", 1, env="hotpotqa")
    other = cli.run(
        "--data", write_questions("b.json", ("1", "Whose page?", "A page.")), "--candidates", 1, env="hotpotqa"
    )
    assert other["tokens"]["inherited"] == 0


@pytest.mark.long
def test_a_changed_sentence_runs_the_tool_again_and_the_model_sees_it(cli, server):
    cli.run("--data", write_questions("q.json", ("1", "Which page?", "The page is red.")), env="hotpotqa")
    server.reset()
    changed = cli.run("--data", write_questions("q.json", ("1", "Which page?", "The page is blue.")), env="hotpotqa")
    searches = cli.sql("FROM tool_calls WHERE run_id = ?", changed["run_id"])
    assert all("blue" in search["result"] for search in searches)
    assert not server.asked("synthesis")
    assert "blue" in server.requests[0].section("Evidence")


@pytest.mark.long
def test_a_changed_sandbox_cell_runs_the_tool_again_and_the_model_sees_it(cli, server, data):
    for source in (data / "workbench").glob("[pr]*/**/*.csv"):
        copy = Path("workbench") / source.relative_to(data / "workbench")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
    events = Path("workbench/processed/calendar_events.csv")
    event_id, name = events.read_text().splitlines()[1].split(",")[:2]
    read = Say(calls=[("calendar_get_event_information_by_id", {"event_id": event_id, "field": "event_name"})])
    server.script = lambda asked: read if asked.may_call and not asked.results else None
    cli.run("--data", "workbench", env="workbench")
    events.write_text(events.read_text().replace(name, "Renamed", 1))
    server.reset()
    cli.run("--data", "workbench", env="workbench")
    assert "Renamed" in server.requests[0].results[0]


def test_a_tool_without_a_fingerprint_is_always_called_but_the_turns_after_it_are_inherited(server):
    quiz = Quiz(fingerprint=None)
    run(server, quiz, workflow=SOLO)
    assert run(server, quiz, workflow=SOLO).ledger.spent_tokens == 0
    assert len(quiz.lookups) == 2


def test_a_result_is_not_kept_if_the_data_changed_during_the_call(server):
    editions = iter([1, 2, 1, 1])
    quiz = Quiz(fingerprint=lambda: next(editions))
    for _ in range(2):
        run(server, quiz, workflow=SOLO)
    assert len(quiz.lookups) == 2


def test_a_100_token_call_made_twice_is_100_spent_and_100_inherited(cli, server):
    server.script = lambda asked: Say('{"answer": "x"}', usage={"prompt_tokens": 70, "completion_tokens": 30})
    run(server, Quiz(["Same?", "Same?"]), workflow=team(("only", [], [])), prices={MODEL: (1, 10)})
    (savings,) = cli.sql("FROM savings")
    assert (savings["spent_tokens"], savings["inherited_within_run"]) == (100, 100)
    assert savings["spent_usd"] == savings["saved_usd"] == pytest.approx(370e-6)


def test_a_long_tool_loop_adds_a_fixed_amount_to_the_store_each_turn(cli, server):
    class Long(Quiz):
        max_turns = max_tool_calls = 30

    server.script = lambda a: Say(calls=[("atlas_lookup", {"query": str(len(a.results))})]) if a.may_call else usual(a)
    run(server, Long(), workflow=PAIR)
    evidence = len(server.requests[-1].section("Evidence"))  # it travels to the last node, in one message
    (rows,) = cli.sql(
        "SELECT (SELECT count(*) FROM _private.turn) AS turns, (SELECT max(length(body)) FROM _private.value) AS widest"
    )
    assert server.served == 31
    assert rows["turns"] < 2 * 30 + 6
    assert rows["widest"] < 500 + evidence
