"""Records from a JSON list, JSON Lines or Parquet."""

import glob
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from inherit_mas.core.errors import InputError, explain
from inherit_mas.data.files import opened, parse_json, read_bytes, read_json, read_lines

PARQUET = b"PAR1"
"""What such a file starts with."""

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Record:
    """One object or row of a file. It knows its place there, such as "line 3", for error messages."""

    path: Path
    place: str
    fields: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.fields:
            raise self.error(f"the field {name!r} is missing")
        return self.fields[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.fields.get(name, default)

    def parse(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.fields)
        except ValidationError as error:
            raise self.error(explain(error)) from None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.place}: {problem}")


def read_records(path: Path) -> Iterator[Record]:
    """Yield a file's records, of which there must be at least one.

    The content decides the format, and only a JSON list is held in memory.
    """
    if path.is_fifo():
        raise InputError(f"{path} is a pipe, which cannot be read twice: save it as a file first")
    with opened(path) as file:
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    read = read_parquet if start.startswith(PARQUET) else _json_list if start.startswith(b"[") else _json_lines
    place = None
    for place, fields in read(path):
        if not isinstance(fields, dict):
            raise InputError(f"{path}, {place}: a record must be a JSON object, in braces")
        yield Record(path, place, fields)
    if place is None:
        raise InputError(f"{path} is empty: it holds no records")


def _json_list(path: Path) -> Iterator[tuple[str, Any]]:
    return ((f"record {number}", value) for number, value in enumerate(read_json(path), 1))


def _json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in read_lines(path):
        if line == "{":
            raise InputError(f"{path}, line {number}: put each record on one line, or all in a JSON list")
        yield f"line {number}", parse_json(line, path, number)


def read_parquet(path: Path) -> Iterator[tuple[str, Any]]:
    import duckdb

    with TemporaryDirectory() as folder, duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        with (plain := path).open("rb") as file:
            if file.read(4) != PARQUET:  # it is compressed as a whole
                (plain := Path(folder, "unpacked")).write_bytes(read_bytes(path))
        try:
            database.execute("SET TimeZone = 'UTC'")  # so that a task has one text on every computer
            pattern = glob.escape(str(plain.resolve()))  # DuckDB expands wildcards in a path
            rows = database.execute("FROM read_parquet(?, hive_partitioning = false)", [pattern])
            names = [column[0] for column in rows.description]
            narrow = [column[0] for column in rows.description if "FLOAT" in str(column[1])]
            for number, row in enumerate(iter(rows.fetchone, None), 1):
                fields = dict(zip(names, row, strict=True))
                yield f"record {number}", fields | {name: as_float32(fields[name]) for name in narrow}
        except duckdb.Error as error:
            raise InputError(f"{path} is not a whole Parquet file: {str(error).splitlines()[0]}") from None


def as_float32(value: Any) -> Any:
    """Shorten a cell's 32-bit numbers to the digits that were saved: Python widens 0.1 to 0.10000000149011612."""
    if isinstance(value, dict):
        return {name: as_float32(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_float32, value))
    if not isinstance(value, float) or not abs(value) < 3e38:
        return value
    shorter = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((number for number in shorter if struct.unpack("f", struct.pack("f", number))[0] == value), value)
