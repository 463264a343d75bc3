"""Run a study: arms x environments x seeds, under one cost ceiling. docs/experiments.md describes the file.

python -m experiments.study experiments/studies/paper-workbench.toml
"""

import sys
import tomllib
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import BaseModel, Field, ValidationError

from inherit_mas.cli import flags
from inherit_mas.cli.compare import Format, FormatFlag, Metric, as_markdown, escaped, grids, print_grids
from inherit_mas.cli.options import DEFAULT_STORE, Data, StoreFile
from inherit_mas.cli.progress import carry_out
from inherit_mas.cli.terminal import complain, console, dollars, print_json, say, table, write_out
from inherit_mas.data import data_folder, read_text
from inherit_mas.environments.base import Source
from inherit_mas.environments.loader import select_tasks, wanted_ids
from inherit_mas.errors import InheritError, InputError, Stopped, explain
from inherit_mas.hashing import digest
from inherit_mas.job import Job, Origin
from inherit_mas.report.compare import compare_arms, find_metric
from inherit_mas.report.lookup import EVERY_ROW
from inherit_mas.report.summary import summarize
from inherit_mas.runtime.ledger import Ledger
from inherit_mas.settings import MODEL_ROLES, Settings
from inherit_mas.text import as_text
from inherit_store import Store, StoreError
from inherit_store.journal import Journal

_BUDGETS = {"budget_tokens", "budget_usd"}
_LOGISTICS = _BUDGETS | {"concurrency", "prices", "timeout", "retries", "workers", "scheduler"}
"""Settings that change no request, so a run is the same run whatever they are."""


class Bench(BaseModel, extra="forbid"):
    """An environment and its tasks, as `run` takes them. Paths are relative to the data folder."""

    name: str
    data: Path | None = None
    corpus: str | None = None
    domains: tuple[str, ...] = ()
    tasks: str | None = None
    limit: int | None = Field(None, ge=1)
    metric: str | None = None
    paper: dict[Literal["quality", "cost"], dict[str, dict[str, str]]] = {}
    """The paper's figures: by table, then column, then arm."""

    def origin(self) -> Origin:
        def whole(path: Path | str) -> Path:
            return (data_folder() / Path(path).expanduser()).absolute()

        corpus = self.corpus if self.corpus in (None, "context", "pooled") else str(whole(self.corpus or ""))
        return Origin(
            self.name, Source(self.data and whole(self.data), corpus, self.domains, self.tasks == "paper")
        )


class Study(BaseModel, extra="forbid"):
    title: str
    seeds: list[int | None] = Field([None], min_length=1)
    settings: dict[str, Any] = {}
    environments: list[Bench] = Field(min_length=1)
    arms: dict[str, dict[str, Any]] = Field(min_length=1)


@dataclass
class Cell:
    """One run of a study."""

    bench: Bench
    label: str
    job: Job

    def run_id(self, store: Store) -> str | None:
        """The store's run of the same tasks with the same settings: a finished one, else the earliest."""
        wanted = self.job.stored_settings()
        tasks = [[task.id, as_text(task.text)] for task in self.job.tasks]
        runs = "SELECT run_id, settings FROM runs WHERE status <> 'removed' ORDER BY status <> 'completed', started_at"
        its_tasks = "SELECT task_id, task FROM results WHERE run_id = ? ORDER BY position"
        for run_id, stored in store.sql(runs).rows:
            alike = all(stored.get(name) == wanted[name] for name in wanted.keys() - _LOGISTICS)
            if alike and tasks == list(map(list, store.sql(its_tasks, [run_id], max_rows=EVERY_ROW).rows)):
                return str(run_id)
        return None

    def progress(self, store: Store) -> dict[str, Any]:
        run_id = self.run_id(store)
        return (
            summarize(store, run_id)
            if run_id
            else {"run_id": None, "status": "new", "completed": 0, "failed": 0}
        )


def read_study(path: Path) -> Study:
    try:
        study = Study.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, ValidationError, RecursionError) as error:
        raise InputError(f"{path}: {explain(error)}") from None
    for label, fields in study.arms.items():
        if misplaced := sorted(fields.keys() & {*_BUDGETS, "seed"}):
            raise InputError(f"{path}: arm {label} sets {misplaced[0]}, which is set for the whole study")
    if "seed" in study.settings:
        raise InputError(f"{path}: give `seeds = [...]` at the top in place of `seed` in [settings]")
    figures = (
        arms for bench in study.environments for part in bench.paper.values() for arms in part.values()
    )
    if unknown := [label for arms in figures for label in arms if label not in study.arms]:
        raise InputError(f"{path}: a figure of the paper is for {unknown[0]}, which is not an arm")
    return study


def plan(study: Study, given: dict[str, Any]) -> list[Cell]:
    """Every run, checked before any starts. What is typed replaces [settings]; an arm's own fields win."""
    replaced = {"meta_model", "judge_model"} if "model" in given else set()
    replaced |= _BUDGETS if given.keys() & _BUDGETS else set()
    shared = {name: value for name, value in study.settings.items() if name not in replaced} | given
    if not shared.keys() & _BUDGETS:
        raise InputError("a study needs a ceiling: set budget_usd or budget_tokens in its [settings]")
    cells = []
    for bench in study.environments:
        environment = (origin := bench.origin()).load()
        tasks = select_tasks(
            environment, wanted_ids(environment, bench.tasks) if bench.tasks else None, bench.limit
        )
        if bench.metric:
            find_metric(bench.metric, environment.score(tasks[0], None) or {})
        for seed in dict.fromkeys(study.seeds):
            for label, fields in study.arms.items():
                try:
                    settings = Settings.of(**shared | fields | {"seed": seed})
                    used = set(map(settings.model_for, MODEL_ROLES))
                    prices = {model: price for model, price in settings.prices.items() if model in used}
                    job = Job.of(environment, tasks, settings.model_copy(update={"prices": prices}), origin)
                except InputError as error:
                    raise InputError(f"arm {label}: {error}") from None
                cells.append(Cell(bench, label, job))
    return cells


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
        complain(
            f"Ceiling: {dollars(ceiling.budget_usd)} for the whole study, of which {dollars(usd)} is spent."
        )
    if ceiling.budget_tokens is not None:
        complain(
            f"Ceiling: {ceiling.budget_tokens:,} tokens for the whole study, of which {tokens:,} are spent."
        )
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


@app.command()
@flags.with_settings(
    *("model", "meta_model", "judge_model", "api_base", "temperature", "option", "task_budget_tokens"),
    *("budget_tokens", "budget_usd", "price", "concurrency", "timeout", "retries", "workers", "scheduler"),
)
def run_study(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml")],
    data: Data = None,
    corpus: flags.Corpus = None,
    limit: flags.Limit = None,
    metric: Metric = None,
    store: StoreFile = DEFAULT_STORE,
    yes: Annotated[bool, typer.Option("--yes", help="Accept the ceiling without being asked.")] = False,
    form: FormatFlag = Format.TABLE,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the tables as Markdown.")
    ] = None,
    **given: Any,
) -> None:
    """Run a study, or go on with it, and compare its arms. The budgets are for the whole study."""
    study = read_study(file)
    for bench in study.environments:
        bench.limit, bench.metric = limit or bench.limit, metric or bench.metric
        bench.data = data.expanduser().absolute() if data else bench.data
        if corpus:
            bench.corpus = (
                corpus if corpus in ("context", "pooled") else str(Path(corpus).expanduser().absolute())
            )
    cells = plan(study, given)
    busy = f"this study is going on in another process on {store}"
    with Store(store, create=True) as opened, opened.claim(f"study-{digest(study.title)[:12]}", busy):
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
