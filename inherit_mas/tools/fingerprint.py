"""What a tool call's key is made of."""

import asyncio
from typing import Any

from inherit_mas.core.hashing import digest
from inherit_mas.core.logs import log
from inherit_mas.core.text import as_text
from inherit_mas.core.tool import Tool, call


def call_setup(tool: Tool, data: str | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """All that decides a call's result, given the tool's `fingerprint`."""
    return {"tool": tool.name, "version": digest([tool.version, tool.max_chars]), "data": data, "arguments": arguments}


async def fingerprint(tool: Tool) -> str | None:
    """A hash of the data behind the tool, or None if its results cannot be reused."""
    if not callable(tool.fingerprint):
        return tool.fingerprint and digest(tool.fingerprint)
    try:
        async with asyncio.timeout(tool.timeout):
            state = await call(tool.fingerprint)
        return None if state is None else digest(state.hex() if isinstance(state, bytes) else as_text(state))
    except Exception as error:
        log().warning("the fingerprint failed, so the call is live", tool=tool.name, why=repr(error))
        return None
