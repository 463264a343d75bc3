"""Turns the arguments that the API's functions share into settings, an environment and a store."""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from inherit_mas.app.loader import led_by, require_usable
from inherit_mas.app.tasks.environment import Tasks, Verdict, own_tasks
from inherit_mas.app.tasks.metric import MetricFunction
from inherit_mas.app.tasks.reader import read_tasks
from inherit_mas.app.team_file import read_team_or_workflow
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import Rating
from inherit_mas.core.settings import Settings
from inherit_mas.core.team import TeamSpec
from inherit_mas.data.columns import ColumnChoice
from inherit_store import Store
from inherit_store.store import in_memory

T = TypeVar("T")
Check = Callable[[T], Verdict | Awaitable[Verdict]] | None
Judge = Callable[[T], Rating | Awaitable[Rating]] | None
Authenticate = Callable[[], bool | Awaitable[bool]] | None
Metric = MetricFunction | str | None
Column = str | int | None
Where = str | os.PathLike[str] | Store | None


def settings_with(judge: object, settings: dict[str, Any]) -> Settings:
    """Build and check the settings. A function is stored by its name, and `workflow` may be a `Team` or a path."""
    if callable(method := settings.get("method")):
        settings = settings | {"method": f"{method.__module__}:{getattr(method, '__name__', 'a function')}"}
    if isinstance(start := settings.get("workflow"), str | os.PathLike):
        settings = settings | {"workflow": read_team_or_workflow(Path(start).expanduser())}
    elif team := getattr(start, "_spec", None):
        settings = settings | {"workflow": team}
    return Settings.of(**settings, judge=None if judge is None else getattr(judge, "__name__", "a function"))


def environment_of(
    rows: Any,
    team: TeamSpec | None = None,
    *,
    input: Column | Sequence[Column] = None,
    answer: Column = None,
    id: Column = None,
    encoding: str | None = None,
    sheet: str | None = None,
    quotes: str | None = None,
    like: Environment | None = None,
    **own: Any,
) -> Environment:
    """Build the environment for some rows. If `rows` is an environment already, check it and return it.

    `own` holds the keywords of `own_tasks`. With `like`, the rows take the tools and the output type of that
    environment instead.
    """
    file = {"encoding": encoding, "sheet": sheet, "quotes": quotes}
    if isinstance(rows, Environment):
        metric = own.pop("metric").strip().lower() if isinstance(own.get("metric"), str) else None
        given = own | file | {"input": input, "answer": answer, "id": id, "tools": own.get("tools") or None}
        if extra := [name for name, value in given.items() if value is not None]:
            raise InputError(f"an Environment brings its own tasks, tools and scores: leave out {extra[0]}=")
        return led_by(require_usable(rows, type(rows).__name__), metric)
    if input is None:
        input = team.input_columns if team else ()
    inputs: list[Any] = list(input) if isinstance(input, list | tuple) else [input]
    if not all(isinstance(name, str | int) for name in [*inputs, answer or "", id or ""]):
        raise InputError('input, answer and id are names of columns, as in input=["subject", "body"], answer="label"')
    answer, id = (None if name is None else str(name) for name in (answer, id))
    if like and not isinstance(like, Tasks):
        raise InputError(f"the team runs in {like.name}, so its rows must be given as such an Environment")
    table = read_tasks(rows, ColumnChoice([*map(str, inputs)], answer, id, **file, spelling="{}="))
    return like.with_rows(table, own.get("metric")) if isinstance(like, Tasks) else own_tasks(table, **own)


@contextmanager
def opened(store: Where) -> Iterator[Store]:
    """Open the store that a `store=` argument names. A file that was opened here is closed when the block ends."""
    if isinstance(store, Store):
        yield store
    elif in_memory(made := Store(store or os.environ.get("INHERIT_MAS_STORE") or "inherit.duckdb", create=True)):
        yield made  # it lasts as long as a result with a plan to apply holds it
    else:
        with made:
            yield made
