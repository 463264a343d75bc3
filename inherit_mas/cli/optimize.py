"""`optimize`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from inherit_mas import benchmarks
from inherit_mas.cli import flags
from inherit_mas.cli.files import Config
from inherit_mas.cli.options import DEFAULT_STORE, Data, Json, StoreFile, open_store, require_writable, store_flag
from inherit_mas.cli.teams import print_search
from inherit_mas.cli.terminal import complain, print_json, say
from inherit_mas.core.errors import InputError

if TYPE_CHECKING:
    from inherit_mas.app.data_set import DataSet
    from inherit_mas.app.job import Job, Origin
    from inherit_mas.app.search_run import SearchRun
    from inherit_mas.core.settings import Settings
    from inherit_store import Store


@flags.with_settings(use="optimize")
def optimize(
    environment: Annotated[
        str,
        Argument(
            metavar="ENV",
            help=f"Where the rows come from: tasks (your file), {', '.join(benchmarks.NAMES)} or module:name.",
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Where the best team is written.")] = Path("team.json"),
    data: Data = None,
    tasks: flags.Tasks = None,
    limit: flags.Limit = None,
    config: Config = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Find one team that does well on a whole data set, and save it to a file."""
    from inherit_mas.app.job import Origin
    from inherit_mas.app.loader import file_of_ids
    from inherit_mas.app.search_run import SearchRun
    from inherit_mas.core.settings import Settings

    source = flags.take_source(given, data, tasks, environment)
    origin = Origin.here(environment, source, settings := Settings.of(**given))
    require_writable(out, store, by_renaming=True)
    out = out.expanduser().absolute()
    if any(isinstance(p, Path) and p.resolve() == out.resolve() for p in (source.data, settings.val, settings.test)):
        raise InputError(f"{out} holds your rows: give --out another file")
    with _prepared(partial(open_store, store, create=True), origin, settings, tasks, limit) as (opened, job, rows):
        if tasks and (file := file_of_ids(job.environment, tasks)):
            tasks = str(file.absolute())  # so that `resume` works from any folder
        _carry_out(SearchRun(opened, job, rows, out=str(out), tasks=tasks, limit=limit), store, out, json=json)


def resume_search(store: "Store", path: Path, run_id: str, changes: dict[str, Any], *, json: bool) -> None:
    from inherit_mas.app.job import Origin, settings_of_run
    from inherit_mas.app.search_run import SearchRun

    origin, (settings, then) = Origin.of_run(store, run_id), settings_of_run(store, run_id, changes)
    chosen = {name: then[name] for name in ("out", "tasks", "limit")}
    require_writable(out := Path(then["out"]), path, by_renaming=True)
    with _prepared(lambda: nullcontext(store), origin, settings, then["tasks"], then["limit"]) as (_, job, rows):
        job.require_endpoints(run_id, then["endpoints"])
        _carry_out(SearchRun(store, job, rows, run_id, **chosen), path, out, json=json)


@contextmanager
def _prepared(
    opening: "Callable[[], AbstractContextManager[Store]]",
    origin: "Origin",
    settings: "Settings",
    ids: str | None,
    limit: int | None,
) -> "Iterator[tuple[Store, Job, DataSet]]":
    """Read and split the rows of a search, and build its job. The store is opened once the rows have been read.

    A file of validation or test rows is read in the same way as --data.
    """
    import asyncio

    from inherit_mas.app.data_set import prepare
    from inherit_mas.app.loader import chosen_tasks, open_environment

    with origin.opened() as environment, ExitStack() as stack:
        tasks = chosen_tasks(environment, ids, limit)
        val, test = (
            stack.enter_context(open_environment(origin.name, origin.source.model_copy(update={"data": part})))
            if isinstance(part, Path)
            else part
            for part in (settings.val, settings.test)
        )
        store = stack.enter_context(opening())
        yield store, *asyncio.run(prepare(store, environment, tasks, val, test, settings, origin))


def _carry_out(run: "SearchRun", store: Path, out: Path, *, json: bool) -> None:
    from inherit_mas.app.team_file import save_team
    from inherit_mas.cli.progress import follow, print_cost
    from inherit_mas.report.optimization import optimization
    from inherit_store.store import in_memory

    run_id, flag = run.run_id, store_flag(store)

    def report(summary: dict[str, Any]) -> None:
        team = None if run.problem else run.team
        saved = team and save_team(team, out)
        found = optimization(run.store, run_id)
        if json:
            print_json(found | {"out": team and str(out)})
        else:
            print_search(found, detailed=False)
            print_cost(summary)
        if saved:
            (complain if json else say)(saved)
        if saved and not json and not in_memory(run.store):
            say(f"\nNext:\n  inherit-mas show {run_id}{flag}    every team that was tried")
            say(f"  inherit-mas audit {run_id}{flag}   where the tokens went")

    follow(run, report, flag)
