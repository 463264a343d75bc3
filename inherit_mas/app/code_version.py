"""A hash of the code that decides a run's requests, so that a study can tell when it has changed."""

from functools import cache
from pathlib import Path

from inherit_mas.core.hashing import digest, hash_text
from inherit_mas.tools.version import own_files, value_hash

_ONLY_SHOW = ("cli", "report", "testing")


def code_version(*own: object) -> str:
    """Of the engine and the user's own functions, with all that they use."""
    try:
        return digest([_engine(), *map(value_hash, own)])
    except Exception:  # one holds what cannot be described, such as a connection
        return digest([_engine(), own_files()])


@cache
def _engine() -> str:
    root = Path(__file__).parents[1]
    files = (file for file in sorted(root.rglob("*.py")) if file.relative_to(root).parts[0] not in _ONLY_SHOW)
    return hash_text("".join(file.read_text("utf-8") for file in files))
