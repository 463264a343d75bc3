"""A scripted model whose workers use real tools on real data, and whose replies have a realistic length."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

from experiments.plan_checks import replay
from inherit_mas.app.loader import load_environment
from inherit_mas.benchmarks.base import Benchmark, Source, as_benchmark
from inherit_mas.benchmarks.hotpotqa.files import find_questions
from inherit_mas.benchmarks.hotpotqa.questions import read_questions
from inherit_mas.benchmarks.workbench.files import find_folder
from inherit_mas.core.task import Task
from inherit_mas.testing.prompts import agent_fields
from tests.scripted import Say, agent, verdict

WORDS = {"instruction": (30, 40), "report": (60, 90), "critique": (50, 60), "defect": (20, 30), "reason": (20, 30)}
WORDS |= {"task_asks_for": (20, 30), "reasoning": (30, 40)}
QUESTIONS = 130

_PROSE = """
Check each condition in the request against the records that the search returned, and note the exact names, \
dates and identifiers. The first result matches, but the evidence doesn't establish that it is the only \
candidate, because the researcher stopped after one query. Where two entries conflict, prefer the retrieved \
source over an earlier agent's summary. The remaining requirement is unverified, so the conclusion is \
plausible rather than proven."""


@dataclass(frozen=True)
class Solution:
    """What the workers do on one task."""

    reads: Sequence[tuple[str, dict[str, Any]]]
    output: dict[str, Any]


@dataclass(frozen=True)
class Replayed:
    environment: Benchmark
    task_ids: Sequence[str]
    solutions: Mapping[str, Solution]
    """By the text of the task."""

    def __call__(self, asked: Any) -> Any:
        rng, task = asked.random(), asked.section("Task")
        if asked.kind == "worker":
            return self._work(asked, self.solutions[task], rng)
        if asked.kind == "judge":
            review = {part: _text(part, task, rng) for part in ("task_asks_for", "critique", "defect")}
            at_fault = rng.choice(asked.schema["properties"]["at_fault"]["enum"])
            return verdict(asked, rng.randint(40, 95)) | review | {"at_fault": at_fault}
        solution = self.solutions[task]
        if asked.kind == "synthesis":
            team = {"team": {"agents": _team(agent_fields(asked)["tools"]["items"]["enum"], task, rng)}}
            if writes := asked.schema["properties"].get("writes"):
                return {"writes": _writes(writes["items"]["enum"], solution, rng)} | team
            return team
        return _edit(asked.schema["properties"], task, rng)

    def _work(self, asked: Any, solution: Solution, rng: Random) -> Any:
        """Every node with tools makes all the reads, one a turn, but for those that the engine made first."""
        first = self.environment.first_reads(Task("", asked.task))
        reads = [read for read in solution.reads if read not in first]
        if asked.may_call and (left := reads[len(asked.results) :]):
            last_turn = len(asked.results) >= self.environment.max_turns - 2
            return Say(calls=[(name.replace(".", "_"), given) for name, given in (left if last_turn else left[:1])])
        facts = " ".join(reversed(asked.results)) or asked.section("Reports") or asked.section("Task")
        if asked.schema:
            return {"reasoning": _text("reasoning", facts, rng)} | solution.output
        return _text("report", facts, rng)


def workbench(data: Path | None) -> Replayed:
    """The reads and plans of GPT-4's recorded run with all tools, on the paper's tasks."""
    environment = as_benchmark(load_environment("workbench", Source(data)), "a replay")
    replays = asyncio.run(replay(environment, find_folder(data) / "checks" / "gpt-4_all.jsonl"))
    ids = environment.paper_task_ids()
    solutions = {
        r.task.text: Solution([(seen.tool, seen.arguments) for seen in r.observations], r.plan.model_dump())
        for r in replays
        if r.task.id in ids
    }
    return Replayed(environment, ids, solutions)


def hotpotqa(data: Path | None) -> Replayed:
    """A search for the question and one for each gold title, in the pooled paragraphs; the gold citations."""
    environment = as_benchmark(load_environment("hotpotqa", Source(data, corpus="pooled")), "a replay")
    questions = list(islice(read_questions(find_questions(data, train=False)), QUESTIONS))
    solutions = {}
    for question in questions:
        facts = question.supporting_facts or []
        queries = dict.fromkeys([question.question, *(title for title, _ in facts)])
        # Spelled out, which is about as long as a fact with its number.
        cited = [{"title": title, "sentence": number} for title, number in facts]
        solutions[question.question] = Solution(
            [("search", {"query": query}) for query in queries], {"answer": question.answer, "supporting_facts": cited}
        )
    return Replayed(environment, [question.id for question in questions], solutions)


def _team(tools: Sequence[str], task: str, rng: Random) -> list[dict[str, Any]]:
    """Three nodes or four, with even odds. A node with tools lists them all, which is the longest reply."""
    nodes = [("planner", (), ()), ("researcher", tools, (1,)), ("integrator", (), (2,))]
    if rng.random() < 0.5:
        nodes[2:] = [("verifier", tools, (2,)), ("integrator", (), (2, 3))]
    return [agent(role, _text("instruction", task, rng), held, reads) for role, held, reads in nodes]


def _writes(offered: Sequence[str], solution: Solution, rng: Random) -> list[str]:
    """The writes of the recorded plan, and one more that a cautious designer might name."""
    planned = (action["tool"] for action in solution.output["actions"] if action["tool"] in offered)
    return list(dict.fromkeys([*planned, rng.choice(offered)]))


def _edit(fields: Mapping[str, Any], task: str, rng: Random) -> dict[str, Any]:
    """Rewrite any node, each as likely as the others. A team of three may gain a critic instead."""
    menu = fields["edit"]["enum"]
    edits = [label for label in menu if label.startswith("rewrite")]
    edits += ["insert researcher integrator"] if len(edits) < 4 else []
    return {
        "reason": _text("reason", task, rng),
        "edit": rng.choice(edits),
        **({"tool": rng.choice(fields["tool"]["enum"])} if "tool" in fields else {}),
        "role": "critic",
        "tools": [],
        "instruction": _text("instruction", task, rng),
    }


def _text(kind: str, facts: str, rng: Random) -> str:
    """Two thirds prose and one third facts, because names, ids and dates take more tokens a word."""
    length, start = rng.randint(*WORDS[kind]), rng.randrange(100)
    quoted = rng.choices(re.findall(r"\w(?:[\w@.:'-]*\w)?", facts) or ["nothing"], k=length // 3)
    return " ".join([*islice(cycle(_PROSE.split()), start, start + length - length // 3), *quoted])
