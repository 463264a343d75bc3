"""`score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from inherit_mas import benchmarks
from inherit_mas.cli.options import Data, Json
from inherit_mas.cli.terminal import print_json, print_metrics, say


def score(
    environment: Annotated[str, Argument(metavar="ENV", help=f"One of {', '.join(benchmarks.NAMES)}.")],
    predictions: Annotated[Path, Argument(help="A file in the benchmark's own format.")],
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
