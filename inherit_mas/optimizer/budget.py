"""The search's budget, counted as on an empty store, so that a rerun takes the same path for free."""

import math
from collections.abc import Mapping

from inherit_mas.core.errors import OverBudget
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import FREE, Cost


class Budget:
    """Says whether a step fits. `Limits` still guards each call, in case an estimate was too low.

    `Limits` counts only what a run pays, so a rerun would get further. To keep it from that, the step that `Limits`
    cut short is stored, and from that step on a rerun only inherits.
    """

    def __init__(self, gateway: Gateway, cut_short_at: float | None) -> None:
        self._tokens, self._usd = gateway.settings.budget_tokens, gateway.settings.budget_usd
        self._ledger, self._limits, self._cut_short_before = gateway.ledger, gateway.limits, cut_short_at
        self.is_set = gateway.limits.budgeted
        self._requests: set[str] = set()
        self._used = self._used_before_step = FREE

    @property
    def cut_short_at(self) -> float | None:
        """The tokens that had been used before the step that `Limits` cut short, if it did."""
        return self._used_before_step.tokens if isinstance(self._limits.stop, OverBudget) else None

    def require(self, step: Cost) -> None:
        """Begin a step that may be paid for. Raises OverBudget if it does not fit."""
        if self.cut_short_at is not None or self.times(step, after=FREE) < 1:
            raise OverBudget("the budget has no room for another step")
        self._used_before_step = self._used
        if self._used.tokens == self._cut_short_before:
            self._limits.halt(OverBudget("the budget had no room for this step when the same search ran before"))

    def count(self, costs: Mapping[str, Cost]) -> None:
        """Add requests to what has been used. Each distinct request counts once, whoever paid for it."""
        self._used = sum((cost for request, cost in costs.items() if request not in self._requests), self._used)
        self._requests.update(costs)

    def times(self, step: Cost, *, after: Cost) -> float:
        """How many times a step fits into what is left, once `after` is spent. Negative if that does not fit."""
        # A resumed run may also have paid for an earlier test.
        tokens, usd = max(self._used.tokens, self._ledger.spent_tokens), max(self._used.usd, self._ledger.spent_usd)
        limits = (self._tokens, tokens + after.tokens, step.tokens), (self._usd, usd + after.usd, step.usd)
        return min(((most - used) / each for most, used, each in limits if most is not None and each), default=math.inf)
