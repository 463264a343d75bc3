"""`run` and `resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from inherit_mas.cli import flags
from inherit_mas.cli.files import Config, WorkflowFile, read_workflow
from inherit_mas.cli.options import BENCHMARKS, DEFAULT_STORE, Data, Json, RunName, StoreFile, open_store

if TYPE_CHECKING:
    from inherit_mas.environments.base import Source

Docs = Annotated[Path | None, Option(metavar="FOLDER", help="Documents to search: .txt, .md and .rst files.")]
Tools = Annotated[
    list[str] | None, Option(metavar="MODULE:NAME", help="A typed function, or a list of them. Repeatable.")
]
Mcp = Annotated[list[str] | None, Option(metavar="COMMAND", help="Use an MCP server's tools. Repeatable.")]
McpRead = Annotated[
    list[str] | None, Option(metavar="NAME", help="An MCP tool that only reads, though not marked so. Repeatable.")
]


@flags.with_settings()
def run(
    environment: Annotated[
        str, Argument(metavar="ENV", help=f"example, {BENCHMARKS}, tasks (your file) or module:name.")
    ],
    data: Data = None,
    corpus: flags.Corpus = None,
    domains: flags.Domains = None,
    split: flags.Split = None,
    catalogue: flags.Catalogue = None,
    arm: flags.Arm = None,
    tasks: flags.Tasks = None,
    limit: flags.Limit = None,
    docs: Docs = None,
    tools: Tools = None,
    mcp: Mcp = None,
    mcp_read: McpRead = None,
    authenticate: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="A function of a task. No agent starts unless it returns True.")
    ] = None,
    workflow: WorkflowFile = None,
    config: Config = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Evolve a workflow for each task of an environment."""
    from inherit_mas.environments.base import Source

    is_path = corpus and corpus.lower() not in ("context", "pooled")
    source = Source(
        data=whole(data),
        corpus=str(whole(Path(corpus))) if corpus and is_path else corpus,
        domains=tuple(flags.split(domains)),
        split=tuple(flags.split(split)),
        catalogue=catalogue,
        arm=arm,
        authenticate=authenticate,
        paper=(tasks or "").lower() == "paper",
        **own_tools(docs, tools, mcp, mcp_read),
    )
    start(environment, source, given | {"workflow": read_workflow(workflow)}, store, json, tasks, limit)


@flags.with_settings(
    "concurrency", "budget_tokens", "budget_usd", "price", "option", "timeout", "retries", "workers", "scheduler"
)
def resume(run: RunName = None, store: StoreFile = DEFAULT_STORE, json: Json = False, **given: Any) -> None:
    """Go on with a run that stopped or was killed. Its budgets count what it has spent already."""
    from inherit_mas.cli.progress import carry_out
    from inherit_mas.job import Job
    from inherit_mas.report.lookup import find_run

    with open_store(store) as opened:
        run_id = find_run(opened, run)
        with Job.of_run(opened, run_id, **given) as job:
            carry_out(opened, store, job, run_id, json=json)


def start(
    name: str,
    source: "Source",
    given: dict[str, Any],
    store: Path,
    json: bool,
    tasks: str | None = None,
    limit: int | None = None,
) -> None:
    from inherit_mas.cli.progress import carry_out
    from inherit_mas.environments.loader import select_tasks, wanted_ids
    from inherit_mas.job import Job, Origin
    from inherit_mas.settings import Settings

    settings, origin = Settings.of(**given), Origin.here(name, source)
    with origin.opened() as environment:
        chosen = select_tasks(environment, None if tasks is None else wanted_ids(environment, tasks), limit)
        job = Job.of(environment, chosen, settings, origin)
        with open_store(store, create=True) as opened:
            carry_out(opened, store, job, json=json)


def own_tools(
    docs: Path | None, tools: list[str] | None, mcp: list[str] | None, mcp_read: list[str] | None
) -> dict[str, Any]:
    """As fields of `Source`."""
    return {
        "docs": whole(docs),
        "tools": tuple(tools or ()),
        "mcp": tuple(mcp or ()),
        "mcp_read": tuple(name for names in mcp_read or () for name in flags.split(names)),
    }


def whole(path: Path | None) -> Path | None:
    """Paths are stored whole, so that `resume` works from any folder."""
    return path and path.expanduser().absolute()
