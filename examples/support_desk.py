"""A support desk over a SQLite database: agents read orders and policy, and plan refunds.

python examples/support_desk.py            evolve, and print the reply and the plan
python examples/support_desk.py --apply    also make the refunds
"""

import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import BaseModel, Field

from inherit_mas import Finding, Refusal, Result, evolve, tool

TICKET = "Customer 7 writes: the kettle in my last order arrived cracked. What can you do for me?"
MOST_WITHOUT_APPROVAL = 10_000

SAMPLE = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, cents INTEGER, status TEXT);
CREATE TABLE policies (topic TEXT PRIMARY KEY, rule TEXT);
CREATE TABLE refunds (order_id INTEGER REFERENCES orders, cents INTEGER, reason TEXT);
INSERT INTO orders VALUES
    (1041, 7, 'teapot', 2400, 'delivered'),
    (1042, 7, 'kettle', 3900, 'delivered'),
    (1043, 8, 'toaster', 4500, 'shipped');
INSERT INTO policies VALUES
    ('damaged', 'Refund the full price of a delivered item. It need not be sent back.'),
    ('late', 'Refund a tenth of the price.');
"""


class Resolution(BaseModel):
    reply: str = Field(description="what to tell the customer")


def query(shop: Path, sql: str, *values: object) -> list[dict[str, Any]]:
    """A connection for each call, because tools run on threads of their own."""
    with closing(sqlite3.connect(shop)) as database, database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql, values)]


def orders(shop: Path, customer: int) -> list[dict[str, Any]]:
    """A customer's orders, the oldest first, each with its price and what has been refunded, in cents."""
    sql = """SELECT *, (SELECT coalesce(sum(r.cents), 0) FROM refunds r WHERE order_id = id) AS refunded
             FROM orders WHERE customer = ? ORDER BY id"""
    return query(shop, sql, customer)


def policies(shop: Path) -> list[dict[str, Any]]:
    """The rules for refunds."""
    return query(shop, "SELECT * FROM policies ORDER BY topic")


@tool(writes=True)
def refund(shop: Path, order_id: int, cents: Annotated[int, Field(gt=0)], reason: str) -> str:
    """Pay back part or all of an order."""
    sql = """INSERT INTO refunds SELECT id, ?2, ?3 FROM orders
             WHERE id = ?1 AND cents >= ?2 + (SELECT total(r.cents) FROM refunds r WHERE order_id = ?1)
             RETURNING order_id"""
    if not query(shop, sql, order_id, cents, reason):
        raise Refusal(f"there is no order {order_id} with {cents} cents left to refund")
    return f"refunded {cents} cents of order {order_id}"


@contextmanager
def sandbox(shop: Path) -> Iterator[list[Callable[..., str]]]:
    """`refund` on a private copy, so that each plan can be tried before it is judged."""
    with TemporaryDirectory() as folder:
        copy = Path(folder, shop.name)
        query(shop, "VACUUM INTO ?", str(copy))
        yield [partial(refund, copy)]


def check(resolution: Any) -> Iterator[Finding]:
    """With write tools, the output also has `actions`: the plan."""
    total = sum(int(action.arguments["cents"]) for action in resolution.actions)
    if total > MOST_WITHOUT_APPROVAL:
        yield Finding("error", f"refunds of more than {MOST_WITHOUT_APPROVAL} cents need approval")
    if total and "refund" not in resolution.reply.lower():
        yield Finding("warning", "the reply does not mention the refund")


def resolve(shop: Path, ticket: str, **settings: Any) -> Result[Resolution]:
    reads = [tool(partial(orders, shop), fingerprint=shop), tool(partial(policies, shop), fingerprint=shop)]
    tools: list[Callable[..., Any]] = [*reads, partial(refund, shop)]
    return evolve(ticket, tools=tools, output=Resolution, check=check, sandbox=partial(sandbox, shop), **settings)


def open_shop(shop: Path) -> Path:
    if not shop.exists():
        with closing(sqlite3.connect(shop)) as database:
            database.executescript(SAMPLE)
    return shop


if __name__ == "__main__":
    result = resolve(open_shop(Path("shop.db")), TICKET)
    print(result, *result.findings, *result.plan, result.ledger, sep="\n")
    if "--apply" in sys.argv and result.valid:
        for made in result.apply():
            print(made.result)
