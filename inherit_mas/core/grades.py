"""Grades: what comes of comparing an output with its gold answer, and reading what a user's function made of one."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat

from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError, Misuse
from inherit_mas.core.metrics import Grade, LabelPair
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text, cut

Rating = float | tuple[float, str | None]
"""What a user's judge or metric returns: a number from 0 to 1 or a bool, or that and a text of feedback."""

MAX_FEEDBACK_CHARS = 4000
MACRO_F1, GRADED = "macro_f1", "graded"


@dataclass(frozen=True)
class Gold:
    """A task's right answers, as JSON data. One of them may be a list, or None."""

    accepted: tuple[Any, ...]
    fits: bool = True
    """False if none is a value of the output's type."""

    @property
    def data(self) -> Any:
        """The one answer, or a list of the several."""
        return self.accepted[0] if len(self.accepted) == 1 else list(self.accepted)


async def graded(environment: Environment, task: Task, output: Any) -> Grade | None:
    """The grade of an output, or of None for no output. It is None if the task has nothing to be scored against.

    Raises:
        Misuse: The user's metric raised, or returned something that it may not.
    """
    pending = environment.score(task, output)
    score = await pending if inspect.isawaitable(pending) else pending
    grade = score if score is None or isinstance(score, Grade) else Grade(score)
    if not (grade and grade.metrics and (name := environment.headline_metric)):
        return grade
    metrics = grade.metrics
    exact = metrics.get("em", next(iter(metrics.values())))
    if name == MACRO_F1:  # which is of all rows together, and needs only to know which are right
        return replace(grade, metrics={"em": exact} | metrics)
    if name == GRADED:  # no model need be asked about an exact match
        return replace(grade, metrics={GRADED: float(exact == 1)} | metrics)
    if name not in metrics:
        names = ", ".join(dict.fromkeys([*metrics, MACRO_F1, GRADED]))
        raise Misuse(f"there is no metric {name!r}: give --metric one of {names}, or your function as MODULE:NAME")
    return replace(grade, metrics={name: metrics[name]} | metrics)


async def require_headline(environment: Environment, task: Task) -> None:
    """Raise InputError if the environment cannot give the metric that was asked for."""
    if name := environment.headline_metric:
        needs_gold = name in (MACRO_F1, GRADED)
        if not await graded(environment, task, None) or (needs_gold and not gold_of(environment, task)):
            raise InputError(f"--metric {name} needs right answers, and the task with the id {task.id!r} has none")


def answer_of(output: Any, path: Sequence[str]) -> Any:
    """The part of an output's JSON data that is compared with the gold answer."""
    for name in path:
        output = output.get(name, output) if isinstance(output, dict) else output
    return output


def label_pair(gold: Any, output: Any, metric: float, path: Sequence[str]) -> LabelPair:
    """Return a row's right label and the label that it was given, from its gold and output as JSON data.

    A right output counts as the gold label, however it is spelled.
    """
    right, given = as_text(gold), None if output is None else as_text(answer_of(output, path))
    return right, right if metric == 1 else None if given == right else given


def gold_of(environment: Environment, task: Task) -> Gold | None:
    """The task's gold, or None. From an environment that gives plain data, a list of texts holds several answers."""
    try:
        gold = environment.gold(task)
    except Exception:  # a user's environment may use the name `gold` for something else
        return None
    if gold is None or isinstance(gold, Gold):
        return gold
    is_several = isinstance(gold, list | tuple) and gold and all(isinstance(one, str) for one in gold)
    return Gold(tuple(gold) if is_several else (gold,))


def read_rating(rating: object, giver: str) -> tuple[float, str | None]:
    """Split what a user's judge or metric returned into its number and its feedback.

    For anything else it raises `Misuse`, whose message starts with `giver`.
    """
    number, feedback = rating if isinstance(rating, tuple | list) and len(rating) == 2 else (rating, None)
    with suppress(TypeError, ValueError, OverflowError):  # an array claims to be a number too
        if isinstance(number, SupportsFloat) and 0 <= float(number) <= 1:
            return float(number), cut(as_text(feedback), MAX_FEEDBACK_CHARS) if feedback else None
    raise Misuse(
        f"{giver} returned {cut(repr(rating), 100)}: it must return a number from 0 to 1 or a bool, "
        "or that and a text of feedback"
    )


def require_callable(function: Callable[..., Any], why: str, *arguments: object, **keywords: object) -> None:
    """Raise `InputError(why)` unless the function takes these arguments. It is not called."""
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        raise InputError(why) from None
    except ValueError:  # a built-in with no signature
        pass
