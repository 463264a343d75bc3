"""Making a live model call. This is the only place that retries."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from inherit_mas.core.errors import InheritError, ProviderError, Stopped
from inherit_mas.core.logs import log
from inherit_mas.core.settings import Settings
from inherit_mas.core.tool import call
from inherit_mas.models import client
from inherit_mas.models.faults import Rejected, Unreachable
from inherit_mas.models.model import Model
from inherit_mas.models.responses import estimate
from inherit_mas.models.types import ModelFailure, NotOffered, Reply, Resolved, Transient, Unsupported, Usage
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.ledger import Entry, Ledger, Outcome
from inherit_mas.runtime.limits import Limits

FIRST_WAIT = 0.5
LONGEST_WAIT = 120.0
OUTAGE = 3
"""The run stops once so many calls in a row are given up. Fewer only leave their tasks for `resume`."""

Send = Callable[[Model, Resolved, dict[str, Any]], Awaitable[Reply]]


class Sender:
    """Makes live model calls within the limits, retries them, and books every attempt."""

    def __init__(self, settings: Settings, ledger: Ledger, limits: Limits, capabilities: Capabilities) -> None:
        self._settings, self._ledger, self._limits, self._capabilities = settings, ledger, limits, capabilities
        self.send: Send = client.send
        """The function that sends one request. A cluster puts its own here."""
        self.passes_over_rejections = False
        """Whether a rejected request only fails its node. A search sets this, or one row could end it."""
        self._warm: dict[str, asyncio.Future[None]] = {}
        self._given_up = 0

    async def call(self, model: Model, request: Resolved, entry: Entry) -> Outcome:
        """Make a call, with retries, and return once its reply is on disk."""
        return (await self.call_for_each(model, request, [entry]))[0]

    async def call_for_each(self, model: Model, request: Resolved, entries: Sequence[Entry]) -> list[Outcome]:
        """One call whose reply has a part for each entry. An attempt that fails is booked to the first."""
        entry = entries[0]
        if self._settings.offline and not model.is_encoder:
            raise self._refuse_offline(model, entry)
        model, retries = model.capped_as(request), self._settings.retries
        for attempt in range(retries + 1):
            try:
                return await self._attempt(model, request, entries)
            except Transient as fault:
                last = fault
            if attempt == retries or last.wait > LONGEST_WAIT:
                break
            # Rate limits are mostly by the minute, so without a hint the waits should add up to one.
            first = FIRST_WAIT * (4 if last.crowded and not last.wait else 1)
            wait = max(last.wait, min(first * 2**attempt, 30) * random.uniform(0.75, 1.25))
            log().warning("retrying", model=model.name, task=entry.site.task_id, wait=round(wait, 1), why=str(last))
            await self._limits.pause(wait)
        why = f"asks to wait {last.wait:.0f} s" if last.wait > LONGEST_WAIT else f"failed {retries + 1} times"
        raise self._give_up(Stopped(f"{model.name} {why}: {last}"))

    def _give_up(self, error: InheritError) -> InheritError:
        self._given_up += 1
        if self._given_up >= OUTAGE:
            self._limits.halt(Stopped(str(error)))
        return error

    def _refuse_offline(self, model: Model, entry: Entry) -> Stopped:
        task = entry.site.task_id and f" for task {entry.site.task_id}"
        error = Stopped(
            f"the store has no reply of {model.name}{task}, and --offline allows no call. "
            "Run once without it, on the same store and with the same models, addresses and options"
        )
        self._limits.halt(error)
        return error

    async def _attempt(self, model: Model, request: Resolved, entries: Sequence[Entry]) -> list[Outcome]:
        entry = entries[0]
        if self._limits.stop:
            raise self._limits.stop
        if model.name not in self._capabilities.reached:
            if model.name not in self._warm:
                self._warm[model.name] = asyncio.ensure_future(call(client.warm_up, model))
            await asyncio.shield(self._warm[model.name])
        worst_case = _worst_case(model, request) if self._limits.budgeted else Usage()
        async with self._limits.slot(worst_case) as replied:
            await self._ledger.journal.catch_up()  # nothing is paid for that could not be booked
            if known := request.features & self._capabilities.of(model):
                raise Unsupported(min(known), "found out while this call was waiting")
            clock = asyncio.get_running_loop().time
            sent_at = clock()
            try:
                reply = await self._reply(model, request)
            except asyncio.CancelledError:
                self._ledger.book_attempt(entry, "abandoned in flight", _worst_case(model, request), clock() - sent_at)
                raise
            except (Transient, Unsupported, InheritError) as fault:
                if not isinstance(fault, NotOffered):
                    self._ledger.book_attempt(entry, str(fault), _cost_of(fault, model, request), clock() - sent_at)
                self._react(fault, model, sent_at)
                await self._ledger.journal.commit()
                raise
            self._given_up = 0
            self._limits.widen()
            seconds = (clock() - sent_at) / len(entries)
            parts = reply.parts or [reply, *[replace(reply, usage=Usage())] * (len(entries) - 1)]
            outcomes = [
                self._ledger.book(entry, part.message, part.error, part.usage, seconds, reusable=True)
                for entry, part in zip(entries, parts, strict=True)
            ]
            replied()
            await self._ledger.journal.commit()
            return outcomes

    async def _reply(self, model: Model, request: Resolved) -> Reply:
        try:
            reply = await self.send(model, request, client.call_arguments(model, request, self._settings.timeout))
        except ModelFailure as failure:
            return Reply(None, Usage(), str(failure))
        except Rejected as rejection:
            is_proven = (model.role, model.name) in self._capabilities.proven
            if self.passes_over_rejections and (is_proven or model.role == "worker"):
                return Reply(None, Usage(), str(rejection))
            if not is_proven:
                raise
            # Whose fault it is we cannot tell, so the task fails in the open and no workflow is marked down.
            raise self._give_up(InheritError(str(rejection))) from rejection
        except Unreachable as error:
            if model.endpoint not in self._capabilities.reached.values():
                raise
            raise Transient(str(error)) from error
        if learned := self._capabilities.confirm(model, request, reply):
            self._ledger.journal.add(*learned)
        return reply

    def _react(self, fault: Exception, model: Model, sent_at: float) -> None:
        if isinstance(fault, Unsupported):
            if learned := self._capabilities.learn(model, fault):
                self._ledger.journal.add(*learned)
        elif isinstance(fault, ProviderError | Stopped):
            self._limits.halt(fault)
        elif isinstance(fault, Transient) and fault.crowded:
            self._limits.narrow(sent_at)


def _cost_of(fault: Exception, model: Model, request: Resolved) -> Usage:
    if not isinstance(fault, Transient):
        return Usage()
    return _worst_case(model, request) if fault.timed_out else fault.usage or Usage()


def _worst_case(model: Model, request: Resolved) -> Usage:
    """Return the most that a call could cost. One that never came back is booked at this, as it may have run on."""
    if model.is_encoder:
        return Usage()
    usage = estimate(request, completion_tokens=model.output_cap)
    return replace(usage, cost_usd=client.price(model, usage))
