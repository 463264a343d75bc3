import pytest

from examples.support_desk import TICKET, open_shop, query, resolve
from inherit_mas import InheritError
from tests.scripted import MODEL, Say, agent

TEAM = [
    agent("researcher", "Find the order.", ["orders"]),
    agent("researcher", "Find the rule.", ["policies"]),
    agent("integrator", "Settle the ticket.", reads=[1, 2]),
]


@pytest.fixture
def shop(tmp_path):
    return open_shop(tmp_path / "shop.db")


@pytest.fixture
def desk(server, shop, tmp_path):
    def refunding(cents):
        def script(asked):
            if asked.kind != "worker":
                return {"agents": TEAM} if asked.kind == "synthesis" else None
            if asked.results:
                return asked.results[0]
            if asked.tools:
                name = asked.tools[0]["name"]
                return Say(calls=[(name, {"customer": 7} if name == "orders" else {})])
            arguments = {"order_id": 1042, "cents": cents, "reason": "damaged"}
            return {"reply": "We will refund it.", "actions": [{"tool": "refund", "arguments": arguments}]}

        server.script = script
        return resolve(shop, TICKET, model=MODEL, api_base=server.url, store=tmp_path / "s.duckdb", candidates=1)

    return refunding


@pytest.mark.long
def test_the_refund_is_made_by_apply_alone_and_once(desk, shop):
    result = desk(3900)
    assert result.valid and not result.findings and not query(shop, "SELECT * FROM refunds")
    assert result.lineage[0]["changes"] == "1. refunded 3900 cents of order 1042"
    result.apply()
    result.apply()
    assert query(shop, "SELECT * FROM refunds") == [{"order_id": 1042, "cents": 3900, "reason": "damaged"}]


@pytest.mark.long
def test_the_sandbox_and_the_check_stop_too_large_a_refund(desk):
    result = desk(20_000)
    assert ["left to refund" in f.message or "need approval" in f.message for f in result.findings] == [True] * 2
    with pytest.raises(InheritError, match="no valid result"):
        result.apply()


@pytest.mark.slow
def test_a_changed_row_reruns_only_the_nodes_that_depend_on_it(desk, shop, server):
    def rerun_after(change):
        query(shop, change)
        server.reset()
        result = desk(3900)
        return result, sorted(asked.section("Your part").split(". ")[1] for asked in server.asked("worker"))

    desk(3900)
    unchanged, _ = rerun_after("SELECT 1")
    assert all(node["inherited"] for node in unchanged.lineage[0]["nodes"]) and not server.served
    rerun_after("UPDATE orders SET status = 'delivered' WHERE customer = 8")
    assert not server.served
    _, paid = rerun_after("UPDATE orders SET cents = 4200 WHERE id = 1042")
    assert paid == ["Find the order.", "Settle the ticket."]
    _, paid = rerun_after("UPDATE policies SET rule = 'Refund half.' WHERE topic = 'late'")
    assert paid == ["Find the rule.", "Settle the ticket."]
