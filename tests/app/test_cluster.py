import asyncio
import json
import os
import pickle
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest

from inherit_mas.app import cluster
from inherit_mas.app.cluster import connection, pool, remote
from inherit_mas.app.job import Job
from inherit_mas.app.loader import load_environment
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.errors import InputError, ProviderError, Stopped
from inherit_mas.core.schemas import record, string
from inherit_mas.core.settings import Settings
from inherit_mas.models import client
from inherit_mas.models.types import ModelFailure, Request, Transient, Unsupported, system, user
from tests.scripted import MODEL, Fail, Scripted

pytestmark = pytest.mark.wire

KEY = "sk-of-the-worker"
FOUR_TASKS = ("--limit", 4, "--candidates", 3)


def job_for(server, **settings):
    environment = load_environment("example", Source())
    return Job.of(environment, environment.tasks(), Settings(model=MODEL, api_base=server.url, **settings))


def hello(model):
    return model.resolve(Request([system("Be brief."), user("Hello.")], record(reply=string(9))), ())


def workers_of(pid=None):
    return [child for child in psutil.Process(pid).children() if connection.__name__ in child.cmdline()]


def total(run):
    return run["tokens"]["spent"] + run["tokens"]["inherited"]


@contextmanager
def existing_cluster(workers=1, **variables):
    """As a user would have one: started apart from the run, with variables of its own."""
    code = f"""
import sys
from distributed import LocalCluster
with LocalCluster(n_workers={workers}, host="127.0.0.1", dashboard_address=None, threads_per_worker=1,
                  scheduler_kwargs={{"dashboard_address": "127.0.0.1:0"}}) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | variables, **pipes) as process:
        yield process.stdout.readline().strip()


@pytest.mark.slow
def test_a_run_without_a_cluster_does_not_import_dask(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setitem(sys.modules, connection.__name__, None)

    async def chosen():
        async with cluster.sending(job_for(server)) as send:
            return send

    assert asyncio.run(chosen()) is client.send


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert ".[dask]" in cli.run("--workers", 2, status=2)["stderr"]


def test_the_embedded_model_is_refused(server):
    job = job_for(server, workers=2)
    job = replace(job, models=job.models | {"judge": replace(job.models["judge"], weights=object())})
    with pytest.raises(InputError, match="embedded model"):
        asyncio.run(cluster.sending(job).__aenter__())


def test_starting_and_joining_at_once_is_refused(cli):
    assert "only one" in cli.run("--workers", 2, "--scheduler", "127.0.0.1:1", status=2)["stderr"]


@pytest.mark.parametrize(
    ("address", "why"),
    [
        ("tcp://scheduler.invalid:8786", "neither encrypted nor authenticated"),
        ("scheduler.invalid:8786", "neither encrypted nor authenticated"),
        ("TCP://localhost.invalid:8786", "neither encrypted nor authenticated"),
        ("ws://scheduler.invalid:8786", "an address such as"),
        ("tls://scheduler.invalid", "an address such as"),
        ("tcp://[::1", "an address such as"),
        ("", "an address such as"),
    ],
)
def test_an_unsafe_or_malformed_scheduler_is_refused_before_connecting(address, why, cli, monkeypatch):
    monkeypatch.setattr(connection, "Client", lambda *_, **__: pytest.fail("it tried to connect"))
    assert why in cli.run("--scheduler", address, status=2)["stderr"]


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_a_scheduler_that_is_not_there_is_one_clear_error(scheme, cli, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        ran = cli.run("--scheduler", f"{scheme}://127.0.0.1:{unused.getsockname()[1]}", status=2)
    assert "cannot join the Dask scheduler" in ran["stderr"].splitlines()[-1]


@pytest.mark.long
@pytest.mark.parametrize(
    ("failure", "kind", "attributes"),
    [
        (
            Fail(429, headers={"Retry-After": "7"}),
            Transient,
            {"crowded": True, "timed_out": False, "wait": 7, "usage": None},
        ),
        (Fail(400, "json_schema is not supported"), Unsupported, {"feature": "json_schema", "certain": False}),
        (Fail(400, "context length exceeded"), ModelFailure, {}),
        (Fail(402), Stopped, {}),
        (Fail(401, f"wrong key {KEY}"), ProviderError, {}),
    ],
)
def test_a_fault_crosses_intact_and_without_the_key(failure, kind, attributes, server):
    server.script = lambda asked: failure
    model = job_for(server, options={"api_key": KEY}).models["worker"]

    crossing = pickle.dumps(asyncio.run(remote.send(model, hello(model), 10)))

    error = pickle.loads(crossing).rebuilt()
    assert (type(error), vars(error)) == (kind, attributes)
    assert str(error) and KEY.encode() not in crossing


@pytest.mark.slow
def test_two_workers_give_the_same_candidates_and_tokens_as_one_process(cli, server, monkeypatch):
    alone = cli.run(*FOUR_TASKS, "--store", "alone.duckdb")
    server.reset()
    callers = set()

    def note_the_callers(asked):
        port = int(server.url.split(":")[2].removesuffix("/v1"))
        callers.update(w.pid for w in workers_of() for c in w.net_connections() if c.raddr[1:] == (port,))

    server.script = note_the_callers
    monkeypatch.setattr(client, "send", lambda *_: pytest.fail("the driver made a call"))
    spread = cli.run(*FOUR_TASKS, "--workers", 2)

    assert len(cli.candidates(spread)) == 12
    assert cli.candidates(spread) == cli.candidates(alone, "alone.duckdb")
    assert total(spread) == total(alone)
    assert spread["tokens"]["spent"] == server.tokens
    assert len(callers) == 2
    assert not workers_of()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_killing_a_worker_changes_no_candidate_and_every_sending_is_booked(workers, cli, server):
    alone = cli.run(*FOUR_TASKS, "--store", "alone.duckdb")
    server.reset()
    once = threading.Lock()

    def kill_a_busy_worker(asked):
        if server.served > 20 and not once.locked():
            time.sleep(0.5)  # held, so that calls gather on every worker
            if once.acquire(blocking=False):
                workers_of()[0].kill()

    server.script = kill_a_busy_worker
    spread = cli.run(*FOUR_TASKS, "--workers", workers)

    assert cli.candidates(spread) == cli.candidates(alone, "alone.duckdb")
    paid = cli.sql("SELECT error, estimated, prompt_tokens FROM calls WHERE NOT inherited")
    lost = [call for call in paid if call["error"]]
    assert lost
    assert all("lost the Dask worker" in c["error"] and c["estimated"] and c["prompt_tokens"] for c in lost)
    assert len(paid) - len(lost) < server.served <= len(paid)


@pytest.mark.slow
def test_all_that_listens_is_on_loopback_and_asks_for_a_certificate(server):
    def listening():
        processes = [psutil.Process(), *workers_of()]
        return {c.laddr for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN}

    def greet_without_a_certificate(address):
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with context.wrap_socket(socket.create_connection(address, 10)) as stream:
            stream.recv(1)

    async def inspect():
        before = listening()
        async with cluster.sending(job_for(server, workers=1)):
            opened = listening() - before
            assert [address.ip for address in opened] == ["127.0.0.1"] * 2  # the scheduler and the worker
            for address in opened:
                with pytest.raises(ssl.SSLError, match="certificate required"):
                    await asyncio.to_thread(greet_without_a_certificate, address)
        assert listening() == before

    asyncio.run(inspect())


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_driver_leaves_no_worker_and_the_run_resumes(ending, cli, server):
    alone = cli.run(*FOUR_TASKS, "--free-edits", "--confidence", "--store", "alone.duckdb")
    server.reset()
    server.latency = 0.3
    flags = ["--model", MODEL, "--api-base", server.url, "--stop-at", "never", "--workers", 1, *FOUR_TASKS]
    command = [sys.executable, "-m", "inherit_mas", "run", "example", *map(str, flags)]
    with subprocess.Popen(command, start_new_session=True) as driver:
        while server.served < 10 and driver.poll() is None:
            time.sleep(0.05)
        [worker] = workers_of(driver.pid)
        os.killpg(driver.pid, ending)  # the whole group, as a terminal does

    deadline = time.monotonic() + 30
    while worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    if ending == signal.SIGINT:
        assert driver.returncode == 3
        assert cli.sql("SELECT sum(spent_tokens) AS n FROM savings") == [{"n": server.tokens}]
    server.latency = 0
    assert cli.candidates(cli("resume", "--json").json) == cli.candidates(alone, "alone.duckdb")


@pytest.mark.slow
def test_an_existing_cluster_uses_its_own_key_but_never_its_own_endpoint(cli, server, monkeypatch):
    with Scripted() as other, existing_cluster(OPENAI_API_KEY=KEY, OPENAI_BASE_URL=other.url) as address:
        cli.run("--scheduler", address)
        assert {asked.headers["Authorization"] for asked in server.requests} == {f"Bearer {KEY}"}

        by_variable = ("run", "example", "--limit", 1, "--model", MODEL, "--scheduler", address, "--json")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        assert f"send {MODEL} to {other.url}" in cli(*by_variable, status=2).err
        assert not other.served

        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert json.loads(cli(*by_variable).out)["tokens"]["spent"] == other.tokens > 0


@pytest.mark.slow
def test_a_cluster_without_workers_is_one_clear_error(cli, monkeypatch):
    monkeypatch.setattr(pool, "WAIT_SECONDS", 0.5)
    with existing_cluster(workers=0) as address:
        assert "no Dask worker can be used" in cli.run("--scheduler", address, status=2)["stderr"]
