"""Run a study: arms x environments x seeds, under one cost ceiling. docs/experiments.md describes the file.

python -m experiments.study experiments/studies/paper-workbench.toml
"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from experiments.study_plan import Cell, Study, plan, read_study
from inherit_mas.cli import flags
from inherit_mas.cli.compare import Format, FormatFlag, Metric, as_markdown, escaped, grids, print_grids
from inherit_mas.cli.help import Sections
from inherit_mas.cli.options import DEFAULT_STORE, Data, StoreFile
from inherit_mas.cli.progress import carry_out
from inherit_mas.cli.terminal import complain, console, dollars, print_json, say, table, write_out
from inherit_mas.core.errors import InheritError, InputError, Stopped
from inherit_mas.core.hashing import digest
from inherit_mas.report.compare import compare_arms
from inherit_mas.runtime.ledger import Ledger
from inherit_store import Store, StoreError
from inherit_store.journal import Journal
from inherit_store.records import Records


def spent(store: Store, cells: list[Cell], but: str | None = None) -> tuple[int, float]:
    """The tokens and dollars that the study's runs have paid, reckoned as their budgets reckon."""
    ledgers = []
    for run_id, cell in {cell.run_id(store): cell for cell in cells}.items():
        if run_id and run_id != but:
            ledgers.append(ledger := Ledger(Journal(store), run_id))
            ledger.carry_forward(store, cell.job.settings.prices)
    return sum(ledger.spent_tokens for ledger in ledgers), sum(ledger.spent_usd for ledger in ledgers)


def confirm(store: Store, cells: list[Cell], yes: bool) -> None:
    states = [cell.progress(store) for cell in cells]
    if all(state["status"] == "completed" for state in states):
        return
    rows = []
    for cell, state in zip(cells, states, strict=True):
        job = cell.job
        models = ", ".join(dict.fromkeys(model.name for model in job.models.values()))
        done = f"{state['completed']} of {len(job.tasks)}"
        rows.append([cell.bench.name, cell.label, job.settings.seed, models, done, state["status"]])
    console(stderr=True).print(table(["environment", "arm", "seed", "models", "tasks done", "status"], rows))
    ceiling, (tokens, usd) = cells[0].job.settings, spent(store, cells)
    if ceiling.budget_usd is not None:
        complain(f"Ceiling: {dollars(ceiling.budget_usd)} for the whole study, of which {dollars(usd)} is spent.")
    if ceiling.budget_tokens is not None:
        complain(f"Ceiling: {ceiling.budget_tokens:,} tokens for the whole study, of which {tokens:,} are spent.")
    if not yes and not sys.stdin.isatty():
        raise InputError("nothing was spent: add --yes to accept the ceiling")
    if not yes:
        typer.confirm("Go on?", abort=True, err=True)


def carry_out_cell(store: Store, path: Path, cell: Cell, cells: list[Cell]) -> None:
    """Runs go one at a time, and the budget of each is what the others have left of the ceiling."""
    state, settings = cell.progress(store), cell.job.settings
    if state["status"] == "completed":
        return
    paid = dict(zip(("budget_tokens", "budget_usd"), spent(store, cells, but=state["run_id"]), strict=True))
    left = {name: max(0, most - paid[name]) for name in paid if (most := getattr(settings, name)) is not None}
    complain(f"\n{cell.bench.name}, {cell.label}")
    try:
        with redirect_stdout(sys.stderr):
            job = replace(cell.job, settings=settings.model_copy(update=left))
            carry_out(store, path, job, state["run_id"], json=False)
    except typer.Exit as stop:
        state = cell.progress(store)
        if state["completed"] + state["failed"] < len(cell.job.tasks):
            problem = Stopped if stop.exit_code == Stopped.exit_status else InheritError
            raise problem("the study is unfinished: run it again to go on") from None


def report(store: Store, study: Study, cells: list[Cell], form: Format, out: Path | None) -> None:
    comparisons, pages = [], [f"## {escaped(study.title)}"]
    for bench in study.environments:
        own = [cell for cell in cells if cell.bench is bench]
        arms = [(label, [str(c.run_id(store)) for c in own if c.label == label]) for label in study.arms]
        comparison = compare_arms(store, arms, metric=bench.metric)
        comparisons.append(comparison | {"paper": bench.paper})
        tables = grids(comparison)
        for name in bench.paper.keys() & tables.keys():
            for column, figures in bench.paper[name].items():
                tables[name].columns.append(f"the paper's {column}")
                for row in tables[name].rows:
                    row.append(figures.get(row[0], "-"))
        pages.append(as_markdown(comparison, tables))
        if form is Format.TABLE:
            say(f"\n{study.title}")
            print_grids(comparison, tables)
    page = "\n\n".join(pages)
    if form is Format.JSON:
        print_json({"title": study.title, "comparisons": comparisons})
    elif form is Format.MARKDOWN:
        say(page)
    if out:
        write_out(f"{page}\n", out)


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command(cls=Sections)
@flags.with_settings(
    *("model", "meta_model", "judge_model", "api_base", "temperature", "option", "task_budget_tokens"),
    *("budget_tokens", "budget_usd", "price", "concurrency", "timeout", "retries", "workers", "scheduler"),
    "corpus",
)
def run_study(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml")],
    data: Data = None,
    limit: flags.Limit = None,
    metric: Metric = None,
    store: StoreFile = DEFAULT_STORE,
    yes: Annotated[bool, typer.Option("--yes", help="Accept the ceiling without being asked.")] = False,
    form: FormatFlag = Format.TABLE,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the tables as Markdown.")] = None,
    **given: Any,
) -> None:
    """Run a study, or go on with it, and compare its arms. The budgets are for the whole study."""
    study, corpus = read_study(file), given.pop("corpus", None)
    for bench in study.environments:
        bench.limit, bench.metric = limit or bench.limit, metric or bench.metric
        bench.data, bench.corpus = flags.whole(data) or bench.data, corpus or bench.corpus
    cells = plan(study, given)
    busy = f"this study is going on in another process on {store}"
    with Store(store, create=True) as opened, Records(opened).claim(f"study-{digest(study.title)[:12]}", busy):
        confirm(opened, cells, yes)
        for cell in cells:
            carry_out_cell(opened, store, cell, cells)
        report(opened, study, cells, form, out)
        if any(cell.progress(opened)["failed"] for cell in cells):
            raise InheritError("some tasks failed: run the study again to retry them")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="python -m experiments.study")
    except (InheritError, StoreError) as error:
        complain(f"error: {error}")
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
