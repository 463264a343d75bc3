"""Reading text, JSON and TOML from a file, which may be compressed. Any failure is a one-line `InputError`."""

import bz2
import gzip
import io
import json
import lzma
import re
import tomllib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from inherit_mas.core.errors import InputError

MAX_FILE_BYTES = 2**30
"""For a file that is read whole. HotpotQA's training questions are about half of it."""
MAX_LINE_CHARS = 2**26

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
"""By a pattern for the first bytes of the format."""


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
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be unpacked: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file as a stream of bytes, which are unpacked if it is compressed."""
    with reading(path), path.open("rb") as file:
        unpack = next((unpack for start, unpack in _UNPACKERS.items() if re.match(start, file.peek(8))), None)
        yield unpack(file) if unpack else file


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        if file.seekable():  # a pipe is not
            file.seek(MAX_FILE_BYTES)  # this unpacks without keeping anything, so a refusal takes no memory
            if file.read(1):
                raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes; split it")
            file.seek(0)
        return bytes(file.read())


def read_text(path: Path) -> str:
    return decoded(read_bytes(path), path)


def decoded(data: bytes, path: Path, encoding: str | None = None, or_else: str = "") -> str:
    """The text, without a byte order mark and with `\\n` for every line ending. `or_else` ends an error's remedy."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8").read()
    except UnicodeError:
        text = None
    except (LookupError, ValueError):
        raise InputError(f"{encoding!r} is not the name of an encoding, such as cp1252 or utf-16") from None
    if text is None or "\0" in text[:4]:  # UTF-16 can pass for another encoding, with a zero beside each letter
        raise InputError(f"{path} is not {encoding or 'UTF-8'} text; save it as UTF-8{or_else}")
    return text.removeprefix("\ufeff")


def lines_of(text: str) -> Iterator[str]:
    """Yield the lines with their endings, one at a time, so that a limit on rows is met before the memory fills."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped and numbered, from a file of any size."""
    with opened(path) as stream, io.TextIOWrapper(stream, "utf-8-sig") as file:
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


def parse_json(
    text: str | bytes, source: Path | str, first_line: int = 1, loads: Callable[[Any], Any] = orjson.loads
) -> Any:
    try:
        return loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{source}, line {line}: not valid JSON at column {error.colno} ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        why = "it is nested too deep" if isinstance(error, RecursionError) else str(error).partition(";")[0]
        raise InputError(f"{source}, from line {first_line}: the JSON cannot be read, as {why}") from None
