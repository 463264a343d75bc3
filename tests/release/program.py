"""What a user of release 0.1.0 ran. `record.py` runs it on the release, and the tests run it on today's code."""

import inherit_mas

MODEL = "openai/released"
FINISHED = ["run", "example", "--tasks", "example-1", "--candidates", 3, "--stop-at", "never"]
STOPPED = ["run", "example", "--tasks", "example-1,example-2", "--candidates", 2, "--stop-at", "never", "--retries", 0]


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
