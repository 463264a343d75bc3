import asyncio
import datetime
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from experiments import planted_model
from inherit_mas import InheritError, InputError, Store, Team, optimize
from inherit_mas.core.workflow.graph import Examples, Node, Workflow
from inherit_mas.testing import ScriptedModel

ROWS = [{"Text": row["task"], "Note": "private", "Route": row["answer"]} for row in planted_model.rows(20)]
NODE = Node(id="last", role="integrator", instruction="Route it.", examples=Examples(pick="nearest", count=2))


class Stop(BaseModel):
    day: datetime.date
    hours: int = 1


class Route(BaseModel):
    """Where a parcel goes."""

    route: Literal["north", "south", "east", "west"]
    stops: list[Stop]


@pytest.fixture
def model(stores_in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedModel(planted_model.script) as scripted:
        yield scripted


def saved(model, **given):
    given = {"workflow": Workflow(nodes=(NODE,)), "store": ":memory:"} | given
    found = optimize(ROWS, input="text", answer="route", model=model.name, rounds=0, progress=False, **given)
    found.team.save("team.json")
    model.requests.clear()
    return found


@pytest.mark.long
def test_a_loaded_team_answers_from_threads_and_tasks_with_its_workers_alone(model, capsys):
    saved(model, brief="Parcels.")
    assert "training rows" in capsys.readouterr().err
    assert "private" not in Path("team.json").read_text()
    team, tasks = Team.load("team.json"), [f"Parcel {number} needs examples." for number in range(12)]

    async def together():
        return await asyncio.gather(*(team.run_async({"TEXT": task, "route": "secret"}) for task in tasks))

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(team.run, tasks)) == asyncio.run(together())
    assert [asked.kind for asked in model.requests] == ["worker"] * 24
    assert all(asked.section("Examples").count("Answer:") == 2 for asked in model.requests)
    assert all(asked.system.startswith("Parcels.") and "secret" not in asked.text for asked in model.requests)
    assert [path.name for path in Path().iterdir()] == ["team.json"]


@pytest.mark.long
def test_with_a_store_every_request_is_booked_under_one_run_and_inherited(model):
    saved(model)
    with Team.load("team.json", store="served.duckdb") as team, ThreadPoolExecutor(3) as threads:
        list(threads.map(team.run, ["One.", "Two.", "Three."]))
        team.run("One.")
    with Store("served.duckdb") as store:
        assert store.sql("SELECT count(DISTINCT run_id), count(output) FROM results").rows == [[1, 4]]
        assert store.sql("SELECT count(*), count(*) FILTER (inherited) FROM calls").rows == [[4, 1]]
    assert len(model.requests) == 3


@pytest.mark.long
def test_a_typed_output_is_asked_for_in_the_same_words_without_its_class(model):
    model.script = None
    found = saved(model, output=Route)
    typed, plain = Team.load("team.json", output=Route).run("A parcel."), Team.load("team.json").run("A parcel.")
    assert found.team.run("A parcel.") == typed == Route(**plain)
    assert model.requests[0].body == model.requests[1].body
    with pytest.raises(InputError, match="optimised for the output"):
        Team.load("team.json", output=Stop)


def test_other_tools_are_named(model):
    def weigh(parcel: str) -> int:
        """Weigh a parcel."""
        return 1

    saved(model, tools=[weigh])
    Team.load("team.json", tools=[weigh])

    def weigh(parcel: int) -> int:
        """Weigh a parcel."""
        return 1

    with pytest.raises(InputError, match=r"weigh was \(parcel: string\) and is now \(parcel: integer\)"):
        Team.load("team.json", tools=[weigh])
    with pytest.raises(InputError, match=r"weigh\(parcel: string\) is missing"):
        Team.load("team.json")


def test_a_bad_file_row_or_reply_gets_a_clear_error(model):
    saved(model)
    content, team = json.loads(Path("team.json").read_text()), Team.load("team.json")
    for changed, message in [
        (content | {"format": 3, "more": 1}, "team format 3.*upgrade inherit-mas"),
        (content["workflow"], "a workflow and not a team"),
        (content | {"examples": []}, "worked examples"),
        (content | {"output_schema": {"properties": {"answer": {"type": 7}}}}, "not a JSON schema"),
    ]:
        Path("other.json").write_text(json.dumps(changed))
        with pytest.raises(InputError, match=message):
            Team.load("other.json")
    with pytest.raises(InputError, match="no column 'text'"):
        team.run({"body": "A parcel."})
    model.script = lambda asked: {"answer": "up"}
    with pytest.raises(InheritError, match="gave no output"):
        team.run("A parcel.")
