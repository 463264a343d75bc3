"""Does evolution repair more answers than it breaks? A real model on HotpotQA, beside ReAct.

    python -m experiments.repairs --data FILE [--limit 20] [--candidates 2] [--model NAME] [--store FILE]

It takes an hour or two on the embedded 3B model. Run it again to go on: what was paid for is inherited.
"""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments.plan_checks import print_table
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.loader import load_environment, select_tasks
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.report.compare import compare_arms
from inherit_store import Store

METRICS = {"f1": "Answer F1", "joint_f1": "Joint F1"}

_CHANGES = """
SELECT count(*) FILTER (returned > first), count(*) FILTER (returned < first) FROM (
    SELECT (metrics ->> $2)::DOUBLE AS returned, (first_metrics ->> $2)::DOUBLE AS first FROM results WHERE run_id = $1
)
"""


def run(store: Store, environment: Environment, tasks: Sequence[Task], settings: Settings) -> str:
    runner = EvolutionRun(store, Job.of(environment, tasks, settings))
    asyncio.run(runner.run())
    if runner.problem and not runner.failed:  # a task that failed scores as no output
        raise runner.problem
    return runner.run_id


def measure(store: Store, environment: Environment, tasks: Sequence[Task], model: str, candidates: int) -> None:
    arms = {
        "react": Settings(model=model, method="react"),
        "first candidate": Settings(model=model, candidates=1),
        "returned candidate": Settings(model=model, candidates=candidates),
    }
    report(store, [(name, [run(store, environment, tasks, settings)]) for name, settings in arms.items()])


def report(store: Store, runs: Sequence[tuple[str, Sequence[str]]]) -> None:
    def interval(estimate: dict[str, Any] | None, form: str) -> str:
        return "{mean:{0}} [{low:{0}}, {high:{0}}]".format(form, **estimate) if estimate else ""

    columns = [[name for name, _ in runs] + ["first against react", "returned against react", "returned against first"]]
    for metric in METRICS:
        arms, last = (compare_arms(store, some, metric=metric)["arms"] for some in (runs, runs[1:]))
        differences = [interval(arm["quality_difference"], "+.3f") for arm in (*arms[1:], last[1])]
        columns.append([interval(arm["quality"], ".3f") for arm in arms] + differences)
    more = [interval(arm["tokens_difference"], "+,.0f") for arm in (*arms[1:], last[1])]
    columns.append([interval(arm["tokens"], ",.0f") for arm in arms] + more)
    print_table(["", *METRICS.values(), "Tokens a task"], zip(*columns, strict=True))
    for metric, title in METRICS.items():
        [[repaired, broken]] = store.sql(_CHANGES, [runs[-1][1][0], metric]).rows
        print(f"By {title}, evolution repaired {repaired} and broke {broken}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a file of questions; by default the dev questions")
    parser.add_argument("--limit", type=int, default=20)
    parser.add_argument("--candidates", type=int, default=2)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--store", default="repairs.duckdb")
    arguments = parser.parse_args()
    try:
        environment = load_environment("hotpotqa", Source(arguments.data))
        tasks = select_tasks(environment, None, arguments.limit)
        with Store(arguments.store, create=True) as store:
            measure(store, environment, tasks, arguments.model, arguments.candidates)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
