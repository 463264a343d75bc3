import asyncio
import json
import shlex
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from mcp import types
from mcp.server import Server
from pydantic import BaseModel

import inherit_mas
from inherit_mas.app.tasks.servers import _launch
from inherit_mas.core.errors import InputError
from inherit_mas.runtime.spec import ToolSchemas
from inherit_mas.tools import mcp
from inherit_mas.tools.dry_run import _check_types
from inherit_mas.tools.mcp import mcp_tools
from inherit_mas.tools.references import Reference, result_of
from tests.scripted import MODEL, Say, agent, instance

SERVER = [sys.executable, str(Path(__file__).parents[1] / "mcp_server.py")]
TEXT = {"type": "string"}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return tmp_path_factory.mktemp("with a space; $HOME") / "calls.txt"


@pytest.fixture(scope="module")
def stockroom(calls):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUR_SECRET", "hidden")
        command = shlex.join([*SERVER, str(calls)])
        with mcp_tools(command, read_only=["setting"], env={"REGION": "north"}) as tools:
            patch.undo()
            yield {tool.name: tool for tool in tools}


@pytest.fixture
def serve(monkeypatch):
    """The tools of a server in this process that gives these pages and this result."""

    def tools_of(pages, result=None, **options):
        async def list_tools(context, parameters):
            return pages(int(parameters.cursor or 0) if parameters else 0)

        async def call_tool(context, parameters):
            return result

        server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
        monkeypatch.setattr(mcp, "_server", lambda *_: server)
        return mcp_tools("test", **options)

    return tools_of


def page(*names, then=None, **schema):
    tools = [types.Tool(name=name, input_schema={"type": "object", **schema}) for name in names]
    return types.ListToolsResult(tools=tools, next_cursor=then and str(then))


def invoke(tool, **arguments):
    """Each on an event loop of its own."""
    return asyncio.run(tool.invoke(arguments))


@pytest.mark.parametrize(("field", "reference"), [("id", "{{action1.id}}"), ("result", "{{action1}}")])
def test_a_plan_can_refer_to_a_writes_structured_result(serve, field, reference):
    declared = {"type": "object", "properties": {field: {"type": "integer"}}}
    listed = types.Tool(name="open", input_schema={"type": "object"}, output_schema=declared)
    said = types.CallToolResult(content=[types.TextContent(text="Opened.")], structured_content={field: 7})
    with serve(lambda _: types.ListToolsResult(tools=[listed]), said) as (tool,):
        result = result_of(tool, invoke(tool).result)
    assert Reference.of(reference).shape([tool]) == {"type": "integer"}
    assert Reference.of(reference).value({1: result}) == 7


def running(marker):
    children = psutil.Process().children()
    return [c for c in children if c.status() != psutil.STATUS_ZOMBIE and str(marker) in c.cmdline()]


def order_bolts(asked):
    if asked.kind == "synthesis":
        return {"agents": [agent("researcher", "Count.", ["stock"]), agent("integrator", "Order.", reads=[1])]}
    if asked.may_call and not asked.results:  # it tries the write tool too
        return Say(calls=[("stock", {"part": "bolt", "shelf": None}), ("order", {"lines": []})])
    if asked.schema and "actions" in asked.schema["properties"]:
        lines = [{"part": "bolt", "quantity": 6, "note": None}]
        action = {"tool": "order", "arguments": {"lines": lines, "urgent": None, "labels": {"bay": 2}}}
        return instance(asked.schema, asked.random()) | {"actions": [action]}
    return None


@pytest.mark.long
def test_the_write_tool_is_not_called_before_apply(stockroom, calls, server, tmp_path):
    calls.write_text("")
    server.script = order_bolts
    settings = {"model": MODEL, "api_base": server.url, "store": tmp_path / "s.duckdb", "candidates": 2}

    result = inherit_mas.evolve("Keep ten bolts in stock.", tools=list(stockroom.values()), **settings)

    assert set(calls.read_text().splitlines()) == {"stock bolt"}
    assert any("4 of bolt on shelf 1" in asked.results for asked in server.requests)
    assert {tool["name"] for asked in server.requests for tool in asked.tools} <= {"stock", "setting"}
    calls.write_text("")
    result.apply()
    assert calls.read_text() == "order 6 bolt {'bay': 2}\n"


def test_only_marked_or_listed_tools_read_and_none_is_reused(stockroom):
    assert [name for name, tool in stockroom.items() if not tool.writes] == ["stock", "setting"]
    assert [name for name, tool in stockroom.items() if tool.writes] == ["order", "recount"]
    assert all(tool.fingerprint is None for tool in stockroom.values())


def test_an_error_result_is_a_refusal(stockroom):
    seen = invoke(stockroom["stock"], part="nut")
    assert seen.failed and seen.result.endswith("there is no part nut") and "Refusal" not in seen.result


def test_the_server_gets_the_variables_given_and_none_of_ours(stockroom):
    assert [invoke(stockroom["setting"], name=n).result for n in ("REGION", "OUR_SECRET")] == ["north", "unset"]


def test_a_call_that_hangs_times_out_and_holds_up_no_other(stockroom):
    assert invoke(replace(stockroom["recount"], timeout=0.2)).result == "Error: no result in 0.2 s"
    assert invoke(stockroom["stock"], part="washer").result == "120 of washer on shelf 1"


@pytest.mark.slow
def test_calls_to_a_server_that_has_died_fail_at_once(tmp_path):
    with mcp_tools([*SERVER, tmp_path / "calls"]) as (stock, _, _, recount):
        assert "closed" in invoke(recount, crash=True).result.lower()
        assert "closed" in invoke(stock, part="bolt").result.lower()


@pytest.mark.slow
def test_the_server_ends_with_the_block_and_an_error_in_it_passes_unchanged(tmp_path):
    marker = tmp_path / "calls"
    with pytest.raises(KeyError), mcp_tools([*SERVER, marker]) as tools:
        assert running(marker)
        raise KeyError
    assert not running(marker)
    assert "has been closed" in invoke(tools[0], part="bolt").result


@pytest.mark.slow
def test_a_server_is_reached_at_its_address(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        with pytest.raises(InputError, match=f"'127.0.0.1:{port}' did not start") as refusal:
            mcp_tools(f"http://127.0.0.1:{port}/mcp?key=hidden").__enter__()
        assert "hidden" not in str(refusal.value)
    with subprocess.Popen([*SERVER, tmp_path / "calls", str(port)]) as process:
        try:
            while not any(c.status == "LISTEN" for c in psutil.Process(process.pid).net_connections()):
                assert process.poll() is None
                time.sleep(0.1)
            with mcp_tools(f"http://127.0.0.1:{port}/mcp") as tools:
                assert invoke(tools[0], part="bolt").result == "4 of bolt on shelf 1"
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("", "is empty"),
        ("server 'open", "no closing quotation"),
        ("no-such-mcp-server --key hidden", "'no-such-mcp-server' did not start.*No such file"),
        ([sys.executable, "-c", "print('Hello'); exit('no database')"], "it last said 'no database'"),
    ],
)
def test_a_server_that_does_not_start_is_one_clear_error(command, why):
    with pytest.raises(InputError, match=why) as refusal:
        mcp_tools(command).__enter__()
    assert "\n" not in str(refusal.value) and "hidden" not in str(refusal.value)


def test_a_server_that_never_answers_is_given_up_and_ended(monkeypatch):
    monkeypatch.setattr(mcp, "START_SECONDS", 0.2)
    code = "import sys; sys.stdin.read()"
    with pytest.raises(InputError, match=r"no answer in 0\.2 s"):
        mcp_tools([sys.executable, "-c", code]).__enter__()
    assert not running(code)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(InputError, match=r"\.\[mcp\]"):
        mcp_tools("server").__enter__()


def test_every_page_of_tools_is_read_and_an_endless_list_is_refused(serve, monkeypatch):
    with serve(lambda n: page(f"tool{n}", then=n + 1 if n < 2 else None)) as tools:
        assert [tool.name for tool in tools] == ["tool0", "tool1", "tool2"]
    monkeypatch.setattr(mcp, "MAX_PAGES", 5)
    with pytest.raises(InputError, match="more than 5 pages"):
        serve(lambda n: page("tool", then=1)).__enter__()


def test_an_unknown_read_only_name_is_refused(serve):
    with pytest.raises(InputError, match="no tool 'fnd' to treat as read-only; it has find"):
        serve(lambda n: page("find"), read_only="fnd").__enter__()


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"content": [], "structuredContent": {"count": 4}}, '{"count":4}'),
        (
            {
                "content": [
                    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
                    {"type": "resource", "resource": {"uri": "parts://1", "text": "a bolt"}},
                    {"type": "resource", "resource": {"uri": "parts://2", "blob": "AAAA"}},
                    {"type": "resource_link", "name": "nut", "uri": "parts://3"},
                ]
            },
            "[image left out]\na bolt\n[binary resource left out: parts://2]\nnut: parts://3",
        ),
    ],
)
def test_results_become_text_and_say_what_is_left_out(result, text, serve):
    with serve(lambda n: page("find"), types.CallToolResult.model_validate(result)) as [tool]:
        assert invoke(tool).result == text


@pytest.mark.parametrize(
    ("field", "sent", "meant"),
    [
        ({"$ref": "#/$defs/Box"}, {"label": None}, {}),
        ({"type": "array", "items": {"$ref": "#/$defs/Box"}}, [{"label": None}], [{}]),
        ({"oneOf": [{"$ref": "#/$defs/Box"}, TEXT]}, {"label": None}, {}),
        ({"anyOf": [TEXT, {"type": "array", "items": {"$ref": "#/properties/x/anyOf/0"}}]}, ["a"], ["a"]),
        ({"type": "object", "properties": {"inner": {"$ref": "#/properties/x"}}}, {"inner": None}, {}),
        ({"type": "object"}, {"any": None}, {"any": None}),
        ({"type": "object", "properties": {}, "additionalProperties": True}, {"any": 1}, {"any": 1}),
        (True, 1, 1),
    ],
)
def test_schemas_of_real_servers_reach_the_model_and_come_back_as_a_valid_plan(field, sent, meant, serve):
    schema = {
        "properties": {"x": field, "optional": TEXT},
        "required": ["x"],
        "$defs": {"Box": {"type": "object", "properties": {"label": TEXT}}},
    }
    with serve(lambda n: page("find", "save", **schema), read_only=["find"]) as (find, save):
        forms = ToolSchemas(type("Plan", (BaseModel,), {}), [find, save])

    assert "$ref" not in json.dumps([forms.specs, forms.output_schema]) + forms.output_format(
        forms.output_schema, with_types=True
    )
    plan = forms.read_output({"actions": [{"tool": "save", "arguments": {"x": sent, "optional": None}}]})
    assert plan.actions[0].arguments == find.given({"x": sent, "optional": None}) == {"x": meant}
    _check_types(save, plan.actions[0].arguments)  # or it raises


def test_a_command_is_split_in_one_way_and_keeps_its_backslashes_on_windows(monkeypatch):
    assert mcp.command_words(r"run a\ b 'c d' #e") == ["run", "a b", "c d", "#e"]
    monkeypatch.setattr(mcp, "WINDOWS", True)
    command = r"""C:\bin\py.exe "C:\my files\" '\\host\share'"""
    words = [r"C:\bin\py.exe", "C:\\my files\\", r"\\host\share"]
    assert mcp.command_words(command) == words and _launch(command) == (words, {})
