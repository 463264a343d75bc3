"""`export`."""

from typing import Annotated

import typer

from inherit_mas.cli.options import DEFAULT_STORE, Out, RunName, StoreFile, open_store, refuse_store_as_out
from inherit_mas.cli.terminal import complain, write_out
from inherit_mas.core.errors import InputError

app = typer.Typer(help="Write out what a store holds.", no_args_is_help=True)


@app.command()
def predictions(run: RunName = None, out: Out = None, store: StoreFile = DEFAULT_STORE) -> None:
    """A run's outputs in the benchmark's own format."""
    from inherit_mas.app.job import Origin
    from inherit_mas.benchmarks.base import as_benchmark
    from inherit_mas.report.lookup import find_run
    from inherit_store.store import EVERY_ROW

    refuse_store_as_out(out, store)
    with open_store(store) as opened:
        run_id = find_run(opened, run)
        origin = Origin.of_run(opened, run_id)
        sql = "SELECT task_id, output FROM results WHERE run_id = ? ORDER BY position"
        outputs = opened.sql(sql, [run_id], max_rows=EVERY_ROW).pairs()
    with origin.opened() as environment:
        text = as_benchmark(environment, "export predictions").format_predictions(outputs)
    write_out(text, out)


@app.command()
def workflow(
    run: RunName = None,
    task: Annotated[
        str | None, typer.Argument(metavar="[TASK]", help="Default: the best by the metric, then by the judge.")
    ] = None,
    format: Annotated[str, typer.Option(metavar="json|mermaid", help="`run --workflow` reads JSON.")] = "json",
    out: Out = None,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """The workflow that won a task."""
    from inherit_mas.core.workflow.graph import Workflow
    from inherit_mas.report.lookup import find_run, find_task
    from inherit_mas.report.mermaid import mermaid

    if format.lower() not in ("json", "mermaid"):
        raise InputError(f"--format is json or mermaid, not {format!r}")
    refuse_store_as_out(out, store)
    # An environment lists its headline metric first.
    sql = """SELECT task_id, workflow, score, json_keys(metrics)[1], (metrics -> '$.*')[1]::DOUBLE AS metric
             FROM candidates WHERE run_id = ? AND selected AND coalesce(task_id = ?, true)
             ORDER BY metric DESC NULLS LAST, valid DESC, score DESC NULLS LAST, task_id LIMIT 2"""
    with open_store(store) as opened:
        run_id = find_run(opened, run)
        rows = opened.sql(sql, [run_id, find_task(opened, run_id, task) if task else None]).rows
    if not rows:
        raise InputError(f"run {run_id} has not finished {f'task {task}' if task else 'any task'}")
    task_id, stored, score, metric, value = rows[0]
    if not task:
        judged = "no score from the judge" if score is None else f"a score of {score:g} from the judge"
        measured = f"the run's best {metric}, {value:.3g}" if metric else "no metric to say whether it is right"
        complain(f"This is the workflow of task {task_id}, whose winner has {judged} and {measured}.")
    winner = Workflow.model_validate(stored)
    write_out(mermaid(winner) if format.lower() == "mermaid" else f"{winner.model_dump_json(indent=2)}\n", out)
