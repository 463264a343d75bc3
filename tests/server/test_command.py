"""`inherit-mas serve`: what it refuses, and how it starts and stops."""

import asyncio
import logging
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from pydantic import BaseModel

from inherit_mas import Store
from inherit_mas.server.listener import HttpServer
from tests.api.test_served_team import ROWS, Parcels, depot


@pytest.fixture
def bound(monkeypatch):
    """The addresses that a command asked to listen on. It gets loopback whatever it asks, and ends at once."""
    asked, create = [], socket.create_server
    monkeypatch.delenv("INHERIT_MAS_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda address, **_: asked.append(address) or create(("127.0.0.1", 0)))
    monkeypatch.setattr(HttpServer, "run", lambda *_: None)
    return asked


@pytest.mark.long
def test_it_listens_beyond_loopback_only_with_a_token(cli, save, bound, monkeypatch):
    save()
    for host, token in [("0.0.0.0", ""), ("::", ""), ("0", ""), ("0.0.0.0", " ")]:
        monkeypatch.setenv("INHERIT_MAS_TOKEN", token)
        assert "INHERIT_MAS_TOKEN" in cli("serve", "team.json", "--host", host, status=2).err
    cli("serve", "team.json")
    monkeypatch.setenv("INHERIT_MAS_TOKEN", "a-long-secret")
    cli("serve", "team.json", "--host", "0.0.0.0", "--port", 81)
    assert bound == [("127.0.0.1", 8000), ("0.0.0.0", 81)]


def test_it_leaves_the_log_handlers_of_a_users_code_open(cli, save, bound):
    save()
    handler = logging.FileHandler("tools.log", "w")
    cli("serve", "team.json")
    handler.emit(logging.makeLogRecord({"msg": "still open"}))
    handler.close()
    assert Path("tools.log").read_text() == "still open\n"


def test_a_port_in_use_and_a_missing_extra_are_named(cli, save, monkeypatch):
    save()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in cli("serve", "team.json", "--port", port, status=2).err
        monkeypatch.setitem(sys.modules, "uvicorn", None)
        assert ".[serve]" in cli("serve", "team.json", "--port", port, status=2).err


class Echo(BaseModel):
    answer: str


class ById(Parcels):
    def tools(self, task):
        return {task.id: super(ById, self).tools(task) for task in self.tasks()}[task.id]


@pytest.mark.long
def test_a_team_is_given_its_code_again_or_says_what_it_needs(cli, save, bound):
    save(ROWS, tools=[depot])
    assert "depot" in cli("serve", "team.json", status=2).err
    cli("serve", "team.json", "--tools", f"{__name__}:depot")
    save(Parcels())
    assert "--env" in cli("serve", "team.json", status=2).err
    cli("serve", "team.json", "--env", f"{__name__}:Parcels")
    assert "cannot be served" in cli("serve", "team.json", "--env", f"{__name__}:ById", status=2).err
    assert [path.name for path in Path().iterdir()] == ["team.json"]  # no store


@contextmanager
def serving(server):
    command = [sys.executable, "-m", "inherit_mas", "serve", "team.json", "--port", "0", "--api-base", server.url]
    with subprocess.Popen([*command, "--store", "served.duckdb"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def books():
    with Store("served.duckdb") as store:
        statuses = store.sql("SELECT status, count(*) FROM results GROUP BY status").pairs()
        paid = store.sql("SELECT sum(prompt_tokens + completion_tokens) FROM calls WHERE NOT inherited")
        return statuses, paid.rows[0][0]


def wait_until(test):
    deadline = time.monotonic() + 120
    while not test():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_closed(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(url).port)) != 0


@pytest.mark.slow
def test_200_clients_lose_no_request_even_to_sigterm_and_the_ledger_equals_the_bill(server, save):
    async def client(url, number):
        async with httpx.AsyncClient(base_url=url, trust_env=False, verify=False, timeout=300) as http:
            first = await http.post("/run", json={"task": f"first {number}"})
            chat = {"messages": [{"role": "user", "content": f"last {number}"}]}
            last = await http.post("/v1/chat/completions", json=chat)
            return first.json(), last.json()["reply"]

    async def clients(url):
        return await asyncio.gather(*(client(url, number) for number in range(200)))

    def echo(asked):
        if asked.task.startswith("last"):
            stopping.wait(300)
        return {"reasoning": "", "answer": asked.task}

    save(ROWS, output=Echo)
    server.script, stopping = echo, threading.Event()
    with serving(server) as (process, url), ThreadPoolExecutor() as pool:
        try:
            answered = pool.submit(asyncio.run, clients(url))
            wait_until(lambda: (server.served, server.in_flight) == (400, 200) or answered.done())
            process.terminate()
            wait_until(lambda: is_closed(url))
        finally:
            stopping.set()
        replies = [reply for pair in answered.result() for reply in pair]
        assert process.wait(60) == 0
    assert [reply["output"]["answer"] for reply in replies] == [
        f"{turn} {n}" for n in range(200) for turn in ("first", "last")
    ]
    assert sum(reply["ledger"]["spent_tokens"] for reply in replies) == server.tokens
    assert books() == ({"completed": 400}, server.tokens)


@pytest.mark.slow
def test_ctrl_c_finishes_the_requests_and_a_second_one_books_them_as_abandoned(server, save, capfd):
    save()
    gates = {"quick": threading.Event(), "slow": threading.Event()}
    server.script = lambda asked: gates[asked.task].wait(120) and None
    with serving(server) as (process, url), ThreadPoolExecutor() as pool:
        try:
            post = {"trust_env": False, "timeout": 120}
            quick, slow = (pool.submit(httpx.post, f"{url}/run", json={"task": task}, **post) for task in gates)
            wait_until(lambda: server.in_flight == 2)
            process.send_signal(signal.SIGINT)
            wait_until(lambda: is_closed(url))
            gates["quick"].set()
            assert quick.result().status_code == 200
            process.send_signal(signal.SIGINT)
            assert (slow.result().status_code, process.wait(60)) == (503, 0)
        finally:
            for gate in gates.values():
                gate.set()
    statuses, booked = books()
    assert (statuses, booked >= server.tokens) == ({"completed": 1, "failed": 1}, True)
    assert "Traceback" not in capfd.readouterr().err
