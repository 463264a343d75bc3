"""`index`, `data get` and `score`: the commands that work on data and need no store."""

import shlex
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inherit_mas import benchmarks
from inherit_mas.cli.options import Data, Json
from inherit_mas.cli.terminal import console, print_json, print_metrics, say
from inherit_mas.core.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

    from inherit_mas.data import Download


def index(
    path: Annotated[
        Path,
        typer.Argument(help="The Wikipedia archive, a BEIR corpus, or PDF, Word, HTML and text files in a folder."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to build it.", show_default="NAME.index")
    ] = None,
    json: Json = False,
) -> None:
    """Build a search index of some documents, which a run can then use as its --corpus."""
    from rich.progress import SpinnerColumn, TimeElapsedColumn

    from inherit_mas.retrieval import build_index
    from inherit_mas.retrieval.sources import Skipped, warn

    skipped: list[Skipped] = []
    out = out or Path(f"{path.resolve().name.lstrip('.').partition('.')[0]}.index")
    with _progress(SpinnerColumn(), "{task.completed:,.0f} paragraphs", TimeElapsedColumn()) as progress:
        row = progress.add_task("", total=None)
        summary = build_index(path, out, lambda count: progress.update(row, completed=count), skipped.extend)
    warn(skipped)
    if json:
        print_json({"path": str(out), **summary.model_dump(), "skipped": [each._asdict() for each in skipped]})
    else:
        say(f"Paragraphs indexed in {out}: {summary.paragraphs:,}")
        say(f"Next: inherit-mas run hotpotqa --limit 5 --corpus {shlex.quote(str(out))}")


def get(
    name: Annotated[
        str, typer.Argument(help=f"One of {', '.join(n for n in benchmarks.NAMES if n != 'example')} or wikipedia.")
    ],
    to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder to download to.", show_default="INHERIT_MAS_DATA, or your own"),
    ] = None,
    json: Json = False,
) -> None:
    """Download a benchmark's data."""
    from rich.progress import BarColumn, DownloadColumn, TimeRemainingColumn

    from inherit_mas.data import data_folder
    from inherit_mas.data.download import fetch

    choices = _offered()
    if name not in choices:
        raise InputError(f"there is no data named {name!r}; choose from {', '.join(sorted(choices))}")
    downloads, folder = choices[name], to or data_folder()
    with _progress("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn()) as progress:
        row = progress.add_task("Checking", total=None)
        fetched = fetch(
            downloads,
            folder,
            lambda file, done, total: progress.update(
                row, description=Path(file.path).name, completed=done, total=total
            ),
        )
    files = [str(folder / download.path) for download in downloads]
    if json:
        print_json({"folder": str(folder), "files": files, "fetched": list(map(str, fetched))})
        return
    say(f"{name} is in {folder}: {len(fetched)} fetched, {len(files) - len(fetched)} already there.")
    if name == "wikipedia":
        say(f"Next: inherit-mas index {shlex.quote(files[0])} --out wikipedia.index")
    else:
        data = f" --data {shlex.quote(str(to / name))}" if to else ""
        say(f"Next: inherit-mas run {name} --limit 5{data}")


def _offered() -> "dict[str, Sequence[Download]]":
    """The downloads by name, from each benchmark's `DOWNLOADS`."""
    modules = (import_module(f"{benchmarks.__name__}.{folder}") for folder in benchmarks.NAMES)
    return {name: files for module in modules for name, files in getattr(module, "DOWNLOADS", {}).items()}


def _progress(*columns: "str | ProgressColumn") -> "Progress":
    from rich.progress import Progress

    stderr = console(stderr=True)
    return Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal)


def score(
    environment: Annotated[str, typer.Argument(metavar="ENV", help=f"One of {', '.join(benchmarks.NAMES)}.")],
    predictions: Annotated[Path, typer.Argument(help="A file in the benchmark's own format.")],
    data: Data = None,
    json: Json = False,
) -> None:
    """Score a prediction file by the benchmark's official rules."""
    from inherit_mas.app.loader import load_environment
    from inherit_mas.benchmarks.base import Source, as_benchmark
    from inherit_mas.core.metrics import mean_metrics

    benchmark = as_benchmark(load_environment(environment, Source(data)), "score")
    by_task = benchmark.score_file(predictions)
    metrics = mean_metrics(list(by_task.values()))
    if json:
        return print_json(metrics)
    say(f"{len(by_task):,} tasks")
    return print_metrics(metrics, benchmark.breakdown(by_task))
