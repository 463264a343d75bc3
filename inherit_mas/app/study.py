"""A study's file, and the runs that it asks for."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from inherit_mas.app.job import Job, Origin
from inherit_mas.app.loader import chosen_tasks
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.errors import InputError, explain, prefixed
from inherit_mas.core.grades import graded
from inherit_mas.core.settings import MODEL_ROLES, Settings, same_requests
from inherit_mas.core.task import identity
from inherit_mas.data import data_folder, read_toml
from inherit_mas.report.compare import find_metric
from inherit_mas.report.summary import summarize
from inherit_mas.runtime.ledger import Ledger
from inherit_store import Store
from inherit_store.journal import NoJournal
from inherit_store.store import EVERY_ROW

SHIPPED = {file.stem: file for file in sorted((Path(__file__).parent / "studies").glob("*.toml"))}
_BUDGETS = {"budget_tokens", "budget_usd"}


class Bench(BaseModel, extra="forbid"):
    """One environment of a study, with its tasks as `run` takes them. Paths are relative to the data folder."""

    name: str
    data: Path | None = None
    corpus: str | None = None
    domains: tuple[str, ...] = ()
    tasks: str | None = None
    limit: int | None = Field(None, ge=1)
    metric: str | None = None
    paper: dict[Literal["quality", "cost"], dict[str, dict[str, str]]] = {}
    """The paper's figures: by table, then column, then arm."""

    def source(self) -> Source:
        def whole(path: Path | str) -> Path:
            return (data_folder() / Path(path).expanduser()).absolute()

        corpus = self.corpus if self.corpus in (None, "context", "pooled") else str(whole(self.corpus or ""))
        paper = (self.tasks or "").lower() == "paper"
        return Source(self.data and whole(self.data), corpus=corpus, domains=self.domains, paper=paper)


class Study(BaseModel, extra="forbid"):
    """The content of a study's file."""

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
        """The store's run of the same tasks, settings, prompts and code: a finished one, else the earliest."""
        return next((run_id for run_id, changed in self._similar_runs(store) if not changed), None)

    def progress(self, store: Store) -> dict[str, Any]:
        if run_id := self.run_id(store):
            return summarize(store, run_id)
        changed = min((changed for _, changed in self._similar_runs(store)), key=len, default=[])
        status = f"new: its {' and '.join(changed)} changed" if changed else "new"
        return {"run_id": None, "status": status, "completed": 0, "failed": 0}

    def _similar_runs(self, store: Store) -> Iterator[tuple[str, list[str]]]:
        """Runs of these tasks and settings, each with which of its code and its prompts were other ones."""
        wanted, tasks = self.job.stored_settings(), [[task.id, identity(task)] for task in self.job.tasks]
        runs = "SELECT run_id, settings FROM runs WHERE status <> 'removed' ORDER BY status <> 'completed', started_at"
        its_tasks = "SELECT task_id, task FROM results WHERE run_id = ? ORDER BY position"
        for run_id, stored in store.sql(runs).rows:
            is_alike = same_requests(wanted, stored | {"prompts": wanted["prompts"]})
            is_alike &= all(stored.get(name) == wanted[name] for name in ("endpoints", "designer_digest", "origin"))
            if is_alike and tasks == list(map(list, store.sql(its_tasks, [run_id], max_rows=EVERY_ROW).rows)):
                yield run_id, [name for name in ("code", "prompts") if stored.get(name) != wanted[name]]


def spent(store: Store, cells: list[Cell], but: str | None = None) -> dict[str, float]:
    """Add up the tokens and dollars that the study's runs have spent, under the name of each budget."""
    paid = dict.fromkeys(_BUDGETS, 0.0)
    for run_id, cell in {cell.run_id(store): cell for cell in cells}.items():
        if run_id and run_id != but:
            (ledger := Ledger(NoJournal(), run_id)).carry_forward(store, cell.job.settings.prices)
            paid["budget_tokens"] += ledger.spent_tokens
            paid["budget_usd"] += ledger.spent_usd
    return paid


def within_ceiling(store: Store, cell: Cell, cells: list[Cell]) -> Job:
    """Return the cell's job, with what the other runs have left of the study's budget as its own."""
    settings, paid = cell.job.settings, spent(store, cells, but=cell.run_id(store))
    ceilings = {name: most for name in _BUDGETS if (most := getattr(settings, name)) is not None}
    left = {name: type(most)(max(0, most - paid[name])) for name, most in ceilings.items()}
    return replace(cell.job, settings=settings.model_copy(update=left))


def read_study(name: str) -> Study:
    """Read a study from a file, or by the name of one that comes with the package."""
    path = Path(name).expanduser()
    if not path.is_file() and not path.suffix:
        if name.lower() not in SHIPPED:
            raise InputError(f"there is no study {name!r}: give a .toml file, or one of {', '.join(SHIPPED)}")
        path = SHIPPED[name.lower()]
    try:
        study = Study.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    for label, fields in study.arms.items():
        if misplaced := sorted(fields.keys() & {*_BUDGETS, "seed"}):
            raise InputError(f"{path}: arm {label} sets {misplaced[0]}, which is set for the whole study")
    if any("shard" in fields for fields in (study.settings, *study.arms.values())):
        raise InputError(f"{path}: a study cannot be sharded")
    if "seed" in study.settings:
        raise InputError(f"{path}: give `seeds = [...]` at the top in place of `seed` in [settings]")
    figures = (arms for bench in study.environments for part in bench.paper.values() for arms in part.values())
    if unknown := [label for arms in figures for label in arms if label not in study.arms]:
        raise InputError(f"{path}: a figure of the paper is for {unknown[0]}, which is not an arm")
    return study


def plan(study: Study, given: dict[str, Any]) -> list[Cell]:
    """List and check every run of a study before any starts.

    Flags that were `given` override the file's [settings], and an arm's own settings override both.
    """
    replaced = {"meta_model", "judge_model"} if "model" in given else set()
    replaced |= _BUDGETS if given.keys() & _BUDGETS else set()
    shared = {name: value for name, value in study.settings.items() if name not in replaced} | given
    if not shared.keys() & _BUDGETS:
        raise InputError("a study needs a ceiling: set budget_usd or budget_tokens in its [settings]")
    cells = []
    for bench in study.environments:
        environment = Origin(bench.name, source := bench.source()).load()
        tasks = chosen_tasks(environment, bench.tasks or None, bench.limit)
        if bench.metric:
            grade = asyncio.run(graded(environment, tasks[0], None))
            find_metric(bench.metric, grade.metrics if grade else {})
        for seed in dict.fromkeys(study.seeds):
            for label, fields in study.arms.items():
                with prefixed(f"arm {label}"):
                    settings = Settings.of(**shared | fields | {"seed": seed})
                    used = set(map(settings.model_for, MODEL_ROLES))
                    prices = {model: price for model, price in settings.prices.items() if model in used}
                    origin = Origin.here(bench.name, source, settings)
                    job = Job.of(environment, tasks, settings.model_copy(update={"prices": prices}), origin)
                cells.append(Cell(bench, label, job))
    priced = {model for cell in cells for model in cell.job.settings.prices}
    if unused := sorted(given.get("prices", {}).keys() - priced):
        raise InputError(f"--price names {unused[0]}, which no arm uses")
    return cells
