"""Outputs and gold answers as the pages show them."""

import json
from typing import Any

from inherit_mas.core.text import as_text, call_text
from inherit_mas.report.predictions import answer_in
from inherit_mas.report.viewer.scope import Row

PREVIEW_CHARS = 300


def outcome(result: Row, *, invalid: bool) -> str:
    """What became of a row of `results`, by its main metric if that is from 0 to 1.

    It is `pending`, `failed`, `right`, `partly right` or `wrong`, and without such a metric `invalid` or `completed`.
    """
    if result["status"] != "completed":
        return str(result["status"])
    if result["output"] is None:  # format 1 counts it as completed
        return "failed"
    metric = main_metric(result["metrics"])
    if metric is None or not 0 <= metric <= 1:
        return "invalid" if invalid else "completed"
    return "right" if metric == 1 else "partly right" if metric else "wrong"


def main_metric(metrics: dict[str, float] | None) -> float | None:
    """The value of the metric that the environment lists first."""
    return next(iter((metrics or {}).values()), None)


def preview(value: Any) -> str | None:
    """The start of an output or a gold answer, for a cell of a table."""
    if value is None:
        return None
    match value:
        case {"actions": [*actions], **rest} if all(map(_is_action, actions)):
            plan = [f"{n}. {call_text(action['tool'], action['arguments'])}" for n, action in enumerate(actions, 1)]
            text = "\n".join([*([as_text(answer_in(rest))] if rest else []), *(plan or ["no writes"])])
        case _:
            text = as_text(answer_in(value))
    return text if len(text) <= PREVIEW_CHARS else f"{text[:PREVIEW_CHARS]}…"


def exact(value: Any) -> str | None:
    """A value as JSON text, from which the page reads large integers without rounding them."""
    return None if value is None else json.dumps(value)


def _is_action(action: Any) -> bool:
    return isinstance(action, dict) and "tool" in action and isinstance(action.get("arguments"), dict)
