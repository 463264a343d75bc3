"""`run` and `resume`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from inherit_mas.cli import flags
from inherit_mas.cli.options import DEFAULT_STORE, Data, Json, RunName, StoreFile, open_store


@flags.with_settings()
def run(
    environment: Annotated[str, Argument(metavar="ENV", help="example, hotpotqa or workbench.")],
    data: Data = None,
    corpus: flags.Corpus = None,
    domains: flags.Domains = None,
    tasks: flags.Tasks = None,
    limit: flags.Limit = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Evolve a workflow for each task of an environment."""
    from inherit_mas.cli.progress import carry_out
    from inherit_mas.environments.base import Source
    from inherit_mas.environments.loader import select_tasks, wanted_ids
    from inherit_mas.job import Job, Origin
    from inherit_mas.settings import Settings

    settings = Settings.of(**given)
    # Paths are stored whole, so that `resume` works from any folder.
    source = Source(
        data=data and data.expanduser().absolute(),
        corpus=str(Path(corpus).absolute())
        if corpus and corpus.lower() not in ("context", "pooled")
        else corpus,
        domains=tuple(flags.split(domains)),
        paper=(tasks or "").lower() == "paper",
    )
    origin = Origin(environment, source)
    loaded = origin.load()
    chosen = select_tasks(loaded, None if tasks is None else wanted_ids(loaded, tasks), limit)
    job = Job.of(loaded, chosen, settings, origin)
    with open_store(store, create=True) as opened:
        carry_out(opened, store, job, json=json)


@flags.with_settings(
    "concurrency", "budget_tokens", "budget_usd", "price", "timeout", "retries", "workers", "scheduler"
)
def resume(run: RunName = None, store: StoreFile = DEFAULT_STORE, json: Json = False, **given: Any) -> None:
    """Go on with a run that stopped or was killed. Its budgets count what it has spent already."""
    from inherit_mas.cli.progress import carry_out
    from inherit_mas.job import Job
    from inherit_mas.report.lookup import find_run

    with open_store(store) as opened:
        run_id = find_run(opened, run)
        carry_out(opened, store, Job.of_run(opened, run_id, **given), run_id, json=json)
