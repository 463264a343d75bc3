"""Outputs, gold answers and settings as the pages show them."""

import json
from collections.abc import Sequence
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from inherit_mas.core.hashing import digest
from inherit_mas.core.settings import LOGISTICS, Settings
from inherit_mas.core.text import as_text, call_text
from inherit_mas.report.export import answer_in
from inherit_mas.report.viewer.scope import Row

PREVIEW_CHARS = 300
TASK_CHARS = 20_000
"""How much of a task a table can be filtered by."""
_UNSHOWN = {"origin", "roles", "team", "pool", "pool_key"}
_OF_THE_LOOP = {"free_edits", "confidence", "drop", "restart", "inherit_from", "recall", "review"}
_UNUSED = {
    "react": {*_OF_THE_LOOP, "candidates", "stop_at", "meta_model"},
    "best-of-n": {*_OF_THE_LOOP, "meta_model"},
    "evoagent": {*_OF_THE_LOOP, "stop_at"},
    "evomas": {*_OF_THE_LOOP, "stop_at"},
    "tacomas": _OF_THE_LOOP,
    "optimize": Settings.fields_where(lambda flag: "optimize" not in flag.scope) - {"method"},
}
"""By method, the settings that it never reads."""
_NO_DIFFERENCE = {"method", "endpoints", *LOGISTICS}
"""These are named elsewhere, or change no request."""
_LABEL_CHARS = 60


def outcome(result: Row, *, invalid: bool) -> str:
    """What became of a row of `results`, by its main metric if that is from 0 to 1.

    It is `pending`, `failed`, `abstained`, `right`, `partly right` or `wrong`, and without such a metric `invalid` or
    `completed`.
    """
    if result["status"] != "completed":
        return str(result["status"])
    if result["output"] is None:  # format 1 counts it as completed
        return "failed"
    if result.get("abstained"):
        return "abstained"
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


def shown_settings(settings: Row) -> Row:
    """The settings that are set, with files by their name alone: a machine's folders do not belong in a report."""
    unshown = _UNSHOWN | _unused(settings)
    kept = {name: value for name, value in settings.items() if name not in unshown and value not in (None, {}, [])}
    return {name: _without_folders(value) for name, value in kept.items()}


def labels(runs: Sequence[Row]) -> list[list[str]]:
    """Label each run with its value of every setting in which the runs differ. `runs` holds their settings."""
    known = [_comparable(settings) for settings in runs]
    # The code's hash covers the method, so it is news only where one method has two.
    has_new_code = len({(own.get("method"), own.get("code")) for own in known}) > len({o.get("method") for o in known})
    skipped = _NO_DIFFERENCE if has_new_code else {*_NO_DIFFERENCE, "code"}
    names = dict.fromkeys(name for own in known for name in own if name not in skipped)
    used = [{name: _spelled(own.get(name)) for name in names if name not in _unused(own)} for own in known]
    differing = [name for name in names if len({own[name] for own in used if name in own}) > 1]
    return [[f"{name} {own[name]}" for name in differing if name in own] for own in used]


def _unused(settings: Row) -> set[str]:
    return set(_UNUSED.get("optimize" if "split" in settings else settings.get("method", ""), ()))


def _comparable(settings: Row) -> Row:
    """A run's settings together with its environment's options, such as its corpus.

    The command of an MCP server may name anything, so it is hashed.
    """
    source = (settings.get("origin") or {}).get("source", {})
    options = {name: digest(value)[:6] if name == "mcp" else value for name, value in source.items() if value}
    return shown_settings(options | settings | {"code": (settings.get("code") or "")[:6] or None})


def _spelled(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "unset", True: "on", False: "off"}[value]
    text = as_text(value).removesuffix(".0") if isinstance(value, float) else as_text(value)
    return text if len(text) <= _LABEL_CHARS else f"#{digest(value)[:6]}"


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_folders(name): _without_folders(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    paths = (PurePosixPath(value), PureWindowsPath(value)) if isinstance(value, str) else ()
    return next((path.name for path in paths if path.is_absolute()), value)
