"""The CPU that `Team.run` takes with no store, beside the bare litellm calls that it makes.

    python -m experiments.serving_speed [--requests 200]

The model is a scripted server in another process, so its CPU is not counted.
"""

import argparse
import asyncio
import multiprocessing
import time
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from experiments import planted_model
from experiments.plan_checks import print_table
from inherit_mas import Team, optimize
from inherit_mas.core.workflow.graph import Examples, Node, Workflow
from inherit_mas.models import client
from inherit_mas.models.connections import CONNECTIONS
from tests.scripted import MODEL, Scripted

BLOCKS = 5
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


def measure(nodes: list[Node], url: str, requests: int) -> list[float]:
    """Milliseconds a request: of bare litellm, of `run_async`, and of `run`. The three take turns, in blocks."""
    rows, route = planted_model.rows(60), {"model": MODEL, "api_base": url}
    given: dict[str, Any] = route | {"workflow": Workflow(nodes=tuple(nodes)), "rounds": 0, "test": 0, "val": 0.1}
    with TemporaryDirectory() as folder:
        optimize(rows, store=":memory:", progress=False, **given).team.save(path := Path(folder, "team.json"))
        team = Team.load(path, model=MODEL, api_base=url)
    litellm, task = client.litellm(), "Parcel 7 of lot 9 needs nothing."
    with patch.object(litellm, "acompletion", wraps=litellm.acompletion) as spy:
        team.run(task)
    calls = [{name: value for name, value in call.kwargs.items() if name != "logger_fn"} for call in spy.call_args_list]

    async def bare() -> None:
        for call in calls:
            await litellm.acompletion(**call)

    async def repeated(request: Callable[[], Awaitable[object]]) -> None:
        for _ in range(requests // BLOCKS):
            await request()
        await asyncio.sleep(0.05)  # litellm logs each call in the background

    def blocking() -> None:
        for _ in range(requests // BLOCKS):
            team.run(task)
        time.sleep(0.05)

    with asyncio.Runner() as loop:
        ways: list[Callable[[], object]] = [
            lambda: loop.run(CONNECTIONS.run(repeated(bare))),  # litellm has one logging task, for one loop
            lambda: loop.run(repeated(lambda: team.run_async(task))),
            blocking,
        ]
        blocks = [list(map(_cpu, ways)) for _ in range(BLOCKS + 1)][1:]  # the first warms up
    return [1000 * median(column) / (requests // BLOCKS) for column in zip(*blocks, strict=True)]


def _cpu(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=200)
    requests, (ours, theirs) = parser.parse_args().requests, multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True).start()
    url, lines = ours.recv(), []
    for name, nodes in TEAMS.items():
        bare, *served = measure(nodes, url, requests)
        lines.append([name, f"{bare:.1f} ms", *(f"{ms:.1f} ms ({ms / bare:.2f}x)" for ms in served)])
    ours.send("done")
    print_table(["Team", "Bare litellm", "`run_async`", "`run`"], lines)


if __name__ == "__main__":
    main()
