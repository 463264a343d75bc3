"""What a user of a release ran. `record.py` runs it on the release, and the tests run it on today's code."""

import asyncio
import datetime
from typing import Literal

from pydantic import BaseModel

import inherit_mas
from inherit_mas.testing import Say

MODEL = "openai/released"
CHEAP_MODEL = "openai/released-cheap"
FINISHED = ["run", "example", "--tasks", "example-1", "--candidates", 3, "--stop-at", "never"]
STOPPED = ["run", "example", "--tasks", "example-1,example-2", "--candidates", 2, "--stop-at", "never", "--retries", 0]
OWN_ROWS = ["run", "tasks", "--data", "rows.csv", "--limit", 1, "--candidates", 6, "--stop-at", "never"]
SEARCH = ["optimize", "tasks", "--data", "rows.csv", "--rounds", 5]


def refund_an_order(refunded, **settings):
    """Applying the result adds to the list `refunded`."""

    def price(order: int) -> int:
        """What an order cost."""
        return 10 + order

    @inherit_mas.tool(writes=True)
    def refund(order: int, amount: int) -> str:
        """Pay an order back."""
        refunded.append((order, amount))
        return "refunded"

    return inherit_mas.evolve("Refund order 7.", tools=[price, refund], candidates=2, stop_at=None, **settings)


class Delivery(BaseModel):
    """Where a parcel goes, and when."""

    route: Literal["north", "south", "east", "west"]
    day: datetime.date | None = None


def weigh(parcel: str) -> int:
    """Weigh a parcel."""
    return len(parcel)


def find_a_team(path, **settings):
    """Search from a workflow that uses each field of a node, and save the best team. Returns what a user reads."""
    scales = {"id": "scales", "role": "weigher", "instruction": "Weigh it.", "tools": ["weigh"], "model": CHEAP_MODEL}
    desk = {"id": "desk", "role": "router", "instruction": "Route it.", "inputs": ["scales"], "reasoning": False}
    desk["examples"] = {"pick": "fixed", "count": 2}
    routes = ["north", "south", "east"] * 4
    found = inherit_mas.optimize(
        [{"To": f"Zürich {number}", "Note": "fragile", "Route": route} for number, route in enumerate(routes)],
        input=["To", "Note"],
        answer="Route",
        metric=lambda output, row: output.route == row["Route"],
        output=Delivery,
        tools=[weigh],
        brief="We deliver parcels.",
        roles=[inherit_mas.Role("weigher", "Weighs parcels."), inherit_mas.Role("router", "Picks the route.")],
        workflow=inherit_mas.Workflow(nodes=[inherit_mas.Node(**scales), inherit_mas.Node(**desk)]),
        rounds=0,
        progress=False,
        **settings,
    )
    found.team.save(path)
    figures = [{name: team[name] for name in ("val", "test")} for team in (found.first, found.best)]
    nodes = [node.id for node in found.team.workflow.nodes]
    return {"figures": figures, "nodes": nodes, "teams": len(found.teams), "frontier": len(found.frontier)}


def serve(**settings):
    """The outputs of the two saved teams, each loaded in the ways that the release allows."""
    row = {"To": "Genève 3", "Note": "heavy"}
    with inherit_mas.Team.load("team.json", **settings) as team:
        label = team.run("Parcel 7 of lot 1 needs examples.")
    with inherit_mas.Team.load("typed-team.json", tools=[weigh], output=Delivery, **settings) as team:
        typed = team.run(row)
    with inherit_mas.Team.load("typed-team.json", tools=[weigh], **settings) as team:
        plain = asyncio.run(team.run_async(row))
    return [label, repr(typed), plain]


def worker_script(asked):
    """The replies for `find_a_team` and `serve`. They do not depend on the words of any prompt."""
    if asked.may_call and not asked.results:
        return Say(calls=[("weigh", {"parcel": "this one"})])
    if not asked.schema:
        return "It is light."
    reply = {"reasoning": "It is light.", "answer": "north", "route": "north", "day": "2000-01-02"}
    return {name: reply[name] for name in asked.schema["properties"]}
