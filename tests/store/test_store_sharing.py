"""Several processes on one store."""

import asyncio
import json
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import pytest

from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.loader import load_environment, select_tasks
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.settings import Settings
from inherit_store import Store, StoreError
from tests.scripted import MODEL


@contextmanager
def elsewhere(opening="from inherit_store import Store; held = Store(create=True)"):
    """Another process that has opened the store."""
    command = [sys.executable, "-c", f"{opening}; print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "inherit_mas", *arguments], capture_output=True, text=True)


def at_the_first_judge(server, action):
    """Do something in the middle of a run, which waits for it."""
    once = threading.Lock()

    def script(asked):
        if asked.kind == "judge" and once.acquire(blocking=False):
            action()

    server.script = script


@pytest.mark.slow
def test_other_processes_can_read_and_export_during_a_run_but_not_collect(cli, server):
    seen = {}

    def look():
        seen["tokens"] = server.tokens
        seen["audit"] = json.loads(command("audit", "--json").stdout)
        seen["export"] = command("export", "store", "--out", "copy.duckdb")
        # From this process, but through the socket like any other guest.
        seen["runs"] = cli.sql("SELECT status FROM runs")
        seen["show"] = command("show")
        seen["gc"] = command("gc", seen["audit"]["run_id"])
        opening = [sys.executable, "-c", "import duckdb; duckdb.connect('inherit.duckdb')"]
        seen["outsider"] = subprocess.run(opening, capture_output=True, text=True)

    at_the_first_judge(server, look)
    run = cli.run()
    assert seen["runs"] == [{"status": "running"}] and run["run_id"] in seen["show"].stdout
    assert seen["audit"]["total"]["spent_tokens"] == seen["tokens"] < run["tokens"]["spent"]
    assert "still going" in seen["gc"].stderr
    assert "Could not set lock" in seen["outsider"].stderr  # exporting did not drop DuckDB's lock
    copied = cli("audit", "--store", "copy.duckdb", "--json").json
    assert (copied["status"], copied["total"]) == ("stopped", seen["audit"]["total"])
    cli("check", "--store", "copy.duckdb")


@pytest.mark.long
def test_two_runs_share_a_store_and_lose_nothing_when_its_holder_is_killed(cli, server):
    def run(seed):
        settings = Settings(model=MODEL, api_base=server.url, candidates=2, seed=seed)
        example = load_environment("example", Source())
        with Store() as store:
            asyncio.run(EvolutionRun(store, Job.of(example, select_tasks(example, None, 2), settings)).run())

    with elsewhere() as holder, ThreadPoolExecutor() as pool:
        at_the_first_judge(server, holder.kill)
        list(pool.map(run, [1, 2]))
    assert cli.sql("SELECT status, kills FROM runs") == [{"status": "completed", "kills": 0}] * 2
    paid = "SELECT count(*) AS calls, sum(prompt_tokens + completion_tokens) AS n FROM calls WHERE NOT inherited"
    assert cli.sql(paid) == [{"calls": server.served, "n": server.tokens}]
    cli("check")


def test_only_the_owner_can_reach_the_holder(cli):
    with Store(create=True) as store:
        folder = Path(".inherit.duckdb.locks")
        address, _ = json.loads((folder / "holder.json").read_text())
        assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, Path(address).parent)] == [0o700, 0o700]
        with pytest.raises(AuthenticationError):
            Client(address, authkey=b"wrong")
        with Client(address) as keyless:
            with Store() as guest:  # a silent connection keeps no one waiting
                assert guest.sql("SELECT 1").rows == [[1]]
            keyless.recv_bytes()  # the challenge
            keyless.send_bytes(b'["put", [[["value", {"id": "x", "body": "1"}]]]]')
            with suppress(EOFError):
                assert b"FAILURE" in keyless.recv_bytes()
        assert not store.sql("FROM _private.value")


def test_a_store_that_an_outside_tool_holds_is_refused_with_the_remedy(cli):
    Store(create=True).close()
    with (
        elsewhere("import duckdb; held = duckdb.connect('inherit.duckdb')"),
        pytest.raises(StoreError, match=r"another program.*export store"),
    ):
        Store()
