"""`compare`, and a comparison as tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from inherit_mas.cli.options import DEFAULT_STORE, Json, StoreFile, open_store
from inherit_mas.cli.terminal import dollars, figure, print_json, print_table, say
from inherit_mas.core.errors import InputError
from inherit_mas.report.plain import plain


class Format(StrEnum):
    """A form in which a comparison is printed."""

    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


FormatFlag = Annotated[Format, Option("--format", case_sensitive=False, help="How to print the comparison.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="The metric to compare. Default: the first one.")]


@dataclass
class Grid:
    """One titled table of a comparison, with its cells as text."""

    title: str
    columns: list[str]
    rows: list[list[str]]


def compare(
    runs: Annotated[list[str], Argument(metavar="RUN RUN...", help="The runs. Each is compared with the first.")],
    metric: Metric = None,
    common: Annotated[bool, Option("--common", help="Use only the tasks that all the runs have.")] = False,
    form: FormatFlag = Format.TABLE,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Compare the quality and the cost of two or more runs, with paired bootstrap intervals."""
    from inherit_mas.report.compare import compare_runs
    from inherit_mas.report.lookup import find_run

    if len(runs) < 2:
        raise InputError("compare needs two runs or more: `inherit-mas runs` lists them")
    with open_store(store) as opened:
        comparison = compare_runs(opened, [find_run(opened, run) for run in runs], metric=metric, common=common)
    if json or form is Format.JSON:
        print_json(comparison)
    elif form is Format.MARKDOWN:
        say(as_markdown(comparison, grids(comparison)))
    else:
        print_grids(comparison, grids(comparison))


def grids(comparison: dict[str, Any]) -> dict[str, Grid]:
    arms, metric = comparison["arms"], comparison["metric"]
    first = arms[0]

    def grid(title: str, columns: dict[str, Any]) -> Grid:
        rows = [[_name(arm), *(cell(arm) for cell in columns.values())] for arm in arms]
        return Grid(title, ["run", *columns], rows)

    def change(arm: dict[str, Any], new: float, old: float) -> str:
        return f" ({new / old - 1:+.1%})" if old and arm is not first else ""

    quality = {
        metric: lambda arm: _interval(arm["quality"], ".3f"),
        "difference": lambda arm: _interval(arm["quality_difference"], "+.3f"),
    }
    cost = {
        "tokens": lambda arm: _interval(arm["tokens"], ",.0f"),
        "difference": lambda arm: (
            _interval(arm["tokens_difference"], "+,.0f") + change(arm, arm["tokens"]["mean"], first["tokens"]["mean"])
        ),
        "workers' tokens": lambda arm: (
            f"{arm['worker_tokens']:,.0f}{change(arm, arm['worker_tokens'], first['worker_tokens'])}"
        ),
        "1,000 tasks cost": lambda arm: dollars(arm["usd"] and 1000 * arm["usd"]),
    }
    stages = {
        "candidates": lambda arm: f"{arm['candidates']:.1f}",
        "first": lambda arm: f"{arm['stages']['first']:.3f}",
        "last": lambda arm: f"{arm['stages']['last']:.3f}",
        "returned": lambda arm: f"{arm['stages']['returned']:.3f}",
        "best in hindsight": lambda arm: f"{arm['stages']['best']:.3f}",
        "judge orders rightly": lambda arm: _agreement(**arm["judge"]),
    }
    changed = {
        "the returned one": lambda arm: str((arm["changed"] or {}).get("returned", "-")),
        "any candidate's": lambda arm: str((arm["changed"] or {}).get("any_candidate", "-")),
    }
    means = [[name, *(figure(arm["metrics"].get(name)) for arm in arms)] for name in first["metrics"]]
    scored = bool(first["quality"])
    found = {
        "quality": scored and grid("Quality", quality),
        "cost": grid("Cost of a task, as on an empty store", cost),
        "stages": scored and grid(f"Candidates' {comparison['task_metric']}, taking more as better", stages),
        "changed": len(arms) > 1 and grid("Tasks whose output differs from the first run's", changed),
        "metrics": len(means) > 1 and Grid("Every metric", ["metric", *map(_name, arms)], means),
    }
    return {name: table for name, table in found.items() if table}


def print_grids(comparison: dict[str, Any], tables: dict[str, Grid]) -> None:
    say("\n".join(_preface(comparison)))
    for table in tables.values():
        say(f"\n{table.title}")
        print_table(table.columns, table.rows)


def as_markdown(comparison: dict[str, Any], tables: dict[str, Grid]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    parts = list(map(escaped, _preface(comparison)))
    for table in tables.values():
        rule = "|---|" + "---:|" * (len(table.columns) - 1)
        parts += [f"**{escaped(table.title)}**", "\n".join([line(table.columns), rule, *map(line, table.rows)])]
    return "\n\n".join(parts)


def escaped(text: str) -> str:
    """Text that Markdown shows as it is. Brackets make no link unless a parenthesis follows."""
    return re.sub(r"[\\`*|<&~]|\b_|_\b|(?<=\])\(", r"\\\g<0>", " ".join(plain(text).split()))


def _preface(comparison: dict[str, Any]) -> list[str]:
    arms = comparison["arms"]
    models = ", ".join(dict.fromkeys(model for arm in arms for model in arm["models"].values()))
    return [
        f"{comparison['title']} on {models}. Tasks: {comparison['tasks']:,}. "
        f"In brackets: 95% bootstrap intervals. Differences are paired, against {_name(arms[0])}.",
        *(f"Warning: {warning}." for warning in comparison["warnings"]),
    ]


def _name(arm: dict[str, Any]) -> str:
    return f"{arm['method']} {arm['label']}" if arm["label"] in arm["run_ids"] else str(arm["label"])


def _interval(estimate: dict[str, float] | None, form: str) -> str:
    return "{mean:{0}} [{low:{0}}, {high:{0}}]".format(form, **estimate) if estimate else "-"


def _agreement(agreement: float | None, pairs: int, tied: int) -> str:
    return "-" if agreement is None else f"{agreement:.0%} of {pairs:,} pairs ({tied:,} tied)"
