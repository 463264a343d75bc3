"""Finding an environment by name, and choosing among its tasks."""

import importlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel

from inherit_mas import benchmarks
from inherit_mas.app import tasks as own_tasks
from inherit_mas.app.own_code import blaming, find
from inherit_mas.benchmarks.base import Source, as_benchmark
from inherit_mas.core.declared import Declared, Flag
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool
from inherit_mas.data import read_text


def built_in() -> list[str]:
    return sorted(["tasks", *benchmarks.NAMES])


def own_flags(name: str) -> list[Flag]:
    """The flags that a built-in environment declares in its `Options`."""
    return _options(name).flags()


def runs_own_code(name: str, source: Source) -> bool:
    return ":" in name or any(map(_without_named_metric(source)[0].options.get, own_tasks.OWN_CODE))


def _without_named_metric(source: Source) -> tuple[Source, str | None]:
    """Take a metric that is given by name out of the options, since it suits every environment."""
    options = dict(source.options)
    if ":" in (name := str(options.pop("metric", ":"))):
        return source, None
    return Source(source.data, paper=source.paper, **options), name.strip().lower()


def led_by(environment: Environment, metric: str | None) -> Environment:
    """Return the environment with this metric as its main one, if a metric is named."""
    if metric:
        environment = copy(environment)
        environment.headline_metric = metric
    return environment


@contextmanager
def open_environment(name: str, source: Source) -> Iterator[Environment]:
    """Load an environment, and keep its MCP servers running until the block ends."""
    if name.lower() != "tasks":
        yield load_environment(name, source)
        return
    from inherit_mas.app.tasks.servers import served_tools

    source, metric = _without_named_metric(source)
    options = _checked(name, source).read(own_tasks.Options)
    with served_tools(options.mcp, options.mcp_read) as served:
        yield led_by(own_tasks.load(source, served), metric)


def load_environment(name: str, source: Source) -> Environment:
    """Load a built-in environment by its name, or the user's own by `module:name`."""
    source, metric = _without_named_metric(source)
    return led_by(
        _own_environment(name, source) if ":" in name else _package(name).load(_checked(name, source)), metric
    )


def _package(name: str) -> ModuleType:
    if name.lower() not in built_in():
        raise InputError(f"there is no environment {name!r}: choose from {', '.join(built_in())}, or give module:name")
    return own_tasks if name.lower() == "tasks" else importlib.import_module(f"{benchmarks.__name__}.{name.lower()}")


def _options(name: str) -> type[Declared]:
    return getattr(_package(name), "Options", Declared)


def _checked(name: str, source: Source) -> Source:
    """The source, if it holds no option of another environment."""
    if foreign := [option for option in source.options if option not in _options(name).model_fields]:
        own = ", ".join(flag.spelled for flag in own_flags(name)) or "none"
        raise InputError(f"{name} takes no --{foreign[0].replace('_', '-')}; its own flags: {own}")
    return source


def _own_environment(reference: str, source: Source) -> Environment:
    """The user's environment, from an instance, a class or a factory."""
    if source.data or source.options:
        raise InputError(f"{reference} brings its own data and tools: leave out --data, --docs, --tools and the like")
    found = find(reference)
    with blaming(reference):
        environment = found() if callable(found) and not isinstance(found, Environment) else found
        if not isinstance(environment, Environment):
            raise InputError(f"{reference} is not an Environment, a subclass of it or a function that returns one")
    return require_usable(environment, reference)


def require_usable(environment: Environment, reference: str) -> Environment:
    """Check that a user's environment has a usable output, tasks and tools. Errors call it `reference`."""
    with blaming(reference):
        output = getattr(environment, "output", None)
        if not (isinstance(output, type) and issubclass(output, BaseModel)):
            raise InputError(f"{reference} needs `output`, a pydantic model")
        output.model_json_schema()
        tasks = list(environment.tasks())
        if not all(isinstance(t, Task) and isinstance(t.id, str) and isinstance(t.text, str) for t in tasks):
            raise InputError(f"{reference}: tasks() must return Task(id, text), both of them text")
        if tasks and not all(isinstance(tool, Tool) for tool in environment.tools(tasks[0])):
            raise InputError(f"{reference}: tools() must return Tools; Tool.of(function) makes one")
    return environment


def chosen_tasks(environment: Environment, choice: str | None, limit: int | None) -> list[Task]:
    """The tasks that `--tasks` and `--limit` ask for."""
    return select_tasks(environment, None if choice is None else wanted_ids(environment, choice), limit)


def wanted_ids(environment: Environment, choice: str) -> Sequence[str]:
    """Return the ids that `--tasks` names: `paper`, a file of ids or of rows with ids, or a list with commas."""
    if choice.lower() == "paper":
        return as_benchmark(environment, "--tasks paper").paper_task_ids()
    known = {task.id for task in environment.tasks()}
    if not (path := file_of_ids(environment, choice)):
        return _listed_ids([choice], known)
    with suppress(InputError):  # as for a workbook, which is not text
        if known.issuperset(ids := _listed_ids(read_text(path).splitlines(), known)):
            return ids
    return _column_of_ids(path) or _listed_ids(read_text(path).splitlines(), known)


def file_of_ids(environment: Environment, choice: str) -> Path | None:
    """The file that `--tasks` names, unless it names tasks itself."""
    is_own = choice.lower() == "paper" or any(task.id == choice for task in environment.tasks())
    return Path(choice) if not is_own and os.path.isfile(choice) else None  # noqa: PTH113, which raises on a long name


def _column_of_ids(path: Path) -> list[str]:
    """The ids in a file of rows, such as exported predictions."""
    from inherit_mas.app.tasks.rows import by_key, value_text
    from inherit_mas.data.columns import ColumnChoice
    from inherit_mas.data.rows import PLAIN, read_rows

    rows = read_rows(path, ColumnChoice(["task_id"], id="id", spelling=""))
    cells = [by_key(record.fields) for record in rows.records]
    key = PLAIN if rows.is_plain else "task_id" if "task_id" in cells[0] else "id"
    return [task_id for row in cells if (task_id := value_text(row.get(key)))]


def _listed_ids(lines: Sequence[str], known: set[str]) -> list[str]:
    parts = (part for line in lines for part in ([line] if line in known else re.split("[,;\t]", line)))
    return [task_id for part in parts if (task_id := part.strip().strip('"'))]


def select_tasks(environment: Environment, ids: Sequence[str] | None, limit: int | None = None) -> list[Task]:
    """The tasks with these ids, or else all, up to the limit. Raises `InputError` for an unknown id."""
    by_id: dict[str, Task] = {}
    for task in environment.tasks():
        if by_id.setdefault(task.id, task) is not task:
            raise InputError(f"two tasks of {environment.name} have the id {task.id!r}")
    if missing := [task_id for task_id in ids or () if task_id not in by_id]:
        more = f" (nor {len(missing) - 1} more)" if len(missing) > 1 else ""
        example = next(iter(by_id), "")
        raise InputError(f"{environment.name} has no task {missing[0]!r}{more}; its ids look like {example!r}")
    tasks = [by_id[task_id] for task_id in dict.fromkeys(by_id if ids is None else ids)]
    if not tasks:
        raise InputError("there are no tasks to run")
    return tasks[:limit]
