"""Printing. Tasks and replies are other people's text: nothing in them may act as markup or as an escape."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inherit_mas.core.errors import InputError
from inherit_mas.report.plain import plain

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_PIPE_WIDTH = 120


def one_line(text: object, limit: int) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "") -> None:
    print(plain(text))


def complain(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def write_out(text: str, out: Path | None) -> None:
    """Write the text to the file, or else to stdout."""
    if out is None:
        sys.stdout.write(plain(text) if sys.stdout.isatty() else text)
        return
    try:
        out.expanduser().write_text(text, "utf-8", newline="")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
    complain(f"Wrote {out}")


def cell(value: Any) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return str(value).lower()
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.6g}"
        case dict() | list():
            return plain(json.dumps(value, ensure_ascii=False))
    return plain(value)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:,.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> "Table":
    """A table for the terminal, with columns of numbers aligned right."""
    from rich import box
    from rich.table import Table

    cells = [list(map(cell, row)) for row in rows]
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for number, name in enumerate(columns):
        numeric = all(re.fullmatch(r"[-+<$\d.,%]*(e[-+]\d+)?|unknown", row[number]) for row in cells)
        grid.add_column(plain(name), justify="right" if numeric and number else "left", overflow="fold")
    for row in cells:
        grid.add_row(*row)
    return grid


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    console().print(table(columns, rows))


def metrics_text(metrics: dict[str, float] | None, most: int = 3) -> str:
    shown = [f"{name} {value:.3f}" for name, value in (metrics or {}).items() if not name.endswith(":weight")]
    return ", ".join(shown[:most])


def print_metrics(metrics: dict[str, float], breakdown: dict[str, dict[str, float]]) -> None:
    say()
    if not breakdown:
        cells = [f"{name:<12} {value:.3f}" for name, value in metrics.items()]
        for start in range(0, len(cells), 4):
            say("  ".join(cells[start : start + 4]))
        return
    groups = breakdown if "all" in breakdown else breakdown | {"all": metrics}
    names = list(groups["all"])
    grid = [["", *names]] + [
        [label, *(f"{row[n]:.3f}" if n in row else "-" for n in names)] for label, row in groups.items()
    ]
    header, *rows = zip(*grid, strict=True) if len(names) > len(groups) else grid  # the longer side runs down
    print_table(header, rows)
