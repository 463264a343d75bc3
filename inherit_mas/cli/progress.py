"""A run in the terminal: live progress, Ctrl-C, and the closing summary."""

import asyncio
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from inherit_mas.app.apply import WinningPlan, applied_elsewhere, may_be_applied, winning_plans
from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.app.progress import following
from inherit_mas.app.run import Run
from inherit_mas.app.runs import evolution_run
from inherit_mas.app.shard_run import ShardRun
from inherit_mas.benchmarks.base import Benchmark
from inherit_mas.cli.options import store_flag
from inherit_mas.cli.terminal import complain, dollars, one_line, print_json, print_metrics, say
from inherit_mas.core.text import counted
from inherit_mas.report.ending import ending
from inherit_mas.report.summary import setbacks, summarize
from inherit_store import Store, StoreFull
from inherit_store.store import EVERY_ROW, in_memory

_OUTPUTS_SHOWN = 5


def carry_out(store: Store, path: Path, job: Job, run_id: str | None = None, *, json: bool) -> None:
    """Run a job with live progress, and print its summary. With `run_id`, resume that run."""
    runner = evolution_run(store, job, run_id)

    def report(summary: dict[str, Any]) -> None:
        if json:
            print_json(summary | {"restarted": runner.restarted, "breakdown": _breakdown(runner)} | _answer(runner))
        else:
            _print_summary(runner, summary, store_flag(path))

    follow(runner, report, store_flag(path))


def follow(runner: Run, report: Callable[[dict[str, Any]], None], flag: str) -> None:
    """Carry out a run, and pass its summary to `report`. If the run did not complete, say why and exit."""
    try:
        asyncio.run(_watch(runner))
        report(summarize(runner.store, runner.run_id) | setbacks(runner.store, runner.run_id))
    except StoreFull as full:
        runner.problem = full
    if problem := runner.problem:
        status = getattr(problem, "exit_status", 1)
        complain(f"{'stopped' if status == 3 else 'error'}: {problem}")
        if (status == 3 or runner.failed) and not in_memory(runner.store):
            found = None if isinstance(problem, StoreFull) else ending(runner.store, runner.run_id, flag)
            found = found or {"advice": "To go on:", "command": f"inherit-mas resume {runner.run_id}{flag}"}
            complain(f"What was done is saved. {found['advice']} {found['command'] or ''}".strip())
        raise typer.Exit(status)


def finish(run: EvolutionRun) -> EvolutionRun:
    """Carry out a run, and raise its problem unless every task has come to an end."""
    asyncio.run(_watch(run))
    if run.problem and run.finished < len(run.job.tasks):
        raise run.problem
    return run


async def _watch(runner: Run) -> None:
    loop = asyncio.get_running_loop()

    def interrupt() -> None:
        complain("Stopping once the calls in flight are saved. Ctrl-C again to abandon them.")
        runner.interrupt()

    signals = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: loop.call_soon_threadsafe(interrupt)) for number in signals]
    try:
        async with following(runner):
            await runner.run()
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


def _breakdown(runner: EvolutionRun) -> dict[str, dict[str, float]]:
    sql = "SELECT task_id, metrics FROM results WHERE run_id = ? AND metrics IS NOT NULL ORDER BY position"
    metrics = runner.store.sql(sql, [runner.run_id], max_rows=EVERY_ROW).pairs()
    return runner.job.environment.breakdown(metrics) if metrics else {}


def _plans(runner: EvolutionRun) -> list[WinningPlan]:
    """Return the plans that `apply` would carry out. A benchmark's plans are only scored."""
    environment = runner.job.environment
    if isinstance(environment, Benchmark) or not may_be_applied(runner.job.settings.method):
        return []
    writing = {task.id for task in runner.job.tasks if any(tool.writes for tool in environment.tools(task))}
    return [plan for plan in winning_plans(runner.store, runner.run_id, writing) if plan.valid and plan.actions]


def _answer(runner: EvolutionRun) -> dict[str, Any]:
    """Return the output of `solve`, whether it is valid, and its findings. Other commands get an empty dict."""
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


def _print_outputs(runner: EvolutionRun, tasks: int) -> None:
    """Print the outputs if they are few, and which tasks ended without a valid one."""
    if tasks <= _OUTPUTS_SHOWN:
        sql = "SELECT task_id, output::TEXT FROM results WHERE run_id = ? AND output IS NOT NULL ORDER BY position"
        for task_id, output in runner.store.sql(sql, [runner.run_id]).rows:
            say(f"  {task_id}: {one_line(output, 200)}")
    sql = """SELECT task_id FROM results JOIN candidates USING (run_id, task_id, candidate_id)
             WHERE run_id = ? AND NOT valid ORDER BY position"""
    if invalid := [task_id for (task_id,) in runner.store.sql(sql, [runner.run_id], max_rows=EVERY_ROW).rows]:
        say(f"{counted(len(invalid), 'task')} ended with no valid result: {one_line(', '.join(invalid), 200)}")


def _print_summary(runner: EvolutionRun, summary: dict[str, Any], flag: str) -> None:
    run_id, failed = runner.run_id, f", {summary['failed']:,} failed" * bool(summary["failed"])
    say(f"Run {run_id} {summary['status']}: {summary['completed']} of {counted(summary['tasks'], 'task')} done{failed}")
    if isinstance(runner, ShardRun):
        say(f"This is a part: {runner.share}. `inherit-mas merge` joins the shards' stores.")
    if runner.restarted:
        say(f"{counted(runner.restarted, 'unfinished task')} started again: the prompts changed after the run began.")
    failures = "SELECT task_id, error FROM results WHERE run_id = ? AND status = 'failed' ORDER BY position LIMIT ?"
    for task_id, error in runner.store.sql(failures, [run_id, _OUTPUTS_SHOWN]).rows:
        say(f"  {task_id} failed: {one_line(error, 300)}")
    if answer := _answer(runner):
        _print_answer(answer)
    else:
        _print_outputs(runner, summary["tasks"])
    plans = _plans(runner)
    for plan in plans[:_OUTPUTS_SHOWN]:
        other = applied_elsewhere(runner.store, plan)
        state = f". Run {other} has already made writes for this task" if other else ", not applied yet"
        say(f"\nPlan for task {plan.task_id}{state}:")
        for number, action in enumerate(plan.actions, 1):
            say(f"  {number}. {one_line(action, 200)}")
        if plan.caution:
            say(f"  {plan.caution}")
    if plans[_OUTPUTS_SHOWN:]:
        say(f"\nAnd {counted(len(plans) - _OUTPUTS_SHOWN, 'more plan')}.")
    if summary["metrics"]:
        print_metrics(summary["metrics"], _breakdown(runner))
    print_cost(summary)
    if summary["completed"] and not in_memory(runner.store):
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
