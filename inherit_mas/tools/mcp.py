"""The tools of a Model Context Protocol server."""

import asyncio
import logging
import math
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
"""Long enough for `npx` or `uvx` to install a server first."""
MAX_PAGES = 1000

# Or a stray line on a server's stdout prints a traceback. A program that sets up logging still gets it.
logging.getLogger("mcp").addHandler(logging.NullHandler())


@contextmanager
def mcp_tools(
    command: str | Sequence[str], *, read_only: Collection[str] = (), env: Mapping[str, str] | None = None
) -> Iterator[list[Tool]]:
    """Start an MCP server, or connect to one at an http(s) address, and give its tools until the block ends.

    A tool counts as writing unless the server marks it read-only or `read_only` names it. No shell is used.
    The server gets the variables in `env` and a few harmless ones, such as PATH, but none of your keys.
    """
    try:
        import mcp  # noqa: F401
        from anyio.from_thread import start_blocking_portal
    except ImportError:
        raise missing_extra("mcp", "an MCP server") from None

    words = _words(command)
    trusted = {read_only} if isinstance(read_only, str) else set(read_only)
    # The portal is an event loop on a thread of its own, so the tools can be called from any other.
    with TemporaryFile("w+", errors="replace") as stderr, start_blocking_portal() as portal:
        try:
            session, (client, listed) = portal.start_task(_hold_open, _server(words, env, stderr))
        except Exception as error:
            raise _failed_start(words[0], error, stderr) from None
        try:
            names = [tool.name for tool in listed]
            if unknown := sorted(trusted.difference(names)):
                raise InputError(
                    f"the MCP server has no tool {unknown[0]!r} to treat as read-only; "
                    f"it has {', '.join(names) or 'none'}"
                )
            yield [_as_tool(tool, portal, client, trusted=tool.name in trusted) for tool in listed]
        finally:
            session.cancel()


def _words(command: str | Sequence[str]) -> list[str]:
    try:
        if isinstance(command, str):  # on Windows a backslash is part of a path
            command = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise InputError(f"the MCP server's command cannot be read: {explain(error).lower()}") from None
    if not command:
        raise InputError("the MCP server's command is empty")
    return [os.fspath(word) for word in command]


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
        async with Client(server, keep_open_on_network_error=isinstance(server, str)) as client:
            listed = await _list_tools(client)
            start.deadline = math.inf
            task_status.started((client, listed))
            await anyio.sleep_forever()


async def _list_tools(client: "Client") -> list["types.Tool"]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools goes on for more than {MAX_PAGES} pages")


def _failed_start(program: str, error: Exception, stderr: TextIO) -> InputError:
    """It names no arguments and no part of an address but the host, because those may hold a secret."""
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
            return data["result"] if is_wrapped else data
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
    if not result.content and result.structured_content is not None:
        return as_text(result.structured_content)
    return "\n".join(map(_part, result.content))


def _part(block: "types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[binary resource left out: {block.resource.uri}]")
    return f"[{block.type} left out]"
