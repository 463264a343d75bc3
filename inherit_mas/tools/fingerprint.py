"""What a tool call's key is made of."""

import asyncio
import time
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from inherit_mas.core.errors import explain
from inherit_mas.core.function import TypedFunction
from inherit_mas.core.hashing import Verbatim, digest
from inherit_mas.core.logs import log
from inherit_mas.core.tool import Tool, call
from inherit_mas.tools.content import content_hash
from inherit_mas.tools.version import code_version, value_hash

SLOW_SECONDS = 0.2
"""A function that holds so much data that describing it takes this long is described once, and not at every call."""


class ToolKeys:
    """Describes the tool calls of one run, or of one request to a served team."""

    def __init__(self) -> None:
        self._kept: WeakKeyDictionary[TypedFunction, str | None] = WeakKeyDictionary()

    async def setup(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        """All that decides a call's result. Its `data` is None if the result cannot be reused."""
        version: list[object] = [tool.version, tool.max_chars]
        if tool.fingerprint is not None and isinstance(tool.function, TypedFunction):
            version.append(await self._code_version(tool, tool.function))
        data = None if None in version else await fingerprint(tool)
        setup = {"tool": tool.name, "version": digest(version), "data": data, "arguments": arguments}
        named = tool.parameters.get("properties", ())
        if all(name in named and isinstance(value, str) for name, value in arguments.items()):
            return setup
        # A function can tell 1 from 1.0, and one order of a dict from another. The mark keeps these keys apart
        # from those in older stores, which could not.
        return setup | {"arguments": Verbatim(arguments), "verbatim": True}

    async def _code_version(self, tool: Tool, typed: TypedFunction) -> str | None:
        if typed in self._kept:
            return self._kept[typed]
        try:
            async with asyncio.timeout(tool.timeout):
                version, seconds = await call(_timed_version, typed)
        except Exception as error:
            if typed not in self._kept:
                log().warning("the tool cannot be described, so it runs live", tool=tool.name, why=explain(error))
            return self._kept.setdefault(typed, None)
        return self._kept.setdefault(typed, version) if seconds > SLOW_SECONDS else version


def _timed_version(typed: TypedFunction) -> tuple[str, float]:
    started = time.thread_time()
    return code_version((typed.function, typed.types), typed.package), time.thread_time() - started


async def fingerprint(tool: Tool) -> str | None:
    """A hash of the data behind the tool, or None if its results cannot be reused."""
    source = partial(content_hash, tool.fingerprint) if isinstance(tool.fingerprint, Path) else tool.fingerprint
    try:
        async with asyncio.timeout(tool.timeout):
            state = await call(source) if callable(source) else source or None
        if state is None:
            return None
        # Never by a value's text, which for an array or a data frame leaves rows out.
        return digest(state) if isinstance(state, str) else value_hash(state)
    except Exception as error:
        log().warning("the fingerprint failed, so the call is live", tool=tool.name, why=repr(error))
        return None
