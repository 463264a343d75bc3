"""The command line. Commands import what they need when they run, so that the quick ones stay quick."""

import gc
import io
import sys
from collections.abc import Callable, Sequence

import typer

from inherit_mas.cli import (
    apply,
    audit,
    compare,
    data,
    designer,
    doctor,
    evaluate,
    export,
    optimize,
    review,
    run,
    serve,
    show,
    sql,
    study,
    upkeep,
    viewer,
)
from inherit_mas.cli.help import CommandSections, Sections
from inherit_mas.cli.terminal import complain

GC_THRESHOLD = 20_000
"""At Python's own, walking through all of litellm's objects takes about a twentieth of a run's CPU."""

app = typer.Typer(
    cls=CommandSections,
    help="Evolve a team of LLM agents while it solves a task, and never pay twice for a request.",
    epilog="Start with: inherit-mas run example --limit 1",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data_app = typer.Typer(help="Fetch benchmark data.", no_args_is_help=True)
data_app.command()(data.get)
export.app.command("store")(upkeep.export_store)

_WORK, _LOOK, _DATA = "Do the work", "Look at it", "Data and the store"
_RELATED = "Related methods (their benchmarks are appbench, gsm8k and warpp)"
_SECTIONS: dict[str, Sequence[Callable[..., None]]] = {
    _WORK: (run.run, run.solve, optimize.optimize, serve.serve, study.study, run.resume, apply.apply, doctor.doctor),
    _LOOK: (show.runs, show.show, show.why, audit.audit, compare.compare, sql.sql, viewer.ui, viewer.report),
    _DATA: (data.score, data.index, upkeep.check, upkeep.gc, upkeep.merge),
    _RELATED: (review.review,),
}
for section, commands in _SECTIONS.items():
    for command in commands:
        app.command(cls=Sections, rich_help_panel=section)(command)
app.command("eval", cls=Sections, rich_help_panel=_WORK)(evaluate.evaluate)
app.add_typer(designer.app, name="designer", rich_help_panel=_RELATED)
app.add_typer(export.app, name="export", rich_help_panel=_DATA)
app.add_typer(data_app, name="data", rich_help_panel=_DATA)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():  # Windows would use a code page
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    gc.set_threshold(GC_THRESHOLD)
    try:
        app(arguments, prog_name="inherit-mas")
    except Exception as error:
        # Errors of the engine and of the store carry their exit status. Any other is a bug, and shows as one.
        if not (status := getattr(error, "exit_status", None)):
            raise
        complain(f"error: {error}")
        sys.exit(status)
