"""JSON values, read with the help of their schema."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat
from typing import Any
from unicodedata import normalize

from pydantic import BaseModel, FiniteFloat, TypeAdapter
from pydantic_core import from_json

from inherit_mas.core.schemas import LEFT_OUT, Schema, alternatives, kinds, linked, null_is_a_value
from inherit_mas.core.text import as_text

_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_SCALARS: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(FiniteFloat),
    "boolean": TypeAdapter(bool),
}


def as_meant(value: Any, schema: Schema) -> Any:
    """Clean up a model's tool arguments: drop the fields that it left out, and decode lists and objects in text."""
    value = _decoded(value, schema)
    if isinstance(value, dict):
        shape = shape_of(value, schema)
        value = {name: item for name, item in value.items() if not _is_left_out(name, item, shape)}
        schema = shape
    return map_parts(value, schema, as_meant)


def as_typed(value: Any, schema: Schema) -> Any:
    """Convert a value and all its parts to the types that the schema asks for, as `retyped` does for one."""
    return map_parts(retyped(value, schema), schema, as_typed)


def retyped(value: Any, schema: Schema) -> Any:
    """Convert a value to the one label, number, truth value, list or object that can be meant, if there is one.

    Example:
        >>> retyped("Billing", {"enum": ["billing", "faults"]}), retyped("[1]", {"type": "array"})
        ('billing', [1])
    """
    value, allowed = _decoded(value, schema), kinds(schema)
    if kind_of(value) not in allowed:
        for kind in filter(allowed.__contains__, _SCALARS):
            with suppress(ValueError):
                value = _SCALARS[kind].validate_python(value)
                break
    options = alternatives(schema)
    if any(not _labels(option) and kind_of(value) in kinds(option) for option in options):
        return value
    labels = [label for option in options for label in _labels(option)]
    if any(label == value and type(label) is type(value) for label in labels):
        return value
    meant = [label for label in labels if _spelling(label) == _spelling(value)]
    return meant[0] if len(meant) == 1 else value


def in_order(value: Any, schema: Schema) -> Any:
    """A value with its sets sorted, since their own order differs between processes."""
    value = map_parts(value, schema, in_order)
    return sorted(value, key=as_text) if is_set(value, schema) else value


def output_data(output: BaseModel) -> Any:
    """An output as JSON data, which is the same in every process."""
    return in_order(output.model_dump(mode="json", by_alias=True), _schema_of(type(output)))


def map_parts(value: Any, schema: Schema, change: Callable[[Any, Schema], Any]) -> Any:
    """A list or an object with `change(part, its schema)` in the place of each part. Any other value as it is."""
    if not isinstance(value, list | dict):
        return value

    def changed(part: Any, part_schema: Any) -> Any:
        return change(part, part_schema if isinstance(part_schema, dict) else {})  # `true` is a schema too

    shape = shape_of(value, schema)
    if isinstance(value, list):
        return list(map(changed, value, chain(shape.get("prefixItems", ()), repeat(shape.get("items")))))
    fields, others = shape.get("properties", {}), shape.get("additionalProperties")
    return {name: changed(part, fields.get(name, others)) for name, part in value.items()}


def shape_of(value: list[Any] | dict[str, Any], schema: Schema) -> Schema:
    """The member of a union that a list or an object belongs to. An object's tag decides, and then its fields."""
    shapes = [schema, *alternatives(schema), *schema.get("allOf", ())]
    if isinstance(value, list):
        return next((shape for shape in shapes if "items" in shape or "prefixItems" in shape), {})

    def misfit(shape: Schema) -> tuple[int, int]:
        fields = shape.get("properties", {})
        tags = [(value[name], field) for name, field in fields.items() if name in value and _labels(field)]
        return sum(retyped(tag, field) not in _labels(field) for tag, field in tags), len(fields.keys() ^ value.keys())

    objects = (shape for shape in shapes if shape.get("properties") or shape.get("additionalProperties"))
    return min(objects, key=misfit, default={})


def is_set(value: Any, schema: Schema) -> bool:
    return isinstance(value, list) and bool(shape_of(value, schema).get("uniqueItems"))


def kind_of(value: Any) -> str:
    """The name of a value's type in a JSON schema."""
    return _KINDS.get(type(value), "null")


def _decoded(value: Any, schema: Schema) -> Any:
    """Decode a list or an object that came as text, where the schema allows no text."""
    if isinstance(value, str) and "string" not in (allowed := kinds(schema)):
        with suppress(ValueError):
            decoded = from_json(value, allow_inf_nan=False)
            return decoded if isinstance(decoded, list | dict) and kind_of(decoded) in allowed else value
    return value


def _is_left_out(name: str, item: Any, shape: Schema) -> bool:
    fields = shape.get("properties", {})
    if name in shape.get("required", ()) or (name not in fields and (shape.get("additionalProperties") or not fields)):
        return False
    return bool(item == LEFT_OUT) or (item is None and not null_is_a_value(fields.get(name)))


def _labels(schema: Any) -> list[Any]:
    if not isinstance(schema, dict):
        return []
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _spelling(label: Any) -> list[str]:
    """Return a form that is equal for labels that differ only in case, width, spacing or a full stop."""
    text = normalize("NFKC", as_text(label)).casefold()
    return text.replace("_", " ").rstrip(". \N{IDEOGRAPHIC FULL STOP}").split()


@lru_cache(maxsize=128)
def _schema_of(model: type[BaseModel]) -> Schema:
    """Return an output's schema without the plan, whose lists go to a write just as the model gave them."""
    schema = linked(model.model_json_schema())
    schema.get("properties", {}).pop("actions", None)
    return schema
