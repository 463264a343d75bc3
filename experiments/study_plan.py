"""A study's file, and the runs that it asks for."""

import asyncio
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from inherit_mas.app.job import Job, Origin
from inherit_mas.app.loader import select_tasks, wanted_ids
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.grades import graded
from inherit_mas.core.settings import MODEL_ROLES, Settings
from inherit_mas.core.text import as_text
from inherit_mas.data import data_folder, read_text
from inherit_mas.report.compare import find_metric
from inherit_mas.report.summary import summarize
from inherit_store import Store
from inherit_store.store import EVERY_ROW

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
        paper = (self.tasks or "").lower() == "paper"
        return Origin(
            self.name, Source(self.data and whole(self.data), corpus=corpus, domains=self.domains, paper=paper)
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
        wanted, defaults = self.job.stored_settings(), Settings().model_dump(mode="json")
        tasks = [[task.id, as_text(task.text)] for task in self.job.tasks]
        runs = "SELECT run_id, settings FROM runs WHERE status <> 'removed' ORDER BY status <> 'completed', started_at"
        its_tasks = "SELECT task_id, task FROM results WHERE run_id = ? ORDER BY position"
        for run_id, stored in store.sql(runs).rows:
            if origin := stored.get("origin"):  # older runs also stored the options that were not given
                origin["source"] = Source(**origin["source"]).model_dump(mode="json")
            alike = all((defaults | stored).get(name) == wanted[name] for name in wanted.keys() - _LOGISTICS)
            if alike and tasks == list(map(list, store.sql(its_tasks, [run_id], max_rows=EVERY_ROW).rows)):
                return str(run_id)
        return None

    def progress(self, store: Store) -> dict[str, Any]:
        run_id = self.run_id(store)
        return summarize(store, run_id) if run_id else {"run_id": None, "status": "new", "completed": 0, "failed": 0}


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
    figures = (arms for bench in study.environments for part in bench.paper.values() for arms in part.values())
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
        tasks = select_tasks(environment, wanted_ids(environment, bench.tasks) if bench.tasks else None, bench.limit)
        if bench.metric:
            grade = asyncio.run(graded(environment, tasks[0], None))
            find_metric(bench.metric, grade.metrics if grade else {})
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
    priced = {model for cell in cells for model in cell.job.settings.prices}
    if unused := sorted(given.get("prices", {}).keys() - priced):
        raise InputError(f"--price names {unused[0]}, which no arm uses")
    return cells
