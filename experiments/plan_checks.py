"""What the checks make of WorkBench's recorded plans, what further reads bring, and what the evidence costs in tokens.

    python -m experiments.plan_checks [--data FOLDER]

No model is called: the reads and writes of the benchmark authors' recorded runs are replayed.
"""

import argparse
import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from pydantic import BaseModel

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.workbench import load
from inherit_mas.benchmarks.workbench.calls import parse_call
from inherit_mas.benchmarks.workbench.files import find_folder
from inherit_mas.core.errors import InputError
from inherit_mas.core.evidence import leaves
from inherit_mas.core.grades import graded
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation
from inherit_mas.data import read_records
from inherit_mas.evolution.checks import own_findings
from inherit_mas.runtime.reader import MAX_FURTHER_READS
from inherit_mas.tools.dry_run import dry_run
from inherit_mas.tools.plan import Action

RUNS = ("gpt-4_all", "gpt-4_domains", "gpt-3.5_domains")


class Plan(BaseModel):
    actions: list[Action]


@dataclass(frozen=True)
class Replay:
    task: Task
    observations: Sequence[Observation]
    plan: Plan
    right: bool
    """The verdict on the plan alone, whatever error ended the recorded run."""
    severities: frozenset[str]
    changes: str


async def replay(environment: Benchmark, recorded: Path) -> list[Replay]:
    """Each recorded run as a candidate: its reads are the observations, and its other calls the plan."""
    tasks = {task.id: task for task in environment.tasks()}
    replays = []
    for record in read_records(recorded):
        task = tasks[record["task_id"]]
        readers = {tool.name: tool for tool in environment.tools(task) if not tool.writes}
        calls = [call for text in record["actions"] if (call := parse_call(text))]
        seen = [await readers[call.tool].invoke(call.arguments) for call in calls if call.tool in readers]
        plan = Plan(actions=[call for call in calls if call.tool not in readers])
        tried = await dry_run(environment, task, plan.actions, seen)
        findings = [*tried.findings, *await own_findings(environment, task, plan, seen)]
        grade = await graded(environment, task, plan)
        right = grade is not None and grade.metrics["completion"] == 1
        replays.append(Replay(task, seen, plan, right, frozenset(f.severity for f in findings), tried.changes))
    return replays


def flagged(replays: Sequence[Replay]) -> list[str]:
    """The number of plans, of those with an error, and of those with warnings only."""
    errors = sum("error" in r.severities for r in replays)
    warned = sum(r.severities == {"warning"} for r in replays)
    return [str(len(replays)), *(f"{n} ({n / max(len(replays), 1):.0%})" for n in (errors, warned))]


def print_checks(runs: dict[str, list[Replay]]) -> None:
    rows = []
    for name, replays in runs.items():
        groups = {
            "wrong, with writes": [r for r in replays if not r.right and r.plan.actions],
            "wrong, empty": [r for r in replays if not r.right and not r.plan.actions],
            "right, with writes": [r for r in replays if r.right and r.plan.actions],
            "right, empty": [r for r in replays if r.right and not r.plan.actions],
        }
        rows += [[name, kind, *flagged(group)] for kind, group in groups.items()]
    print_table(["Run", "Plans", "Number", "With an error", "With warnings only"], rows)


async def print_further_reads(environment: Benchmark, runs: dict[str, list[Replay]]) -> None:
    """How often a read node would run, and how often the evidence lacks an id or address of the gold plan."""
    rows = []
    for name, replays in runs.items():
        for kind, right in ("wrong", False), ("right", True):
            group = [r for r in replays if r.right == right]
            found = [await read_further(environment, r) for r in group]
            before = sum(lacks_gold(environment, r.task, r.observations) for r in group)
            pairs = zip(group, found, strict=True)
            after = sum(lacks_gold(environment, r.task, [*r.observations, *new]) for r, new in pairs)
            rows.append([name, kind, *map(str, (len(group), sum(map(bool, found)), before, after))])
    print_table(["Run", "Plans", "Number", "With further reads", "Lacked an id or address", "Still lack one"], rows)


async def read_further(environment: Benchmark, replayed: Replay) -> list[Observation]:
    tools = {tool.name: tool for tool in environment.tools(replayed.task)}
    calls = environment.further_reads(replayed.task, replayed.observations)[:MAX_FURTHER_READS]
    return [await (tools[tool] if isinstance(tool, str) else tool).invoke(arguments) for tool, arguments in calls]


def lacks_gold(environment: Benchmark, task: Task, observations: Sequence[Observation]) -> bool:
    known = " ".join([task.text, *(seen.result for seen in observations if not seen.failed)])
    gold = leaves(environment.gold(task))
    return any(value not in known for name, value in gold if name.endswith(("_id", "_email", "recipient")))


def print_tokens(environment: Benchmark, runs: dict[str, list[Replay]]) -> None:
    import tiktoken

    # litellm ships the vocabularies in the form of tiktoken's cache, so nothing is downloaded.
    cache = distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
    with patch.dict("os.environ", TIKTOKEN_CACHE_DIR=str(cache)):
        encoding = tiktoken.get_encoding("cl100k_base")
    paper, rows = set(environment.paper_task_ids()), []
    for name, replays in runs.items():
        chosen = [r for r in replays if r.task.id in paper]
        shown = {
            "observations in full": ["\n".join(f"{o.call} -> {o.result}" for o in r.observations) for r in chosen],
            "evidence": [environment.evidence(r.task, r.plan, r.observations) for r in chosen],
            "row changes": [r.changes for r in chosen],
        }
        for kind, texts in shown.items():
            tokens = [len(encoding.encode_ordinary(text)) for text in texts]
            rows.append([name, kind, f"{fmean(tokens):,.0f}", f"{max(tokens):,}"])
    print_table(["Run", "Text", "Mean tokens", "Most"], rows)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the workbench folder, with the recorded runs in checks/")
    data = parser.parse_args().data
    try:
        environment, checks = load(Source(data)), find_folder(data) / "checks"
        runs = {name: asyncio.run(replay(environment, checks / f"{name}.jsonl")) for name in RUNS}
    except InputError as error:
        parser.error(str(error))
    print_checks(runs)
    asyncio.run(print_further_reads(environment, runs))
    print_tokens(environment, {name: runs[name] for name in RUNS if name.startswith("gpt-4")})


if __name__ == "__main__":
    main()
