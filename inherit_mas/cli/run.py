"""`run`, `solve` and `resume`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from inherit_mas import benchmarks
from inherit_mas.cli import flags
from inherit_mas.cli.files import Config
from inherit_mas.cli.optimize import resume_search
from inherit_mas.cli.options import DEFAULT_STORE, Data, Json, RunName, StoreFile, open_store
from inherit_mas.core.errors import InputError


@flags.with_settings()
def run(
    environment: Annotated[
        str,
        Argument(
            metavar="ENV", help=f"What to solve: {', '.join(benchmarks.NAMES)}, tasks (your file) or module:name."
        ),
    ],
    data: Data = None,
    tasks: flags.Tasks = None,
    limit: flags.Limit = None,
    config: Config = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Evolve a team of agents for each task of a benchmark, a file or your own environment."""
    _start(environment, given, store, json, data, tasks, limit)


@flags.with_settings(but=("Benchmarks", "Your rows", "shard"))
def solve(
    question: Annotated[str, Argument(metavar="QUESTION", help="A question or a task, in quotes.")],
    config: Config = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Evolve a team of agents for one question, with your documents and tools."""
    from inherit_mas.core.text import well_formed

    if not question.strip():
        raise InputError("the question is empty")
    _start("tasks", given | {"question": well_formed(question.strip())}, store, json)


@flags.with_settings(
    "budget_tokens",
    "budget_usd",
    "price",
    "option",
    "concurrency",
    "timeout",
    "retries",
    "workers",
    "scheduler",
    "rounds",
)
def resume(run: RunName = None, store: StoreFile = DEFAULT_STORE, json: Json = False, **given: Any) -> None:
    """Continue a run that stopped or was killed. What it has spent already counts towards its budgets."""
    from inherit_mas.app.job import Job
    from inherit_mas.cli.progress import carry_out
    from inherit_mas.report.lookup import find_run
    from inherit_mas.report.optimization import is_optimization

    with open_store(store) as opened:
        run_id = find_run(opened, run)
        if is_optimization(opened, run_id):
            return resume_search(opened, store, run_id, given, json=json)
        with Job.of_run(opened, run_id, **given) as job:
            return carry_out(opened, store, job, run_id, json=json)


def _start(
    name: str,
    given: dict[str, Any],
    store: Path,
    json: bool,
    data: Path | None = None,
    tasks: str | None = None,
    limit: int | None = None,
) -> None:
    from inherit_mas.app.job import Job, Origin
    from inherit_mas.app.loader import chosen_tasks
    from inherit_mas.cli.progress import carry_out
    from inherit_mas.core.settings import Settings

    source = flags.take_source(given, data, tasks, name)
    origin = Origin.here(name, source, settings := Settings.of(**given))
    with origin.opened() as environment:
        chosen = chosen_tasks(environment, tasks, limit)
        job = Job.of(environment, chosen, settings, origin)
        with open_store(store, create=True) as opened:
            carry_out(opened, store, job, json=json)
