import pytest
from mcp import types

from tests.tools.test_mcp import invoke, page, serve  # noqa: F401


def said(*texts, data=None):
    return types.CallToolResult(content=[types.TextContent(text=text) for text in texts], structured_content=data)


@pytest.fixture
def tools_of(serve):  # noqa: F811
    return serve


@pytest.mark.parametrize(("second", "names"), [(page("b"), ["a", "b"]), (page("a", then=""), ["a"])])
def test_an_empty_cursor_is_followed_unless_it_leads_back_to_the_start(tools_of, second, names):
    pages = iter([page("a", then=""), second])
    with tools_of(lambda _: next(pages)) as tools:
        assert [tool.name for tool in tools] == names


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (said("Found 1 row.", data={"rows": [7]}), 'Found 1 row.\n{"rows":[7]}'),
        (said('{"rows": [7]}', data={"rows": [7]}), '{"rows": [7]}'),
        (said("7", data={"result": "7"}), "7"),
        (said("7", "8", data={"result": [7, 8]}), "7\n8"),
    ],
)
def test_a_read_shows_its_text_and_its_data_but_nothing_twice(tools_of, result, text):
    with tools_of(lambda _: page("find"), result, read_only="find") as [tool]:
        assert invoke(tool).result == text


@pytest.mark.parametrize(
    ("result", "text"), [(said(data={}), "null"), (said("Saved."), "Saved."), (said(data={"result": "x"}), "x")]
)
def test_a_write_is_done_even_if_its_result_is_missing_or_of_another_type(tools_of, result, text):
    declared = {"type": "object", "properties": {"result": {"type": "integer"}}}
    listed = types.Tool(name="save", input_schema={"type": "object"}, output_schema=declared)
    with tools_of(lambda _: types.ListToolsResult(tools=[listed]), result) as [tool]:
        seen = invoke(tool)
    assert (seen.failed, seen.result) == (False, text)
