"""Schemas as users' models and other people's servers spell them."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field

from inherit_mas import Tool
from inherit_mas.core.errors import InputError
from inherit_mas.core.json_values import as_meant
from inherit_mas.core.schemas import inlined, is_closed, sketch, strict, unbounded
from tests.scripted import broken_rule
from tests.support import PAIR, Quiz, run


class Cat(BaseModel):
    kind: Literal["cat"]
    title: str = Field("Tom", max_length=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[str] = []


class Home(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    rooms: int = 1


def test_a_nested_model_is_made_to_fit_strict_mode():
    schema = unbounded(strict(Home.model_json_schema()))
    form = {"json_schema": {"schema": schema}}
    assert is_closed(schema)
    assert not broken_rule({"messages": [], "max_tokens": 1, "response_format": form})
    assert sketch(schema).endswith('"rooms": integer|null}')


def test_nulls_that_stand_for_omitted_fields_are_removed_at_any_depth():
    value = {"pet": {"kind": "dog", "tricks": None}, "rooms": None}
    assert as_meant(value, inlined(Home.model_json_schema())) == {"pet": {"kind": "dog"}}


def test_a_null_that_the_tagged_member_requires_reaches_the_tool():
    class Keep(BaseModel):
        kind: Literal["keep"]
        owner: str | None = None

    class Hand(BaseModel):
        kind: Literal["hand"]
        owner: str | None

    def preview(change: Keep | Hand) -> str:
        return repr(change)

    tool = Tool.of(preview)
    arguments = tool.given({"change": {"kind": "hand", "owner": None}})
    assert tool.function(**arguments) == "Hand(kind='hand', owner=None)"


@pytest.mark.parametrize(
    "field",
    [
        True,
        {},
        {"type": ["object", "null"]},
        {"type": "object", "properties": {}, "additionalProperties": True},
        {"$ref": "#"},
    ],
)
def test_what_strict_mode_cannot_say_stays_open(field):
    assert not is_closed(strict({"type": "object", "properties": {"x": field}}))


def test_references_are_followed_through_lists_and_a_dangling_one_is_named():
    fields = {"a": {"anyOf": [{"type": "integer"}]}, "b": {"$ref": "#/properties/a/anyOf/0"}}
    assert inlined({"properties": fields})["properties"]["b"] == {"type": "integer"}
    with pytest.raises(InputError, match="#/nowhere"):
        inlined({"$ref": "#/nowhere"})


def test_references_that_multiply_are_refused():
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(30)}
    with pytest.raises(InputError, match="parts"):
        inlined({"$ref": "#/$defs/d0", "$defs": doubling | {"d30": {}}})


def test_an_output_with_a_free_form_field_is_asked_for_in_json_mode(cli, server):
    class Counts(BaseModel):
        counts: dict[str, int]

    class Counting(Quiz):
        output = Counts

    server.script = lambda asked: {"counts": {"a": 1}} if asked.schema else None
    run(server, Counting(), workflow=PAIR)
    assert server.requests[-1].body["response_format"] == {"type": "json_object"}
    assert cli.sql("SELECT output FROM results") == [{"output": {"counts": {"a": 1}}}]
