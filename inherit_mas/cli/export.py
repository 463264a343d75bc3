"""`export`."""

from typing import TYPE_CHECKING, Annotated

import typer

from inherit_mas.cli.options import DEFAULT_STORE, Out, RunName, StoreFile, open_store, require_writable
from inherit_mas.cli.terminal import complain, write_out
from inherit_mas.core.errors import InputError

if TYPE_CHECKING:
    from inherit_store import Store

app = typer.Typer(
    help="Write a run's predictions, a workflow, the prompts or a copy of the store.", no_args_is_help=True
)


@app.command()
def predictions(
    run: RunName = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="jsonl|csv",
            help="The file format. Default: a benchmark's own format, else csv if FILE ends in .csv, else jsonl.",
        ),
    ] = None,
    out: Out = None,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Write a run's outputs, with their gold answers and metrics or in the benchmark's own format."""
    from inherit_mas.core.text import as_text
    from inherit_mas.report.export import as_csv, prediction_table
    from inherit_mas.report.lookup import find_run

    if format and format.lower() not in ("jsonl", "csv"):
        raise InputError(f"--format is jsonl or csv, not {format!r}")
    require_writable(out, store)
    with open_store(store) as opened:
        run_id = find_run(opened, run)
        if format or (text := _in_benchmarks_format(opened, run_id)) is None:
            table = prediction_table(opened, run_id)
            is_csv = (format or (out.suffix[1:] if out else "")).lower() == "csv"
            text = as_csv(table) if is_csv else "".join(f"{as_text(row)}\n" for row in table)
    write_out(text, out)


def _in_benchmarks_format(store: "Store", run_id: str) -> str | None:
    """None if the run was not of a built-in benchmark."""
    from inherit_mas import benchmarks
    from inherit_mas.app.job import Origin
    from inherit_mas.benchmarks.base import as_benchmark
    from inherit_store.store import EVERY_ROW

    [(name,)] = store.sql("SELECT settings ->> '$.origin.name' FROM runs WHERE run_id = ?", [run_id]).rows
    if str(name).lower() not in benchmarks.NAMES:
        return None
    sql = "SELECT task_id, output FROM results WHERE run_id = ? ORDER BY position"
    outputs = store.sql(sql, [run_id], max_rows=EVERY_ROW).pairs()
    return as_benchmark(Origin.of_run(store, run_id).load(), "export predictions").format_predictions(outputs)


@app.command()
def workflow(
    run: RunName = None,
    task: Annotated[
        str | None,
        typer.Argument(metavar="[TASK]", help="A task id. Default: the best task by the metric, then by the judge."),
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="json|mermaid", help="JSON for `run --workflow`, or a Mermaid diagram.")
    ] = "json",
    out: Out = None,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Write the best workflow that a run found for a task."""
    from inherit_mas.core.workflow.graph import Workflow
    from inherit_mas.report.export import mermaid
    from inherit_mas.report.lookup import find_run, find_task

    if format.lower() not in ("json", "mermaid"):
        raise InputError(f"--format is json or mermaid, not {format!r}")
    require_writable(out, store)
    # An environment lists its headline metric first. The union is for a read-only store without `confidence`.
    sql = """SELECT task_id, workflow, score, confidence, json_keys(metrics)[1], (metrics -> '$.*')[1]::DOUBLE AS metric
             FROM (FROM candidates UNION ALL BY NAME SELECT NULL::DOUBLE AS confidence)
             WHERE run_id = ? AND selected AND coalesce(task_id = ?, true)
             ORDER BY metric DESC NULLS LAST, valid DESC, coalesce(score, 100 * confidence) DESC NULLS LAST, task_id
             LIMIT 1"""
    with open_store(store) as opened:
        run_id = find_run(opened, run)
        rows = opened.sql(sql, [run_id, find_task(opened, run_id, task) if task else None]).rows
    if not rows:
        raise InputError(f"run {run_id} has not finished {f'task {task}' if task else 'any task'}")
    task_id, stored, score, confidence, metric, value = rows[0]
    if not task:
        judged = "no score from the judge" if score is None else f"a score of {score:g} from the judge"
        if score is None and confidence is not None:
            judged = f"a confidence of {confidence:.2f}"
        measured = f"the run's best {metric}, {value:.3g}" if metric else "no metric to say whether it is right"
        complain(f"This is the workflow of task {task_id}, whose winner has {judged} and {measured}.")
    winner = Workflow.model_validate(stored)
    write_out(mermaid(winner) if format.lower() == "mermaid" else f"{winner.model_dump_json(indent=2)}\n", out)


@app.command()
def prompts(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Write the prompts as this run had them.")] = None,
    method: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Also write the prompts of this method of your own.")
    ] = None,
    out: Out = None,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Write every prompt to a file that you can change and give to --prompts."""
    from inherit_mas.app.methods import find_method
    from inherit_mas.app.prompts import prompts_file
    from inherit_mas.report.lookup import find_run

    require_writable(out, store)
    if method:
        find_method(method)
    changed = None
    if run:
        with open_store(store) as opened:
            sql = "SELECT settings -> 'prompts' FROM runs WHERE run_id = ?"
            [(changed,)] = opened.sql(sql, [find_run(opened, run)]).rows
    write_out(prompts_file(changed or {}), out)
