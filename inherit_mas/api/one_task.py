"""The arguments of `evolve` as an environment."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from pydantic import BaseModel, PydanticUserError, RootModel, create_model

from inherit_mas.app.own_code import blaming
from inherit_mas.app.tasks.environment import ONLY_TASK, Answer, Tasks, empty_answer
from inherit_mas.core.environment import Finding
from inherit_mas.core.errors import InputError, Misuse, Refusal, explain
from inherit_mas.core.function import Function
from inherit_mas.core.task import Task
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import Observation, Tool, as_tool

Tools = Iterable[Tool | Function]
Verdict = bool | str | Finding | Iterable[str | Finding] | None
Sandbox = Callable[[], AbstractContextManager[Tools]]
Procedure = str | Mapping[str, Any] | None
Attributes = Mapping[str, Any] | None
Authenticate = Callable[[], bool | Awaitable[bool]] | None

MAX_MESSAGE_CHARS = 1000


def only_task(text: str, procedure: Procedure, attributes: Attributes) -> Task:
    if not isinstance(text, str) or not text.strip():
        raise InputError("the task must be text, and not empty")
    return Task(ONLY_TASK, as_text(text).strip(), procedure=procedure, attributes=attributes or {})


class OneTask(Tasks):
    """One task, with the tools, output type and check that `evolve` was given."""

    name = "python"

    def __init__(
        self,
        task: Task,
        tools: Tools,
        output: Any,
        check: Callable[[Any], Verdict | Awaitable[Verdict]] | None,
        sandbox: Sandbox | None,
        authenticate: Authenticate,
    ) -> None:
        if not isinstance(tools, Iterable):
            raise InputError("tools takes a list, as in tools=[look_up]")
        if check is not None and not callable(check):
            raise InputError("check must be a function of the output")
        if authenticate is not None and not callable(authenticate):
            raise InputError("authenticate must be a function that returns True or False")
        self.task = task
        super().__init__([task], tools, authenticate=(lambda _: authenticate()) if authenticate else None)
        kinds = getattr(output, "__mro__", ())
        self._is_model = BaseModel in kinds and RootModel not in kinds
        self._check, self._sandbox = check, sandbox
        try:
            self.output = output if self._is_model else _wrapped(output)
            self.output.model_json_schema()
        except PydanticUserError as error:
            if error.code == "typed-dict-version":
                raise InputError("output: before Python 3.12, import TypedDict from typing_extensions") from None
            raise InputError(f"output must be a type that pydantic can read from JSON, not {output!r}") from None
        with blaming("the sandbox"), self.sandbox(self.task):
            pass  # a broken one shows now, before any token is spent

    def unwrapped(self, output: Any) -> Any:
        return output if self._is_model or output is None else output.answer

    @contextmanager
    def sandbox(self, task: Task) -> Iterator[Sequence[Tool]]:
        with super().sandbox(task) as vetting:
            if self._sandbox is None:
                yield vetting
                return
            with self._sandbox() as copies:
                yield [*vetting, *map(self._stand_in, copies)]  # of two with one name, the later is used

    async def check(self, task: Task, output: Any, observations: Sequence[Observation]) -> Sequence[Finding]:
        findings = empty_answer(output) if self.output is Answer else []
        try:
            verdict = self._check(self.unwrapped(output)) if self._check else None
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
            verdict = list(verdict) if isinstance(verdict, Iterator) else verdict
        except (AssertionError, ValueError, Refusal) as error:
            verdict = explain(error)
        except Exception as error:  # a poor output can trip a check, and an unchecked one must not pass
            verdict = f"the check raised {type(error).__name__}: {explain(error)}"
        return findings + _findings(verdict)

    def _stand_in(self, function: Tool | Function) -> Tool:
        copy = as_tool(function, writes=True)
        real = next((tool for tool in self._tools if tool.writes and tool.name == copy.name), None)
        if real is None:
            raise InputError(f"the sandbox gives {copy.name}, but no tool of that name is declared to write")
        if _callee(copy) == _callee(real):
            raise InputError(f"the sandbox gives the real {copy.name}; bind it to a private copy of the data")
        return copy


def _wrapped(output: Any) -> type[BaseModel]:
    """Providers want an object at the root."""
    return Answer if output in (None, str) else create_model("Answer", answer=(output, ...))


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
