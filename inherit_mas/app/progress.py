"""How far a run is, on stderr: a bar on a terminal or in a notebook, and a line now and then in a log."""

import asyncio
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from inherit_mas.app.job import Job
from inherit_mas.app.run import Run
from inherit_mas.app.search_run import SearchRun
from inherit_mas.app.tasks.environment import Tasks
from inherit_mas.core.events import CallEvent, CandidateEvent, Event, NoteEvent, RunEvent, TaskEvent, TeamEvent
from inherit_mas.core.text import counted
from inherit_mas.report.plain import plain

_SECONDS_BETWEEN_LINES = 15
_SECONDS_BETWEEN_FRAMES = 0.25
_bar_shown = threading.Lock()


@dataclass
class Tally:
    """A subscriber that counts a run's events. The bar is `finished` of `total`, with the tally's text beside it."""

    total: int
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
            case NoteEvent():
                _say(event.text)

    def __str__(self) -> str:
        return (
            f"{self.finished}/{self.total} tasks, {counted(self.candidates, 'candidate')}, "
            f"{self.spent:,} tokens spent, {self.inherited:,} inherited"
        )


@dataclass
class _SearchTally(Tally):
    """Counts teams in place of tasks, and says a line for each."""

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        if isinstance(event, TeamEvent):
            self.finished = event.round + 1
            self.total = max(self.total, self.finished)  # fitted teams take no round
            outcome = event.status.replace("_", " ") if event.val_metric is None else f"{event.val_metric:.3f}"
            _say(f"Round {event.round}, {event.change}: {outcome}")

    def __str__(self) -> str:
        work = f"{counted(self.finished, 'team')}, {counted(self.candidates, 'output')}"
        return f"{work}, {self.spent:,} tokens spent, {self.inherited:,} inherited"


@asynccontextmanager
async def following(runner: Run) -> AsyncIterator[None]:
    """Say what the run is about to do, and show its progress until the block ends."""
    announce(runner.run_id, runner.job)
    tally = _SearchTally(runner.rounds + 1) if isinstance(runner, SearchRun) else Tally(len(runner.job.tasks))
    runner.ledger.subscribers.append(tally)
    async with showing(tally):
        yield


def announce(run_id: str, job: Job) -> None:
    """Name the run, its models, and the columns that were taken from the user's rows."""
    environment, models = job.environment, ", ".join(dict.fromkeys(model.name for model in job.models.values()))
    of = "" if isinstance(environment, Tasks) else f" of {environment.name}"
    _say(f"Run {run_id}: {counted(len(job.tasks), 'task')}{of} on {models}")
    if isinstance(environment, Tasks) and environment.reading:
        _say(environment.reading)


@asynccontextmanager
async def showing(tally: Tally) -> AsyncIterator[None]:
    """Display the tally until the block ends. The caller subscribes it to the run's ledger."""
    display = asyncio.create_task(_display(tally))
    try:
        yield
    finally:
        display.cancel()
        await asyncio.wait([display])


async def _display(tally: Tally) -> None:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    # Of two runs at once only one gets the bar, or each would draw over the other.
    if (console.is_jupyter or console.is_terminal) and _bar_shown.acquire(blocking=False):
        try:
            await (_in_a_notebook(tally) if console.is_jupyter else _on_a_terminal(tally, console))
        finally:
            _bar_shown.release()
    started = time.monotonic()
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_LINES)
        _say(f"{time.monotonic() - started:4.0f} s  {tally}")


async def _on_a_terminal(tally: Tally, console: Console) -> None:
    columns = BarColumn(16), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    # What the user's code prints goes above the bar, unless it is bound for a file.
    shares = sys.stdout.isatty()
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=shares) as progress:
        bar = progress.add_task("")
        while True:
            progress.update(bar, total=tally.total, completed=tally.finished, description=plain(tally))
            await asyncio.sleep(_SECONDS_BETWEEN_FRAMES)


async def _in_a_notebook(tally: Tally) -> None:
    """Draw the bar as plain text, because Rich would need ipywidgets in a notebook."""

    def draw(end: str) -> None:
        bar = "█" * (16 * tally.finished // max(tally.total, 1))
        print(f"\r{bar:░<16} {plain(tally)}", end=end, file=sys.stderr, flush=True)

    try:
        while True:
            draw("")
            await asyncio.sleep(_SECONDS_BETWEEN_FRAMES)
    finally:
        draw("\n")


def _say(text: str) -> None:
    print(plain(text), file=sys.stderr)
