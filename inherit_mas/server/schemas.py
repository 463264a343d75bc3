"""The JSON schemas of a team's requests and replies, for its OpenAPI page."""

from pydantic import TypeAdapter

from inherit_mas.api.team import Reply
from inherit_mas.core.schemas import Schema, inlined
from inherit_mas.core.team import TeamSpec
from inherit_mas.data.columns import PROMPT


def request_schema(team: TeamSpec) -> Schema:
    """A row with the team's input columns, or a task as one text."""
    text = _object({"task": {"type": "string"}}) | {"title": "Task"}
    names = [name.removesuffix(PROMPT) for name in team.input_columns] or ["task"]
    cell = {"description": "A text. Other JSON is shown to the team as text.", "examples": ["string"]}
    row: Schema = _object(dict.fromkeys(names, cell)) | {"title": "Row"}
    if team.takes_procedures:
        row["properties"] |= {"procedure": {"type": ["string", "object"]}, "attributes": {"type": "object"}}
    return row if "task" in names else {"anyOf": [row, text | {"additionalProperties": False}]}


def reply_schema(team: TeamSpec) -> Schema:
    """The fields of `Reply`, with the team's own type of output."""
    schema = inlined(TypeAdapter(Reply).json_schema(mode="serialization"))
    schema["properties"]["output"] = {"anyOf": [_output_schema(team), {"type": "null"}]}  # a team may abstain
    return schema


def error_schema() -> Schema:
    return _object({"error": _object({"message": {"type": "string"}, "type": {"type": "string"}})})


def _output_schema(team: TeamSpec) -> Schema:
    fields: dict[str, Schema] = team.output_schema.get("properties", {})
    if writes := [name for name, tool in team.tools.items() if tool.writes]:
        action = _object({"tool": {"enum": writes}, "arguments": {"type": "object"}})
        plan = {"type": "array", "items": action, "description": "The writes to make. The server makes none."}
        return _object(fields | {"actions": plan})
    return fields["answer"] if team.returns_answer else team.output_schema


def _object(fields: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields)}
