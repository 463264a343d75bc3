"""The search's budget, counted as on an empty store, so that a rerun takes the same path for free."""

import math
from collections.abc import Mapping

from inherit_mas.core.settings import Settings
from inherit_mas.runtime.ledger import FREE, Cost, Ledger


class Budget:
    """Says whether a step fits. `Limits` still guards each call, in case an estimate was too low."""

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._tokens, self._usd, self._ledger = settings.budget_tokens, settings.budget_usd, ledger
        self.is_set = self._tokens is not None or self._usd is not None
        self._requests: set[str] = set()
        self._used = FREE

    def count(self, costs: Mapping[str, Cost]) -> None:
        """Each distinct request counts once, whoever paid for it."""
        self._used = sum((cost for request, cost in costs.items() if request not in self._requests), self._used)
        self._requests.update(costs)

    def times(self, step: Cost, *, after: Cost) -> float:
        """How many times a step fits into what is left, once `after` is spent. Negative if that does not fit."""
        # A resumed run may also have paid for an earlier test.
        tokens, usd = max(self._used.tokens, self._ledger.spent_tokens), max(self._used.usd, self._ledger.spent_usd)
        limits = (self._tokens, tokens + after.tokens, step.tokens), (self._usd, usd + after.usd, step.usd)
        return min(((most - used) / each for most, used, each in limits if most is not None and each), default=math.inf)
