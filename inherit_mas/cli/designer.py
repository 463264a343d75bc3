"""`designer train`."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from inherit_mas.cli import flags
from inherit_mas.cli.help import Sections
from inherit_mas.cli.options import DEFAULT_STORE, Data, Json, StoreFile, open_store, require_writable, store_flag
from inherit_mas.cli.terminal import complain, print_json, print_table, say
from inherit_mas.core.errors import InputError
from inherit_mas.extensions.designer import needing_extra

if TYPE_CHECKING:
    from inherit_mas.extensions.designer.successes import Success

app = Typer(help="Train a small model that writes each task's first workflow.", no_args_is_help=True)


@app.command(cls=Sections)
@flags.with_settings(but=("Related methods", "Evolution", "Optimizing", "meta_model", "shard"))
def train(
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the designer, as safetensors.")],
    environment: Annotated[
        str | None, Argument(metavar="[ENV]", help="Learn from this environment's runs. Default: from all.")
    ] = None,
    collect: Annotated[
        bool, Option("--collect", help="First run large and small teams on ENV's tasks, to learn from.")
    ] = False,
    data: Data = None,
    tasks: flags.Tasks = None,
    limit: flags.Limit = None,
    solved_at: Annotated[
        float,
        Option(
            metavar="SCORE",
            min=0,
            max=100,
            help="A task counts as solved at this score: its metric in percent, or else the judge's.",
        ),
    ] = 90,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Train a designer on the workflows that solved their tasks, for `run --designer`."""
    from inherit_mas.app.job import Job, Origin
    from inherit_mas.app.loader import chosen_tasks
    from inherit_mas.benchmarks.base import Source
    from inherit_mas.cli.progress import carry_out
    from inherit_mas.core.settings import Settings
    from inherit_mas.extensions.designer.successes import FEWEST_SUCCESSES, read_successes

    source = flags.take_source(given, data, tasks)
    out, settings = out.expanduser(), Settings.of(method="collect", **given)
    picks_tasks = collect or source != Source() or tasks is not None or limit
    if picks_tasks and not environment:
        raise InputError("--collect and the flags that choose tasks need an environment, as in: designer train gsm8k")
    if given.keys() - {"seed"} and not collect:
        raise InputError("training calls no model: the model and budget flags go with --collect")
    require_writable(out, store, by_renaming=True)
    if out.exists() and out.suffix.lower() != ".safetensors":  # so that a slip replaces no other file
        raise InputError(f"{out} exists, and only a .safetensors file is replaced: name another")
    with needing_extra():
        from inherit_mas.extensions.designer import file
        from inherit_mas.extensions.designer.training import Training
        from inherit_mas.models.encoder import Encoder

    with ExitStack() as stack:
        scope: dict[str, Any] = {"environment": environment}
        if environment and (picks_tasks or ":" in environment):
            origin = Origin.here(environment, source, settings)
            loaded = stack.enter_context(origin.opened())
            chosen = chosen_tasks(loaded, tasks, limit)
            scope = {"environment": loaded.name, "tasks": chosen, "roles": loaded.roles}
        job = Job.of(loaded, chosen, settings, origin) if collect else None
        opened, encoder = stack.enter_context(open_store(store, create=collect)), Encoder()
        if job:
            have = len(read_successes(opened, solved_at, **scope))
            if (most := job.settings.candidates * len(job.tasks)) + have < FEWEST_SUCCESSES:
                raise InputError(
                    f"training needs {FEWEST_SUCCESSES} successful workflows; these tasks have {have}, and collecting "
                    f"would try at most {most}: choose more tasks"
                )
            with redirect_stdout(sys.stderr):  # the run's summary is progress here, not the result
                carry_out(opened, store, job, json=False)
        successes = read_successes(opened, solved_at, **scope)
    if len(successes) < FEWEST_SUCCESSES:
        where = f" for {'these tasks of ' if picks_tasks else ''}{environment}" if environment else ""
        lower = f", or lower --solved-at from {solved_at:g}" if solved_at else ""
        raise InputError(
            f"training needs {FEWEST_SUCCESSES} successful workflows, and {store} has {len(successes)}{where}: "
            f"get more with `designer train ENV --collect --limit 60`{lower}"
        )

    complain(f"Training on {len(successes):,} workflows")
    training = Training(successes, encoder, settings.seed or 0)
    training.first_stage()
    file.write(training.second_stage(), out)
    summary = _summary(successes, {"dense": training.dense, "lean": training.lean})
    if json:
        return print_json({"path": str(out)} | summary)
    _print_summary(summary)
    say(f"\nWrote {out}. Next, on other tasks than these:")
    name = environment or successes[0].environment
    return say(f"  inherit-mas run {shlex.quote(name)} --designer {shlex.quote(str(out))}{store_flag(store)}")


def _summary(successes: Sequence["Success"], stages: dict[str, list["Success"]]) -> dict[str, Any]:
    return {
        "workflows": len(successes),
        "by_gold": sum(success.by_gold for success in successes),
        "tasks": Counter(environment for environment, _ in sorted({(one.environment, one.task) for one in successes})),
        "stages": {
            name: {
                "workflows": len(stage),
                "mean_nodes": sum(len(success.team.roles) for success in stage) / len(stage),
                "mean_edges": sum(len(success.team.edges) for success in stage) / len(stage),
            }
            for name, stage in stages.items()
        },
    }


def _print_summary(summary: dict[str, Any]) -> None:
    total, by_gold = summary["workflows"], summary["by_gold"]
    tasks = ", ".join(f"{count:,} of {name}" for name, count in summary["tasks"].items())
    say(f"Learned from {total:,} successful workflows: {by_gold:,} by gold answers, {total - by_gold:,} by the judge.")
    say(f"Tasks: {tasks}\n")
    rows = [[name, *(round(figure, 1) for figure in stage.values())] for name, stage in summary["stages"].items()]
    print_table(["stage", "workflows", "mean nodes", "mean edges"], rows)
