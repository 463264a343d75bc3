"""Scoring a plan. It is right when it leaves the tables as the gold plan does."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from inherit_mas.benchmarks.workbench.reads import READS, UnreadableDate
from inherit_mas.benchmarks.workbench.tables import NOW, PLOTS, Office, Table, private_copy
from inherit_mas.benchmarks.workbench.writes import WRITES
from inherit_mas.core.errors import Refusal
from inherit_mas.core.metrics import Metrics
from inherit_mas.tools.plan import Action

CASE_SENSITIVE = ("status", "list_name", "board")
LAST_DAY_WITH_DATA = "2023-11-29"
_ENDS_TODAY = re.compile(rf"^(plots/[^_]*)_{NOW[:10]}_")


def compare(office: Office, plan: Sequence[Action | None], gold: Sequence[Action], failed: bool) -> Metrics:
    """A plan's metrics. None in it is an action that could not be parsed; `failed` is an error of the run itself."""
    predicted, expected = private_copy(office), private_copy(office)
    ran = [_replay(action, predicted) for action in plan]
    for action in gold:
        _replay(action, expected)
    but_for_plots = not failed and all(ran) and all(_alike(predicted[n], expected[n]) for n in office if n != PLOTS)
    completed = but_for_plots and _alike(predicted[PLOTS], expected[PLOTS])
    changed = any(predicted[name] != office[name] for name in office if name != PLOTS)
    return {
        "completion": float(completed),
        "side_effects": float(changed and not completed),
        "completion_either_day": float(but_for_plots and _plots(predicted) == _plots(expected)),
    }


def is_callable(action: Action) -> bool:
    """Whether the tool and the names of its arguments exist."""
    operation = WRITES.get(action.tool) or READS.get(action.tool)
    return operation is not None and action.arguments.keys() <= operation.parameters["properties"].keys()


def _replay(action: Action | None, office: Office) -> bool:
    """Run an action on the tables, and return whether it ran. A refusal counts as running, unless it is of a date."""
    if action is None or not is_callable(action):
        return False
    operation = WRITES.get(action.tool) or READS[action.tool]
    table = office[operation.table]
    try:
        # Only a read's arguments can fail a run, so it is given no rows to search.
        operation(table if action.tool in WRITES else replace(table, rows=()), **action.arguments)
    except Refusal as refusal:
        return not isinstance(refusal, UnreadableDate)
    return True


def _plots(office: Office) -> Counter[str]:
    """Count the plots by file name. One that ends today is the same as one that ends on the last day with data."""
    return Counter(
        _ENDS_TODAY.sub(rf"\1_{LAST_DAY_WITH_DATA}_", row["file_path"].lower()) for row in office[PLOTS].rows
    )


def _alike(one: Table, other: Table) -> bool:
    if one.columns != other.columns:
        return False
    return one.rows is other.rows or _unshared(one, other) == _unshared(other, one)


def _unshared(table: Table, other: Table) -> Counter[frozenset[tuple[str, str]]]:
    """Count the rows of `table` that `other` lacks, which were written or lost since the two were copied."""
    shared = set(map(id, other.rows))
    return Counter(
        frozenset((name, cell if name in CASE_SENSITIVE else cell.lower()) for name, cell in row.items())
        for row in table.rows
        if id(row) not in shared
    )
