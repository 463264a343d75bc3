"""Runs the engine from a caller's own code, so that an interrupt loses nothing that was paid for."""

import asyncio
import contextvars
import threading
from collections.abc import Coroutine
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from inherit_mas.app.progress import following
from inherit_mas.app.run import Run

T = TypeVar("T")


async def carry_out(run: Run, *, progress: bool = False) -> None:
    """Carry out a run. If this is cancelled, the calls in flight are saved first."""
    async with following(run) if progress else nullcontext():
        running, cancelled = asyncio.create_task(run.run()), None
        while not running.done():
            try:
                await asyncio.wait([running])
            except asyncio.CancelledError as error:
                cancelled = error
                run.interrupt()
        running.result()
        if cancelled:
            raise cancelled


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code. Ctrl-C cancels it, lets it finish saving, and raises KeyboardInterrupt."""
    return _on_another_thread(work) if _in_a_loop() else asyncio.run(work)


def _in_a_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def _on_another_thread(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on a new thread, because a notebook's own event loop is busy running the cell."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work, context=contextvars.copy_context())
    over = threading.Event()

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
        finally:
            over.set()

    threading.Thread(target=run, daemon=True).start()
    interrupt = None
    while not over.is_set():
        try:
            over.wait(0.1)
        except KeyboardInterrupt as error:
            interrupt = error
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(task.cancel)
    if interrupt:
        raise interrupt
    return task.result()
