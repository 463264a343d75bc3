"""`apply`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from inherit_mas.cli.options import DEFAULT_STORE, RunName, StoreFile, open_store
from inherit_mas.cli.terminal import complain, one_line, say
from inherit_mas.core.errors import InheritError, InputError, Stopped
from inherit_mas.core.text import counted

if TYPE_CHECKING:
    from inherit_mas.app.apply import Consent, WinningPlan
    from inherit_mas.core.tool import Observation, Tool
    from inherit_store import Store


def apply(
    run: RunName = None,
    task: Annotated[
        str | None,
        typer.Argument(metavar="[TASK]", help="The task whose writes to make. Default: every task of the run."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Make the writes without asking first.")] = False,
    only_confident: Annotated[
        bool, typer.Option("--only-confident", help="Leave out each plan whose confidence is not above a half.")
    ] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Try a write that failed, or whose outcome is unknown, once more.")
    ] = False,
    skip: Annotated[
        bool, typer.Option("--skip", help="Leave out a write that failed, or whose outcome is unknown, and go on.")
    ] = False,
    again: Annotated[
        bool, typer.Option("--again", help="Make the writes even if another run of the same task has made them.")
    ] = False,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Show the writes that a run has planned, and make them if you agree. No write is made twice."""
    from inherit_mas.app.apply import Consent, require_applicable, winning_plans
    from inherit_mas.app.job import Origin
    from inherit_mas.benchmarks.base import Benchmark
    from inherit_mas.core.task import Task
    from inherit_mas.report.lookup import find_run, find_task
    from inherit_store.store import EVERY_ROW

    consent = Consent(retry, skip, again)
    with open_store(store) as opened:
        run_id = find_run(opened, run)
        require_applicable(opened, run_id)
        sql = """SELECT task_id, task FROM results
                 WHERE run_id = ? AND coalesce(task_id = ?, true) AND candidate_id IS NOT NULL"""
        task_id = find_task(opened, run_id, task) if task else None
        if not (texts := opened.sql(sql, [run_id, task_id], max_rows=EVERY_ROW).pairs()):
            raise InputError(f"run {run_id} has not finished {f'task {task_id}' if task else 'any task'}")
        with Origin.of_run(opened, run_id).opened() as environment:
            if isinstance(environment, Benchmark):
                raise InputError(f"{environment.name} is a benchmark: its results are scored, never applied")
            tasks = {name: Task(name, text) for name, text in texts.items()} | {t.id: t for t in environment.tasks()}
            tools = {name: environment.tools(tasks[name]) for name in texts}
            if not (writing := {name for name in tools if any(tool.writes for tool in tools[name])}):
                raise InputError(f"run {run_id} has no write tools, so there is nothing to apply")
            review = _Review(opened, consent, only_confident)
            if plans := review.show(winning_plans(opened, run_id, writing)):
                if not yes:
                    _ask()
                _apply_all(opened, plans, tools, consent)
    if not plans:
        say("There is nothing to apply.")
    if review.doubted:
        complain("To review a plan that was left out, give `apply` its run and task, without --only-confident.")
    if review.refused:
        raise InheritError(f"{counted(review.refused, 'plan')} could not be applied, for the reasons above")


@dataclass
class _Review:
    """What the user is shown before agreeing, and a count of the plans that were left out."""

    store: "Store"
    consent: "Consent"
    only_confident: bool
    doubted: int = 0
    refused: int = 0

    def show(self, plans: list["WinningPlan"]) -> list["WinningPlan"]:
        """Print the plans, and return those that have writes to make."""
        from inherit_mas.app.apply import RivalPlan

        left, valid_plans = [], sum(plan.valid for plan in plans)
        for plan in plans:
            try:
                if valid_plans and not plan.valid:
                    complain(f"Task {plan.task_id} has no valid result, so it is left out.")
                elif self._show_one(plan):
                    left.append(plan)
            except RivalPlan as problem:
                if valid_plans == 1:  # in a batch, one task's rival does not hold up the rest
                    raise
                complain(f"Left out: {problem}.")
                self.refused += 1
        return left

    def _show_one(self, plan: "WinningPlan") -> bool:
        """Print each action in full, since this is what the user agrees to. Returns whether any is to be made."""
        from inherit_mas.app.apply import applied_elsewhere, is_settled, standing
        from inherit_mas.evolution.standings import is_confident

        rows = standing(self.store, plan, self.consent).rows
        has_work = bool(plan.remaining(rows))
        if has_work and self.only_confident and not is_confident(plan.confidence):
            how_sure = "no measured confidence" if plan.confidence is None else f"a confidence of {plan.confidence:.2f}"
            complain(f"Task {plan.task_id} has {how_sure}, so it is left out.")
            self.doubted += 1
            return False
        if plan.actions:
            say(f"Task {plan.task_id}: {one_line(plan.task, 100)}")
        for position, action in enumerate(plan.actions):
            note = ""
            if row := rows.get(position):
                fate = "to be skipped" if self.consent.skip else "to be tried again"
                note = f"[{row.status} in run {row.run_id}{'' if is_settled(row) else f', {fate}'}] "
            say(f"  {position + 1}. {note}{action}")
        if has_work and plan.caution:
            say(f"  {plan.caution}")
        if has_work and self.consent.again and (other := applied_elsewhere(self.store, plan)):
            say(f"  Run {other} has already made writes for this task.")
        return has_work


def _ask() -> None:
    """Raise an error unless the user agrees to the writes."""
    if not sys.stdin.isatty():
        raise InputError("nothing was applied: add --yes to make these writes")
    if not typer.confirm("Make these writes?", err=True):
        raise InheritError("nothing was applied")


def _apply_all(
    store: "Store", plans: Sequence["WinningPlan"], tools: Mapping[str, Sequence["Tool"]], consent: "Consent"
) -> None:
    import asyncio

    from inherit_mas.app.apply import apply_plan

    try:
        for plan in plans:
            asyncio.run(apply_plan(store, plan, tools[plan.task_id], consent, _report))
    except KeyboardInterrupt:
        raise Stopped("interrupted: apply again to see where the plan stands") from None
    finally:
        if consent.again and plan is not plans[-1]:
            complain("The later tasks have not begun, so they still need --again.")


def _report(seen: "Observation") -> None:
    say(f"Done: {one_line(seen.call, 100)}: {one_line(seen.result, 200)}")
