"""What goes into a tool, and what comes out."""

import asyncio
import json
import sqlite3
import sys
import typing
from collections import deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import count

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from pydantic_core import to_json

from inherit_mas import InputError, Tool, evolve, tool
from inherit_mas.core.schemas import LEFT_OUT, is_closed, strict
from inherit_mas.core.values import result_text
from inherit_mas.runtime.spec import ToolSchemas


def invoke(function, **arguments):
    made = Tool.of(function)
    return asyncio.run(made.invoke(made.given(arguments)))


def shown(value, **declared):
    @tool(writes=True, **declared)
    def give() -> object:
        return value

    seen = invoke(give)
    assert not seen.failed
    return seen.result


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


class Broken:
    def __str__(self):
        raise RuntimeError


class Receipt(BaseModel):
    id: int
    pdf: bytes


@dataclass
class Holder:
    held: object


CYCLE = [1]
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("value", "data"),
    [
        (b"ok \xff", "ok \\xff"),
        (Receipt(id=7, pdf=b"\x89"), {"id": 7, "pdf": "\\x89"}),
        ({b"\xff": ["\ud800"], (1, 2): 3, 4: 5}, {"\\xff": ["\ufffd"], "[1,2]": 3, "4": 5}),
        (CYCLE, [1, "[list left out]"]),
        ([Broken(), object(), lambda: 1], ["[Broken left out]", "[object left out]", "[function left out]"]),
        (Holder(Plain(city="Wien", _key="hidden")), {"held": {"city": "Wien"}}),
        ([deque([1]), {"a": 2}.values(), {10, 9}, range(2)], [[1], [2], [9, 10], [0, 1]]),
        ([date(2024, 2, 29), Decimal("1.10")], ["2024-02-29", "1.10"]),
    ],
)
def test_a_write_that_succeeds_is_done_whatever_it_returns(value, data):
    assert json.loads(shown(value)) == data


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@pytest.mark.long
@given(JSON)
def test_json_data_is_sent_as_it_is(value):
    assert result_text([value], 10**6) == to_json([value]).decode()


def test_rows_of_a_database_keep_every_value():
    def rows(sql: str) -> object:
        database = sqlite3.connect(":memory:")
        database.row_factory = sqlite3.Row
        return database.execute(sql)

    assert invoke(rows, sql="SELECT 1 AS id, 'a' AS name").result == '[{"id":1,"name":"a"}]'
    assert invoke(rows, sql="SELECT 1 AS id, 2 AS id").result == '[[["id",1],["id",2]]]'
    with duckdb.connect() as database:
        assert json.loads(shown(database.sql("FROM range(100) t(n)"))) == [{"n": n} for n in range(100)]


def test_an_array_keeps_every_value():
    numpy = pytest.importorskip("numpy")
    assert json.loads(shown(numpy.arange(2000))) == list(range(2000))
    values = {"n": numpy.int64(3), "x": numpy.float64(0.5), "day": numpy.array(["2024-02-29"], "datetime64[ns]")}
    assert json.loads(shown(values)) == {"n": 3, "x": 0.5, "day": ["2024-02-29T00:00:00.000000000"]}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_data_frame_keeps_every_row(library):
    frame = pytest.importorskip(library).DataFrame({"n": range(100), "city": ["Wien"] * 100})
    assert json.loads(shown(frame)) == [{"n": n, "city": "Wien"} for n in range(100)]
    if library == "pandas":
        assert json.loads(shown(frame.groupby("city").sum())) == [{"city": "Wien", "n": 4950}]
        assert json.loads(shown(frame.groupby("city").n.sum())) == {"Wien": 4950}
    else:
        assert json.loads(shown(frame["n"])) == list(range(100))


def test_an_endless_result_is_cut_and_a_generator_that_raises_has_failed():
    def lines() -> object:
        yield 1
        raise OSError("gone")

    async def stream() -> object:
        yield 1

    assert shown(count(), max_chars=6).startswith("[0,1,2 [cut: ")
    assert invoke(lines).failed and invoke(stream).result == "[1]"


class Terms(BaseModel):
    grace: int | None = 3


def lend(days: int | None = 7, copies: int = 1, note: str | None = None, terms: Terms | None = None) -> list:
    return [days, copies, note, terms]


@pytest.mark.parametrize(
    ("written", "got"),
    [
        ({"days": None, "copies": None, "note": None, "terms": None}, [None, 1, None, None]),
        ({"days": LEFT_OUT, "copies": 2, "terms": {"grace": None}}, [7, 2, None, {"grace": None}]),
        ({"terms": {"grace": LEFT_OUT}}, [7, 1, None, {"grace": 3}]),
    ],
)
def test_null_is_none_where_the_function_takes_it_in_a_call_and_in_a_plan(written, got):
    assert json.loads(invoke(lend, **written).result) == got
    writer = Tool.of(tool(lend, writes=True))
    plan = ToolSchemas(type("Plan", (BaseModel,), {}), [writer]).read_output(
        {"actions": [{"tool": "lend", "arguments": written}]}
    )
    assert json.loads(asyncio.run(writer.invoke(plan.actions[0].arguments)).result) == got


def test_a_strict_reply_can_take_a_default_and_a_native_call_can_leave_it_out():
    made = Tool.of(lend)
    reply = strict(made.parameters)
    assert is_closed(reply) and reply["required"] == ["days", "copies", "note", "terms"]
    assert [LEFT_OUT in json.dumps(field) for field in reply["properties"].values()] == [True, False, False, True]
    native = ToolSchemas(Terms, [made]).specs["lend"]["parameters"]
    assert "required" not in native and native["properties"]["copies"] == {"type": "integer"}
    assert strict(native) == reply


def test_a_list_or_object_that_comes_as_text_is_decoded_where_no_text_fits():
    def echo(
        numbers: list[int] | None, either: list[int] | str = "", named: dict[str, list[int]] | None = None
    ) -> list:
        return [numbers, either, named]

    assert invoke(echo, numbers="[4, 5]", either="[4, 5]").result == '[[4,5],"[4, 5]",null]'
    assert invoke(echo, numbers=[], named='{"a": "[1]"}').result == '[[],"",{"a":[1]}]'
    assert invoke(echo, numbers="[4, 5").failed and invoke(echo, numbers="[" * 5000).failed


def test_a_tool_that_no_model_could_give_arguments_is_refused_with_the_cure():
    def total(*numbers: float) -> float: ...
    def find(**filters: str) -> str: ...

    with pytest.raises(InputError, match=r"numbers: list\[float\]"):
        Tool.of(total)
    with pytest.raises(InputError, match="name its parameters"):
        Tool.of(find)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydantic reads it there")
def test_the_standard_typed_dict_is_refused_with_the_cure(tmp_path):
    class Line(typing.TypedDict):
        part: str

    def price(lines: list[Line]) -> int: ...

    with pytest.raises(InputError, match="import TypedDict from typing_extensions"):
        Tool.of(price)
    with pytest.raises(InputError, match="import TypedDict from typing_extensions"):
        evolve("Name a part.", output=Line, model="openai/unused", store=tmp_path / "s.duckdb")
