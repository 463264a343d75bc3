"""Tasks in the user's words, with the user's tools. The Python API and the command line share this."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from inherit_mas.app.tasks.scoring import match
from inherit_mas.core.environment import Environment, Finding
from inherit_mas.core.function import Function, TypedFunction
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool, as_tool
from inherit_mas.search import citations
from inherit_mas.search.citations import CitingEnvironment

ONLY_TASK = "1"
"""The id of a task that was given alone."""


_ANSWER = "the work that was asked for, whole; to a question with a short answer, that answer alone"


class Answer(BaseModel, coerce_numbers_to_str=True):
    answer: str = Field(description=_ANSWER)


class CitedAnswer(citations.Answer):
    answer: str = Field(description=_ANSWER)


def empty_answer(output: Any) -> list[Finding]:
    is_empty = not output.answer.strip() and not getattr(output, "actions", None)
    return [Finding("error", "the answer is empty")] if is_empty else []


class Tasks(Environment):
    """Tasks in the user's words, with the user's tools and perhaps their gold answers."""

    name = "tasks"
    output: type[BaseModel] = Answer

    def __init__(
        self,
        tasks: Sequence[Task],
        tools: Iterable[Tool | Function],
        answers: Mapping[str, str] | None = None,
        authenticate: Callable[[Task], bool | Awaitable[bool]] | None = None,
    ) -> None:
        self._tasks, self._tools, self._answers = tasks, list(map(as_tool, tools)), answers or {}
        self._authenticate = authenticate

    def tasks(self) -> Sequence[Task]:
        return self._tasks

    def tools(self, task: Task) -> Sequence[Tool]:
        return self._tools

    def authenticate(self, task: Task) -> bool | Awaitable[bool]:
        return self._authenticate(task) if self._authenticate else True

    def sandbox(self, task: Task) -> AbstractContextManager[Sequence[Tool]]:
        """There is no copy of the data, but a function's types can still refuse an action."""
        return nullcontext(
            [replace(t, function=t.function.vet) for t in self._tools if isinstance(t.function, TypedFunction)]
        )

    def check(
        self, task: Task, output: Any, observations: Sequence[Observation]
    ) -> Sequence[Finding] | Awaitable[Sequence[Finding]]:
        return empty_answer(output)

    def unwrapped(self, output: Any) -> Any:
        return output and output.answer

    def score(self, task: Task, output: Any) -> Metrics | None:
        if task.id not in self._answers:
            return None
        return match("" if output is None else output.answer, self._answers[task.id])


class TasksOverDocuments(CitingEnvironment, Tasks):
    """The user's tasks, answered from the user's documents."""

    brief = "Do the task from the documents, which `search` reads, and cite the sentences that the result rests on."
    output = CitedAnswer
