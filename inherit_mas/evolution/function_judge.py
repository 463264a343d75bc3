"""The user's function as the judge, in place of a model."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, SupportsFloat

from inherit_mas.core.errors import InputError, Misuse, explain
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import call
from inherit_mas.evolution.candidate import Candidate, Judgement
from inherit_mas.runtime.spec import TaskSpec

Grade = float | tuple[float, str | None]
JudgeFunction = Callable[..., Grade | Awaitable[Grade]]
"""Takes an output, and the `Task` too if it has a parameter `task`. Returns 0 to 1, or that and feedback."""

MAX_FEEDBACK_CHARS = 4000


def require_judge(function: object) -> None:
    """Refuse what could not be called as a judge, before any token is spent."""
    try:
        inspect.signature(function).bind("output", **_extras(function, None))  # type: ignore[arg-type]
    except TypeError:
        raise InputError("the judge must be a function of one output, as in def judge(output): return 1.0") from None
    except ValueError:  # a built-in with no signature
        pass


async def judge_by_function(function: JudgeFunction, spec: TaskSpec, candidate: Candidate) -> Judgement:
    """A poor output can trip the function, so an exception is a score of 0 with its message as the feedback."""
    if candidate.output is None:
        return Judgement(0, "There is no output to judge.")
    try:
        grade = await call(function, spec.environment.unwrapped(candidate.output), **_extras(function, spec.task))
    except Exception as error:
        grade = 0, f"The judge raised {type(error).__name__}: {explain(error)}"
    number, feedback = grade if isinstance(grade, tuple | list) and len(grade) == 2 else (grade, None)
    if not (isinstance(number, SupportsFloat) and 0 <= float(number) <= 1):
        raise Misuse(
            f"the judge returned {cut(repr(grade), 100)}: it must return a number from 0 to 1 or a bool, "
            "or that and a text of feedback"
        )
    return Judgement(round(100 * float(number), 6), cut(as_text(feedback), MAX_FEEDBACK_CHARS) if feedback else None)


def _extras(function: Any, task: object) -> dict[str, object]:
    try:
        return {"task": task} if "task" in list(inspect.signature(function).parameters)[1:] else {}
    except ValueError:
        return {}
