"""`export`."""

import typer

from inherit_mas.cli.options import DEFAULT_STORE, Out, RunName, StoreFile, open_store
from inherit_mas.cli.terminal import write_out

app = typer.Typer(help="Write out what a store holds.", no_args_is_help=True)


@app.command()
def predictions(run: RunName = None, out: Out = None, store: StoreFile = DEFAULT_STORE) -> None:
    """A run's outputs in the benchmark's own format."""
    from inherit_mas.environments.base import as_benchmark
    from inherit_mas.job import Origin
    from inherit_mas.report.lookup import EVERY_ROW, find_run

    with open_store(store) as opened:
        run_id = find_run(opened, run)
        origin = Origin.of_run(opened, run_id)
        sql = "SELECT task_id, output FROM results WHERE run_id = ? ORDER BY position"
        outputs = opened.sql(sql, [run_id], max_rows=EVERY_ROW).pairs()
    write_out(as_benchmark(origin.load(), "export predictions").format_predictions(outputs), out)
