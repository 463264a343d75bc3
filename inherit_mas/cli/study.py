"""`study`: runs each variant on each environment with each seed, under one budget."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from inherit_mas.cli import flags
from inherit_mas.cli.compare import Format, FormatFlag, Metric, as_markdown, escaped, grids, print_grids
from inherit_mas.cli.options import DEFAULT_STORE, Data, Json, StoreFile, open_store, require_writable
from inherit_mas.cli.terminal import complain, console, dollars, print_json, say, table, write_out
from inherit_mas.core.errors import InheritError, InputError, Stopped

if TYPE_CHECKING:
    from inherit_mas.app.study import Cell, Study
    from inherit_store import Store


@flags.with_settings(
    *("model", "meta_model", "judge_model", "api_base", "temperature", "option", "prompts", "task_budget_tokens"),
    *("budget_tokens", "budget_usd", "price", "concurrency", "timeout", "retries", "workers", "scheduler", "trace"),
    "corpus",
)
def study(
    name: Annotated[
        str,
        typer.Argument(
            metavar="FILE|NAME", help="The study: a TOML file, or paper-workbench, paper-hotpotqa or paper-reuse."
        ),
    ],
    data: Data = None,
    limit: flags.Limit = None,
    metric: Metric = None,
    store: StoreFile = DEFAULT_STORE,
    yes: Annotated[bool, typer.Option("--yes", help="Start without asking whether the budget may be spent.")] = False,
    form: FormatFlag = Format.TABLE,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the tables as Markdown.")] = None,
    json: Json = False,
    **given: Any,
) -> None:
    """Run several methods or settings on the same tasks under one budget, and compare them."""
    from inherit_mas.app.study import plan, read_study
    from inherit_mas.core.hashing import digest
    from inherit_store.records import Records

    require_writable(out, store)
    study, corpus = read_study(name), given.pop("corpus", None)
    for bench in study.environments:
        bench.limit, bench.metric = limit or bench.limit, metric or bench.metric
        bench.data, bench.corpus = flags.whole(data) or bench.data, corpus or bench.corpus
    cells = plan(study, given)
    busy = f"this study is going on in another process on {store}"
    with open_store(store, create=True) as opened, Records(opened).claim(f"study-{digest(study.title)[:12]}", busy):
        _confirm(opened, cells, yes)
        for cell in cells:
            _carry_out(opened, store, cell, cells)
        _report(opened, study, cells, Format.JSON if json else form, out)
        if any(cell.progress(opened)["failed"] for cell in cells):
            raise InheritError("some tasks failed: run the study again to retry them")


def _confirm(store: "Store", cells: "list[Cell]", yes: bool) -> None:
    from inherit_mas.app.study import spent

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
    ceiling, paid = cells[0].job.settings, spent(store, cells)
    tokens, usd = round(paid["budget_tokens"]), paid["budget_usd"]
    if ceiling.budget_usd is not None:
        complain(f"Ceiling: {dollars(ceiling.budget_usd)} for the whole study, of which {dollars(usd)} is spent.")
    if ceiling.budget_tokens is not None:
        complain(f"Ceiling: {ceiling.budget_tokens:,} tokens for the whole study, of which {tokens:,} are spent.")
    if not yes and not sys.stdin.isatty():
        raise InputError("nothing was spent: add --yes to accept the ceiling")
    if not yes:
        typer.confirm("Go on?", abort=True, err=True)


def _carry_out(store: "Store", path: Path, cell: "Cell", cells: "list[Cell]") -> None:
    from inherit_mas.app.study import within_ceiling
    from inherit_mas.cli.progress import carry_out

    if (state := cell.progress(store))["status"] == "completed":
        return
    complain(f"\n{cell.bench.name}, {cell.label}")
    try:
        with redirect_stdout(sys.stderr):
            carry_out(store, path, within_ceiling(store, cell, cells), state["run_id"], json=False)
    except typer.Exit as stop:
        state = cell.progress(store)
        if state["completed"] + state["failed"] < len(cell.job.tasks):
            problem = Stopped if stop.exit_code == Stopped.exit_status else InheritError
            raise problem("the study is unfinished: run it again to go on") from None


def _report(store: "Store", study: "Study", cells: "list[Cell]", form: Format, out: Path | None) -> None:
    from inherit_mas.report.compare import compare_arms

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
