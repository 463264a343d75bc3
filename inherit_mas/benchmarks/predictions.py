"""Prediction files that hold a record for each task, named by `task_id`."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.data import Record, read_records


def read_predictions(
    path: Path, ids: Collection[str], is_left_out: Callable[[str], bool] = lambda _: False
) -> Iterator[tuple[str, Record]]:
    """The records of these tasks. Those of a part of the benchmark that was left out are passed over."""
    seen, example = set(), f"ids look like {next(iter(ids))}"
    for record in read_records(path):
        id = str(record["task_id"]).strip().lower()
        if id in seen:
            raise record.error(f"a second prediction for {id}; keep one")
        seen.add(id)
        if id in ids:
            yield id, record
        elif not is_left_out(id):
            raise record.error(f"there is no task {id!r}; {example}")
    if seen.isdisjoint(ids):
        raise InputError(f"{path} has no prediction for the tasks at hand, whose {example}")


def prediction_lines(fields: Mapping[str, Mapping[str, Any]]) -> str:
    return "".join(f"{json.dumps({'task_id': id, **rest})}\n" for id, rest in fields.items())
