"""The gold answers of the user's own tasks, read as values of the output's type."""

import ast
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_core import from_json, to_json

from inherit_mas.app.tasks.rows import json_data, value_text
from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import Gold
from inherit_mas.core.json_values import in_order, kind_of, map_parts, retyped, shape_of
from inherit_mas.core.schemas import Schema, kinds, linked
from inherit_mas.data.columns import column_key

_LONGEST_PYTHON_CELL = 100_000


class AnswerType:
    """The type of the part of an output that is compared with the gold answers."""

    def __init__(self, output: type[BaseModel], path: Iterable[str]) -> None:
        """`path` names the fields that lead to that part."""
        self._path = list(path)
        self.json_path: list[str] = []
        """The same, by the names that the fields have in JSON."""
        annotation: Any = output
        part: Any = output
        for name in self._path:
            field = part.model_fields[name]
            self.json_path.append(field.serialization_alias or name)
            part, annotation = field.annotation, field.rebuild_annotation()
        # In a list, since a model on its own takes no configuration.
        self._adapter = TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))
        self.schema: Schema = linked(self._adapter.json_schema())["items"]
        self._kinds, self._is_text = kinds(self.schema), self.schema == {"type": "string"}

    def value_in(self, output: BaseModel) -> Any:
        """That part of an output, as JSON data."""
        for name in self._path:
            output = getattr(output, name)
        return self._dumped([output])[0]

    def gold(self, cell: Any) -> Gold | None:
        """What a cell accepts, or None if it is empty and the type has no empty value.

        A list is one answer if it is a value of the type, and otherwise it holds several that are accepted.
        """
        if self._is_text and isinstance(cell, str):
            return Gold((cell,))
        data = decoded(cell) if self._kinds & {"array", "object"} or not self._values([cell]) else cell
        if one := self._values([data]):
            return Gold(one)
        listed = (value_text(item) if isinstance(item, str) else item for item in _as_list(data))
        if not (items := [item for item in listed if item not in (None, "", {})]):
            return Gold(nothing) if (nothing := self._values([None])) else None
        if several := self._values(items) or self._values([items]):  # a table holds a list of one as that one
            return Gold(several)
        if "array" in self._kinds or not isinstance(data, list):
            return Gold((cell,), fits=False)
        return Gold(tuple((self._values([item]) or [item])[0] for item in items), fits=any(map(self._fits, items)))

    def _fits(self, item: Any) -> bool:
        return bool(self._values([item]))

    def _values(self, items: list[Any]) -> tuple[Any, ...]:
        """The items as values of the type, or nothing unless all are."""
        with suppress(Exception):  # the user's own validators may raise anything
            written = to_json([_as_written(item, self.schema) for item in items])
            return tuple(self._dumped(self._adapter.validate_json(written, by_alias=True, by_name=True)))
        return ()

    def _dumped(self, values: list[Any]) -> list[Any]:
        data = self._adapter.dump_python(values, mode="json", by_alias=True, round_trip=True, warnings=False)
        return [in_order(value, self.schema) for value in data]


def answer_field(model: type[BaseModel], column: str, cells: Mapping[str, Any], *, is_needed: bool) -> list[str]:
    """The name of the model's field that the gold answers are for, or nothing if they are whole objects."""
    fields = {
        column_key(key): name for name, field in model.model_fields.items() for key in (field.alias or name, name)
    }
    only = fields if len(model.model_fields) == 1 else ()
    named = [fields[key] for key in (column_key(column), "answer", *only) if key in fields][:1]
    golds = [gold for cell in cells.values() for gold in _as_list(decoded(cell))]
    are_objects = all(isinstance(gold, dict) for gold in golds)
    if named:
        holds_field = are_objects and any(fields.get(column_key(key)) == named[0] for gold in golds for key in gold)
        return [] if holds_field else named
    if are_objects or not is_needed:
        return []
    raise InputError(
        f"no field of {model.__name__} is named {column!r} or 'answer', so it cannot be compared with the answers: "
        "rename one, or give metric="
    )


def decoded(cell: Any) -> Any:
    """Parse a cell that holds a list, a set or an object as JSON or as Python prints it. Leave others alone."""
    if isinstance(cell, str) and (cell.startswith(("[", "{", "(")) or cell in ("null", "None", "set()")):
        with suppress(ValueError):
            return json_data(from_json(cell))
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if len(cell) < _LONGEST_PYTHON_CELL and not isinstance(value := ast.literal_eval(cell), str | int | float):
                return json_data(value)
    return cell


def _as_list(data: Any) -> list[Any]:
    return data if isinstance(data, list) else [data]


def _as_written(value: Any, schema: Schema) -> Any:
    """A part of a cell as a model would have to write it."""
    value = retyped(value, schema)
    if isinstance(value, int | float) and kinds(schema) & {"string", "number", kind_of(value)} == {"string"}:
        return value_text(value)
    if isinstance(value, dict):
        shape = shape_of(value, schema)
        return map_parts(_with_defaults(value, shape), shape, _as_written)
    return map_parts(value, schema, _as_written)


def _with_defaults(value: dict[str, Any], shape: Schema) -> dict[str, Any]:
    """An object whose absent fields are left to their defaults. Parquet has null in their place."""
    fields, others = shape.get("properties", {}), shape.get("additionalProperties")
    others = others if isinstance(others, dict) else {}
    given = {n: part for n, part in value.items() if part is not None or "null" in kinds(fields.get(n, others))}
    if not given.keys() <= fields.keys():  # they go by their names in Python
        return given
    # A team file requires every field, and has lost the factories of empty lists.
    required = {name: fields.get(name, {}) for name in shape.get("required", ())}
    usual = {name: f.get("default", []) for name, f in required.items() if "default" in f or kinds(f) == {"array"}}
    return usual | given
