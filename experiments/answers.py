"""Does evolution answer better than one agent? A real model on HotpotQA or WorkBench, beside its rivals.

    python -m experiments.answers hotpotqa --data dev_distractor.json [--limit 100] [--only NAME]...
    python -m experiments.answers workbench --data FOLDER
    python -m experiments.answers workbench_further --data FOLDER

It takes many hours on the embedded 3B model, so each task's figures are added to answers_SAMPLE.json, beside this
file, as soon as it is done. Tasks that the file holds are not run again: give another --results to start afresh.
Without --data, it only prints the tables.
"""

import argparse
import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments.plan_checks import print_table
from experiments.workbench_tasks import FURTHER, MEASURED
from inherit_mas.app.job import Job
from inherit_mas.app.loader import load_environment, select_tasks
from inherit_mas.app.runs import evolution_run
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.core.workflow.edits import READER
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.evolution.standings import is_confident
from inherit_mas.models import local
from inherit_mas.report.bootstrap import intervals
from inherit_mas.report.judge_audit import audit_candidates
from inherit_mas.runtime.limits import all_of
from inherit_store import Store

RECALL = "evolution with recall"
_AGENT = Node(id="agent", role="researcher", instruction="Solve the task.", inputs=(READER.id,), tools=("search",))
_ARMS: dict[str, dict[str, Any]] = {
    "react": {"method": "react"},
    "one agent with the read": {"workflow": Workflow(nodes=(READER, _AGENT)), "candidates": 1},
    "best-of-n": {"method": "best-of-n", "candidates": 3, "stop_at": None},  # three cost about what evolution does
    "evolution": {"candidates": 3},
    RECALL: {"candidates": 3, "recall": True},
}
CONFIDENT = "evolution, confident plans only"


class Sample(NamedTuple):
    """Some tasks of a benchmark, the arms that run on them, and the metrics that are reported."""

    benchmark: str
    ids: Sequence[str] | None
    arms: Sequence[str]
    metrics: Sequence[str]


_WORKBENCH = Sample("workbench", MEASURED, ("react", "evolution"), ("completion", "side_effects"))
SAMPLES = {
    "hotpotqa": Sample("hotpotqa", None, tuple(_ARMS), ("f1", "joint_f1")),
    "workbench": _WORKBENCH,
    "workbench_further": _WORKBENCH._replace(ids=FURTHER),
}

Result = dict[str, Any]

_TOKENS = """
SELECT sum(tokens) FROM (
    SELECT max(prompt_tokens + completion_tokens) AS tokens FROM calls
    WHERE run_id = ? AND task_id = ? AND NOT estimated -- an attempt that never came back is no cost of an arm
    GROUP BY request_hash
)
"""
_CANDIDATES = """
SELECT origin, selected, metrics, score, confidence, signals FROM candidates
WHERE run_id = ? AND task_id = ? AND status = 'completed' AND metrics IS NOT NULL ORDER BY round
"""


async def measure(store: Store, job: Job, kept: set[str]) -> list[Result]:
    """One arm's figures on each of a job's tasks. Its tokens are those that it would have paid on an empty store."""
    run = evolution_run(store, job)
    await run.run()
    if run.problem and not run.failed:  # a task that failed scores as no output
        raise run.problem

    def few(metrics: Mapping[str, float]) -> dict[str, float]:
        return {name: round(value, 4) for name, value in metrics.items() if name in kept}

    def figures(task: Task) -> Result:
        place = [run.run_id, task.id]
        [[metrics]] = store.sql("SELECT metrics FROM results WHERE run_id = ? AND task_id = ?", place).rows
        [[tokens]] = store.sql(_TOKENS, place).rows
        candidates = [row | {"metrics": few(row["metrics"])} for row in store.sql(_CANDIDATES, place)]
        return {"task_id": task.id, "metrics": few(metrics), "tokens": tokens, "candidates": candidates}

    return list(map(figures, job.tasks))


def only_if_confident(result: Result) -> Result:
    """A result under `apply --only-confident`. A plan that is left out neither completes its task nor does harm."""
    is_applied = any(c["selected"] and is_confident(c["confidence"]) for c in result["candidates"])
    return result | {"arm": CONFIDENT, "metrics": {name: is_applied * m for name, m in result["metrics"].items()}}


def report(results: Sequence[Result], metrics: Sequence[str]) -> None:
    """Each arm's figures, evolution's paired lead over each other arm, and the audit of its judge."""
    if "side_effects" in metrics:
        results = [*results, *(only_if_confident(row) for row in results if row["arm"] == "evolution")]
    arms: dict[str, dict[str, list[float]]] = {name: {} for name in (*_ARMS, CONFIDENT)}
    for row in sorted(results, key=lambda row: row["task_id"]):
        arms[row["arm"]][row["task_id"]] = [*(row["metrics"][name] for name in metrics), row["tokens"]]

    def line(name: str, rows: Sequence[Sequence[float]], sign: str = "") -> list[str]:
        forms = [*(f"{sign}.2f" for _ in metrics), f"{sign},.0f"]
        cells = zip(forms, intervals(list(zip(*rows, strict=True))), strict=True)
        return [name, str(len(rows)), *("{1:{0}} [{2:{0}}, {3:{0}}]".format(form, *cell) for form, cell in cells)]

    def lines() -> Iterator[list[str]]:
        yield from (line(name, list(tasks.values())) for name, tasks in arms.items() if tasks)
        for first, second in [*(("evolution", name) for name in _ARMS if name != "evolution"), (CONFIDENT, "react")]:
            ours, theirs = arms[first], arms[second]
            if both := [task for task in theirs if task in ours]:
                leads = [[a - b for a, b in zip(ours[task], theirs[task], strict=True)] for task in both]
                yield line(f"{first} against {second}", leads, "+")

    print_table(["", "tasks", *metrics, "tokens a task"], lines())
    evolved = sorted((row for row in results if row["arm"] == "evolution"), key=lambda row: row["task_id"])
    print(json.dumps(audit_candidates([c | {"task_id": row["task_id"]} for row in evolved for c in row["candidates"]])))


async def run_all(given: argparse.Namespace, results: list[Result]) -> None:
    """Run each arm on each task that the results lack, and add to them and to their file."""
    sample = SAMPLES[given.sample]
    source = Source(given.data, corpus="pooled") if sample.benchmark == "hotpotqa" else Source(given.data)
    environment = load_environment(sample.benchmark, source)
    tasks = select_tasks(environment, sample.ids, given.limit)
    done, kept = {(row["arm"], row["task_id"]) for row in results}, {"em", *sample.metrics}
    arms = {name: _ARMS[name] for name in sample.arms if name in (given.only or _ARMS)}
    todo = iter(tasks)

    async def add(store: Store, name: str, some: Sequence[Task]) -> None:
        job = Job.of(environment, some, Settings(model=given.model, **arms[name]))
        rows = await measure(store, job, kept)
        results.extend({"arm": name} | row for row in rows if (name, row["task_id"]) not in done)
        given.results.write_text("[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n")

    async def lane(store: Store) -> None:
        for task in todo:
            for name in arms:
                if name != RECALL and (name, task.id) not in done:
                    await add(store, name, [task])

    with Store(given.store, create=True) as store:
        await all_of(*(lane(store) for _ in range(local.slots())))
        if RECALL in arms:
            environment.name += " with recall"  # or each task would recall its own winner from the other arms
            await add(store, RECALL, tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sample", choices=SAMPLES)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--only", action="append", choices=_ARMS, help="run this arm, and not all of them")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--store", default="answers.duckdb")
    parser.add_argument("--results", type=Path)
    given = parser.parse_args()
    given.results = given.results or Path(__file__).with_name(f"answers_{given.sample}.json")
    results = json.loads(given.results.read_text()) if given.results.exists() else []
    try:
        if given.data:
            asyncio.run(run_all(given, results))
    except InputError as error:
        parser.error(str(error))
    report(results, SAMPLES[given.sample].metrics)


if __name__ == "__main__":
    main()
