"""A synthetic store in which sums need one team and questions of history and geography another.

The teams really run, through the engine, but on a scripted model that is right only when the right roles reported.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from random import Random
from typing import Any

from pydantic import BaseModel

from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.core.environment import Environment
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task
from inherit_mas.core.workflow.roles import Role
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import best
from inherit_mas.extensions.designer.topology import Topology
from inherit_store import Store
from tests.scripted import MODEL, Scripted

POOL = (
    Role("planner", "splits the task into steps"),
    Role("calculator", "does the arithmetic"),
    Role("checker", "redoes each calculation"),
    Role("historian", "recalls facts about past events and places"),
    Role("critic", "looks for mistakes and gaps"),
    Role("integrator", "combines reports into the result"),
)
NEEDS = {"sums": ("calculator", "checker"), "facts": ("historian", "critic")}
TEAMS = {
    kind: (
        Topology(("planner", *NEEDS[kind], "integrator"), frozenset(combinations(range(4), 2))),
        Topology((*NEEDS[kind], "integrator"), frozenset(lean_edges)),
    )
    for kind, lean_edges in {"sums": [(0, 1), (1, 2)], "facts": [(0, 2), (1, 2)]}.items()
}
"""The right teams: a dense one of four, and a lean one of three that is a chain for sums and a star for facts."""

SEEN = {
    "sums": [
        "A shop sells pens at ${a} each. What do {b} pens cost?",
        "A train covers {a} km every hour. How far does it go in {b} hours?",
        "There are {a} boxes with {b} apples in each. How many apples are there?",
        "A tank holds {a} litres and {b} more are poured in. How much is in it now?",
        "A worker earns ${a} a day for {b} days. Find the total pay.",
        "Share {a} sweets equally among {b} children. How many are left over?",
        "A field is {a} m long and {b} m wide. Work out its area.",
        "A coat costs ${a} and is reduced by {b} percent. What is the new price?",
        "A class of {a} pupils is joined by {b} others. How big is the class?",
        "A reader finishes {a} pages a night. How many pages is that after {b} nights?",
    ],
    "facts": [
        "Which river flows through the capital of {place}?",
        "Who ruled {place} in {year}?",
        "What language was spoken at the court of {place}?",
        "Which treaty fixed the borders of {place}?",
        "Name the oldest university in {place}.",
        "In which century did {place} adopt its flag?",
        "What was the main export of {place} around {year}?",
        "Which mountain is the highest in {place}?",
        "How many wars did {place} fight before {year}?",
        "Where was the first parliament of {place} held?",
    ],
}
UNSEEN = {
    "sums": [
        "Each of {a} shelves carries {b} jars. Count the jars.",
        "I had {a} marbles and won {b}. Tell me my total.",
        "Tickets are {a} euros apiece, and a party of {b} goes in. Give the bill.",
        "A recipe for one cake takes {a} grams of butter. Scale it to {b} cakes.",
        "If a printer does {a} sheets a minute, what is its output over {b} minutes?",
        "Subtract {b} from {a} and double the result.",
        "A ferry from {place} carries {a} cars on each of {b} crossings. Total the cars.",
        "The rent of {a} pounds goes up by {b}. State the yearly amount.",
        "A rope of {a} feet is cut into {b} equal pieces. Give the length of one.",
        "In {year} a farm had {a} hens laying {b} eggs each. Add up the eggs.",
    ],
    "facts": [
        "Tell me about the dynasty that founded {place}.",
        "Identify the painter most admired in {place} during the {year}s.",
        "Did {place} have a navy by {year}?",
        "List the countries that neighbour {place}.",
        "Why did the monarchy of {place} lose power?",
        "Give the patron saint of {place}.",
        "When was slavery abolished in {place}?",
        "Describe the religion of {place} in the Middle Ages.",
        "State the currency that {place} used in {year}.",
        "A famous cathedral stands in {place}. Say who built it.",
    ],
}
_SEEN_PLACES = ["France", "Poland", "Egypt", "Japan", "Peru", "Sweden", "Morocco", "Spain"]
_UNSEEN_PLACES = ["Portugal", "Hungary", "Ethiopia", "Brazil", "Denmark", "Mexico", "Austria", "Italy"]


def questions(*, seen: bool, each: int) -> dict[str, str]:
    """The kind of each question. Unseen ones share no wording and no place with the seen."""
    random, kinds = Random(seen), {}
    wordings, places = (SEEN, _SEEN_PLACES) if seen else (UNSEEN, _UNSEEN_PLACES)
    for kind, templates in wordings.items():
        for template in templates:
            for place in random.sample(places, each):
                numbers = {
                    "a": random.randint(20, 99),
                    "b": random.randint(2, 19),
                    "year": 10 * random.randint(150, 189),
                }
                kinds[template.format(place=place, **numbers)] = kind
    return kinds


class Answer(BaseModel):
    answer: str


class TwoKinds(Environment):
    name, output, roles = "two-kinds", Answer, POOL
    kinds = questions(seen=True, each=3)

    def tasks(self) -> Sequence[Task]:
        return [Task(str(number), text) for number, text in enumerate(self.kinds)]

    def score(self, task: Task, output: Any) -> Metrics:
        return {"solved": float(bool(output) and set(NEEDS[self.kinds[task.text]]) <= set(output.answer.split()))}


def fill(path: Path) -> None:
    """Every task meets both kinds' teams, so half of the candidates fail."""

    async def try_all(context: TaskContext) -> Candidate:
        for team in (*TEAMS["sums"], *TEAMS["facts"]):
            await context.evaluate(Proposal("given", team.workflow(context.spec.grammar)), judged=False)
        return best(context.candidates)

    environment = TwoKinds()
    with Scripted(_name_the_contributors, keep=False) as server, Store(path, create=True) as store:
        job = Job.of(environment, environment.tasks(), Settings(model=MODEL, api_base=server.url))
        asyncio.run(EvolutionRun(store, replace(job, method=try_all)).run())


def _name_the_contributors(asked: Any) -> Any:
    names = " ".join(role.name for role in POOL if re.search(rf"\b{role.name}\b", asked.prompt))
    return {"answer": names} if asked.schema else names
