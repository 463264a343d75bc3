"""What a live call must get past: a free slot, room in the budget, and no order to stop."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from inherit_mas.core.errors import OverBudget
from inherit_mas.core.settings import Settings
from inherit_mas.models import local
from inherit_mas.models.model import Model
from inherit_mas.models.types import Usage
from inherit_mas.runtime.ledger import Ledger

HOSTED_CONCURRENCY = 8


def concurrency_of(settings: Settings, models: Mapping[str, Model]) -> int:
    """The most calls that may be in flight."""
    embedded = all(model.weights or model.is_encoder for model in models.values())
    return settings.concurrency or (local.slots() if embedded else HOSTED_CONCURRENCY * (settings.workers or 1))


async def all_of(*work: Awaitable[Any]) -> list[Any]:
    """Await all the work at once. An error is raised only when all is over, since calls in flight are paid for."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


class Limits:
    """Admits live calls within the concurrency and the budgets.

    Calls go in order of arrival. Each reserves the most it could cost until it has been booked. The next may start
    while a reply is being saved, but a kill must lose few: those in flight or unsaved are under twice the concurrency.
    """

    def __init__(self, ledger: Ledger, concurrency: int, tokens: int | None, usd: float | None) -> None:
        self.concurrency = concurrency
        self.budgeted = tokens is not None or usd is not None
        self.stop: Exception | None = None
        self._ledger, self._tokens, self._usd = ledger, tokens, usd
        self._width = float(concurrency)
        self._narrowed_at = 0.0
        self._flying: dict[asyncio.Future[None], Usage] = {}
        self._unsaved: set[asyncio.Future[None]] = set()
        """The calls in flight, and those whose replies are not on disk yet."""
        self._queue: deque[tuple[Usage, asyncio.Future[None]]] = deque()
        self._stopped = asyncio.Event()

    @asynccontextmanager
    async def slot(self, worst_case: Usage) -> AsyncIterator[Callable[[], None]]:
        """Wait until a call may be made.

        The block is given a function to call once the reply is booked, and ends when the reply is saved.
        """
        turn = asyncio.get_running_loop().create_future()
        self._queue.append((worst_case, turn))

        def replied() -> None:
            self._flying.pop(turn, None)
            self._admit()

        try:
            self._admit()
            await turn
            yield replied
        finally:
            self._unsaved.discard(turn)
            replied()

    def halt(self, reason: Exception) -> None:
        """Stop admitting calls. Those in flight finish and are saved. Every other raises the first reason given."""
        self.stop = self.stop or reason
        self._stopped.set()
        self._admit()

    async def pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

    def narrow(self, sent_at: float) -> None:
        """Halve the concurrency after a 429, but only once for all the calls that were in flight together."""
        if sent_at >= self._narrowed_at:
            self._width = max(1, self._width / 2)
            self._narrowed_at = asyncio.get_running_loop().time()

    def widen(self) -> None:
        self._width = min(self.concurrency, self._width + 1 / self._width)

    def _admit(self) -> None:
        while self._queue:
            worst_case, turn = self._queue[0]
            if turn.cancelled():
                pass
            elif self.stop:
                turn.set_exception(self.stop)
            elif len(self._flying) >= int(self._width) or len(self._unsaved) >= 2 * self.concurrency - 1:
                return None
            elif shortfall := self._shortfall(worst_case):
                # Calls in flight mostly cost less than they reserved, so wait for them before giving up.
                return None if self._flying else self.halt(OverBudget(shortfall))
            else:
                self._flying[turn] = worst_case
                self._unsaved.add(turn)
                turn.set_result(None)
            self._queue.popleft()

    def _shortfall(self, call: Usage) -> str | None:
        if self._tokens is not None:
            left = self._tokens - self._ledger.spent_tokens
            if call.tokens + sum(other.tokens for other in self._flying.values()) > left:
                return (
                    f"{max(left, 0):,} of the {self._tokens:,} budgeted tokens remain, and the next call "
                    f"could take {call.tokens:,} with its output cap: raise --budget-tokens"
                )
        if self._usd is not None:
            dollars = self._usd - self._ledger.spent_usd
            if sum(usage.cost_usd or 0 for usage in (call, *self._flying.values())) > dollars:
                return (
                    f"${max(dollars, 0):.4f} of the ${self._usd:g} budget remains, and the next call "
                    f"could take ${call.cost_usd:.4f} with its output cap: raise --budget-usd"
                )
        return None
