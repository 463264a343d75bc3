"""The CPU that `inherit-mas serve` takes for a request, beside a bare FastAPI route that makes the same litellm calls.

    python -m experiments.serving_speed [--requests 200] [--clients 8] [--python]

With --python, `Team.run` is measured beside the bare calls, with no server. There is no store in either case.
The model is a scripted server in another process, so its CPU is not counted, and neither is that of the clients.
"""

import argparse
import asyncio
import gc
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import httpx
import psutil
from fastapi import FastAPI

from experiments import planted_model
from experiments.plan_checks import print_table
from inherit_mas import Team, optimize
from inherit_mas.core.workflow.graph import Examples, Node, Workflow
from inherit_mas.models import client
from inherit_mas.models.connections import CONNECTIONS
from inherit_mas.server.listener import HttpServer, listen, url_of
from tests.scripted import MODEL, Scripted

BLOCKS = 5
TASK = "Parcel 7 of lot 9 needs nothing."
_LAST = Node(id="last", role="integrator", instruction="Route the parcel.")
_HELPERS = [Node(id=role, role=role, instruction="Look it up.") for role in ("planner", "critic")]
TEAMS = {
    "one node": [_LAST],
    "one node with 6 nearest examples": [_LAST.but(examples=Examples(pick="nearest", count=6))],
    "three nodes": [*_HELPERS, _LAST.but(inputs=("planner", "critic"))],
}


def _serve(pipe: Connection) -> None:
    with Scripted(planted_model.script) as server:
        pipe.send(server.url)
        pipe.recv()


def _bare_route(pipe: Connection, calls: list[dict[str, Any]]) -> None:
    """It has the socket, uvicorn's settings and the frozen heap of `serve`, so that only the route differs."""
    app, litellm = FastAPI(), client.litellm()

    @app.post("/run")
    async def run(row: dict[str, str]) -> dict[str, str]:
        replies = [await litellm.acompletion(**call) for call in calls]
        return {"output": replies[-1].choices[0].message.content}

    gc.freeze()
    with listen("127.0.0.1", 0, "") as listener:
        HttpServer(app, lambda: pipe.send(url_of(listener))).run([listener])


def saved(nodes: list[Node], url: str, path: Path) -> list[dict[str, Any]]:
    """Save a team of these nodes, and return the arguments of the litellm calls that it makes for the task."""
    given: dict[str, Any] = {"workflow": Workflow(nodes=tuple(nodes)), "rounds": 0, "test": 0, "val": 0.1}
    found = optimize(planted_model.rows(60), model=MODEL, api_base=url, store=":memory:", progress=False, **given)
    found.team.save(path)
    with patch.object(client.litellm(), "acompletion", wraps=client.litellm().acompletion) as spy:
        Team.load(path, api_base=url).run(TASK)
    return [{name: value for name, value in call.kwargs.items() if name != "logger_fn"} for call in spy.call_args_list]


def over_http(path: Path, calls: list[dict[str, Any]], url: str, requests: int, clients: int) -> list[float]:
    """Milliseconds a request: of the bare route, and of `serve`'s two routes. The three take turns, in blocks."""
    ours, theirs = multiprocessing.Pipe()
    bare = multiprocessing.get_context("spawn").Process(target=_bare_route, args=(theirs, calls), daemon=True)
    bare.start()
    command = [sys.executable, "-m", "inherit_mas", "serve", str(path), "--port", "0", "--api-base", url]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as served,
        httpx.Client(trust_env=False, timeout=120) as http,
        ThreadPoolExecutor(clients) as pool,
    ):

        def block(pid: int | None, route: str, body: dict[str, Any]) -> float:
            process = psutil.Process(pid)
            started = sum(process.cpu_times()[:2])
            list(pool.map(lambda _: http.post(route, json=body).raise_for_status(), range(requests // BLOCKS)))
            time.sleep(0.2)  # litellm logs each call in the background
            return float(sum(process.cpu_times()[:2]) - started)

        try:
            assert served.stdout
            address = served.stdout.readline().strip()
            ways: list[tuple[int | None, str, dict[str, Any]]] = [
                (bare.pid, f"{ours.recv()}/run", {"task": TASK}),
                (served.pid, f"{address}/run", {"task": TASK}),
                (served.pid, f"{address}/v1/chat/completions", {"messages": [{"role": "user", "content": TASK}]}),
            ]
            return _medians([[block(*way) for way in ways] for _ in range(BLOCKS + 1)], requests)
        finally:
            served.terminate()
            bare.terminate()


def in_python(path: Path, calls: list[dict[str, Any]], url: str, requests: int) -> list[float]:
    """Milliseconds a request: of bare litellm, of `run_async`, and of `run`. The three take turns, in blocks."""
    team, litellm = Team.load(path, api_base=url), client.litellm()

    async def bare() -> None:
        for call in calls:
            await litellm.acompletion(**call)

    async def repeated(request: Callable[[], Awaitable[object]]) -> None:
        for _ in range(requests // BLOCKS):
            await request()
        await asyncio.sleep(0.05)  # litellm logs each call in the background

    def blocking() -> None:
        for _ in range(requests // BLOCKS):
            team.run(TASK)
        time.sleep(0.05)

    with asyncio.Runner() as loop:
        ways: list[Callable[[], object]] = [
            lambda: loop.run(CONNECTIONS.run(repeated(bare))),  # on the loop that the team calls from
            lambda: loop.run(repeated(lambda: team.run_async(TASK))),
            blocking,
        ]
        return _medians([list(map(_cpu, ways)) for _ in range(BLOCKS + 1)], requests)


def _medians(blocks: list[list[float]], requests: int) -> list[float]:
    """The first block only warms up."""
    return [1000 * median(column) / (requests // BLOCKS) for column in zip(*blocks[1:], strict=True)]


def _cpu(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--python", action="store_true")
    given, (ours, theirs) = parser.parse_args(), multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True).start()
    url, lines = ours.recv(), []
    for name, nodes in TEAMS.items():
        with TemporaryDirectory() as folder:
            case = (path := Path(folder, "team.json")), saved(nodes, url, path), url, given.requests
            bare, *served = in_python(*case) if given.python else over_http(*case, given.clients)
        lines.append([name, f"{bare:.1f} ms", *(f"{ms:.1f} ms ({ms / bare:.2f}x)" for ms in served)])
    ours.send("done")
    heads = ["Bare litellm", "`run_async`", "`run`"] if given.python else ["Bare route", "`/run`", "Chat completions"]
    print_table(["Team", *heads], lines)


if __name__ == "__main__":
    main()
