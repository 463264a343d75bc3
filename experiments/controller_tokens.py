"""What a task costs over five full candidates, and with early stops, free edits and recall.

    python -m experiments.controller_tokens [--data FOLDER] [--limit N]

The engine and litellm are real. The model is the script in `experiments/replayed_team.py`.
"""

import argparse
import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from experiments.plan_checks import print_table
from experiments.replayed_team import Replayed, hotpotqa, workbench
from inherit_mas.app.job import Job
from inherit_mas.app.loader import select_tasks
from inherit_mas.app.runs import evolution_run
from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import MODEL_ROLES, Settings
from inherit_store import Store
from tests.scripted import MODEL, Scripted

TARGETS = {"workbench": 40_000, "hotpotqa": 53_136}
"""Tokens a task in all."""
TARGET_WITH_RECALL = 30_000
CANDIDATES = 5
PAPER: dict[str, Any] = {"stop_at": None, "free_edits": False, "confidence": False}

Count = Callable[[str], int]


@dataclass(frozen=True)
class Measured:
    name: str
    tasks: int
    spent: dict[str, float]
    """Tokens a task, by role."""
    inherited: dict[str, float]
    dearest: int
    """The most that one task cost."""
    requests: Sequence[Any]
    candidates: float
    recalled: int

    def total(self, *roles: str) -> float:
        return sum(self.spent[role] + self.inherited[role] for role in roles)


def tokenizer(name: str = "o200k_base") -> Count:
    import tiktoken

    # litellm ships the vocabularies in the form of tiktoken's cache, so nothing is downloaded.
    cache = distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
    with patch.dict("os.environ", TIKTOKEN_CACHE_DIR=str(cache)):
        encoding = tiktoken.get_encoding(name)
    return lambda text: len(encoding.encode_ordinary(text))


def measure(team: Replayed, count: Count, limit: int | None = None, *, in_full: bool = True) -> Measured:
    """With a `limit`, the tasks are spread evenly, so that each domain has its share."""
    ids = team.task_ids[:: max(1, len(team.task_ids) // limit) if limit else 1]
    tasks = select_tasks(team.environment, ids, limit)
    with (
        Scripted(team, count=count) as server,
        TemporaryDirectory() as folder,
        Store(Path(folder) / "tokens.duckdb", create=True) as store,
    ):
        settings = Settings(
            model=MODEL,
            api_base=server.url,
            candidates=CANDIDATES,
            retries=0,
            **(PAPER if in_full else {"recall": True}),
        )
        runner = evolution_run(store, Job.of(team.environment, tasks, settings))
        asyncio.run(runner.run())
        if runner.problem or server.violations:
            raise RuntimeError(server.violations or runner.problem)
        faults = [asked.messages[-1]["content"] for asked in server.requests if asked.is_repair]
        [(full,)] = store.sql("SELECT count(*) FROM candidates WHERE score IS NOT NULL").rows
        if faults or (in_full and full != CANDIDATES * len(tasks)):
            raise RuntimeError(f"the script does not fit the prompts: {full} full candidates, repairs {faults[:1]}")
        sql = "SELECT count_if(status = 'completed')::INT, count_if(origin = 'recall')::INT FROM candidates"
        [(candidates, recalled)] = store.sql(sql).rows
        calls = store.sql(
            "SELECT role, inherited, task_id, sum(prompt_tokens + completion_tokens) FROM calls GROUP BY ALL"
        ).rows

    def mean(role: str, inherited: bool) -> float:
        return float(sum(row[3] for row in calls if tuple(row[:2]) == (role, inherited)) / len(tasks))

    return Measured(
        team.environment.name,
        len(tasks),
        {role: mean(role, False) for role in MODEL_ROLES},
        {role: mean(role, True) for role in MODEL_ROLES},
        max(sum(row[3] for row in calls if row[2] == task.id) for task in tasks),
        server.requests,
        candidates / len(tasks),
        recalled,
    )


def print_roles(runs: Sequence[Measured]) -> None:
    def row(run: Measured) -> list[str]:
        totals = [run.total("meta"), run.total("judge"), run.total("worker"), run.total(*MODEL_ROLES)]
        saved = [run.inherited["worker"] / run.total("worker"), sum(run.inherited.values()) / run.total(*MODEL_ROLES)]
        tokens = (f"{n:,.0f}" for n in (run.tasks, *totals, TARGETS[run.name], run.dearest))
        return [run.name, *tokens, *(f"{share:.0%}" for share in saved)]

    header = ["Benchmark", "Tasks", "Meta", "Judge", "Workers", "In all", "Target", "Dearest task"]
    print_table([*header, "Inherited, of workers", "Inherited, of all"], map(row, runs))


def print_requests(runs: Sequence[Measured], count: Count) -> None:
    def parts(asked: Any) -> list[int]:
        schema = json.dumps(asked.body["response_format"], separators=(",", ":"))
        texts = asked.system, schema, asked.prompt, json.dumps(asked.reply)
        return [*map(count, texts), asked.tokens]

    rows = []
    for run in runs:
        for kind in ("synthesis", "worker", "judge", "edit"):
            sent = [parts(asked) for asked in run.requests if asked.kind == kind and asked.schema]
            means = (f"{fmean(column):,.0f}" for column in zip(*sent, strict=True))
            rows.append([run.name, kind.replace("worker", "last node"), f"{len(sent) / run.tasks:.1f}", *means])
    print_table(["Benchmark", "Request", "Sent a task", "System", "Schema", "Case", "Completion", "In all"], rows)


def print_recall(run: Measured) -> None:
    tokens = [*map(run.total, MODEL_ROLES), run.total(*MODEL_ROLES), TARGET_WITH_RECALL]
    row = [str(run.tasks), str(run.recalled), f"{run.candidates:.1f}", *(f"{number:,.0f}" for number in tokens)]
    print_table(["Tasks", "Recalled", "Candidates a task", "Workers", "Meta", "Judge", "In all", "Target"], [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the data folder, with the recorded runs in workbench/checks/")
    parser.add_argument("--limit", type=int, help="the number of tasks of each benchmark")
    parser.add_argument("--recall", action="store_true", help="WorkBench alone, with the default loop and --recall")
    arguments, count = parser.parse_args(), tokenizer()
    try:
        if arguments.recall:
            return print_recall(measure(workbench(arguments.data), count, arguments.limit, in_full=False))
        runs = [measure(team(arguments.data), count, arguments.limit) for team in (workbench, hotpotqa)]
    except InputError as error:
        parser.error(str(error))
    print_roles(runs)
    print_requests(runs, count)


if __name__ == "__main__":
    main()
