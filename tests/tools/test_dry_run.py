import asyncio
import json
from contextlib import contextmanager
from dataclasses import replace

import pytest

from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import Refusal
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.tools.dry_run import dry_run
from inherit_mas.tools.plan import Action

FIELDS = {"order_id": {"type": ["string", "integer"]}, "count": {"type": "integer"}, "note": {}, "valid": {}}


class Shop(Environment):
    """Write tools, and no sandbox."""

    brief = "Complaints go to desk@example.com."

    def __init__(self):
        self.real_calls = []
        self.order = Tool(
            name="order",
            description="Place or change an order.",
            parameters={"type": "object", "properties": FIELDS},
            function=lambda **arguments: self.real_calls.append(arguments),
            writes=True,
        )

    def tasks(self):
        return []

    def tools(self, task):
        return [self.order, replace(self.order, name="look", writes=False)]


class ShopWithSandbox(Shop):
    closed = 0

    @contextmanager
    def sandbox(self, task):
        stock = [3]

        def order(count=1, **_):
            if count > stock[0]:
                raise Refusal(f"only {stock[0]} left")
            stock[0] -= count
            return f"order A-{stock[0]} placed"

        yield [replace(self.order, function=order)]
        self.closed += 1


def run(shop, *plan, task="", seen=()):
    actions = [a if isinstance(a, Action) else Action(tool="order", arguments=a) for a in plan]
    tried = asyncio.run(dry_run(shop, Task("t", task), actions, seen))
    assert shop.real_calls == []
    return [str(finding) for finding in tried.findings], tried.changes


def test_actions_see_earlier_ones_and_the_plan_goes_on_after_a_refusal():
    shop = ShopWithSandbox()
    for _ in range(2):
        assert run(shop, {"count": 2}, {"count": 2}, {"count": 1}) == (
            ["error: action 2 is refused: only 1 left"],
            "1. order A-1 placed\n3. order A-0 placed",
        )
    assert shop.closed == 2


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        (Action(tool="look", arguments={}), "there is no write tool 'look'"),
        ({"colour": "red"}, "order has no argument 'colour'"),
        ({"count": "two"}, "count: 'two' is not of type 'integer'"),
        ({"count": True}, "count: True is not of type 'integer'"),
    ],
)
def test_without_a_sandbox_the_schema_decides(action, reason):
    (finding,), changes = run(Shop(), {"count": 2}, action)
    assert finding.startswith(f"error: action 2 is refused: {reason}")
    assert changes == ""


def test_a_finding_does_not_repeat_a_long_argument():
    (finding,), _ = run(Shop(), {"count": "x" * 10_000})
    assert len(finding) < 400


@pytest.mark.parametrize(
    ("arguments", "source", "grounded"),
    [
        ({"order_id": "A-12"}, "Cancel A-12.", True),
        ({"order_id": "A-12"}, "Cancel A-123", False),
        ({"order_id": 12}, '{"id":12}', True),
        ({"order_id": 12}, "on 2023-12-01, for 3.12 or 120", False),
        ({"order_id": 'é"1'}, json.dumps(['é"1']), True),
        ({"note": "Ask Sales@Example.com."}, "sales@example.com", True),
        ({"note": "sales@example.com"}, json.dumps("Write to\nsales@example.com\n"), True),
        ({"note": "sales@example.com"}, "eu.sales@example.com", False),
        ({"note": "sales@example.com"}, "sales@example.com.au", False),
        ({"note": {"cc": ["sales@example.com"]}}, "", False),
        ({"note": {"itemIds": [7]}}, "", False),
        ({"note": "desk@example.com"}, "", True),
        ({"count": 12, "valid": "yes", "order_id": ""}, "", True),
    ],
)
def test_ids_and_addresses_need_a_source_as_whole_tokens(arguments, source, grounded):
    for where in {"task": source}, {"seen": [Observation("look", {}, source)]}:
        findings, _ = run(Shop(), arguments, **where)
        assert [finding.partition(":")[0] for finding in findings] == ([] if grounded else ["warning"])


def test_a_guess_that_was_searched_for_or_refused_is_no_source_and_warns_once():
    guess = {"order_id": "A-9"}
    seen = [Observation("look", guess, "[]"), Observation("look", guess, "Error: no A-9", failed=True)]
    findings, _ = run(Shop(), guess, guess | {"count": 2}, seen=seen)
    assert findings == [
        "warning: action 1 uses 'A-9', which is in neither the task nor any result. Look up the right one"
    ]


def test_an_action_that_is_planned_again_warns_once():
    findings, _ = run(Shop(), {"count": 1}, {"count": 2}, {"count": 2}, {"count": 2})
    assert findings == ["warning: action 3 repeats action 2. Plan each write once"]


def test_an_empty_plan_may_not_rest_on_a_search_for_a_guess():
    guessed, given = (Observation("look", {"order_id": id}, "[]") for id in ("A-9", "A-1"))
    (finding,), _ = run(Shop(), task="Cancel A-1", seen=[guessed])
    assert finding.startswith("warning: the plan is empty, but look only looked for 'A-9'")
    for seen in [guessed, given], [replace(guessed, result='["open"]')], []:
        assert run(Shop(), task="Cancel A-1", seen=seen)[0] == []
    assert run(Shop(), {"count": 1}, seen=[guessed])[0] == []


def test_an_id_may_come_from_an_earlier_action_but_not_from_its_own():
    assert run(ShopWithSandbox(), {}, {"order_id": "A-2"})[0] == []
    assert len(run(ShopWithSandbox(), {"order_id": "A-2"})[0]) == 1
