"""What a client of `serve` gets, over a real socket on loopback."""

import json
import socket
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest

from inherit_mas import StoreFull, tool
from inherit_mas.server import guard
from inherit_mas.server.chat import ChatRequest
from inherit_mas.testing import Fail
from inherit_store.journal import NoJournal
from tests.api.test_served_team import ROWS, Route
from tests.server.conftest import TICKET

JSON = {"Content-Type": "application/json"}
SECRET = "sk-proj-0123456789abcdefghijklmnop"
CHAT = "/v1/chat/completions"


def described(client):
    """The schemas of the request and of the reply, as the OpenAPI page has them."""
    route = client.get("/openapi.json").json()["paths"]["/run"]["post"]
    return [part["content"]["application/json"]["schema"] for part in (route["requestBody"], route["responses"]["200"])]


def test_a_row_or_a_text_gets_the_fields_of_respond(server, save, serve):
    save()
    client = serve()
    assert client.get("/health").json() == {"status": "ok"}
    reply = client.post("/run", json={"Subject": "No card", "body": TICKET["body"], "answer": "hidden"}).json()
    assert reply == json.loads(json.dumps(asdict(client.team.respond(TICKET))))
    assert server.requests[0].body == server.requests[1].body
    client.post("/run", json={"task": "No card."}).raise_for_status()
    assert server.requests[-1].task == "No card."

    request, response = described(client)
    fits = jsonschema.Draft202012Validator(request).is_valid
    assert [fits(TICKET), fits({"task": "a"}), fits({"subject": "a"})] == [True, True, False]
    fits = jsonschema.Draft202012Validator(response).is_valid
    assert [fits(reply), fits(reply | {"output": "no such label"})] == [True, False]
    assert response["properties"].keys() == reply.keys()
    assert "/openapi.json" in client.get("/docs").text


@pytest.mark.long
def test_a_plan_is_returned_and_not_carried_out(server, save, serve):
    refunded = []

    @tool(writes=True)
    def refund(order: int) -> None:
        """Refund an order."""
        refunded.append(order)

    save(ROWS, tools=[refund], output=Route)
    output = {"answer": "north", "urgent": True, "actions": [{"tool": "refund", "arguments": {"order": 7}}]}
    server.script = lambda asked: {"reasoning": ""} | output
    client = serve(tools=[refund])
    reply = client.post("/run", json={"task": "Refund order 7."}).json()
    chat = client.post(CHAT, json={"messages": [{"role": "user", "content": "Refund order 7."}]}).json()
    assert reply["output"] == json.loads(chat["choices"][0]["message"]["content"]) == output
    jsonschema.validate(reply, described(client)[1])
    assert refunded == []


@pytest.mark.long
@pytest.mark.wire
def test_the_official_openai_client_gets_an_answer(server, save, serve):
    import openai

    save()
    server.script = lambda asked: {"reasoning": "", "answer": "billing"}
    url = f"{serve(token=SECRET).base_url}/v1"
    with openai.OpenAI(base_url=url, api_key=SECRET, max_retries=2) as client:
        assert [model.id for model in client.models.list()] == [client.models.retrieve("team").id] == ["team"]

        def ask(content, client=client, **more):
            return client.chat.completions.create(model="team", messages=[{"role": "user", "content": content}], **more)

        whole = ask(json.dumps(TICKET), temperature=1)
        openai.types.chat.ChatCompletion.model_validate(whole.model_dump())
        assert (whole.choices[0].message.content, whole.reply["nodes"]) == ("billing", ["last"])
        assert server.requests[-1].task == "subject: No card\nbody: It has been two weeks."
        usage = whole.usage
        assert usage.prompt_tokens + usage.completion_tokens == usage.total_tokens == server.tokens
        assert 0 < usage.completion_tokens < usage.prompt_tokens

        chunks = list(ask(json.dumps(TICKET), stream=True, stream_options={"include_usage": True}))
        assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "billing"
        assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage) == ("stop", usage)

        ask([{"type": "text", "text": "No card."}, {"type": "text", "text": "Why?"}])
        assert server.requests[-1].task == "No card.\nWhy?"
        server.reset()
        with pytest.raises(openai.UnprocessableEntityError, match="'body'"):
            ask(json.dumps({"subject": "No card"}), stream=True)
        with pytest.raises(openai.UnprocessableEntityError, match="image"):
            ask([{"type": "image_url", "image_url": {"url": "data:,"}}])
        with pytest.raises(openai.AuthenticationError):
            ask("No card.", client.with_options(api_key="another"))
        assert server.served == 0

        server.script = lambda asked: Fail(401, "bad key")
        with pytest.raises(openai.InternalServerError):
            ask("No card.")
        assert server.served == 1  # the client was told not to try again


@pytest.mark.long
def test_a_bad_request_is_refused_before_a_token_is_spent(server, save, serve):
    save()
    client, row = serve(), json.dumps(TICKET)
    deep = '{"subject": "a", "body": ' + "[" * 60 + "]" * 60 + "}"
    for path, body, headers, status, word in [
        ("/run", '{"subject": "a"}', JSON, 422, "'body'"),
        ("/run", '{"subject": "", "body": null}', JSON, 422, "subject and body"),
        ("/run", '{"task": " "}', JSON, 422, "empty"),
        ("/run", deep, JSON, 422, "nested"),
        ("/run", "[]", JSON, 422, "object"),
        ("/run", "[" * 100_000, JSON, 400, "JSON"),
        ("/run", '{"task": "\\ud800"}', JSON, 400, "JSON"),
        ("/run", b"\xff", JSON, 400, "JSON"),
        ("/run", "", JSON, 400, "JSON"),
        ("/nowhere", row, JSON, 404, ""),
        (CHAT, "{}", JSON, 422, "messages"),
        (CHAT, '{"messages": [{"role": "user"}]}', JSON, 422, "empty"),
        (CHAT, '{"messages": [{"role": "user", "content": "a"}], "n": 2}', JSON, 422, "n:"),
        # What a web page can send without the server's leave.
        ("/run", row, {}, 415, "Content-Type"),
        ("/run", row, {"Content-Type": "text/plain; application/json"}, 415, "Content-Type"),
        (CHAT, row, {"Content-Type": "application/x-www-form-urlencoded"}, 415, "Content-Type"),
        ("/run", row, JSON | {"Host": "localhost.example"}, 421, "localhost"),
        ("/run", row, JSON | {"Host": "127.0.0.1.example:8000"}, 421, "localhost"),
    ]:
        response = client.post(path, content=body, headers=headers)
        assert (response.status_code, word in response.json()["error"]["message"]) == (status, True), response.text
    asking = {"Origin": "https://page.example", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in client.options("/run", headers=asking).headers
    assert server.served == 0
    for host in ("LocalHost:8000", "[::1]:8000"):
        assert client.post("/run", json=TICKET, headers={"Host": host}).status_code == 200


@pytest.mark.long
def test_an_oversized_or_stalled_body_is_refused_before_its_end(save, serve, monkeypatch):
    save()
    client, over = serve(), guard.MAX_BODY_BYTES + 1

    def status(header, body=b""):
        head = f"POST /run HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{header}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as connection:
            connection.sendall(head.encode() + body)
            return int(connection.recv(100).split()[1])

    assert status(f"Content-Length: {over}") == 413
    assert status("Transfer-Encoding: chunked", b"%x\r\n%s\r\n" % (over, b" " * over)) == 413
    assert client.post("/run", content=b" " * 3 * over, headers=JSON).status_code == 413
    assert client.post("/run", content=json.dumps(TICKET).ljust(over - 1), headers=JSON).status_code == 200
    monkeypatch.setattr(guard, "BODY_SECONDS", 0.05)
    assert status("Content-Length: 10", b"{") == 408


@pytest.mark.long
def test_with_a_token_only_the_health_check_is_open(server, save, serve):
    save()
    client = serve(token=SECRET)
    for wrong in ["", "Bearer", f"Bearer {SECRET[:-1]}", f"Bearer {SECRET}0", SECRET, "Basic a", b"Bearer \xe9"]:
        assert client.post("/run", json=TICKET, headers={"Authorization": wrong}).status_code == 401
    statuses = [client.get(path).status_code for path in ("/health", "/docs", "/openapi.json", "/v1/models")]
    assert (statuses, server.served) == ([200, 401, 401, 401], 0)
    assert client.get("/docs", auth=("anyone", SECRET)).status_code == 200
    right = {"Authorization": f"Bearer {SECRET}", "Host": "teams.example"}
    assert client.post("/run", json=TICKET, headers=right).status_code == 200


def test_each_failure_has_its_status_and_leaks_nothing(server, save, serve, capsys, monkeypatch):
    def authenticate(task):
        if "crash" in task.text:
            raise RuntimeError(f"cannot log in with {SECRET}")
        return "stranger" not in task.text

    async def full(_):
        raise StoreFull(f"{Path.cwd()} is full")

    def status(text):
        response = client.post("/run", json={"task": text})
        assert not [word for word in (SECRET, "Traceback", server.url, str(Path.cwd())) if word in response.text]
        return response.status_code

    save()
    replies = {"key": Fail(401, f"{SECRET} is wrong"), "down": Fail(500, "down"), "nonsense": "no JSON"}
    server.script = lambda asked: replies.get(asked.task)
    client = serve(authenticate=authenticate, retries=0, budget_tokens=10_000)
    texts = ["stranger", "crash", "key", "down", "nonsense", "long " * 20_000, "fine"]
    assert list(map(status, texts)) == [403, 500, 502, 503, 502, 422, 200]
    monkeypatch.setattr(NoJournal, "catch_up", full)
    assert status("fine") == 503
    log = capsys.readouterr().err
    assert ("RuntimeError" in log, "is full" in log, SECRET in log, "Traceback" in log) == (True, True, False, False)


@pytest.mark.parametrize(
    ("content", "is_row"), [('{"Text": "No card"}', True), ('{"order": 7}', False), ("No card", False)]
)
def test_for_a_team_with_one_column_json_is_a_row_only_if_it_has_that_column(content, is_row):
    chat = [{"role": "user", "content": content}]
    task = ChatRequest.of({"messages": chat}).task(SimpleNamespace(input_columns=("text",), takes_procedures=False))
    assert task == (json.loads(content) if is_row else chat)
