"""The procedure and the attributes that a row may carry beside its `task`."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from inherit_mas.app.tasks.rows import by_key, json_data, value_text
from inherit_mas.core.errors import InputError
from inherit_mas.core.logs import log
from inherit_mas.data import read_json, read_text
from inherit_mas.data.files import parse_json

Cells = Mapping[str, Any]


def personal_reader(path: Path, keys: set[str]) -> Callable[[Cells], dict[str, Any]] | None:
    """What reads a row's `procedure` and `attributes`, if the columns hold both.

    Alone, such a column may well be the user's own, and hold something that no agent should see.
    """
    procedure, attributes = keys & {"procedure", "procedure_file"}, keys & {"attributes"}
    if bool(procedure) != bool(attributes):
        needs = "attributes" if procedure else "procedure"
        log().warning(f"{min(procedure | attributes)} is ignored: add {needs}, even empty, to use it", file=str(path))
    if not (procedure and attributes):
        return None
    read = cache(lambda name: _read_procedure(path.parent / Path(name).expanduser()))
    return lambda cells: {"procedure": _procedure(cells, read), "attributes": _attributes(cells.get("attributes"))}


def personal_fields(row: Cells) -> dict[str, Any]:
    """The procedure and the attributes of a row that is served. Such a row may name no file."""
    cells = by_key(row)
    if cells.get("procedure_file"):
        raise InputError("a team reads no file for a request: give the procedure itself, as procedure")
    return {"procedure": _procedure(cells, str), "attributes": _attributes(cells.get("attributes"))}


def _procedure(cells: Cells, read: Callable[[str], Any]) -> Any:
    if isinstance(given := cells.get("procedure"), list):
        raise InputError("the procedure must be a text or a JSON object")
    procedure = given if isinstance(given, dict) else value_text(given) or None
    if not (file := value_text(cells.get("procedure_file"))):
        return procedure
    if procedure:
        raise InputError("give procedure or procedure_file, not both")
    return read(file)


def _read_procedure(path: Path) -> Any:
    if not (procedure := read_json(path) if path.suffix.lower() == ".json" else read_text(path).strip()):
        raise InputError(f"{path} is empty")
    return procedure


def _attributes(attributes: Any) -> dict[str, Any]:
    if isinstance(attributes, str):  # as in a cell of a table
        attributes = parse_json(attributes.strip() or "{}", "attributes")
    if isinstance(attributes, float):  # a data frame's mark of a missing value
        attributes = json_data(attributes)
    if not isinstance(attributes, dict | None):
        raise InputError('attributes must be a JSON object, such as {"tier": "gold"}')
    return attributes or {}
