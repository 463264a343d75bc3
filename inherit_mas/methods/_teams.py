"""What the baselines share: fixed teams that fit any environment, and a candidate as the meta-model sees it."""

from collections.abc import Sequence
from typing import NamedTuple

from inherit_mas.core.text import cut, sections
from inherit_mas.core.workflow.graph import Grammar, Workflow
from inherit_mas.evolution import describe
from inherit_mas.evolution.synthesize import read_team
from inherit_mas.methods import Candidate
from inherit_mas.runtime.spec import TaskSpec

MAX_REVIEW_CHARS = 1500


class Part(NamedTuple):
    """One agent of a fixed team."""

    role: str
    instruction: str
    uses_tools: bool = False


PLANNER = Part("planner", "Split the task into the facts to find and the decisions to make.")
RESEARCHER = Part("researcher", "Find every fact that the task needs.", uses_tools=True)
SECOND_RESEARCHER = Part("researcher", "Find the facts by a less obvious route.", uses_tools=True)
VERIFIER = Part("verifier", "Recheck the reports' claims, and correct any that are wrong.", uses_tools=True)
INTEGRATOR = Part("integrator", "Combine the reports into the result.")

Members = Sequence[tuple[Part, Sequence[int]]]
"""Each part, with the earlier ones that it reads, by number from 1."""

FULL_TEAM: Members = [
    (PLANNER, []),
    (RESEARCHER, [1]),
    (SECOND_RESEARCHER, [1]),
    (VERIFIER, [2, 3]),
    (INTEGRATOR, [2, 3, 4]),
]


def team(grammar: Grammar, members: Members) -> Workflow:
    """Build a workflow of these members.

    A role that the environment lacks is played by its first role that is alike in using tools.
    """
    agents = [
        {
            "role": max(grammar.roles, key=lambda r: (r.name == part.role, r.uses_tools == part.uses_tools)).name,
            "instruction": part.instruction,
            "tools": list(grammar.tools) if part.uses_tools else [],
            "reads": list(reads),
        }
        for part, reads in members
    ]
    return read_team(grammar, {"agents": agents})


def reviewed(candidate: Candidate, spec: TaskSpec) -> str:
    """A judged candidate: its team, its output and what was thought of it."""
    judgement = candidate.judgement
    review = filter(None, [judgement.critique, judgement.defect])
    return sections(
        team=describe.team(candidate.workflow, spec),
        output=describe.output(candidate, spec),
        checks=describe.findings(candidate),
        review="\n".join(cut(part, MAX_REVIEW_CHARS) for part in review),
    )
