"""Finding an environment by name, and choosing among its tasks."""

import importlib
import pkgutil
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel

from inherit_mas import benchmarks
from inherit_mas.app.own_code import blaming, find
from inherit_mas.benchmarks.base import Source, as_benchmark
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Tool
from inherit_mas.data import read_text


def built_in() -> list[str]:
    return sorted(["tasks", *(module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.ispkg)])


@contextmanager
def open_environment(name: str, source: Source) -> Iterator[Environment]:
    """With its MCP servers, if it has any, running until the block ends."""
    if name.lower() != "tasks":
        yield load_environment(name, source)
        return
    from inherit_mas.app.tasks.servers import served_tools

    tasks = _package(name, source)
    with served_tools(source.mcp, source.mcp_read) as served:
        yield tasks.load(source, served)


def load_environment(name: str, source: Source) -> Environment:
    if ":" in name:
        return _own_environment(name, source)
    environment: Environment = _package(name, source).load(source)
    return environment


def _package(name: str, source: Source) -> ModuleType:
    """A built-in environment's package, if it takes the flags that were given. It lists them in `FLAGS`."""
    if name.lower() not in built_in():
        raise InputError(f"there is no environment {name!r}: choose from {', '.join(built_in())}, or give module:name")
    package = importlib.import_module(
        f"{__package__ if name.lower() == 'tasks' else benchmarks.__name__}.{name.lower()}"
    )
    taken = getattr(package, "FLAGS", ())
    for flag, value in vars(source).items():
        if value and flag not in (*taken, "data", "paper", "question"):
            own = ", ".join(f"--{name}" for name in taken) or "none"
            raise InputError(f"{name} takes no --{flag}; its own flags: {own}".replace("_", "-"))
    return package


def _own_environment(reference: str, source: Source) -> Environment:
    """An instance, a class or a factory, tried out so that its mistakes show before any token is spent."""
    if source != Source(paper=source.paper):
        raise InputError(f"{reference} brings its own data and tools: leave out --data, --docs, --tools and the like")
    found = find(reference)
    with blaming(reference):
        environment = found() if callable(found) and not isinstance(found, Environment) else found
        if not isinstance(environment, Environment):
            raise InputError(f"{reference} is not an Environment, a subclass of it or a function that returns one")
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


def wanted_ids(environment: Environment, choice: str) -> Sequence[str]:
    """What `--tasks` names: `paper`, a file of ids, or ids with commas between them."""
    if choice.lower() == "paper":
        return as_benchmark(environment, "--tasks paper").paper_task_ids()
    known = {task.id for task in environment.tasks()}
    is_file = choice not in known and len(choice) < 256 and Path(choice).is_file()
    lines = read_text(Path(choice)).splitlines() if is_file else [choice]
    parts = (part for line in lines for part in ([line] if line in known else re.split("[,;\t]", line)))
    return [task_id for part in parts if (task_id := part.strip().strip('"'))]


def select_tasks(environment: Environment, ids: Sequence[str] | None, limit: int | None = None) -> list[Task]:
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
