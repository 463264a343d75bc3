"""Finding an environment by name, and choosing among its tasks."""

import importlib
import pkgutil
import re
from collections.abc import Sequence
from pathlib import Path

from inherit_mas import environments
from inherit_mas.data import read_text
from inherit_mas.environments.base import Environment, Source, Task, as_benchmark
from inherit_mas.errors import InputError


def built_in() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(environments.__path__) if module.ispkg]


def load_environment(name: str, source: Source) -> Environment:
    if name.lower() not in built_in():
        raise InputError(f"there is no environment {name!r}: choose from {', '.join(built_in())}")
    environment: Environment = importlib.import_module(f"{environments.__name__}.{name.lower()}").load(source)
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
        raise InputError(
            f"{environment.name} has no task {missing[0]!r}{more}; its ids look like {example!r}"
        )
    tasks = [by_id[task_id] for task_id in dict.fromkeys(by_id if ids is None else ids)]
    if not tasks:
        raise InputError("there are no tasks to run")
    return tasks[:limit]
