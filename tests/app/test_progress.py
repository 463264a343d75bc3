"""The progress display, where stderr is a terminal, a notebook or a log."""

import asyncio

import pytest
from rich import console

from inherit_mas.app import progress
from inherit_mas.core.events import CallEvent, TaskEvent


@pytest.mark.parametrize(("place", "mark"), [("terminal", "━"), ("notebook", "\r████████░░░░░░░░"), ("log", " 0 s  ")])
def test_the_tally_is_shown_as_suits_the_place(place, mark, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(console, "_is_jupyter", lambda: place == "notebook")
    monkeypatch.setattr(console.Console, "is_terminal", place == "terminal")
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    tally = progress.Tally(2)
    tally(TaskEvent("a", "completed"))
    tally(CallEvent("a", "c", None, "meta", "m", 1200, inherited=False))

    async def run():
        async with progress.showing(tally):
            await asyncio.sleep(0.01)

    asyncio.run(run())
    out, err = capsys.readouterr()
    assert not out and mark in err and "1/2 tasks, 0 candidates, 1,200 tokens spent" in err
