"""Records from a JSON list, JSON Lines or Parquet."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from inherit_mas.core.errors import InputError, explain
from inherit_mas.data.files import parse_json, read_json, read_lines, reading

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
    """At least one record. The content decides the format, and only a JSON list is held in memory."""
    place = None
    for place, fields in read_values(path):
        if not isinstance(fields, dict):
            raise InputError(f"{path}, {place}: a record must be a JSON object, in braces")
        yield Record(path, place, fields)
    if place is None:
        raise InputError(f"{path} is empty: it holds no records")


def read_values(path: Path) -> Iterator[tuple[str, Any]]:
    """What the file has for records, be they objects or not, each with its place."""
    start = first_bytes(path)
    return (_parquet if start.startswith(b"PAR1") else _json_list if start.startswith(b"[") else _json_lines)(path)


def first_bytes(path: Path) -> bytes:
    """The start of the file, after any byte-order mark and white space."""
    with reading(path), path.open("rb") as file:
        return file.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip()


def _json_list(path: Path) -> Iterator[tuple[str, Any]]:
    return ((f"record {number}", value) for number, value in enumerate(read_json(path), 1))


def _json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in read_lines(path):
        if line == "{":
            raise InputError(f"{path}, line {number}: put each record on one line, or all in a JSON list")
        yield f"line {number}", parse_json(line, path, number)


def _parquet(path: Path) -> Iterator[tuple[str, Any]]:
    import duckdb

    pattern = glob.escape(str(path.resolve()))  # DuckDB expands wildcards in a path
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            rows = database.execute("FROM read_parquet(?, hive_partitioning = false)", [pattern])
            names = [column[0] for column in rows.description]
            for number, row in enumerate(iter(rows.fetchone, None), 1):
                yield f"record {number}", dict(zip(names, row, strict=True))
    except duckdb.Error as error:
        raise InputError(f"{path} is not a whole Parquet file: {str(error).splitlines()[0]}") from None
