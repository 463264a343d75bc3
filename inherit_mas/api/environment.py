"""The arguments of `evolve` and `evolve_many` as an environment."""

import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, PydanticUserError, RootModel, create_model

from inherit_mas.app.own_code import blaming
from inherit_mas.app.tasks.environment import Answer, Tasks, TasksOverDocuments, search_over
from inherit_mas.app.tasks.metric import MetricFunction
from inherit_mas.app.tasks.reader import TaskTable
from inherit_mas.core.environment import Finding
from inherit_mas.core.errors import InputError, Misuse, Refusal, explain
from inherit_mas.core.function import Function
from inherit_mas.core.grades import Rating
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import Observation, Tool, as_tool
from inherit_mas.core.workflow.roles import ROLES, Role

T = TypeVar("T")
Tools = Iterable[Tool | Function]
Verdict = bool | str | Finding | Iterable[str | Finding] | None
Check = Callable[[T], Verdict | Awaitable[Verdict]] | None
Judge = Callable[[T], Rating | Awaitable[Rating]] | None
Sandbox = Callable[[], AbstractContextManager[Tools]]
Authenticate = Callable[[], bool | Awaitable[bool]] | None
Roles = Sequence[Role | str] | None
Docs = str | os.PathLike[str] | None

MAX_MESSAGE_CHARS = 1000


def python_tasks(table: TaskTable, tools: Tools, *, docs: Docs = None, **keywords: Any) -> "PythonTasks":
    """The environment for these tasks. `keywords` are those of `PythonTasks`."""
    if not isinstance(tools, Iterable):
        raise InputError("tools takes a list, as in tools=[look_up]")
    if docs is None:
        return PythonTasks(table, tools, **keywords)
    if not isinstance(docs, str | os.PathLike) or docs == "":
        raise InputError('docs takes the path of a folder or a file, as in docs="handbook"')
    return _OverDocuments(table, [search_over(Path(docs).expanduser()), *tools], **keywords)


class PythonTasks(Tasks):
    """Tasks with the tools, output type, check and the rest that a caller in Python gave."""

    name = "python"

    def __init__(
        self,
        table: TaskTable,
        tools: Tools,
        *,
        output: Any = None,
        check: Check[Any] = None,
        sandbox: Sandbox | None = None,
        authenticate: Authenticate = None,
        metric: MetricFunction | None = None,
        brief: str | None = None,
        roles: Roles = None,
    ) -> None:
        if check is not None and not callable(check):
            raise InputError("check must be a function of the output")
        if authenticate is not None and not callable(authenticate):
            raise InputError("authenticate must be a function that returns True or False")
        if not isinstance(brief, str | None):
            raise InputError("brief must be text")
        gate = (lambda _: authenticate()) if authenticate else None
        super().__init__(table, tools, metric=metric, brief=brief, authenticate=gate)
        self._check, self._sandbox = check, sandbox
        self.roles = ROLES if roles is None else _roles(roles)
        kinds = getattr(output, "__mro__", ())
        model = output if BaseModel in kinds and RootModel not in kinds else None
        is_whole = bool(model and not self.citation_field)
        try:
            self.set_output(output if is_whole else _wrapped(output, self.output), is_whole=is_whole, compared=model)
            self.output.model_json_schema()
        except PydanticUserError as error:
            if error.code == "typed-dict-version":
                raise InputError("output: before Python 3.12, import TypedDict from typing_extensions") from None
            raise InputError(f"output must be a type that pydantic can read from JSON, not {output!r}") from None
        with blaming("the sandbox"), self.sandbox(table.tasks[0]):
            pass  # a broken one shows now, before any token is spent

    @contextmanager
    def sandbox(self, task: Task) -> Iterator[Sequence[Tool]]:
        with super().sandbox(task) as vetting:
            if self._sandbox is None:
                yield vetting
                return
            with self._sandbox() as copies:
                yield [*vetting, *map(self._stand_in, copies)]  # of two with one name, the later is used

    async def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        findings = super().check(task, output, observations)
        assert not isinstance(findings, Awaitable)
        try:
            verdict = self._check(self.unwrapped(output)) if self._check else None
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
            verdict = list(verdict) if isinstance(verdict, Iterator) else verdict
        except (AssertionError, ValueError, Refusal) as error:
            verdict = explain(error)
        except Exception as error:  # a poor output can trip a check, and an unchecked one must not pass
            verdict = f"the check raised {type(error).__name__}: {explain(error)}"
        return [*findings, *_findings(verdict)]

    def _stand_in(self, function: Tool | Function) -> Tool:
        copy = as_tool(function, writes=True)
        real = next((tool for tool in self._tools if tool.writes and tool.name == copy.name), None)
        if real is None:
            raise InputError(f"the sandbox gives {copy.name}, but no tool of that name is declared to write")
        if _callee(copy) == _callee(real):
            raise InputError(f"the sandbox gives the real {copy.name}; bind it to a private copy of the data")
        return copy


class _OverDocuments(PythonTasks, TasksOverDocuments):  # type: ignore[misc]  # `check` becomes async
    """The same, answered from the user's documents."""


def _wrapped(output: Any, usual: type[BaseModel]) -> type[BaseModel]:
    """Providers want an object at the root, and citations need a place beside the answer."""
    if output in (None, str):
        return usual
    return create_model("Answer", __base__=BaseModel if usual is Answer else usual, answer=(output, ...))


def _roles(given: Sequence[Role | str]) -> list[Role]:
    """A bare name is the usual role of that name, or else a new one that may use tools."""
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
