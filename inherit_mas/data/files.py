"""Text and JSON from a file, or one line that says why not."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from inherit_mas.core.errors import InputError

MAX_FILE_BYTES = 2**30
"""For a file that is read whole. HotpotQA's training questions are about half of it."""
MAX_LINE_CHARS = 2**26


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever keeps `path` from being read into an `InputError`."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_text(path: Path) -> str:
    """The whole file, with `\\n` for every line ending."""
    with reading(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes; split it")
        return path.read_text(encoding="utf-8-sig")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped and numbered, from a file of any size."""
    with reading(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARS:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARS:,} characters")
            if stripped := line.strip():
                yield number, stripped


def read_json(path: Path) -> Any:
    text = read_text(path)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    return parse_json(text, path)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def parse_json(text: str | bytes, source: Path | str, first_line: int = 1) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{source}, line {line}: not valid JSON at column {error.colno} ({error.msg})") from None
