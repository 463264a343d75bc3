"""The user's own tasks, from a file or from `solve`, with tools from a module, documents or MCP servers."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from inherit_mas.app.own_code import find
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.declared import Declared, comma_list, setting
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.function import Function
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool

OWN_CODE = ("tools", "mcp", "authenticate", "metric")
"""The options that name the user's code, which must run in the folder where it was named."""

_rows = partial(setting, section="Your rows")
_own = partial(setting, section="Your brief and tools")


class Options(Declared, frozen=True):
    """The flags of `run tasks` and `solve`."""

    question: str | None = None
    """The argument of `solve`."""
    input: tuple[str, ...] = _rows(
        (),
        "A column that agents are shown, by its name or, without a header, its number.",
        "COLUMN",
        kind=list[str],
        shown="task, question, input, prompt or text",
    )
    answer: str | None = _rows(
        None, "The column of right answers.", "COLUMN", shown="answer, target, label or golden_answers"
    )
    id: str | None = _rows(None, "The column of ids.", "COLUMN", shown="id, else a hash of the input")
    encoding: str | None = _rows(None, "The encoding of the file, such as cp1252.", shown="UTF-8")
    sheet: str | None = _rows(None, "The sheet of a workbook, or the key of a JSON file, that holds the rows.")
    quotes: Literal["double", "single", "none"] | None = _rows(None, "What encloses a cell of CSV or TSV.")
    metric: str | None = _rows(
        None,
        "em, f1, macro_f1, graded (by the judge's model), or your function of an output and its row.",
        "NAME|MODULE:NAME",
        shown="em",
    )
    brief: str | None = _own(None, "What every agent is told about this kind of task.", "TEXT")
    docs: Path | None = _own(None, "Documents to search: PDF, Word, HTML and text files.", "FOLDER")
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
    from inherit_mas.app.tasks.environment import own_tasks
    from inherit_mas.app.tasks.reader import ONLY_TASK, TaskTable, read_tasks
    from inherit_mas.data.columns import ColumnChoice

    options = source.read(Options)
    if options.question:
        table = TaskTable([Task(ONLY_TASK, options.question)])
    elif source.data:
        choice = ColumnChoice(
            options.input, options.answer, options.id, options.encoding, options.sheet, options.quotes
        )
        table = read_tasks(source.data, choice)
    else:
        raise InputError("tasks needs --data FILE: rows in CSV, TSV, JSON, JSON Lines, Excel or Parquet")
    tools = [*_named(options.tools), *served]
    authenticate = find(options.authenticate) if options.authenticate else None
    if authenticate is not None and not callable(authenticate):
        raise InputError(f"{options.authenticate} is not a function of a task that returns True or False")
    metric = find(options.metric) if options.metric else None
    own = {"docs": options.docs, "metric": metric, "brief": options.brief, "authenticate": authenticate}
    return own_tasks(table, tools, name="tasks", **own)


def _named(references: Sequence[str]) -> Iterator[Tool | Function]:
    for found in map(find, references):
        yield from found if isinstance(found, list | tuple) else [found]
