"""A run in the terminal: live progress, Ctrl-C, and the closing summary."""

import asyncio
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from inherit_mas.app.apply import WinningPlan, winning_plans
from inherit_mas.app.job import Job
from inherit_mas.app.runner import Runner
from inherit_mas.benchmarks.base import Benchmark
from inherit_mas.cli.options import store_flag
from inherit_mas.cli.terminal import complain, console, dollars, one_line, print_json, print_metrics, say
from inherit_mas.core.events import CallEvent, CandidateEvent, Event, RunEvent, TaskEvent
from inherit_mas.report.summary import setbacks, summarize
from inherit_store import Store, StoreFull
from inherit_store.store import EVERY_ROW

_SECONDS_BETWEEN_LINES = 15
_OUTPUTS_SHOWN = 5


def carry_out(store: Store, path: Path, job: Job, run_id: str | None = None, *, json: bool) -> None:
    runner = Runner(store, job, run_id)

    def report(summary: dict[str, Any]) -> None:
        if json:
            print_json(summary | {"restarted": runner.restarted, "breakdown": _breakdown(runner)} | _answer(runner))
        else:
            _print_summary(runner, summary, store_flag(path))

    follow(runner, report, f"inherit-mas resume {runner.run_id}{store_flag(path)}")


def follow(runner: Runner, report: Callable[[dict[str, Any]], None], way_on: str) -> None:
    """Run, and hand `report` the summary. If the run did not complete, say why and exit."""
    job = runner.job
    models = ", ".join(dict.fromkeys(model.name for model in job.models.values()))
    complain(f"Run {runner.run_id}: {_count(len(job.tasks), 'task')} of {job.environment.name} on {models}")
    try:
        asyncio.run(_watch(runner))
        report(summarize(runner.store, runner.run_id) | setbacks(runner.store, runner.run_id))
    except StoreFull as full:
        runner.problem = full
    if problem := runner.problem:
        status = getattr(problem, "exit_status", 1)
        complain(f"{'stopped' if status == 3 else 'error'}: {problem}")
        if status == 3 or runner.failed:
            complain(f"What was done is saved. To go on: {way_on}")
        raise typer.Exit(status)


async def _watch(runner: Runner) -> None:
    loop = asyncio.get_running_loop()

    def interrupt() -> None:
        complain("Stopping once the calls in flight are saved. Ctrl-C again to abandon them.")
        runner.interrupt()

    signals = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: loop.call_soon_threadsafe(interrupt)) for number in signals]
    runner.ledger.subscribers.append(tally := _Tally(len(runner.job.tasks)))
    display = asyncio.create_task(_display(tally))
    try:
        await runner.run()
    finally:
        display.cancel()
        await asyncio.wait([display])
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


async def _display(tally: "_Tally") -> None:
    """A bar on a terminal; in a log file, a line now and then."""
    stderr = console(stderr=True)
    columns = BarColumn(16), TextColumn("{task.description}"), TimeElapsedColumn()
    if not stderr.is_terminal:
        started = time.monotonic()
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LINES)
            complain(f"{time.monotonic() - started:4.0f} s  {tally}")
    with Progress(*columns, console=stderr, transient=True, refresh_per_second=2) as progress:
        bar = progress.add_task("", total=tally.tasks)
        while True:
            progress.update(bar, completed=tally.finished, description=str(tally))
            await asyncio.sleep(0.25)


@dataclass
class _Tally:
    """Counts a run's events, for the progress display."""

    tasks: int
    finished: int = 0
    candidates: int = 0
    spent: int = 0
    inherited: int = 0

    def __call__(self, event: Event) -> None:
        match event:
            case RunEvent():
                self.finished, self.spent = event.finished_tasks, event.spent_tokens
                self.inherited = event.inherited_tokens
            case TaskEvent(status="completed" | "failed"):
                self.finished += 1
            case CandidateEvent():
                self.candidates += 1
            case CallEvent(inherited=True):
                self.inherited += event.tokens
            case CallEvent():
                self.spent += event.tokens

    def __str__(self) -> str:
        return (
            f"{self.finished}/{self.tasks} tasks, {_count(self.candidates, 'candidate')}, "
            f"{self.spent:,} tokens spent, {self.inherited:,} inherited"
        )


def _breakdown(runner: Runner) -> dict[str, dict[str, float]]:
    sql = "SELECT task_id, metrics FROM results WHERE run_id = ? AND metrics IS NOT NULL ORDER BY position"
    metrics = runner.store.sql(sql, [runner.run_id], max_rows=EVERY_ROW).pairs()
    return runner.job.environment.breakdown(metrics) if metrics else {}


def _plans(runner: Runner) -> list[WinningPlan]:
    """Those that `apply` would take. A benchmark's plans are scored, never applied."""
    environment = runner.job.environment
    if isinstance(environment, Benchmark):
        return []
    writing = {task.id for task in runner.job.tasks if any(tool.writes for tool in environment.tools(task))}
    return [plan for plan in winning_plans(runner.store, runner.run_id, writing) if plan.valid and plan.actions]


def _answer(runner: Runner) -> dict[str, Any]:
    """For `solve`: the output, whether it is valid, and the findings."""
    if not (runner.job.origin and "question" in runner.job.origin.source.options):
        return {}
    sql = "SELECT output, valid, findings FROM candidates WHERE run_id = ? AND selected"
    return next(iter(runner.store.sql(sql, [runner.run_id])), {})


def _print_answer(answer: dict[str, Any]) -> None:
    output = answer["output"] or {}
    say(f"\n{output.get('answer', 'There is no answer.')}")
    for fact in output.get("supporting_facts", ()):
        say(f"  cites {one_line(fact['title'], 200)} [{fact['sentence']}]")
    for finding in answer["findings"]:
        say(f"  {finding['severity']}: {one_line(finding['message'], 300)}")


def _print_summary(runner: Runner, summary: dict[str, Any], flag: str) -> None:
    run_id, failed = runner.run_id, f", {summary['failed']:,} failed" * bool(summary["failed"])
    say(f"Run {run_id} {summary['status']}: {summary['completed']} of {_count(summary['tasks'], 'task')} done{failed}")
    if runner.restarted:
        say(f"{_count(runner.restarted, 'unfinished task')} started again: the prompts changed after the run began.")
    failures = "SELECT task_id, error FROM results WHERE run_id = ? AND status = 'failed' ORDER BY position LIMIT ?"
    for task_id, error in runner.store.sql(failures, [run_id, _OUTPUTS_SHOWN]).rows:
        say(f"  {task_id} failed: {one_line(error, 300)}")
    if answer := _answer(runner):
        _print_answer(answer)
    elif summary["tasks"] <= _OUTPUTS_SHOWN:
        sql = "SELECT task_id, output::TEXT FROM results WHERE run_id = ? AND output IS NOT NULL ORDER BY position"
        for task_id, output in runner.store.sql(sql, [run_id]).rows:
            say(f"  {task_id}: {one_line(output, 200)}")
    plans = _plans(runner)
    for plan in plans[:_OUTPUTS_SHOWN]:
        say(f"\nPlan for task {plan.task_id}, not applied yet:")
        for number, action in enumerate(plan.actions, 1):
            say(f"  {number}. {one_line(action, 200)}")
    if plans[_OUTPUTS_SHOWN:]:
        say(f"\nAnd {_count(len(plans) - _OUTPUTS_SHOWN, 'more plan')}.")
    if summary["metrics"]:
        print_metrics(summary["metrics"], _breakdown(runner))
    print_cost(summary)
    if summary["completed"]:
        say("\nNext:")
        if plans:
            say(f"  inherit-mas apply {run_id}{flag}   review the writes and make them")
        say(f"  inherit-mas show {run_id}{flag}    how each workflow evolved")
        say(f"  inherit-mas audit {run_id}{flag}   where the tokens went")


def print_cost(summary: dict[str, Any]) -> None:
    tokens, cost = summary["tokens"], dollars(summary["spent_usd"])
    say(f"\nTokens: {tokens['spent']:,} spent, {tokens['inherited']:,} inherited. Cost: {cost}")
    for name, title in (("failed_calls", "Failed calls"), ("fallbacks", "Syntheses that fell back to one node")):
        if causes := summary[name]:
            say(f"{title}: {'; '.join(f'{count:,} {one_line(cause, 100)}' for cause, count in causes.items())}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
