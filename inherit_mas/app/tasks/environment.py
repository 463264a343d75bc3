"""Tasks in the user's words, with the user's tools. The Python API and the command line share this."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from inherit_mas.app.tasks.metric import Metric, MetricFunction
from inherit_mas.app.tasks.reader import TaskTable
from inherit_mas.app.tasks.scoring import best_match
from inherit_mas.core.environment import Environment, Finding
from inherit_mas.core.errors import InputError
from inherit_mas.core.function import Function, TypedFunction
from inherit_mas.core.metrics import Grade, Metrics
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text, well_formed
from inherit_mas.core.tool import Observation, Tool, as_tool
from inherit_mas.data.table import column_key
from inherit_mas.retrieval import Corpus, citations, read_paragraphs, search_tool
from inherit_mas.retrieval.citations import CitingEnvironment

_ANSWER = "the work that was asked for, whole; to a question with a short answer, that answer alone"


class Answer(BaseModel, coerce_numbers_to_str=True):
    answer: str = Field(description=_ANSWER)


class CitedAnswer(citations.Answer):
    answer: str = Field(description=_ANSWER)


class Tasks(Environment):
    """Tasks in the user's words, with the user's tools and perhaps their gold answers or a metric."""

    name = "tasks"
    output: type[BaseModel] = Answer
    """Another model may take its place, if it has a field `answer` and this one's other fields."""
    _is_whole = False
    _answer_field: str | None = None

    def __init__(
        self,
        table: TaskTable,
        tools: Iterable[Tool | Function] = (),
        *,
        metric: MetricFunction | None = None,
        brief: str | None = None,
        authenticate: Callable[[Task], bool | Awaitable[bool]] | None = None,
    ) -> None:
        self.table, self._tools, self._authenticate = table, list(map(as_tool, tools)), authenticate
        self._metric = None if metric is None else Metric(metric)
        self.input_columns = table.columns.inputs
        """Empty for plain texts."""
        self.reading = table.describe(has_metric=metric is not None)
        self.brief = "\n".join(filter(None, [well_formed(brief or "").strip(), self.brief]))

    def tasks(self) -> Sequence[Task]:
        return self.table.tasks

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
        is_empty = self.output is Answer and not output.answer.strip() and not getattr(output, "actions", None)
        return [Finding("error", "the answer is empty")] if is_empty else []

    def set_output(self, output: type[BaseModel], *, is_whole: bool, compared: type[BaseModel] | None = None) -> None:
        """Unless the output `is_whole`, users get its `answer`. A field of `compared` meets the gold answers."""
        self.output, self._is_whole, model = output, is_whole, output if is_whole else compared
        self._answer_field = _answer_field(model, self.table) if model and not self._metric else None

    def unwrapped(self, output: Any) -> Any:
        return output if self._is_whole or output is None else output.answer

    def gold(self, task: Task) -> Any:
        return self.table.answers.get(task.id)

    def score(self, task: Task, output: Any) -> Metrics | Awaitable[Grade] | None:
        """Where other rows have answers, one without is not scored, even by the user's metric."""
        if (gold := self.gold(task)) is None and (self.table.answers or not self._metric):
            return None
        if not self._metric:
            return best_match("" if output is None else self._compared(output), gold)
        if output is None:
            return {self._metric.name: 0.0}
        return self._metric.grade(self.unwrapped(output), self.table.rows[task.id], task.id)

    def _compared(self, output: Any) -> Any:
        """The part of an output that is compared with the gold answer, as JSON data."""
        data = output.model_dump(mode="json", by_alias=False)
        data = data if self._is_whole else data["answer"]
        return data[self._answer_field] if self._answer_field else data


class TasksOverDocuments(CitingEnvironment, Tasks):
    """The user's tasks, answered from the user's documents."""

    brief = "Do the task from the documents, which `search` reads, and cite the sentences that the result rests on."
    output: type[BaseModel] = CitedAnswer

    def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        return super().check(task, _with_text(output), observations)

    def evidence(self, task: Task, output: Any, observations: Sequence[Observation]) -> str:
        return super().evidence(task, output and _with_text(output), observations)


def _answer_field(model: type[BaseModel], table: TaskTable) -> str | None:
    """The field of the user's model that is compared with the gold answers. None if those are whole objects."""
    fields = {column_key(name): name for name in model.model_fields}
    if all(isinstance(gold, dict) or str(gold).lstrip("[").startswith("{") for gold in table.answers.values()):
        return None
    for key in (column_key(table.columns.answer or ""), "answer", *(fields if len(fields) == 1 else ())):
        if key in fields:
            return fields[key]
    raise InputError(
        f"no field of {model.__name__} is named {table.columns.answer!r} or 'answer', so it cannot be compared with "
        "the answers: rename one, or give metric="
    )


def search_over(docs: Path) -> Tool:
    return search_tool(Corpus.in_memory(read_paragraphs(docs)))


def _with_text(output: Any) -> citations.Answer:
    """A cited output whose answer is text, whatever type the user asked for."""
    return citations.Answer(answer=as_text(output.answer), supporting_facts=output.supporting_facts)
