"""`--mcp COMMAND`. The command is stored with the run, so a secret in it must be a $VARIABLE."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise

from inherit_mas.core.errors import InputError
from inherit_mas.core.tool import Tool
from inherit_mas.models.endpoints import redact, without_secrets

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_NAMED_VALUE = re.compile(r"([\w.-]+)(?:=|: )([^&;]+)")
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/@\s]*:([^/\s]+)@")


@contextmanager
def served_tools(commands: Sequence[str], read_only: Sequence[str]) -> Iterator[list[Tool]]:
    launches = list(map(_launch, commands))
    tools: list[Tool] = []
    with ExitStack() as servers:
        for words, env in launches:
            from inherit_mas.tools.mcp import mcp_tools

            tools += servers.enter_context(mcp_tools(words, env=env or None))
        names = [tool.name for tool in tools]
        if unknown := [name for name in read_only if name not in names]:
            raise InputError(f"--mcp-read names {unknown[0]!r}, but --mcp offers {', '.join(names) or 'no tools'}")
        yield [replace(tool, writes=False) if tool.name in read_only else tool for tool in tools]


def _launch(command: str) -> tuple[list[str], dict[str, str]]:
    """The words to run, and the variables that leading NAME=VALUE words set."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"--mcp is not a whole command: {error}") from None
    if redact(command, {}) != command or any(not _VARIABLE.search(secret) for secret in _secrets(words)):
        raise InputError(
            "--mcp seems to hold a secret, which would be stored: name a variable, in single quotes, "
            "as in --mcp 'TOKEN=$TOKEN server'"
        )
    words, env = [_VARIABLE.sub(_value, word) for word in words], {}
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        env[assignment[1]] = assignment[2]
        del words[0]
    if not words:
        raise InputError("--mcp needs a command that starts a server")
    return words, env


def _secrets(words: Sequence[str]) -> Iterator[str]:
    flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("--") and "=" not in flag]
    pairs = [*flags, *(pair for word in words for pair in _NAMED_VALUE.findall(word))]
    yield from (value for name, value in pairs if not without_secrets({name: value}))
    yield from (password for word in words for password in _PASSWORD_IN_ADDRESS.findall(word))


def _value(variable: re.Match[str]) -> str:
    if (name := variable[1] or variable[2]) not in os.environ:
        raise InputError(f"--mcp uses the variable {name}, which is not set")
    return os.environ[name]
