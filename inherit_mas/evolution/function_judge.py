"""The user's function as the judge, in place of a model."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from inherit_mas.core.errors import explain
from inherit_mas.core.grades import Rating, read_rating, require_callable
from inherit_mas.core.tool import call
from inherit_mas.evolution.candidate import Candidate, Judgement
from inherit_mas.runtime.spec import TaskSpec

JudgeFunction = Callable[..., Rating | Awaitable[Rating]]
"""Takes an output, and the `Task` too if it has a parameter `task`. Returns 0 to 1, or that and feedback."""


def require_judge(function: JudgeFunction) -> None:
    """Refuse what could not be called as a judge, before any token is spent."""
    why = "the judge must be a function of one output, as in def judge(output): return 1.0"
    require_callable(function, why, "output", **_extras(function, None))


async def judge_by_function(function: JudgeFunction, spec: TaskSpec, candidate: Candidate) -> Judgement:
    """A poor output can trip the function, so an exception is a score of 0 with its message as the feedback."""
    if candidate.output is None:
        return Judgement(0, "There is no output to judge.")
    try:
        rating = await call(function, spec.environment.unwrapped(candidate.output), **_extras(function, spec.task))
    except Exception as error:
        rating = 0, f"The judge raised {type(error).__name__}: {explain(error)}"
    number, feedback = read_rating(rating, "the judge")
    return Judgement(round(100 * number, 6), feedback)


def _extras(function: Any, task: object) -> dict[str, object]:
    try:
        return {"task": task} if "task" in list(inspect.signature(function).parameters)[1:] else {}
    except (TypeError, ValueError):
        return {}
