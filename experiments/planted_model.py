"""A scripted model whose accuracy depends on known properties of the team. It says nothing of real answers."""

import random
import re
from typing import Any

from inherit_mas.testing import ModelRequest
from inherit_mas.testing.prompts import agent

LABELS = ("north", "south", "east", "west")
NEEDS = {"nothing": 40, "examples": 15, "rule-a": 12, "rule-b": 12, "report": 12, "luck": 9}
"""What a team needs in order to get a row right, and the percentage of such rows. No team has luck."""
PLANTED = ("examples", "rule-a", "rule-b", "report")
SLIPS = 0.02
"""The share of rows that any team gets wrong by chance."""
GOOD_EDITS, HARMFUL_EDITS = 0.3, 0.35
"""The editor's other edits change only the wording."""


def rows(count: int, seed: int = 0) -> list[dict[str, str]]:
    rng = random.Random(seed)
    needs = rng.choices(list(NEEDS), list(NEEDS.values()), k=count)
    texts = (f"Parcel {number} of lot {seed} needs {need}." for number, need in enumerate(needs))
    return [{"task": text, "answer": label_of(text)} for text in texts]


def label_of(text: str) -> str:
    return random.Random(text).choice(LABELS)


def properties(workflow: Any) -> set[str]:
    """Those of the planted improvements that a workflow has."""
    last = workflow.output
    found = {"examples": last.examples, "report": last.inputs}
    return {name for name in PLANTED if found.get(name, name in last.instruction)}


def script(asked: ModelRequest) -> Any:
    if asked.kind == "synthesis":
        return {"team": {"agents": [agent("planner", "Think about it."), agent("integrator", "Be hasty.", reads=[1])]}}
    if asked.kind == "edit":
        return _edit(asked, asked.random())
    if asked.kind == "judge":
        return None
    if not asked.schema:
        return "The parcel was weighed, measured and looked up in the list of routes."
    part, need = asked.section("Your part"), asked.task.rstrip(".").rpartition(" ")[2]
    has = {"nothing": True, "examples": asked.section("Examples"), "report": asked.section("Reports")}
    slips = 0.3 if "hasty" in part else SLIPS
    right = has.get(need, need in part) and asked.random().random() > slips
    answer = LABELS[LABELS.index(label_of(asked.task)) - (not right)]
    reasons = "reasoning" in asked.schema["properties"]
    return ({"reasoning": "The route follows from the parcel."} if reasons else {}) | {"answer": answer}


def _edit(asked: ModelRequest, rng: random.Random) -> dict[str, Any]:
    """It sees only what the real editor sees: the team, and the rows that it failed."""
    heading, _, told = asked.section("Team").splitlines()[-1].partition(": ")
    last, draw = heading.split()[0], rng.random()
    failed = re.findall(r"needs ([\w-]+)\.\n(?:.+\n)*?Metric: 0", asked.section("Cases"))
    may_feed = "reads" not in heading and f"feed {last}" in str(asked.schema)
    cures = [need for need in failed if (need == "report" and may_feed) or need.startswith("rule")]
    edit = {"reason": "Some rows fail.", "edit": f"rewrite {last}", "role": "critic", "useless": []}
    kept = " ".join(word for word in told.split() if not word.startswith("#"))
    if draw < GOOD_EDITS and cures:
        cure = rng.choice(cures)
        if cure == "report":
            return edit | {"edit": f"feed {last}", "instruction": "Look the parcel up."}
        return edit | {"instruction": f"{kept} Apply {cure}. #{rng.randrange(10**4)}"}
    return edit | {"instruction": f"{kept}{' Be hasty.' * (draw > 1 - HARMFUL_EDITS)} #{rng.randrange(10**4)}"}
