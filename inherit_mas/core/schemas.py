"""JSON schemas in the form that providers' strict modes accept."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from inherit_mas.core.errors import InputError

Schema = dict[str, Any]

MAX_DEPTH = 32
MAX_PARTS = 20_000
LEFT_OUT = "(default)"
"""In strict mode, what a model writes to leave out a field for which null is a value."""
_LENGTH_LIMITS = ("maxLength", "minLength")
_EVERY_KIND = ("string", "integer", "number", "boolean", "array", "object", "null")
_NOISE = ("title", "default", "discriminator", "examples", "$schema")
_RULES = ("format", "pattern", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_RULES_OF_LISTS = ("minItems", "maxItems")
_TOLD = "x-told"
_ONLY_NOTES = {"description", *_NOISE}


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def choice(values: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(values)}


def some_of(values: Sequence[str]) -> Schema:
    """Return the schema of a list of these values. Its length is limited, or a small model repeats them."""
    return {"type": "array", "items": choice(values), "maxItems": len(values)}


def string(local_limit: int) -> Schema:
    """Return the schema of a string. The limit binds only the embedded model, which would otherwise run on."""
    return {"type": "string", "maxLength": local_limit}


def inlined(root: Schema) -> Schema:
    """Replace each reference in a schema with its target.

    Some providers reject references, and they cannot be moved into another schema.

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


def linked(root: Schema) -> Schema:
    """Join each reference to its target, in place. A schema that refers to itself gains a cycle, so it is not JSON."""
    references: list[Schema] = []

    def collect(schema: Schema) -> Schema:
        references.extend([schema] if "$ref" in schema else [])
        return _map_children(schema, collect)

    for schema in (*root.get("$defs", {}).values(), root):
        collect(schema)
    for schema in references:
        schema.update(_target(root, schema.pop("$ref")) | schema)
    return root


def strict(schema: Schema) -> Schema:
    """Convert a reply's schema for strict mode: every field required, no other fields, no `oneOf`, no references.

    An optional field is left out by writing null or, where null is a value of its own, `LEFT_OUT`.
    """
    return _tightened(inlined(schema), all_required=True)


def tool_parameters(schema: Schema) -> Schema:
    """Convert a tool's schema for a native call, as `strict` does, but keep its optional fields optional.

    Groq refuses a call that lacks a required one.
    """
    parameters = _tightened(inlined(schema), all_required=False)
    # Outside strict mode these bind nothing, and they would be paid for at every turn.
    idle = [("required", []), ("additionalProperties", False)]
    return {key: value for key, value in parameters.items() if (key, value) not in idle}


def is_closed(schema: Schema) -> bool:
    """Whether strict mode can express the schema. It cannot express free-form objects, tuples or untyped values."""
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
    """Remove the limits on the length of strings. This is for hosted models, where a long reply is not an error."""
    return _map_children({key: v for key, v in schema.items() if key not in _LENGTH_LIMITS}, unbounded)


def widened(schema: Schema, factor: int) -> Schema:
    """Multiply each limit on a string's length by `factor`."""
    schema = _map_children(schema, lambda child: widened(child, factor))
    return schema | {"maxLength": schema["maxLength"] * factor} if "maxLength" in schema else schema


def bounded(schema: Schema, chars: int, items: int) -> Schema:
    """Limit the length of every string and list, for an embedded model that would not stop by itself."""
    schema = _map_children(schema, lambda child: bounded(child, chars, items))
    if "string" in _types(schema) and "enum" not in schema:
        return {"maxLength": chars} | schema
    if "array" in _types(schema):
        return schema | {"maxItems": max(schema.get("minItems", 0), min(items, schema.get("maxItems", items)))}
    return schema


def sketch(schema: Schema) -> str:
    """Write a schema much as TypeScript would, which takes a third of the tokens."""
    if _TOLD in schema:
        return f"{sketch({key: v for key, v in schema.items() if key != _TOLD})} <{schema[_TOLD]}>"
    if "enum" in schema:
        return "|".join(f'"{v}"' if isinstance(v, str) else str(v).lower() for v in schema["enum"])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return "|".join(map(sketch, options))
    if "properties" in schema:
        return "{" + ", ".join(f'"{name}": {_noted(f)}' for name, f in schema["properties"].items()) + "}"
    if isinstance(schema.get("items"), dict):
        return f"[{sketch(schema['items'])}, ...]"
    return "|".join(_types(schema)) or "any"


def with_rules(schema: Schema) -> Schema:
    """Mark a schema so that its `sketch` also gives formats, patterns, ranges and the types of parts.

    This is for a model that is sent only the sketch.
    """
    schema = _map_children(schema, with_rules)
    rules = [f"{rule}: {schema[rule]}" for rule in (*_RULES, *_RULES_OF_LISTS) if rule in schema]
    if "prefixItems" in schema:
        rules = [f"items: {', '.join(map(sketch, schema['prefixItems']))}"]
    if isinstance(values := schema.get("additionalProperties"), dict):
        rules.append(f"values: {sketch(values)}")
    return schema | {_TOLD: ", ".join(rules)} if rules else schema


def alternatives(schema: Schema) -> list[Schema]:
    nested = schema.get("anyOf") or schema.get("oneOf")
    return [option for inner in nested for option in alternatives(inner)] if nested else [schema]


def kinds(schema: Schema) -> set[str]:
    """The JSON types that the schema allows."""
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


def _tightened(schema: Schema, *, all_required: bool) -> Schema:
    node = {("anyOf" if key == "oneOf" else key): v for key, v in schema.items() if key not in _NOISE}
    node = _map_children(node, lambda child: _tightened(child, all_required=all_required))
    if "const" in node:
        node["enum"] = [node.pop("const")]
    free_form = not node.get("properties") and node.get("additionalProperties") not in (None, False)
    if free_form or not ("properties" in node or "additionalProperties" in node):
        return node
    fields = dict(node.get("properties", {}))
    optional = [name for name in fields if name not in node.get("required", ())]
    for name in optional:
        field, declared = fields[name], schema["properties"][name]
        if all_required and null_is_a_value(declared):
            fields[name] = (field if "anyOf" in field else {}) | {"anyOf": [*alternatives(field), choice([LEFT_OUT])]}
        elif all_required:
            fields[name] = _nullable(field)
        elif declared.get("default", ...) is None and "null" in kinds(field):
            fields[name] = field | {"default": None}  # which `strict` needs, if the call must be made by a reply
    return node | record(**fields) | {"required": [name for name in fields if all_required or name not in optional]}


def null_is_a_value(field: Schema | None) -> bool:
    """Whether an optional field takes null, and means something else by it than by being left out."""
    if field is None or field.get("default", ...) is None:
        return False
    return any(
        None in option["enum"] if "enum" in option else "null" in _types(option) or option.keys() <= _ONLY_NOTES
        for option in alternatives(field)
    )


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
