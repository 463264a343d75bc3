"""Tasks in the user's words, with the user's tools. The Python API, the command line and a served team share this."""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, PydanticUserError, RootModel, create_model

from inherit_mas.app.own_code import blaming
from inherit_mas.app.tasks.gold import AnswerType, answer_field
from inherit_mas.app.tasks.metric import Metric, MetricFunction
from inherit_mas.app.tasks.reader import TaskTable
from inherit_mas.app.tasks.scoring import NO_MATCH, best_match, matches_by_field
from inherit_mas.core.environment import Environment, Finding
from inherit_mas.core.errors import InputError, Misuse, Refusal, explain
from inherit_mas.core.function import Function, TypedFunction
from inherit_mas.core.grades import Gold
from inherit_mas.core.json_values import output_data
from inherit_mas.core.metrics import Grade, Metrics
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text, counted, cut, well_formed
from inherit_mas.core.tool import Observation, Tool, as_tool
from inherit_mas.core.workflow.roles import ROLES, Role
from inherit_mas.retrieval import Corpus, citations, read_paragraphs, search_tool
from inherit_mas.retrieval.citations import CitingEnvironment

Tools = Iterable[Tool | Function]
Docs = str | os.PathLike[str] | None
Roles = Sequence[Role | str] | None
Sandbox = Callable[[], AbstractContextManager[Tools]]
Verdict = bool | str | Finding | Iterable[str | Finding] | None

MAX_MESSAGE_CHARS = 1000
_ANSWER = "the work that was asked for, whole; to a question with a short answer, that answer alone"


class Answer(BaseModel, coerce_numbers_to_str=True):
    answer: str = Field(description=_ANSWER)


class CitedAnswer(citations.Answer):
    answer: str = Field(description=_ANSWER)


def own_tasks(table: TaskTable, tools: Tools = (), *, docs: Docs = None, **keywords: Any) -> "Tasks":
    """The environment for the user's own tasks. `keywords` are those of `Tasks`."""
    if not isinstance(tools, Iterable):
        raise InputError("tools takes a list, as in tools=[look_up]")
    if docs is None:
        return Tasks(table, tools, **keywords)
    if not isinstance(docs, str | os.PathLike) or docs == "":
        raise InputError('docs takes the path of a folder or a file, as in docs="handbook"')
    return TasksOverDocuments(Corpus.in_memory(read_paragraphs(Path(docs).expanduser())), table, tools, **keywords)


class Tasks(Environment):
    """Tasks in the user's words, with the user's tools and perhaps their gold answers or a metric."""

    output: type[BaseModel] = Answer
    """Another model may take its place, if it has a field `answer` and this one's other fields."""

    def __init__(
        self,
        table: TaskTable,
        tools: Tools = (),
        *,
        name: str = "python",
        output: Any = None,
        check: Callable[[Any], Verdict | Awaitable[Verdict]] | None = None,
        sandbox: Sandbox | None = None,
        authenticate: Callable[[Task], bool | Awaitable[bool]] | None = None,
        metric: MetricFunction | str | None = None,
        brief: str | None = None,
        roles: Roles = None,
    ) -> None:
        if check is not None and not callable(check):
            raise InputError("check must be a function of the output")
        if authenticate is not None and not callable(authenticate):
            raise InputError("authenticate must be a function that returns True or False")
        if not isinstance(brief, str | None):
            raise InputError("brief must be text")
        self.name, self.table, self._tools = name, table, list(map(as_tool, tools))
        self._check, self._sandbox = check, sandbox
        self.function_names = [str(getattr(f, "__name__", type(f).__name__)) for f in (check, sandbox, metric)]
        self._take_metric(metric)
        if authenticate:
            vars(self)["authenticate"] = authenticate
        self.input_columns = table.columns.inputs
        """Empty for plain texts."""
        self._wants_text = output is str
        self.brief = "\n".join(filter(None, [well_formed(brief or "").strip(), self.brief]))
        self.roles = ROLES if roles is None else _roles(roles)
        self._take_output(output)
        if sandbox:
            with blaming("the sandbox"), self.sandbox(table.tasks[0]):
                pass  # a broken one shows now, before any token is spent

    @property
    def reading(self) -> str:
        """How the rows were read, for the user to check."""
        said = self.table.describe(len(self._golds), has_metric=self._metric is not None)
        if nulls := sum(gold.data is None for gold in self._golds.values()):
            said += f" In {counted(nulls, 'row')} it is empty, so the right output is null."
        if misfits := [gold.data for gold in self._golds.values() if not (gold.fits or self._metric)]:
            example = cut(as_text(misfits[0]), 60)
            said += f" In {counted(len(misfits), 'row')} it is not a value of the output's type, such as {example!r}."
        return said

    def tasks(self) -> Sequence[Task]:
        return self.table.tasks

    def tools(self, task: Task) -> Sequence[Tool]:
        return self._tools

    def order_tools(self, names: Sequence[str]) -> None:
        """Offer the tools in this order, which is part of a request. They must all be named."""
        self._tools.sort(key=lambda tool: names.index(tool.name))

    @contextmanager
    def sandbox(self, task: Task) -> Iterator[Sequence[Tool]]:
        """Give the tools on which a plan is tried. Without the user's sandbox, only the arguments are checked."""
        vetting = [replace(t, function=t.function.vet) for t in self._tools if isinstance(t.function, TypedFunction)]
        with self._sandbox() if self._sandbox else nullcontext(()) as copies:
            yield [*vetting, *map(self._stand_in, copies)]  # of two with one name, the later is used

    async def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        try:
            verdict = self._check(self.unwrapped(output)) if self._check else None
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
            verdict = list(verdict) if isinstance(verdict, Iterator) else verdict
        except (AssertionError, ValueError, Refusal) as error:
            verdict = explain(error)
        except Exception as error:  # a poor output can trip a check, and an unchecked one must not pass
            verdict = f"the check raised {type(error).__name__}: {explain(error)}"
        return [*self._usual_findings(task, output, observations), *_findings(verdict)]

    def _usual_findings(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        is_empty = self.output is Answer and not output.answer.strip() and not getattr(output, "actions", None)
        return [Finding("error", "the answer is empty")] if is_empty else []

    def with_rows(self, table: TaskTable, metric: MetricFunction | str | None) -> Self:
        """The same tools, checks and output for other rows, and with another metric if one is given."""
        other = copy(self)
        other.table = table
        if metric is not None:
            other._take_metric(metric)
        other.set_output(self.output, is_whole=self._is_whole)
        return other

    def _take_metric(self, metric: MetricFunction | str | None) -> None:
        self._metric = None if metric is None or isinstance(metric, str) else Metric(metric)
        self.headline_metric = metric.strip().lower() if isinstance(metric, str) else None

    def _take_output(self, output: Any) -> None:
        """Set the output model. Any other type, or one that needs citations beside it, goes in a field `answer`.

        Providers want an object at the root of a schema.
        """
        try:
            if _is_model(output) and not self.citation_field:
                self.set_output(output, is_whole=True)
            elif output not in (None, str):
                self.set_answer_type(output)
            else:
                self.set_output(self.output, is_whole=False)
        except PydanticUserError as error:
            if error.code == "typed-dict-version":
                raise InputError("output: before Python 3.12, import TypedDict from typing_extensions") from None
            raise InputError(f"output must be a type that pydantic can read from JSON, not {output!r}") from None

    def set_answer_type(self, kind: Any) -> None:
        """Make the output's field `answer` one of this type."""
        base = BaseModel if self.output is Answer else self.output
        self.set_output(create_model("Answer", __base__=base, answer=(kind, ...)), is_whole=False)

    def set_output(self, output: type[BaseModel], *, is_whole: bool) -> None:
        """Set the output model, and read the gold answers again in its type.

        Users get the whole output if `is_whole`, and otherwise its field `answer`.
        """
        self.output, self._is_whole, table = output, is_whole, self.table
        model: Any = output if is_whole else output.model_fields["answer"].annotation
        path = [] if is_whole else ["answer"]
        if _is_model(model):
            path += answer_field(model, table.columns.answer or "", table.answers, is_needed=not self._metric)
        self._answer_type = AnswerType(output, path)
        self.answer_path = self._answer_type.json_path
        cells = dict.fromkeys(table.rows if table.columns.answer else ()) | dict(table.answers)
        self._golds = {id: gold for id, cell in cells.items() if (gold := self._answer_type.gold(cell))}

    def typed_answers(self, tasks: Iterable[Task]) -> list[float]:
        """The tasks' answers, if all are numbers or all are truth values, and the user did not ask for text."""
        cells: list[Any] = [self.table.answers.get(task.id) for task in tasks]
        if self.table.is_text and not self._metric:  # a metric would compare the output with the row's text
            cells = [{"true": True, "false": False}.get(str(cell).lower()) for cell in cells]
        types = {*map(type, cells)}
        return cells if not self._wants_text and (types == {bool} or types <= {int, float}) else []

    def unwrapped(self, output: Any) -> Any:
        return output if self._is_whole or output is None else output.answer

    def gold(self, task: Task) -> Gold | None:
        return self._golds.get(task.id)

    def score(self, task: Task, output: Any) -> Metrics | Grade | Awaitable[Grade] | None:
        """Where other rows have answers, one without is not scored, even by the user's metric."""
        gold, metric, kind = self.gold(task), self._metric, self._answer_type
        if metric and (gold or not self._golds):
            if output is None:
                return {metric.name: 0.0}
            return metric.grade(self.unwrapped(output), self.table.rows[task.id], task.id)
        if gold is None:
            return None
        if output is None:
            return dict(NO_MATCH)
        compared = kind.value_in(output), gold.accepted, kind.schema
        metrics, fields = best_match(*compared), matches_by_field(*compared)
        return Grade(metrics, fields=fields) if fields else metrics

    def _stand_in(self, function: Tool | Function) -> Tool:
        copy = as_tool(function, writes=True)
        real = next((tool for tool in self._tools if tool.writes and tool.name == copy.name), None)
        if real is None:
            raise InputError(f"the sandbox gives {copy.name}, but no tool of that name is declared to write")
        if _callee(copy) == _callee(real):
            raise InputError(f"the sandbox gives the real {copy.name}; bind it to a private copy of the data")
        return copy


class TasksOverDocuments(Tasks, CitingEnvironment):  # type: ignore[misc]  # `check` becomes async
    """The user's tasks, answered from the user's documents."""

    brief = "Do the task from the documents, which `search` reads, and cite the sentences that the result rests on."
    output: type[BaseModel] = CitedAnswer

    def __init__(self, corpus: Corpus, table: TaskTable, tools: Tools, **keywords: Any) -> None:
        self._corpus = corpus
        super().__init__(table, [search_tool(corpus, self.paragraphs_per_search), *tools], **keywords)

    def corpus(self, task: Task) -> Corpus:
        return self._corpus

    def _usual_findings(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        return CitingEnvironment.check(self, task, _with_text(output), observations)

    def evidence(self, task: Task, output: Any, observations: Sequence[Observation]) -> str:
        return super().evidence(task, output and _with_text(output), observations)


def _is_model(kind: Any) -> bool:
    """Whether a type is a pydantic model with fields of its own."""
    bases = getattr(kind, "__mro__", ())
    return BaseModel in bases and RootModel not in bases


def _with_text(output: Any) -> citations.Answer:
    """A cited output whose answer is text, whatever type the user asked for."""
    return citations.Answer(answer=as_text(output_data(output)["answer"]), supporting_facts=output.supporting_facts)


def _roles(given: Sequence[Role | str]) -> list[Role]:
    """Turn the `roles` argument into roles. A name is the built-in role of that name, or a new one with tools."""
    if not (isinstance(given, list | tuple) and given and all(isinstance(role, Role | str) for role in given)):
        raise InputError('roles takes a list, as in roles=[Role("lawyer", "finds the clause that applies"), "critic"]')
    usual = {role.name: role for role in ROLES}
    roles = [r if isinstance(r, Role) else usual.get(r) or Role(r, "does as its name says", True) for r in given]
    if len({role.name for role in roles if role.name and role.name == role.name.strip()}) < len(roles):
        raise InputError("each role needs a name of its own, with no space around it")
    return roles


def _callee(tool: Tool) -> object:
    function = getattr(tool.function, "function", tool.function)
    while hasattr(function, "__wrapped__") and not inspect.ismethod(function):
        function = function.__wrapped__
    return function


def _findings(verdict: Verdict) -> list[Finding]:
    if verdict is None or verdict is True or verdict == "":
        return []
    if verdict is False:
        return [Finding("error", "the check returned False")]
    if isinstance(verdict, str):
        return [Finding("error", cut(as_text(verdict), MAX_MESSAGE_CHARS))]
    if isinstance(verdict, Finding):
        return [verdict]
    if not isinstance(verdict, Iterable) or isinstance(verdict, Mapping | bytes):
        raise Misuse(
            f"check returned {cut(repr(verdict), 100)}, but it must say what is wrong, as text or findings. "
            "To score an output with a number, pass the function as judge="
        )
    return [finding for part in verdict for finding in _findings(part)]
