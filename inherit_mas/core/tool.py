"""A tool: a function, what a model is told about it, and when its results may be reused."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inherit_mas.core.errors import InputError, Refusal, explain
from inherit_mas.core.function import Function, tool_fields
from inherit_mas.core.json_values import as_meant
from inherit_mas.core.schemas import inlined
from inherit_mas.core.text import call_text
from inherit_mas.core.values import result_text


@dataclass(frozen=True, eq=False)
class Observation:
    """One call of a tool, with its result.

    Two are equal only if their arguments are spelled alike: `1` is not `1.0`, and the order of a dict counts.

    Attributes:
        tool: The tool's name.
        arguments: What it was called with.
        result: What it returned, as text or JSON, or why it failed.
        failed: Whether it raised, refused the call or ran out of time.
    """

    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool = False

    @property
    def call(self) -> str:
        """The call in one line, such as `population(city="Vienna")`."""
        return call_text(self.tool, self.arguments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Observation) and self.result == other.result and repr(self) == repr(other)


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A function that agents can use, with what a model is told about it and when its results may be reused.

    A typed function will do wherever a tool is asked for. Build one yourself to give it a JSON schema of your own.
    Its function is then not looked into, so change `version` whenever the code changes.

    Raises:
        InputError: `timeout` or `max_chars` is not above 0.

    Example:
        >>> schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
        >>> shout = Tool(name="shout", description="Shout.", parameters=schema, function=lambda text: text.upper())
    """

    name: str
    description: str
    """What the model reads. Its first line should stand alone."""
    parameters: dict[str, Any]
    """A JSON schema with an object root."""
    function: Callable[..., Any]
    """Sync or async; takes the arguments by keyword."""
    writes: bool = False
    """If true, agents can only plan it, and it runs on `apply`."""
    fingerprint: str | Path | Callable[[], object] | None = None
    """A value that changes whenever the data behind the tool does. Without one, results are never reused."""
    version: str = ""
    """Change it to discard the stored results."""
    timeout: float = 60.0
    """The seconds that a call may take."""
    max_chars: int = 20_000
    """The length at which a result is cut."""
    returns: dict[str, Any] | None = None
    """The JSON schema of a write's result, without `$ref`. With one, later actions of a plan can use the result."""

    def __post_init__(self) -> None:
        if not (self.timeout > 0 and self.max_chars > 0):
            raise InputError(f"the timeout and max_chars of {self.name} must be above 0")

    @staticmethod
    def of(function: Callable[..., Any]) -> "Tool":
        """Make a tool of a typed function.

        Args:
            function: A function, method or `functools.partial`, with or without `@tool`.

        Returns:
            A tool with the function's name, docstring and parameters. Pydantic checks its arguments.

        Raises:
            InputError: A model could not fill its parameters, or it looks as if it writes and does not say.

        Example:
            >>> def double(number: int) -> int:
            ...     return 2 * number
            >>> Tool.of(double).parameters["required"]
            ['number']
        """
        return as_tool(function)

    @property
    def summary(self) -> str:
        """The first line of the description."""
        return self.description.strip().partition("\n")[0]

    def given(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return a model's arguments as it meant them.

        The fields that it left out are dropped, and lists and objects that it wrote as text are decoded.
        """
        return dict(as_meant(arguments, inlined(self.parameters)))

    def misuse(self, arguments: dict[str, Any]) -> str | None:
        """Say which argument is unknown or missing. Returns None if there is no such argument."""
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
                result = await call(self._run, arguments)
        except Refusal as refusal:
            problem = str(refusal)
        except Exception as error:
            late = isinstance(error, TimeoutError) and deadline.expired()
            problem = f"no result in {self.timeout:g} s" if late else f"{type(error).__name__}: {explain(error)}"
        else:
            return Observation(self.name, arguments, result)
        return Observation(self.name, arguments, result_text(f"Error: {problem}", self.max_chars), True)

    def _run(self, arguments: dict[str, Any]) -> str | Awaitable[str]:
        """Call the function, and read its result on the same thread, as a database's cursor requires."""
        result = self.function(**arguments)
        is_pending = inspect.isawaitable(result) or inspect.isasyncgen(result)
        return self._finish(result) if is_pending else result_text(result, self.max_chars)

    async def _finish(self, pending: Any) -> str:
        result = await pending if inspect.isawaitable(pending) else pending
        return result_text([item async for item in result] if inspect.isasyncgen(result) else result, self.max_chars)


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
