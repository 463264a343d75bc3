"""The user's own tasks, from a file or from `solve`, with tools from a module, documents or MCP servers."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from inherit_mas.app.own_code import find
from inherit_mas.app.tasks.files import read_tasks
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.declared import Declared, comma_list, setting
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.function import Function
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool

OWN_CODE = ("tools", "mcp", "authenticate")
"""The options that name the user's code, which must run in the folder where it was named."""

_own = partial(setting, section="Your tools")


class Options(Declared, frozen=True):
    """The flags of `run tasks` and `solve`."""

    question: str | None = None
    """The argument of `solve`."""
    docs: Path | None = _own(None, "Documents to search: .txt, .md and .rst files.", "FOLDER")
    tools: tuple[str, ...] = _own((), "A typed function, or a list of them.", "MODULE:NAME", kind=list[str])
    mcp: tuple[str, ...] = _own((), "Use an MCP server's tools.", "COMMAND", kind=list[str])
    mcp_read: tuple[str, ...] = _own(
        (), "An MCP tool that only reads, though not marked so.", kind=list[str], read=lambda n: comma_list(",".join(n))
    )
    authenticate: str | None = _own(
        None, "A function of a task. No agent starts unless it returns True.", "MODULE:NAME"
    )


def load(source: Source, served: Sequence[Tool] = ()) -> Environment:
    """The environment, with the tools that its MCP servers have `served`."""
    # Late, because `--help` reads this file for its flags.
    from inherit_mas.app.tasks.environment import ONLY_TASK, Tasks, TasksOverDocuments
    from inherit_mas.search import Corpus, read_paragraphs, search_tool

    options = source.read(Options)
    if options.question:
        tasks, answers = [Task(ONLY_TASK, options.question)], dict[str, str]()
    elif source.data:
        tasks, answers = read_tasks(source.data)
    else:
        raise InputError("tasks needs --data FILE: CSV or JSON Lines with id, task and optionally answer")
    tools = [*_named(options.tools), *served]
    authenticate = find(options.authenticate) if options.authenticate else None
    if authenticate is not None and not callable(authenticate):
        raise InputError(f"{options.authenticate} is not a function of a task that returns True or False")
    if not options.docs:
        return Tasks(tasks, tools, answers, authenticate)
    search = search_tool(Corpus.in_memory(read_paragraphs(options.docs)))
    return TasksOverDocuments(tasks, [search, *tools], answers, authenticate)


def _named(references: Sequence[str]) -> Iterator[Tool | Function]:
    for found in map(find, references):
        yield from found if isinstance(found, list | tuple) else [found]
