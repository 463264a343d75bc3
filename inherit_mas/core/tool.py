"""A tool: a function, what a model is told about it, and when its results may be reused."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.errors import InputError, Refusal, explain
from inherit_mas.core.function import Function, tool_fields
from inherit_mas.core.schemas import inlined, without_omitted
from inherit_mas.core.text import as_text, call_text, cut


@dataclass(frozen=True)
class Observation:
    """What one tool call returned."""

    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool = False

    @property
    def call(self) -> str:
        return call_text(self.tool, self.arguments)


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema with an object root."""
    function: Callable[..., Any]
    """Sync or async; takes the arguments by keyword."""
    writes: bool = False
    fingerprint: str | Callable[[], object] | None = None
    """Changes whenever the data behind the tool does. Without one, results are never reused."""
    version: str = ""
    timeout: float = 60.0
    max_chars: int = 20_000
    returns: dict[str, Any] | None = None
    """The JSON schema of a write's result, without `$ref`. With one, later actions of a plan can use the result."""

    def __post_init__(self) -> None:
        if not (self.timeout > 0 and self.max_chars > 0):
            raise InputError(f"the timeout and max_chars of {self.name} must be above 0")

    @staticmethod
    def of(function: Callable[..., Any]) -> "Tool":
        """A typed function, with or without `@tool`, as a tool."""
        return as_tool(function)

    @property
    def summary(self) -> str:
        return self.description.strip().partition("\n")[0]

    def given(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Without the nulls that stand for omitted arguments: on the wire every field is required."""
        return dict(without_omitted(arguments, inlined(self.parameters)))

    def misuse(self, arguments: dict[str, Any]) -> str | None:
        """Why these argument names cannot be right, if they cannot."""
        known = self.parameters.get("properties", {})
        if not self.parameters.get("additionalProperties"):
            for name in arguments:
                if name not in known:
                    return f"{self.name} has no argument {name!r}; it takes {', '.join(known) or 'none'}"
        for name in self.parameters.get("required", ()):
            if name not in arguments:
                return f"{self.name} needs the argument {name!r}"
        return None

    async def invoke(self, arguments: dict[str, Any]) -> Observation:
        """Run the tool. Whatever goes wrong becomes a failed observation."""
        try:
            if problem := self.misuse(arguments):
                raise Refusal(problem)
            async with asyncio.timeout(self.timeout) as deadline:
                result = as_text(await call(self.function, **arguments))
        except Refusal as refusal:
            problem = str(refusal)
        except Exception as error:
            late = isinstance(error, TimeoutError) and deadline.expired()
            problem = f"no result in {self.timeout:g} s" if late else f"{type(error).__name__}: {explain(error)}"
        else:
            return Observation(self.name, arguments, cut(result, self.max_chars))
        return Observation(self.name, arguments, cut(as_text(f"Error: {problem}"), self.max_chars), True)


def as_tool(function: Tool | Function, **overrides: Any) -> Tool:
    return function if isinstance(function, Tool) else Tool(**tool_fields(function, **overrides))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: Future[Any] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*args, **kwargs))
            except (SystemExit, StopIteration) as error:  # neither can cross into a coroutine
                outcome.set_exception(RuntimeError(f"the function raised {error!r}"))
            except Exception as error:
                outcome.set_exception(error)

    # A daemon thread, because a pooled one that hangs would keep the process from exiting.
    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result
