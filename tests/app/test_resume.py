"""Stops, budgets and kills. Each must end, after `resume`, where an unbroken run ends."""

import asyncio
import itertools
import multiprocessing
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from inherit_store import Store
from tests.scripted import HANG_UP, MODEL, Fail, Say, usual
from tests.support import first

CALLS = "SELECT count(*) AS n FROM calls WHERE error IS NULL"


def at_request(server, number, action):
    count = itertools.count(1)
    server.script = lambda asked: action() if next(count) == number else None


@pytest.mark.long
@pytest.mark.parametrize("reuse", ["all", "workers", "off"])
def test_ctrl_c_saves_the_calls_in_flight_and_prints_the_resume_command(cli, server, reuse):
    clean = cli.run("--reuse", reuse, "--store", "clean.duckdb")
    server.reset()
    at_request(server, 4, lambda: os.kill(os.getpid(), signal.SIGINT) or time.sleep(0.3))
    stopped = cli.run("--reuse", reuse, "--concurrency", 1, status=3)
    assert f"inherit-mas resume {stopped['run_id']}" in stopped["stderr"]
    assert (stopped["status"], stopped["tokens"]["spent"], server.served) == ("stopped", server.tokens, 4)
    resumed = cli("resume", stopped["run_id"][:4], "--json").json
    assert resumed["tokens"] == clean["tokens"]
    assert resumed["tokens"]["spent"] == server.tokens
    assert cli.candidates(resumed) == cli.candidates(clean, "clean.duckdb")


@pytest.mark.long
def test_a_call_that_outlasts_the_grace_is_abandoned_and_booked_as_an_estimate(cli, server, monkeypatch):
    monkeypatch.setattr("inherit_mas.app.run.GRACE_SECONDS", 0.1)
    over = threading.Event()
    at_request(server, 2, lambda: os.kill(os.getpid(), signal.SIGINT) or (over.wait(30) and HANG_UP))
    cli.run("--concurrency", 1, status=3)
    over.set()
    assert cli.sql("SELECT error FROM calls WHERE estimated") == [{"error": "abandoned in flight"}]
    assert cli("resume", "--json").json["status"] == "completed"


def test_ctrl_c_cuts_a_slow_start_short(cli, monkeypatch):
    @asynccontextmanager
    async def never_ready(job):
        os.kill(os.getpid(), signal.SIGINT)
        yield await asyncio.sleep(60)

    monkeypatch.setattr("inherit_mas.app.run.sending", never_ready)
    assert "interrupted" in cli.run(status=3)["stderr"]
    assert not cli.sql("FROM runs")


@pytest.mark.long
def test_only_resume_replays_the_models_own_failures(cli, server):
    truncate = first(1, Say("{", finish="length"))
    server.script = lambda asked: Fail(402) if asked.kind == "edit" else truncate(asked)
    cli.run(status=3)
    server.script = None
    assert cli.candidates(cli("resume", "--json").json)[0]["origin"] == "fallback"
    assert len(server.asked("synthesis")) == 1
    assert cli.candidates(cli.run())[0]["origin"] == "synthesis"


A_TEAM_OR_ELSE_ONE_AGENT = """
from inherit_mas.methods import Proposal

async def solve(context):
    team = await context.evaluate(await context.first_proposal(), judged=False)
    return team if team.output else await context.evaluate(Proposal("alone", context.single_agent), judged=False)
"""


@pytest.mark.long
@pytest.mark.parametrize(("fault", "reuse"), [(Say(), "all"), (Say("No", finish="content_filter"), "off")])
def test_resume_retries_the_failed_calls_of_a_failed_task_and_pays_for_no_other(cli, server, fault, reuse):
    def script(asked):
        return fault if outage and asked.kind == "worker" and asked.schema else None

    Path("mine.py").write_text(A_TEAM_OR_ELSE_ONE_AGENT)
    server.script, outage, flags = script, False, ["--reuse", reuse, "--method", "mine.py:solve"]
    clean = cli.run(*flags, "--store", "clean.duckdb")
    server.reset()
    outage = True
    assert "inherit-mas resume" in cli.run(*flags, status=1)["stderr"]
    served = server.served
    assert cli("resume", "--json", status=1).json["failed"] == 1
    assert server.served > served
    assert all(asked.reply is fault for asked in server.requests[served:])

    outage = False
    resumed = cli("resume", "--json").json
    assert resumed["tokens"]["spent"] == server.tokens
    assert len(server.asked("synthesis")) == 1
    left_over, *candidates = cli.candidates(resumed)
    assert (left_over["status"], candidates) == ("draft", cli.candidates(clean, "clean.duckdb"))
    for command in (["show"], ["audit"], ["report", "--out", "report.html"]):
        cli(*command)
    if reuse == "all":
        assert cli.run(*flags)["tokens"]["spent"] == 0


def test_resume_does_not_follow_a_changed_variable_to_another_server(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    cli("run", "example", "--model", MODEL, "--budget-tokens", 1, status=3)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/other")
    assert "as they were" in cli("resume", "--budget-tokens", 10**6, status=2).err
    assert not server.requests


@pytest.mark.long
@pytest.mark.wire
def test_resume_takes_secret_options_again_and_no_others(cli, server):
    cli.run("--option", 'extra_headers={"X-Team": "a", "X-Token": "old"}', "--budget-tokens", 1, status=3)
    assert "only secrets" in cli("resume", "--option", "top_p=1", status=2).err
    cli("resume", "--budget-tokens", 10**6, "--option", 'extra_headers={"X-Token": "new"}')
    assert {(asked.headers["X-Team"], asked.headers["X-Token"]) for asked in server.requests} == {("a", "new")}


def test_resuming_a_completed_run_changes_nothing(cli, server):
    done = cli.run()
    server.reset()
    assert cli("resume", "--json").json["tokens"] == done["tokens"]
    assert not server.requests


@pytest.mark.long
def test_a_run_that_is_going_cannot_be_resumed(cli):
    run_id = cli.run()["run_id"]
    with Store("inherit.duckdb") as store, store._link.claim(run_id, "taken"):
        assert "still going" in cli("resume", status=2).err


@pytest.mark.long
@pytest.mark.parametrize(
    ("budget", "more"),
    [(["--budget-tokens", 3000], ["--budget-tokens", 10**6]), (["--budget-usd", 0.003], ["--budget-usd", 1])],
)
def test_a_budget_counts_calls_in_flight_and_holds_across_resume(cli, server, budget, more):
    flags = ["--limit", 4, "--option", "max_tokens=200", "--price", f"{MODEL}=1,1"]
    clean = cli.run(*flags, "--store", "clean.duckdb")
    server.reset()
    stopped = cli.run(*flags, *budget, "--concurrency", 16, status=3)
    assert f"raise {budget[0]}" in stopped["stderr"]
    cli("resume", status=3)
    assert 2000 < server.tokens <= 3000
    resumed = cli("resume", *more, "--json").json
    assert cli.candidates(resumed) == cli.candidates(clean, "clean.duckdb")
    assert resumed["tokens"]["spent"] == server.tokens == clean["tokens"]["spent"]


@pytest.mark.long
def test_inherited_calls_cost_nothing_against_a_budget(cli):
    cli.run()
    assert cli.run("--budget-tokens", 0)["status"] == "completed"


def start(*arguments):
    from tests.warm import command

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.warm"])
    process = context.Process(target=command, args=[Path.cwd(), arguments])
    process.start()
    return process


@pytest.mark.slow
def test_after_a_kill_at_8000_of_10000_budgeted_tokens_2000_remain(cli, server):
    def script(asked):
        if server.served == 9:
            process.kill()
            return HANG_UP
        reply, usage = usual(asked), {"prompt_tokens": 900, "completion_tokens": 100}
        return (
            Say(calls=reply.calls, usage=usage)
            if isinstance(reply, Say)
            else Say(str(reply).replace("'", '"'), usage=usage)
        )

    server.script = script
    flags = ["--budget-tokens", 10_000, "--concurrency", 1, "--option", "max_tokens=100", "--reuse", "off"]
    process = start("run", "example", "--model", MODEL, "--api-base", server.url, "--limit", 1, *flags)
    process.join()
    audit = cli("audit", "--json").json
    assert (audit["status"], audit["total"]["spent_tokens"]) == ("killed", 8000)
    assert "billed unseen" in cli("audit").out
    assert cli("resume", "--json", status=3).json["tokens"]["spent"] == 10_000
    assert cli("resume", "--budget-tokens", 10**6, "--json").json["status"] == "completed"
    assert "billed unseen" in cli("audit").out


@pytest.mark.slow
def test_fifty_kills_at_random_moments_each_end_as_an_unbroken_run_does(cli, server):
    rng, slots = random.Random(0), 3
    flags = ["--model", MODEL, "--api-base", server.url, "--limit", 2, "--candidates", 4, "--concurrency", slots]
    flags += ["--free-edits", "--confidence"]
    server.logprobs = True
    unbroken = {}
    for reuse in ("all", "workers", "off"):
        server.reset()
        summary = cli.run(*flags, "--reuse", reuse, "--store", store := f"{reuse}.duckdb")
        unbroken[reuse] = (
            cli.candidates(summary, store),
            server.served,
            summary["tokens"],
            cli.sql(CALLS, store=store),
        )
    killed = Counter()
    while killed.total() < 50:
        reuse, store = rng.choice(list(unbroken)), f"{rng.random()}.duckdb"
        candidates, requests, tokens, rows = unbroken[reuse]
        server.reset()
        reached = threading.Event()
        at_request(server, rng.randint(1, requests), reached.set)
        process = start("run", "example", *flags, "--stop-at", "never", "--reuse", reuse, "--store", store)
        assert reached.wait(120)
        time.sleep(rng.random() * 0.05)
        process.kill()
        process.join()
        killed[reuse] += process.exitcode == -signal.SIGKILL
        resumed = cli("resume", "--store", store, "--json").json
        assert cli.candidates(resumed, store) == candidates
        assert (resumed["tokens"], cli.sql(CALLS, store=store)) == (tokens, rows)
        assert requests <= server.served < requests + 2 * slots
        cli("check", "--store", store)
    assert len(killed) == 3
