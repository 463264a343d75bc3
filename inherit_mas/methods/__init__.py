"""What a method is written against. docs/extending.md has an example.

A method is `async def solve(context: TaskContext) -> Candidate`. Each file here is one, under the file's name.
"""

from inherit_mas.core.prompts import Prompt
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.rank import best, good_enough, latest
from inherit_mas.evolution.refine import refine
from inherit_mas.models.types import ModelFailure
from inherit_mas.runtime.node import ExecutionOptions

__all__ = [
    "Candidate",
    "ExecutionOptions",
    "ModelFailure",
    "Prompt",
    "Proposal",
    "TaskContext",
    "best",
    "good_enough",
    "latest",
    "refine",
]
