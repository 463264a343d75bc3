"""A small environment whose every part a test can change, and a way to run it."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import BaseModel

from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.tasks.environment import Tasks
from inherit_mas.core.environment import Environment
from inherit_mas.core.schemas import record
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_store import Store
from tests.scripted import MODEL, usual

SMALL_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
EMBEDDED = pytest.mark.xdist_group("embedded")
"""An embedded model takes every core, so the tests that run one take turns."""
PAPER = {"free_edits": False, "confidence": False}
"""The loop as the paper has it, in which every candidate is judged and the meta-model makes every edit."""
PAPER_FLAGS = ["--no-free-edits", "--no-confidence"]


class Answer(BaseModel):
    answer: str


class Quiz(Environment):
    output = Answer

    def __init__(self, questions=("What is the capital?",), findings=lambda output: [], **tool):
        self.questions, self.findings, self.lookups = questions, findings, []
        lookup = Tool(
            name="atlas.lookup",
            description="Look a place up.",
            parameters=record(query={"type": "string"}),
            function=lambda query: self.lookups.append(query) or f"facts on {query}",
            fingerprint="first edition",
        )
        self.tool = replace(lookup, **tool)

    def tasks(self):
        return [Task(f"q{number}", text) for number, text in enumerate(self.questions)]

    def tools(self, task):
        return [self.tool]

    def check(self, task, output, observations):
        return self.findings(output)


def team(*nodes):
    """From (id, inputs, tools) triples. Nodes whose ids differ only in a digit are twins."""
    return Workflow(
        nodes=[
            Node(id=name, role="researcher", instruction=f"Be {name.rstrip('123')}.", inputs=i, tools=t)
            for name, i, t in nodes
        ]
    )


SOLO = team(("solo", [], ["atlas.lookup"]))
TOOLLESS = team(("solo", [], []))
PAIR = team(("finder", [], ["atlas.lookup"]), ("writer", ["finder"], []))


def run(server, environment=None, **settings):
    """Run in the current folder's store, and return the runner."""
    environment = environment or Quiz()
    defaults = {"model": MODEL, "api_base": server.url, "candidates": 1, "stop_at": None, **PAPER}
    job = Job.of(environment, environment.tasks(), Settings(**defaults | settings))
    with Store("inherit.duckdb", create=True) as store:
        asyncio.run((runner := EvolutionRun(store, job)).run())
    return runner


def write_questions(path, *questions):
    """HotpotQA records from (id, question, sentence) triples."""
    records = [
        {
            "_id": name,
            "question": text,
            "answer": "GOLD-ANSWER",
            "supporting_facts": [["Page", 0]],
            "context": [["Page", [sentence]]],
        }
        for name, text, sentence in questions
    ]
    Path(path).write_text(json.dumps(records))
    return path


def after_a_lookup(script):
    """A script that first makes the tool call that is required of a node with no evidence."""
    return lambda asked: usual(asked) if asked.body.get("tool_choice") == "required" else script(asked)


def first(times, fault, when=lambda asked: True):
    """A script that answers the first few matching requests with `fault`."""
    left = iter(range(times))
    return lambda asked: fault if when(asked) and next(left, None) is not None else None


def golds(table):
    """A table's gold answers by id, as they are read for an output of text."""
    environment = Tasks(table)
    return {task.id: gold.data for task in table.tasks if (gold := environment.gold(task))}
