import threading
from contextlib import ExitStack

import httpx
import pytest

from inherit_mas import Team, optimize
from inherit_mas.server.listener import HttpServer, listen, url_of
from inherit_mas.server.routes import web_app
from tests.api.test_served_team import SOLO
from tests.scripted import MODEL

TICKETS = [{"subject": f"Parcel {n}", "body": "Where is it?", "answer": ("post", "billing")[n % 2]} for n in range(8)]
TICKET = {"subject": "No card", "body": "It has been two weeks."}


@pytest.fixture
def save(server, tmp_path, monkeypatch):
    """Writes team.json, by default for tickets with two input columns."""
    monkeypatch.chdir(tmp_path)

    def save(rows=TICKETS, **given):
        usual = {"workflow": SOLO, "store": ":memory:", "rounds": 0, "test": 0, "progress": False}
        usual |= {"input": ["subject", "body"]} if rows is TICKETS else {}
        optimize(rows, model=MODEL, api_base=server.url, **usual | given).team.save("team.json")
        server.reset()

    return save


@pytest.fixture
def serve(server, save):
    """Serves team.json on a thread, and gives a client. `client.team` is the team."""
    with ExitStack() as stack:

        def serve(token="", **given):
            team = stack.enter_context(Team.load("team.json", api_base=server.url, **given))
            listener, started = stack.enter_context(listen("127.0.0.1", 0, token)), threading.Event()
            http = HttpServer(web_app(team, team._spec, "team", token), started.set)
            (thread := threading.Thread(target=http.run, args=[[listener]])).start()
            stack.callback(thread.join)
            stack.callback(setattr, http, "should_exit", True)
            assert started.wait(30)
            client = httpx.Client(base_url=url_of(listener), trust_env=False, verify=False, timeout=60)
            client.team = team
            return stack.enter_context(client)

        yield serve
