"""Does evolution answer better than one agent? A real model on HotpotQA or WorkBench, beside its rivals.

    python -m experiments.answers hotpotqa --data dev_distractor.json [--limit 100] [--only NAME]... [--results FILE]
    python -m experiments.answers workbench --data FOLDER

It takes many hours on the embedded 3B model. Run it again to go on, or with a higher limit: what was paid for is
inherited. --results keeps each task's figures. answers_hotpotqa.json, beside this file, holds those of docs/results.md.
"""

import argparse
import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.plan_checks import print_table
from experiments.workbench_tasks import MEASURED
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.loader import load_environment, select_tasks
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.core.workflow.edits import READER
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.evolution.free_edits import ANOTHER_WAY
from inherit_mas.report.compare import compare_arms
from inherit_mas.report.judge_audit import audit_judge
from inherit_store import Store

_AGENT = Node(id="agent", role="researcher", instruction=ANOTHER_WAY(), inputs=(READER.id,), tools=("search",))
_ARMS: dict[str, dict[str, Any]] = {
    "react": {"method": "react"},
    "one agent with the read": {"workflow": Workflow(nodes=(READER, _AGENT)), "candidates": 1},
    "best-of-n": {"method": "best-of-n", "candidates": 2, "stop_at": None},
    "evolution": {"candidates": 3},
}
ARMS = {"hotpotqa": _ARMS, "workbench": {name: _ARMS[name] for name in ("react", "evolution")}}
METRICS = {"hotpotqa": ("f1", "joint_f1"), "workbench": ("completion", "side_effect")}

_TASKS = """
SELECT task_id, metrics, first_metrics, confidence, (
    SELECT sum(tokens) FROM (
        SELECT max(prompt_tokens + completion_tokens) AS tokens FROM calls c
        WHERE c.run_id = r.run_id AND c.task_id = r.task_id GROUP BY request_hash
    )
) AS tokens FROM results r WHERE run_id = ? ORDER BY position
"""


def run(store: Store, environment: Environment, tasks: Sequence[Task], settings: Settings) -> str:
    evolution = EvolutionRun(store, Job.of(environment, tasks, settings))
    asyncio.run(evolution.run())
    if evolution.problem and not evolution.failed:  # a task that failed scores as no output
        raise evolution.problem
    return evolution.run_id


def report(store: Store, runs: Mapping[str, str], metrics: Sequence[str]) -> None:
    """Each arm's figures, then evolution's lead over each other arm, and the audit of its judge."""

    def figures(*names: str, difference: str = "") -> list[str]:
        arms = [(name, [runs[name]]) for name in names]
        compared = [compare_arms(store, arms, metric=metric)["arms"][-1] for metric in metrics]
        sign = "+" if difference else ""
        cells = [_interval(arm[f"quality{difference}"], f"{sign}.2f") for arm in compared]
        return [*cells, _interval(compared[0][f"tokens{difference}"], f"{sign},.0f")]

    rows = [[name, *figures(name)] for name in runs]
    if "evolution" in runs:
        for rival in (name for name in runs if name != "evolution"):
            rows.append([f"evolution against {rival}", *figures(rival, "evolution", difference="_difference")])
    print_table(["", *metrics, "tokens a task"], rows)
    if "evolution" in runs:
        print(json.dumps(audit_judge(store, runs["evolution"])))


def _interval(estimate: Mapping[str, float], form: str) -> str:
    return "{mean:{0}} [{low:{0}}, {high:{0}}]".format(form, **estimate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=ARMS)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--only", action="append", choices=_ARMS, help="run this arm, and not all of them")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--store", default="answers.duckdb")
    parser.add_argument("--results", type=Path)
    given = parser.parse_args()
    is_hotpotqa = given.benchmark == "hotpotqa"
    arms = {name: arm for name, arm in ARMS[given.benchmark].items() if name in (given.only or _ARMS)}
    try:
        source = Source(given.data, corpus="pooled") if is_hotpotqa else Source(given.data)
        environment = load_environment(given.benchmark, source)
        tasks = select_tasks(environment, None if is_hotpotqa else MEASURED, given.limit)
        with Store(given.store, create=True) as store:
            shared: dict[str, Any] = {"model": given.model, "timeout": 3600}  # calls queue at an embedded model
            runs = {name: run(store, environment, tasks, Settings(**shared, **arm)) for name, arm in arms.items()}
            report(store, runs, METRICS[given.benchmark])
            if given.results:
                rows = (json.dumps({"arm": name} | row) for name in runs for row in store.sql(_TASKS, [runs[name]]))
                given.results.write_text("[\n" + ",\n".join(rows) + "\n]\n")
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
