"""A run's settings as the pages show them, and what sets runs apart."""

from collections.abc import Sequence
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from inherit_mas.core.hashing import digest
from inherit_mas.core.settings import LOGISTICS
from inherit_mas.core.text import as_text
from inherit_mas.report.viewer.scope import Row

_UNSHOWN = {"origin", "roles", "team"}
_NO_DIFFERENCE = {"method", "endpoints", *LOGISTICS}
"""These are named elsewhere, or change no request."""
_LABEL_CHARS = 60


def shown(settings: Row) -> Row:
    """Those that are set, with files by their name alone: the folders of a machine do not belong in a report."""
    kept = {name: value for name, value in settings.items() if name not in _UNSHOWN and value not in (None, {}, [])}
    return {name: _without_folders(value) for name, value in kept.items()}


def labels(runs: Sequence[Row]) -> list[list[str]]:
    """From the settings of some runs: for each, its value of every setting in which they differ."""
    known = [_comparable(settings) for settings in runs]
    # The code's hash covers the method, so it is news only where one method has two.
    has_new_code = len({(own.get("method"), own.get("code")) for own in known}) > len({o.get("method") for o in known})
    skipped = _NO_DIFFERENCE if has_new_code else {*_NO_DIFFERENCE, "code"}
    names = dict.fromkeys(name for own in known for name in own if name not in skipped)
    differing = [name for name in names if any(own.get(name) != known[0].get(name) for own in known)]
    return [[f"{name} {_spelled(own.get(name))}" for name in differing] for own in known]


def _comparable(settings: Row) -> Row:
    """With the environment's options, such as its corpus. A command for a server may name anything, so it is hashed."""
    source = (settings.get("origin") or {}).get("source", {})
    options = {name: digest(value)[:6] if name == "mcp" else value for name, value in source.items() if value}
    return shown(options | settings | {"code": (settings.get("code") or "")[:6] or None})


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
