"""The user's own tasks, from a file or from `solve`, with tools from a module, documents or MCP servers."""

from collections.abc import Iterator, Sequence

from inherit_mas.app.own_code import find
from inherit_mas.app.tasks.environment import ONLY_TASK, Tasks, TasksOverDocuments
from inherit_mas.app.tasks.files import read_tasks
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.function import Function
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool
from inherit_mas.search import Corpus, read_paragraphs, search_tool

FLAGS = ("docs", "tools", "mcp", "mcp_read", "authenticate")


def load(source: Source, served: Sequence[Tool] = ()) -> Environment:
    if source.question:
        tasks, answers = [Task(ONLY_TASK, source.question)], dict[str, str]()
    elif source.data:
        tasks, answers = read_tasks(source.data)
    else:
        raise InputError("tasks needs --data FILE: CSV or JSON Lines with id, task and optionally answer")
    tools = [*_named(source.tools), *served]
    authenticate = find(source.authenticate) if source.authenticate else None
    if authenticate is not None and not callable(authenticate):
        raise InputError(f"{source.authenticate} is not a function of a task that returns True or False")
    if not source.docs:
        return Tasks(tasks, tools, answers, authenticate)
    search = search_tool(Corpus.in_memory(read_paragraphs(source.docs)))
    return TasksOverDocuments(tasks, [search, *tools], answers, authenticate)


def _named(references: Sequence[str]) -> Iterator[Tool | Function]:
    for found in map(find, references):
        yield from found if isinstance(found, list | tuple) else [found]
