"""What the engine adds to a model call, beside bare litellm and LangGraph, on one scripted server.

make speed
"""

import asyncio
import gc
import importlib
import importlib.util
import multiprocessing
import operator
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict
from unittest.mock import patch

import typer
from pydantic import BaseModel

from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.cli import GC_THRESHOLD
from inherit_mas.cli.terminal import print_table, say
from inherit_mas.core.environment import Environment
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.models import client
from inherit_store import Store
from inherit_store.database import Database

Target = dict[str, Any]
"""The `model` and the `api_base` that every arm calls."""

FILLER = "Some words that stand for the facts of a task and make its request a realistic size. " * 12
DIAMOND = Workflow(
    nodes=(
        Node(id="plan", role="planner", instruction="Plan."),
        Node(id="left", role="researcher", instruction="Take one half.", inputs=("plan",)),
        Node(id="right", role="researcher", instruction="Take the other half.", inputs=("plan",)),
        Node(id="last", role="integrator", instruction="Conclude.", inputs=("left", "right")),
    )
)


class Answer(BaseModel):
    answer: str


@dataclass
class Numbered(Environment):
    count: int
    output = Answer

    def tasks(self) -> Sequence[Task]:
        return [Task(str(number), f"Task {number}. {FILLER}") for number in range(self.count)]


@dataclass(frozen=True)
class Timing:
    calls: int
    cpu: float
    wall: float

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu / self.calls


def timed(work: Callable[[], Awaitable[int]]) -> Timing:
    """CPU is that of this whole process, the store's threads included. The server is another process."""

    async def measure() -> Timing:
        cpu, wall = time.process_time(), time.perf_counter()
        calls = await work()
        return Timing(calls, time.process_time() - cpu, time.perf_counter() - wall)

    gc.collect()  # or one arm would pay to walk through the garbage of the last
    return asyncio.run(measure())


def engine(target: Target, path: Path, tasks: int, **settings: Any) -> Timing:
    environment = Numbered(tasks)
    job = Job.of(environment, environment.tasks(), Settings(**target, stop_at=None, **settings))
    with Store(path, create=True) as store:

        async def work() -> int:
            await (runner := EvolutionRun(store, job)).run()
            assert not runner.problem, runner.problem
            # The query also makes the store file every row, so that this is timed too.
            return int(store.sql("SELECT count(*) FROM calls WHERE run_id = ?", [runner.run_id]).rows[0][0])

        return timed(work)


def node_call(target: Target, slots: asyncio.Semaphore) -> Callable[[Node, str, list[str]], Awaitable[str]]:
    """The request that the engine would send for a node, near enough, straight through litellm."""
    schema = Answer.model_json_schema() | {"additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}

    async def call(node: Node, task: str, reports: list[str]) -> str:
        prompt = "\n".join([task, *reports, node.instruction])
        async with slots:
            reply = await client.litellm().acompletion(
                **target,
                messages=[{"role": "system", "content": FILLER[:200]}, {"role": "user", "content": prompt}],
                **{"api_key": "none", "max_retries": 0, "timeout": 180},
                **{"temperature": 0, "max_tokens": 4096},
                **({"response_format": form} if node is DIAMOND.output else {}),
            )
        return str(reply.choices[0].message.content)

    return call


async def in_lanes(tasks: int, slots: int, solve: Callable[[Task], Awaitable[object]]) -> int:
    """As many tasks at once as the engine takes."""
    todo = iter(Numbered(tasks).tasks())

    async def lane() -> None:
        for task in todo:
            await solve(task)

    await asyncio.gather(*(lane() for _ in range(2 * slots - 1)))
    return tasks * len(DIAMOND.nodes)


async def bare(target: Target, tasks: int, slots: int) -> int:
    call, (plan, left, right, last) = node_call(target, asyncio.Semaphore(slots)), DIAMOND.nodes

    async def solve(task: Task) -> None:
        first = [await call(plan, task.text, [])]
        halves = await asyncio.gather(call(left, task.text, first), call(right, task.text, first))
        await call(last, task.text, list(halves))

    return await in_lanes(tasks, slots, solve)


class State(TypedDict):
    task: str
    reports: Annotated[dict[str, str], operator.or_]


async def langgraph(target: Target, folder: Path, tasks: int, slots: int) -> int:
    graphs, types, caches, savers = map(importlib.import_module, LANGGRAPH)
    call, graph = node_call(target, asyncio.Semaphore(slots)), graphs.StateGraph(State)
    for node in DIAMOND.nodes:

        async def step(state: State, node: Node = node) -> dict[str, Any]:
            return {"reports": {node.id: await call(node, state["task"], [state["reports"][i] for i in node.inputs])}}

        graph.add_node(node.id, step, cache_policy=types.CachePolicy())
        graph.add_edge(list(node.inputs) if len(node.inputs) > 1 else next(iter(node.inputs), graphs.START), node.id)
    async with savers.AsyncSqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver:
        app = graph.compile(checkpointer=saver, cache=caches.SqliteCache(path=str(folder / "cache.db")))
        return await in_lanes(
            tasks, slots, lambda t: app.ainvoke({"task": t.text, "reports": {}}, {"configurable": {"thread_id": t.id}})
        )


LANGGRAPH = ["langgraph.graph", "langgraph.types", "langgraph.cache.sqlite", "langgraph.checkpoint.sqlite.aio"]


def _serve(pipe: Any) -> None:
    server = importlib.import_module("tests.scripted").Scripted(keep=False)
    while True:
        pipe.send(server.url)
        server.latency = pipe.recv()


@contextmanager
def scripted_server() -> Iterator[tuple[str, Callable[[float], None]]]:
    """Its address, and a way to set its latency."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=[theirs], daemon=True)
    process.start()

    def set_latency(seconds: float) -> None:
        ours.send(seconds)
        ours.recv()

    try:
        yield ours.recv(), set_latency
    finally:
        process.kill()


def on_a_slow_disk(work: Callable[[], Timing]) -> Timing:
    """Each commit takes 50 ms longer."""
    put = Database.put

    def slow_put(database: Database, rows: Any) -> None:
        time.sleep(0.05)
        put(database, rows)

    with patch.object(Database, "put", slow_put):
        return work()


def main(tasks: int = 300, repeats: int = 3, model: str = "openai/scripted") -> None:
    """Give --model gpt-4o-mini for a name that litellm has a price for. The calls still go to the scripted server."""
    gc.set_threshold(GC_THRESHOLD)  # as the command does, and here for every arm
    frozen: dict[str, Any] = {"workflow": DIAMOND, "candidates": 1}
    with scripted_server() as (url, set_latency), tempfile.TemporaryDirectory() as scratch:
        target: Target = {"model": model, "api_base": url}

        def fresh() -> Path:
            return Path(tempfile.mkdtemp(dir=scratch))

        def side_by_side(count: int) -> dict[str, Timing]:
            store, evolved = fresh() / "s.duckdb", fresh() / "s.duckdb"
            timings = {"bare litellm": timed(lambda: bare(target, count, 64))}
            if importlib.util.find_spec("langgraph"):
                timings["LangGraph"] = timed(lambda: langgraph(target, fresh(), count, 64))
            for kind in ("live", "inherited"):
                timings[f"engine, {kind}"] = engine(target, store, count, concurrency=64, **frozen)
            for turn in ("first run", "rerun"):
                timings[f"whole loop, {turn}"] = engine(target, evolved, count // 4, concurrency=64)
            return timings

        side_by_side(8)  # imports and first connections
        rounds = [side_by_side(tasks) for _ in range(repeats)]
        median = {name: sorted((r[name] for r in rounds), key=lambda t: t.cpu)[repeats // 2] for name in rounds[0]}
        floor = median["bare litellm"].cpu_ms
        rows = [[name, t.calls, f"{t.cpu_ms:.2f}", round(t.calls / t.wall)] for name, t in median.items()]
        print_table(["64 at once", "calls", "CPU ms a call", "calls a second"], rows)
        for name in median.keys() & {"LangGraph", "engine, live"}:
            own = median[name].cpu_ms - floor
            say(f"{name} adds {own:.2f} ms a call, {own / floor:.0%} of bare litellm")

        def paced() -> Timing:
            return engine(target, fresh() / "s.duckdb", tasks * 2 // 3, concurrency=16, **frozen)

        set_latency(0.5)
        for name, timing in {
            "bare litellm": timed(lambda: bare(target, tasks * 2 // 3, 16)),
            "engine": paced(),
            "engine on a slow disk": on_a_slow_disk(paced),
        }.items():
            over = timing.wall / (timing.calls * 0.5 / 16) - 1
            say(f"{name}, 500 ms and 16 at once: {timing.wall:.1f} s, {over:.1%} over the ideal")


if __name__ == "__main__":
    typer.run(main)
