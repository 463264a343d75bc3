"""JSON schemas in the form that providers' strict modes accept."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from inherit_mas.core.errors import InputError

Schema = dict[str, Any]

MAX_DEPTH = 32
MAX_PARTS = 20_000
_LENGTH_LIMITS = ("maxLength", "minLength")
_EVERY_KIND = ("string", "integer", "number", "boolean", "array", "object", "null")
_NOISE = ("title", "default", "discriminator", "examples", "$schema")


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def choice(values: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(values)}


def string(local_limit: int) -> Schema:
    """The limit binds only the embedded model, which would otherwise run on."""
    return {"type": "string", "maxLength": local_limit}


def inlined(root: Schema) -> Schema:
    """Without references, which some providers reject and which cannot be moved into another schema.

    Where a schema refers to itself, any value is allowed.
    """
    size = itertools.count()

    def expand(schema: Schema, depth: int, open_refs: frozenset[str]) -> Schema:
        if depth > MAX_DEPTH or next(size) > MAX_PARTS:
            raise InputError(f"a schema has more than {MAX_DEPTH} levels or {MAX_PARTS:,} parts")
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "$defs", "definitions")}
        if ref := schema.get("$ref"):
            return {} if ref in open_refs else expand(_target(root, ref) | rest, depth, open_refs | {ref})
        return _map_children(rest, lambda child: expand(child, depth + 1, open_refs))

    return expand(root, 0, frozenset())


def strict(schema: Schema) -> Schema:
    """Every field required (an optional one may be null), no other fields, no `oneOf`, no references."""

    def tighten(node: Schema) -> Schema:
        node = {("anyOf" if key == "oneOf" else key): v for key, v in node.items() if key not in _NOISE}
        node = _map_children(node, tighten)
        if "const" in node:
            node["enum"] = [node.pop("const")]
        free_form = not node.get("properties") and node.get("additionalProperties") not in (None, False)
        if not free_form and ("properties" in node or "additionalProperties" in node):
            required = node.get("required", ())
            fields = node.get("properties", {}).items()
            node |= record(**{name: field if name in required else _nullable(field) for name, field in fields})
        return node

    return tighten(inlined(schema))


def without_omitted(value: Any, schema: Any) -> Any:
    """Undo what `strict` does to optional fields: a null in one means that it was left out."""
    if not isinstance(schema, dict):
        return value
    shapes = [schema, *(option for key in ("anyOf", "oneOf", "allOf") for option in schema.get(key, ()))]
    if isinstance(value, list):
        items = next((shape["items"] for shape in shapes if "items" in shape), None)
        return [without_omitted(item, items) for item in value]
    if isinstance(value, dict) and (shapes := [shape for shape in shapes if shape.get("properties")]):
        shape = min(shapes, key=lambda shape: len(shape["properties"].keys() ^ value.keys()))
        kept = (name for name, item in value.items() if item is not None or name in shape.get("required", ()))
        return {name: without_omitted(value[name], shape["properties"].get(name)) for name in kept}
    return value


def is_closed(schema: Schema) -> bool:
    """Whether strict mode can express it: free-form objects, tuples and untyped values it cannot."""
    types = _types(schema)
    if not types and "anyOf" not in schema and "enum" not in schema:
        return False
    if "object" in types and schema.get("additionalProperties") is not False:
        return False
    if "array" in types and "items" not in schema:
        return False
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    children += [schema["items"]] if "items" in schema else []
    return all(isinstance(child, dict) and is_closed(child) for child in children)


def unbounded(schema: Schema) -> Schema:
    """For hosted models, where a long reply is not an error."""
    return _map_children({key: v for key, v in schema.items() if key not in _LENGTH_LIMITS}, unbounded)


def bounded(schema: Schema, chars: int, items: int) -> Schema:
    """For the embedded model: every string and list has an end."""
    schema = _map_children(schema, lambda child: bounded(child, chars, items))
    if "string" in _types(schema) and "enum" not in schema:
        return {"maxLength": chars} | schema
    if "array" in _types(schema):
        return schema | {"maxItems": max(schema.get("minItems", 0), min(items, schema.get("maxItems", items)))}
    return schema


def sketch(schema: Schema) -> str:
    """The shape in TypeScript's manner, which takes a third of the tokens of the schema."""
    if "enum" in schema:
        return "|".join(f'"{v}"' if isinstance(v, str) else str(v).lower() for v in schema["enum"])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return "|".join(map(sketch, options))
    if "properties" in schema:
        return "{" + ", ".join(f'"{name}": {_noted(f)}' for name, f in schema["properties"].items()) + "}"
    if isinstance(schema.get("items"), dict):
        return f"[{sketch(schema['items'])}, ...]"
    return "|".join(_types(schema)) or "any"


def alternatives(schema: Schema) -> list[Schema]:
    nested = schema.get("anyOf") or schema.get("oneOf")
    return [option for inner in nested for option in alternatives(inner)] if nested else [schema]


def kinds(schema: Schema) -> set[str]:
    """The JSON types that it allows."""
    return {kind for option in alternatives(schema) for kind in _types(option) or _EVERY_KIND}


def _target(root: Schema, ref: str) -> Schema:
    target: Any = root
    try:
        for part in ref.split("/")[1:]:
            target = target[int(part) if isinstance(target, list) else part.replace("~1", "/")]
        return dict(target)
    except (LookupError, ValueError, TypeError):
        raise InputError(f"a schema refers to {ref}, which it does not hold") from None


def _noted(field: Schema) -> str:
    return f"{sketch(field)} ({field['description']})" if field.get("description") else sketch(field)


def _types(schema: Schema) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else kind


def _nullable(schema: Schema) -> Schema:
    options = schema.get("anyOf", [schema])
    if any("null" in _types(option) for option in options):
        return schema
    if schema.get("type") in ("string", "number", "integer", "boolean") and "enum" not in schema:
        return schema | {"type": [schema["type"], "null"]}
    return (schema if "anyOf" in schema else {}) | {"anyOf": [*options, {"type": "null"}]}


def _map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else {}  # `true` is a schema too

    mapped = dict(schema)
    for key, value in schema.items():
        if key == "properties":
            mapped[key] = {name: changed(field) for name, field in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            mapped[key] = [changed(option) for option in value]
        elif key == "items" or (key == "additionalProperties" and isinstance(value, dict)):
            mapped[key] = changed(value)
    return mapped
