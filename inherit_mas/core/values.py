"""Whatever a tool returns, as text that holds its values."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import GeneratorType, SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from inherit_mas.core.text import as_text, cut, well_formed

MAX_DEPTH = 50

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def result_text(result: Any, max_chars: int) -> str:
    """Turn a tool's result into text: a string as it is, and anything else as JSON.

    Only a generator's own code can make this raise.
    """
    if isinstance(result, GeneratorType):
        result = list(islice(result, max_chars))
    if not isinstance(result, str):
        data = _plain(result, max_chars, ())
        result = as_text([data])[1:-1]  # so that a value that became text is still JSON
    return cut(well_formed(result), max_chars)


def _plain(value: Any, most: int, within: tuple[int, ...]) -> Any:
    """Turn a value into JSON data. A stream or a table gives at most `most` items, which is more than is shown."""
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str):
        return well_formed(value)
    if id(value) not in within and len(within) < MAX_DEPTH:
        with suppress(Exception):  # the call has succeeded, and for a write that must be what is recorded
            simpler, within = _simpler(value, most), (*within, id(value))
            if type(simpler) is dict:
                pairs = [(as_text(_plain(k, most, within)), _plain(v, most, within)) for k, v in simpler.items()]
                return _row(pairs)
            if type(simpler) is list:
                return [_plain(item, most, within) for item in simpler]
            return _plain(simpler, most, within)
    return f"[{type(value).__name__} left out]"


def _simpler(value: Any, most: int) -> Any:
    """Take a value one step towards JSON. Libraries are known by their methods, so that none is imported."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):  # whose own order differs between processes
        return sorted(value, key=lambda item: (0, item) if isinstance(item, int | float) else (1, repr(item)))
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    if isinstance(value, Iterator | range):
        return list(islice(value, most))
    with suppress(Exception):
        return to_jsonable_python(value)
    kind = type(value)
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, warnings=False)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if hasattr(kind, "itertuples"):  # pandas
        labelled = any(value.index.names) or value.index.dtype.kind != "i"
        frame = value.reset_index(allow_duplicates=True) if labelled else value
        return _table(frame.columns, frame.itertuples(index=False, name=None), most)
    if hasattr(kind, "iter_rows") and hasattr(kind, "columns"):  # Polars
        return _table(value.columns, value.iter_rows(), most)
    if hasattr(kind, "fetchmany") and hasattr(kind, "columns"):  # a DuckDB relation
        return _table(value.columns, value.fetchmany(most), most)
    if hasattr(kind, "to_pylist"):  # Arrow
        return value[:most].to_pylist()
    if hasattr(kind, "keys"):  # a database's row, or a pandas series
        return _row(value.items() if hasattr(kind, "items") else zip(value.keys(), value, strict=True))
    if hasattr(kind, "tolist"):  # an array, whose times would come out as counts of nanoseconds
        is_time = getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")
        return (value.astype(str) if is_time else value).tolist()
    if hasattr(kind, "fetchmany"):
        return value.fetchmany(most)
    if isinstance(value, Iterable):
        return list(islice(value, most))
    if not isinstance(value, SimpleNamespace) and not _ADDRESS.search(text := str(value)):
        return text
    names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
    public = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    return public or f"[{kind.__name__} left out]"


def _table(columns: Iterable[Any], rows: Iterable[Iterable[Any]], most: int) -> list[Any]:
    return [_row(zip(columns, row, strict=True)) for row in islice(rows, most)]


def _row(cells: Iterable[tuple[Any, Any]]) -> Any:
    """Return a row's cells as a dict, or as pairs if a name comes twice, as it may after a join."""
    pairs = list(cells)
    return named if len(named := dict(pairs)) == len(pairs) else pairs
