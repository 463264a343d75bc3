"""The team that is served is the team that was measured, and what it is billed for is booked."""

import json
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from inherit_mas import (
    CheckFailed,
    Environment,
    Finding,
    InheritError,
    InputError,
    Node,
    Store,
    StoreError,
    StoreFull,
    Task,
    Team,
    Tool,
    Workflow,
    evolve,
    evolve_many,
    optimize,
    tool,
)
from inherit_mas.core.workflow.graph import Examples
from inherit_mas.testing import Fail, Say, ScriptedModel
from inherit_store.link import Link

ROWS = [{"task": f"Where does parcel {n} go?", "answer": ("north", "south")[n % 2]} for n in range(12)]
SOLO = Workflow(nodes=(Node(id="last", role="integrator", instruction="Route it."),))
RATE = 1


def depot(parcel: str) -> str:
    """Say where a parcel lies."""
    return f"{parcel} lies in the north."


def weight(parcel: str) -> int:
    """Weigh a parcel."""
    return len(parcel)


@tool(fingerprint="tariff")
def postage(parcel: str) -> str:
    """Price a parcel."""
    return f"It costs {RATE} coins."


class Route(BaseModel):
    answer: Literal["north", "south"]
    urgent: bool


class Parcels(Environment):
    brief, output, reasoning_field = "Route parcels.", Route, "thoughts"

    def __init__(self, attributes=None):
        self._attributes = attributes or {}

    def tasks(self):
        return [Task(str(n), row["task"], attributes=self._attributes) for n, row in enumerate(ROWS)]

    def tools(self, task):
        return [Tool.of(depot)]

    def first_reads(self, task):
        return [("depot", {"parcel": task.text})]

    def authenticate(self, task):
        return not task.attributes.get("blocked")

    def score(self, task, output):
        return {"em": float(bool(output) and output.answer == "north")}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedModel() as scripted:
        yield scripted


def search(model, rows=ROWS, /, **given):
    """Save a team as it starts, and return the requests that measuring it made."""
    given = {"workflow": SOLO, "model": model.name, "store": ":memory:", "rounds": 0, "progress": False} | given
    found = optimize(rows, **given)
    found.team.save("team.json")
    measured, model.requests = model.requests, []
    return found, measured


def drawn_team(rng):
    """The rows, the keywords of `optimize`, and the code that `load` is given."""
    options = {"max_tokens": 777, "worker.top_p": 0.5, "judge.max_tokens": 99, "presence_penalty": 0.25}
    settings = {"temperature": 0.7, "seed": rng.randrange(99), "prompts": {"worker_role": "As {role}: {instruction}"}}
    given = dict(rng.sample(sorted(settings.items()), rng.randint(1, 3)))
    given["options"] = dict(rng.sample(sorted(options.items()), rng.randint(1, 3)))
    kind = rng.choice(["plain", "tools", "documents", "procedures", "environment"])
    rows, code, tools = ROWS, {}, ()
    if kind == "environment":
        rows = Parcels(rng.choice([{}, {"tier": "gold"}]))
        code = {"environment": rows}
    else:
        given |= dict(rng.sample([("brief", "Route parcels."), ("output", Route)], rng.randint(0, 2)))
    if kind == "tools":
        given["tools"], code["tools"], tools = [depot, weight], [weight, depot], ("depot", "weight")
    if kind == "documents":
        Path("routes.txt").write_text("Every parcel goes north. A late parcel goes south.")
        given["docs"] = code["docs"] = "routes.txt"
    if kind == "procedures":
        rows = [row | {"procedure": "Gold goes north.", "attributes": {"tier": "gold"}} for row in ROWS]
    examples = None if kind == "environment" else rng.choice([None, Examples(pick="nearest", count=2)])
    first = Node(id="first", role="researcher", instruction="Look.", tools=tools)
    last = Node(id="last", role="integrator", instruction="Say.", inputs=("first",), examples=examples)
    return rows, given | {"workflow": Workflow(nodes=(first, last.but(reasoning=rng.random() < 0.7)))}, code


def sent(requests):
    """Without the ids of tool calls, which the provider makes up."""
    return {json.dumps(a.body | {"messages": [m.get("content") for m in a.messages]}) for a in requests}


@pytest.mark.parametrize("seed", range(12))
def test_a_saved_and_loaded_team_sends_the_very_requests_that_the_search_sent(model, seed):
    rows, given, code = drawn_team(random.Random(seed))
    found, measured = search(model, rows, **given)
    tasks = rows.tasks() if isinstance(rows, Environment) else rows
    texts = {asked.task.partition("\n")[0] for asked in measured}
    tasks = [task for task in tasks if (task.text if isinstance(task, Task) else task["task"]) in texts]
    for team in (found.team, Team.load("team.json", **code)):
        model.requests.clear()
        for task in tasks:
            team.run(task)
        assert sent(model.requests) == sent(measured)


@pytest.mark.parametrize("seed", range(6))
def test_what_the_provider_billed_is_what_the_ledger_holds(model, copied_stores, monkeypatch, seed):
    """Through refusals, replies that cannot be used, and a disk that fills during a call and is full for a while."""
    rng, use = random.Random(seed), ("serve", "evolve", "optimize")[seed % 3]
    search(model, tools=[depot])
    faults = [Fail(429, "slow down"), Fail(500, "oops"), "not JSON", Say("", finish="length"), *[None] * 16]
    model.script, model.tokens = lambda asked: rng.choice(faults), 0
    calls, put = rng.randint(2, 6), Link.put
    refusals = iter(range(rng.randint(3, 6) if use == "serve" else 1))

    def filling(link, rows):
        if len(model.requests) >= calls and next(refusals, None) is not None:
            raise StoreFull("the disk is full")
        put(link, rows)

    monkeypatch.setattr(Link, "put", filling)
    given = {"tools": [depot], "store": "s.duckdb", "concurrency": rng.choice([1, 4])}
    if use == "serve":
        with Team.load("team.json", **given) as team:
            for row in ROWS:
                with suppress(InheritError, StoreError):
                    team.run(row)
    else:
        work, size = (evolve_many, {"candidates": 2}) if use == "evolve" else (optimize, {"rounds": 2})
        with suppress(InheritError, StoreError):
            work(ROWS, model=model.name, progress=False, **given | size)
    assert next(refusals, None) is None
    with Store("s.duckdb") as store:
        query = "SELECT sum(prompt_tokens + completion_tokens), count(cost_usd) FILTER (prompt_tokens > 0) FROM calls"
        assert model.tokens and store.sql(f"{query} WHERE NOT inherited").rows == [[model.tokens, 0]]


def test_a_served_team_authenticates_and_load_asks_for_code_by_name(model):
    search(model, Parcels())
    with pytest.raises(InputError, match="authenticate="):
        Team.load("team.json", tools=[depot])
    with pytest.raises(InputError, match=r"first_reads.*environment="):
        Team.load("team.json", tools=[depot], authenticate=lambda task: True)
    team = Team.load("team.json", environment=Parcels())
    with pytest.raises(InheritError, match="authentication did not pass"):
        team.run(Task("1", "Where?", attributes={"blocked": True}))
    assert not model.requests
    assert isinstance(team.run("Where?"), Route)


def test_a_file_holds_no_address_or_secret_and_load_names_them(model, capsys):
    search(model, options={"api_key": "sk-abcdefghijkl", "top_p": 0.5}, api_base="http://127.0.0.1:9/v1")
    saved = json.loads(text := Path("team.json").read_text())
    assert "sk-abc" not in text and "127.0.0.1" not in text
    assert (saved["settings"], saved["withheld"]) == ({"options": {"top_p": 0.5}}, ["api_base", "api_key"])
    capsys.readouterr()
    Team.load("team.json", options={"api_key": "sk-abcdefghijkl"})
    assert "api_base" in (warned := capsys.readouterr().err) and "api_key" not in warned
    Path("team.json").write_text(json.dumps(saved | {"settings": {"options": {"base_url": "http://127.0.0.1:9"}}}))
    with pytest.raises(InputError, match="base_url is an address"):
        Team.load("team.json")


@pytest.mark.long
def test_a_tool_whose_global_changes_under_a_living_team_gets_a_new_key(model, copied_stores, monkeypatch):
    search(model, tools=[postage], workflow=SOLO.with_nodes([SOLO.output.but(tools=("postage",))]))
    model.script = lambda asked: Say(calls=[("postage", {"parcel": "a"})]) if not asked.results else {"answer": "north"}
    with Store("s.duckdb", create=True) as store, Team.load("team.json", tools=[postage], store=store) as team:
        for rate in (1, 2, 1):
            monkeypatch.setitem(globals(), "RATE", rate)
            team.run("How much?")
        inherited = store.sql("SELECT inherited FROM tool_calls ORDER BY inherited").rows
    assert [asked.results for asked in model.requests if asked.results] == [[f"It costs {n} coins."] for n in (1, 2)]
    assert inherited == [[False], [False], [True]]


def test_a_reply_has_the_citations_the_nodes_and_the_cost(model):
    Path("routes.txt").write_text("Every parcel goes north. A late parcel goes south.")
    search(model, docs="routes.txt")
    pick = {"source": "routes.txt", "fact": "late goes south", "number": 2}
    model.script, model.tokens = lambda asked: {"supporting_facts": [pick], "answer": "south"}, 0
    reply = Team.load("team.json", docs="routes.txt").respond("Where does a late parcel go?")
    assert (reply.output, reply.nodes) == ("south", ["last"])
    assert [(cited["sentence"], cited["text"]) for cited in reply.citations] == [(1, "A late parcel goes south.")]
    assert 0 < reply.ledger.pop("spent_completion_tokens") < model.tokens
    assert reply.ledger == {"spent_tokens": model.tokens, "inherited_tokens": 0, "spent_usd": None}


@pytest.mark.long
@pytest.mark.parametrize(
    "damage", [{"properties": []}, {"properties": {"answer": 3}}, {"properties": {"a": True}}, {"$ref": "#/no"}, []]
)
def test_a_damaged_output_schema_is_named_in_one_line(model, damage):
    search(model)
    saved = json.loads(Path("team.json").read_text())
    Path("team.json").write_text(json.dumps(saved | {"output_schema": damage}))
    with pytest.raises(InputError, match=r"^[^\n]*output_schema[^\n]*$"):
        Team.load("team.json")


@pytest.mark.slow
def test_whatever_takes_a_workflow_takes_a_team_or_its_file(model):
    node = SOLO.output.but(examples=Examples(pick="fixed", count=2))
    found, _ = search(model, workflow=Workflow(nodes=(node,)), temperature=0.5)
    for team in ("team.json", Path("team.json"), found.team):
        given = {"workflow": team, "store": ":memory:"}
        assert evolve("Where?", candidates=1, **given).workflow == found.team.workflow
        assert evolve_many(["Where?"], candidates=1, progress=False, **given)[0].workflow == found.team.workflow
        assert optimize(ROWS, rounds=0, progress=False, **given).team.workflow == found.team.workflow
    assert {(asked.body["temperature"], bool(asked.section("Examples"))) for asked in model.requests} == {(0.5, True)}


def serve_in_a_process(server, body):
    """Run a program that has `team` with a store, and return what it prints last, as JSON."""
    search(server, model="openai/scripted", api_base=server.url)
    server.reset()
    program = f"""
import asyncio, json, os, resource, threading
from inherit_mas import StoreFull, Team
team = Team.load("team.json", store="s.duckdb", api_base={server.url!r}, options={{"api_key": "none"}})
{body}
team.close()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def booked(store):
    query = "SELECT sum(prompt_tokens + completion_tokens) FROM calls WHERE NOT inherited"
    completed = "SELECT count(*) FROM results WHERE status = 'completed'"
    return store.sql(query).rows[0][0], store.sql(completed).rows[0][0]


@pytest.mark.slow
@pytest.mark.parametrize("before", [0, 1])
def test_forked_workers_all_serve(cli, server, before):
    body = f"""
[team.run("Before the fork.") for _ in range({before})]
children = []
for worker in range(3):
    if not (pid := os.fork()):
        [team.run(f"Worker {{worker}}, parcel {{n}}.") for n in range(5)]
        team.close()
        os._exit(0)
    children.append(pid)
print([os.waitpid(pid, 0)[1] for pid in children])
"""
    assert serve_in_a_process(server, body) == [0, 0, 0]
    with Store("s.duckdb") as store:
        assert booked(store) == (server.tokens, 15 + before)


@pytest.mark.slow
def test_a_burst_queues_within_few_descriptors_and_threads(cli, server):
    body = """
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
async def burst():
    requests = asyncio.gather(*(team.run_async(f"Parcel {n}.") for n in range(1500)))
    threads = 0
    while not requests.done():
        threads = max(threads, threading.active_count())
        await asyncio.sleep(0.05)
    return len(requests.result()), threads
print(json.dumps(asyncio.run(burst())))
"""
    with Store("s.duckdb", create=True) as store:  # so that the program is not the holder
        answered, threads = serve_in_a_process(server, body)
        assert (answered, booked(store)) == (1500, (server.tokens, 1500))
    assert threads < 300 and server.peak <= 256


@pytest.mark.slow
def test_on_a_full_disk_nothing_is_paid_for_until_it_can_be_booked(cli, server):
    body = """
team.run("The first.")
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("s.duckdb.wal") + 60_000, -1))
served = []
for number in range(60):
    try:
        served.append(bool(team.run(f"Parcel {number}. " + "Fragile. " * 200)))
    except StoreFull:
        served.append(False)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
team.run("There is room again.")
print(json.dumps(served))
"""
    served = serve_in_a_process(server, body)
    assert 0 < sum(served) < 30 and server.served <= sum(served) + 3
    with Store("s.duckdb") as store:
        assert booked(store)[0] == server.tokens


@pytest.mark.long
@pytest.mark.parametrize("seed", range(8))
def test_messages_are_those_of_the_first_request_and_cost_nothing(model, seed):
    rows, given, code = drawn_team(random.Random(seed))
    search(model, rows, **given)
    team, row = Team.load("team.json", **code), rows.tasks()[0] if "environment" in code else rows[0]
    messages = team.messages(row)
    assert model.requests == []
    team.run(row)
    assert messages == model.requests[0].messages


def test_an_output_that_fails_the_check_is_raised_and_booked_as_failed(model):
    async def check(answer):
        return [Finding("warning", "far"), *["the south is closed"] * (answer == "south")]

    search(model)
    model.script = lambda asked: {"reasoning": "", "answer": asked.task}
    with Store(":memory:", create=True) as store, Team.load("team.json", check=check, store=store) as team:
        assert team.run("north") == "north"
        for ask in (team.run, team.respond):
            with pytest.raises(CheckFailed, match="the south is closed") as failure:
                ask("south")
            assert failure.value.output == "south"
        counts = store.sql("SELECT status, count(*) FROM results GROUP BY status").pairs()
    assert counts == {"completed": 1, "failed": 2}
    with pytest.raises(CheckFailed, match="ZeroDivisionError"):
        Team.load("team.json", check=lambda answer: 1 / 0).run("north")
