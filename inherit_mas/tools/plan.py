"""A plan: the write actions that an output asks for, in place of making them."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, WithJsonSchema, create_model

from inherit_mas.core.errors import InputError
from inherit_mas.core.schemas import choice, inlined, record
from inherit_mas.core.text import call_text
from inherit_mas.core.tool import Tool
from inherit_mas.tools.references import accepting_references

MAX_ACTIONS = 200


# A docstring would become part of a schema.
class Action(BaseModel, frozen=True):
    tool: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        return call_text(self.tool, self.arguments)


def with_plan(output: type[BaseModel], writers: Sequence[Tool]) -> type[BaseModel]:
    """`output` with a last field `actions`, typed by the write tools."""
    if "actions" in output.model_fields:
        raise InputError(f"with write tools the plan is the field `actions`: rename that of {output.__name__}")
    by_name = {tool.name: tool for tool in writers}

    def without_omitted(actions: list[Action]) -> list[Action]:
        if len(actions) > MAX_ACTIONS:
            raise ValueError(f"a plan has at most {MAX_ACTIONS} actions")
        return [
            Action(tool=a.tool, arguments=by_name[a.tool].given(a.arguments)) if a.tool in by_name else a
            for a in actions
        ]

    choices = [
        record(tool=choice([tool.name]), arguments=accepting_references(inlined(tool.parameters), writers))
        for tool in writers
    ]
    schema = WithJsonSchema({"type": "array", "items": {"anyOf": choices}})
    actions = Annotated[list[Action], AfterValidator(without_omitted), schema]
    return create_model(output.__name__, __base__=output, actions=(actions, ...))
