"""`--mcp COMMAND`. The command is stored with the run, so a secret in it must be a $VARIABLE."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise, takewhile

from inherit_mas.core.errors import InputError
from inherit_mas.core.tool import Tool
from inherit_mas.models.endpoints import redact, without_secrets
from inherit_mas.tools.mcp import command_words, server_tools

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_NAMED_VALUE = re.compile(r"""(?<![\w.-])(?=([\w.-]+)["']?\s*[=:]\s*["']?([^&;"']+))""")
_INNER_ASSIGNMENT = re.compile(r"(?:^|[\s=])([A-Z][A-Z\d_]+)=(\S*)")
_LOGIN = re.compile(r"://(?:[^/@\s:]*:([^/\s]+)|([^/@\s:]{16,}))@")
_SECRET_NAME = re.compile(
    r"(pass(wd|phrase|code)?|pwd|token|key|auth(orization)?|cred(ential)?s?|cookie|signature|jwt|bearer)[-_]?\d*$"
    r"|(password|secret)(?!.*(file|path|dir)$)|(^|[-_.])(pw|pat|pin|sig|otp|salt|session(_?id)?)$",
    re.IGNORECASE,
)
_HARMLESS = re.compile(r"[.~]*/[\w./ -]*|(?:(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,8}|\d{1,5})?(?:[-_.,:/ ]|$))*+")
"""A path, or short words and small numbers, as in `eu-west-1` or `http://localhost:8080`."""
_RANDOM = re.compile(r"(?<![A-Za-z\d@])(?<!sha256:)(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20,}")
_SCHEME = re.compile(r"^\s*(bearer|basic|token)\s", re.IGNORECASE)


@contextmanager
def served_tools(commands: Sequence[str], read_only: Sequence[str]) -> Iterator[list[Tool]]:
    """Start the MCP servers, and give their tools until the block ends."""
    launches = list(map(_launch, commands))
    tools: list[Tool] = []
    with ExitStack() as servers:
        for words, env in launches:
            tools += servers.enter_context(server_tools(words, read_only, env))
        names = [tool.name for tool in tools]
        if unknown := [name for name in read_only if name not in names]:
            raise InputError(f"--mcp-read names {unknown[0]!r}, but --mcp offers {', '.join(names) or 'no tools'}")
        yield tools


def refuse_secrets(commands: Sequence[str]) -> None:
    """Raise InputError if a command seems to hold a secret.

    Only a new run is checked, because a stored one must always be able to resume and apply.
    """
    for command in commands:
        if any(_secrets(command_words(command))) or redact(command, {}) != command:
            raise InputError(
                "--mcp seems to hold a secret, which would be stored: name a variable, in single quotes, "
                "as in --mcp 'TOKEN=$TOKEN server'"
            )


def _launch(command: str) -> tuple[list[str], dict[str, str]]:
    """The words to run, and the variables that leading NAME=VALUE words set."""
    words, env = [_VARIABLE.sub(_value, word) for word in command_words(command)], {}
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        env[assignment[1]] = assignment[2]
        del words[0]
    if not words:
        raise InputError("--mcp needs a command that starts a server")
    return words, env


def _secrets(words: Sequence[str]) -> Iterator[str]:
    """What is written out where a secret could be. A variable's value could be one, unless it is plainly harmless."""
    words = [_VARIABLE.sub("", word) for word in words]
    leading = takewhile(bool, map(_ASSIGNMENT.fullmatch, words))
    settings = [found.groups() for found in leading if found]
    settings += [pair for word in words for pair in _INNER_ASSIGNMENT.findall(word)]
    yield from (value for _, value in settings if not _HARMLESS.fullmatch(re.sub(r"://[a-z]*:?@", "://", value)))

    flags = [(flag, value) for flag, value in pairwise(words) if re.fullmatch(r"-[\w.-]+", flag) and value[:2] != "--"]
    for name, value in [*settings, *flags, *(pair for word in words for pair in _NAMED_VALUE.findall(word))]:
        if _SECRET_NAME.search(name) or not without_secrets({name: value}):
            yield _SCHEME.sub("", value).strip()
        elif name in ("-u", "--user") and not value.replace(":", "").isdigit():  # Docker's takes uid:gid
            yield value.partition(":")[2]
    for word in words:
        yield from ("".join(login) for login in _LOGIN.findall(word))
        if not word.startswith(("/", ".", "~")):
            yield from _RANDOM.findall(word)


def _value(variable: re.Match[str]) -> str:
    if (name := variable[1] or variable[2]) not in os.environ:
        raise InputError(f"--mcp uses the variable {name}, which is not set")
    return os.environ[name]
