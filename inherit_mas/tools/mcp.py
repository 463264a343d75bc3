"""The tools of a Model Context Protocol server."""

import asyncio
import json
import logging
import math
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, TextIO

from inherit_mas.core.errors import InputError, Refusal, explain, missing_extra
from inherit_mas.core.schemas import inlined
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import Tool

if TYPE_CHECKING:
    from anyio.abc import TaskStatus
    from anyio.from_thread import BlockingPortal
    from mcp import Client, types

START_SECONDS = 60.0
"""How long a server may take to start, which is enough for `npx` or `uvx` to install it first."""
MAX_PAGES = 1000
WINDOWS = os.name == "nt"

# Or a stray line on a server's stdout prints a traceback. A program that sets up logging still gets it.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@contextmanager
def mcp_tools(
    command: str | Sequence[str], *, read_only: Collection[str] = (), env: Mapping[str, str] | None = None
) -> Iterator[list[Tool]]:
    """Start a Model Context Protocol server, or connect to one, and give its tools until the `with` block ends.

    Args:
        command: A list of words, a string that is split at spaces and quotes, or an http(s) address. No shell is used.
        read_only: The names of tools that only read. Any other counts as writing, unless the server marks it read-only.
        env: Variables for the server. It also gets a few harmless ones, such as PATH, but none of your keys.

    Yields:
        The server's tools. They work from any thread or event loop.

    Raises:
        InputError: The `mcp` extra is missing, the server does not start, or it lacks a tool in `read_only`.

    Example:
        ```python
        with mcp_tools("python stockroom.py") as tools:
            evolve("Bring the stock of bolts up to ten.", tools=tools).apply()
        ```
    """
    trusted = {read_only} if isinstance(read_only, str) else set(read_only)
    with server_tools(command, trusted, env) as tools:
        names = [tool.name for tool in tools]
        if unknown := sorted(trusted.difference(names)):
            raise InputError(
                f"the MCP server has no tool {unknown[0]!r} to treat as read-only; it has {', '.join(names) or 'none'}"
            )
        yield tools


@contextmanager
def server_tools(
    command: str | Sequence[str], trusted: Collection[str], env: Mapping[str, str] | None
) -> Iterator[list[Tool]]:
    """As `mcp_tools`, but `trusted` may also name the tools of other servers."""
    try:
        import mcp  # noqa: F401
        from anyio.from_thread import start_blocking_portal
    except ImportError:
        raise missing_extra("mcp", "an MCP server") from None

    words = command_words(command)
    # The portal is an event loop on a thread of its own, so the tools can be called from any other.
    with TemporaryFile("w+", errors="replace") as stderr, start_blocking_portal() as portal:
        try:
            session, (client, listed) = portal.start_task(_hold_open, _server(words, env, stderr))
        except Exception as error:
            raise _failed_start(words[0], error, stderr) from None
        try:
            yield [_as_tool(tool, portal, client, trusted=tool.name in trusted) for tool in listed]
        finally:
            session.cancel()


def command_words(command: str | Sequence[str]) -> list[str]:
    """Split a server's command at spaces and quotes. On Windows a backslash is part of a path, and escapes nothing."""
    words = command
    if isinstance(command, str):
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if WINDOWS else "\\"
        try:
            words = list(lexer)
        except ValueError as error:
            raise InputError(f"the MCP server's command cannot be read: {explain(error).lower()}") from None
    if not words:
        raise InputError("the MCP server's command is empty")
    return [os.fspath(word) for word in words]


def _server(words: list[str], env: Mapping[str, str] | None, stderr: TextIO) -> Any:
    from mcp import StdioServerParameters, stdio_client

    program, *arguments = words
    if not program.startswith(("http://", "https://")):
        return stdio_client(StdioServerParameters(command=program, args=arguments, env=dict(env or {})), stderr)
    if arguments or env:
        raise ValueError("an address takes no arguments and no variables")
    return program


async def _hold_open(server: Any, *, task_status: "TaskStatus[tuple[Client, list[types.Tool]]]") -> None:
    import anyio
    from mcp import Client

    with anyio.fail_after(START_SECONDS) as start:
        # A write whose result does not fit the server's own schema has been made all the same.
        async with Client(
            server, keep_open_on_network_error=isinstance(server, str), validate_tool_results=False
        ) as client:
            listed = await _list_tools(client)
            start.deadline = math.inf
            task_status.started((client, listed))
            await anyio.sleep_forever()


async def _list_tools(client: "Client") -> list["types.Tool"]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        if cursor == "" and page.tools and page.tools[0] in tools:
            return tools  # this server meant the end by an empty cursor, and has begun again
        tools += page.tools
        if (cursor := page.next_cursor) is None:
            return tools
    raise ValueError(f"its list of tools goes on for more than {MAX_PAGES} pages")


def _failed_start(program: str, error: Exception, stderr: TextIO) -> InputError:
    """Return the error for a server that did not start.

    It names no arguments and no part of an address but the host, because those may hold a secret.
    """
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    why = f"no answer in {START_SECONDS:g} s" if isinstance(error, TimeoutError) else explain(error)
    stderr.seek(0)
    if said := stderr.read().strip():
        why += f"; it last said {cut(said.splitlines()[-1], 300)!r}"
    name = program.split("/")[2].split("?")[0].rpartition("@")[2] if "://" in program else program
    return InputError(f"the MCP server {name!r} did not start: {' '.join(why.split())}")


def _as_tool(tool: "types.Tool", portal: "BlockingPortal", client: "Client", *, trusted: bool) -> Tool:
    writes = not (trusted or (tool.annotations and tool.annotations.read_only_hint))
    returns = inlined(tool.output_schema) if writes and tool.output_schema else None
    # The protocol wants an object, so servers wrap any other value.
    is_wrapped = returns is not None and list(returns.get("properties", ())) == ["result"]

    async def call(**arguments: Any) -> Any:
        try:
            pending = portal.start_task_soon(client.call_tool, tool.name, arguments)
        except RuntimeError:
            raise Refusal("the MCP server has been closed: use its tools inside `with mcp_tools(...)`") from None
        result = await asyncio.wrap_future(pending)
        if result.is_error:
            raise Refusal(_text(result) or "the server gave no reason")
        if returns and (data := result.structured_content) is not None:
            return data.get("result") if is_wrapped and isinstance(data, dict) else data
        return _text(result)

    return Tool(
        name=tool.name,
        description=tool.description or tool.title or tool.name,
        parameters={"properties": {}} | tool.input_schema,  # providers want the field even when it is empty
        function=call,
        writes=writes,
        returns=returns["properties"]["result"] if returns and is_wrapped else returns,
    )


def _text(result: "types.CallToolResult") -> str:
    """Return a result as text: its parts, and then its structured content unless they say the same."""
    parts, data = list(map(_part, result.content)), result.structured_content
    if data is not None and not _say(parts, data):
        parts.append(as_text(data))
    return "\n".join(parts)


def _say(parts: list[str], data: Any) -> bool:
    """Whether the text parts say the same as the structured data.

    Servers repeat their data as JSON. One that wraps it in `result` gives a part for each item of a list.
    """
    values: list[Any] = list(parts)
    for position, part in enumerate(parts):
        with suppress(ValueError, RecursionError):
            values[position] = json.loads(part)
    inner = data["result"] if isinstance(data, dict) and list(data) == ["result"] else data
    return bool(parts) and any(data in said or inner in said or inner == said for said in (parts, values))


def _part(block: "types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[binary resource left out: {block.resource.uri}]")
    return f"[{block.type} left out]"
