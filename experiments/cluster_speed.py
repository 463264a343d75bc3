"""Model calls a second with no cluster, one worker and two, and where the CPU goes.

    python -m experiments.cluster_speed [--tasks N] [--workers 0 1 2]

The engine, litellm and Dask are real. The model is the scripted server, which answers at once from a process
of its own. Start-up is not timed.
"""

import argparse
import asyncio
import multiprocessing
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from experiments.plan_checks import print_table
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.benchmarks.example import CORPUS
from inherit_mas.core.environment import Environment
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool
from inherit_mas.retrieval import Corpus, read_paragraphs, search_tool
from inherit_mas.retrieval.citations import Answer
from inherit_store import Store
from tests.scripted import MODEL, Scripted

CONCURRENCY = 32
WARM_UP_CALLS = 100


class Questions(Environment):
    output = Answer

    def __init__(self, count: int) -> None:
        self._count, self._search = count, search_tool(Corpus.in_memory(read_paragraphs(CORPUS)), 3)

    def tasks(self) -> Sequence[Task]:
        return [Task(str(n), f"Which river is the one numbered {n}?") for n in range(self._count)]

    def tools(self, task: Task) -> Sequence[Tool]:
        return [self._search]


class Server:
    """The scripted server in another process, so that its CPU is not counted as the driver's."""

    def __init__(self) -> None:
        self.calls = multiprocessing.Value("q")
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.Process(target=_serve, args=[theirs, self.calls], daemon=True)
        process.start()
        self.url, self.pid = ours.recv(), process.pid


def _serve(pipe: Any, calls: Any) -> None:
    def count(asked: object) -> None:
        with calls.get_lock():
            calls.value += 1

    pipe.send(Scripted(count, keep=False).url)
    threading.Event().wait()


async def timed(runner: EvolutionRun, server: Server) -> list[float]:
    """Calls, seconds, and the CPU seconds of the driver and the workers, from warm until half the tasks are done."""

    def reading() -> list[float]:
        workers = [child for child in psutil.Process().children() if child.pid != server.pid]
        worker_cpu = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        return [server.calls.value, time.monotonic(), time.process_time(), worker_cpu]

    running, warm = asyncio.create_task(runner.run()), server.calls.value + WARM_UP_CALLS
    while server.calls.value < warm and not running.done():
        await asyncio.sleep(0.05)
    first = reading()
    while runner.finished < len(runner.job.tasks) // 2 and not running.done():
        await asyncio.sleep(0.05)
    last = reading()
    await running
    if runner.problem:
        raise runner.problem
    return [end - start for start, end in zip(first, last, strict=True)]


def measure(server: Server, tasks: int, workers: int) -> list[str]:
    environment = Questions(tasks)
    settings = Settings(
        model=MODEL, api_base=server.url, stop_at=None, concurrency=CONCURRENCY, workers=workers or None
    )
    with TemporaryDirectory() as folder, Store(Path(folder) / "speed.duckdb", create=True) as store:
        runner = EvolutionRun(store, Job.of(environment, environment.tasks(), settings))
        calls, seconds, driver, others = asyncio.run(timed(runner, server))
    costs = (f"{cpu / calls * 1000:.1f} ms" for cpu in (driver, others))
    return [str(workers or "none"), f"{calls:,.0f}", f"{calls / seconds:.0f}", *costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, default=60)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2], help="0 is no cluster")
    arguments, server = parser.parse_args(), Server()
    header = ["Workers", "Calls timed", "Calls a second", "Driver's CPU a call", "Workers' CPU a call"]
    print_table(header, [measure(server, arguments.tasks, workers) for workers in arguments.workers])


if __name__ == "__main__":
    main()
