"""The books of one run: a row for every call, paid or inherited, and the running totals."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from inherit_mas.core.events import CallEvent, Event, Subscriber
from inherit_mas.core.hashing import canonical, digest, hash_text
from inherit_mas.core.settings import ModelRole
from inherit_mas.models.types import Usage
from inherit_mas.runtime.keys import Key
from inherit_store import Store
from inherit_store.batches import bounded
from inherit_store.journal import Journal, NoJournal
from inherit_store.tables import Booking, Call, Memo, Row, Turn, Value

_USAGE = tuple(Usage.__dataclass_fields__)
_KNOWN_IDS = 100_000


@dataclass(frozen=True)
class Cost:
    """Tokens and dollars. A call with no known price counts no dollars."""

    tokens: float = 0
    usd: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.usd + other.usd)

    def __mul__(self, factor: float) -> "Cost":
        return Cost(self.tokens * factor, self.usd * factor)


FREE = Cost()


@dataclass
class CallSite:
    """The maker of some calls: a node, or a step of the meta-model or judge. It counts its own calls."""

    task_id: str
    candidate_id: str
    role: ModelRole
    node_id: str | None = None
    steps: int = 0
    last_request: str = ""
    inherited: bool = True
    """Whether every call so far was inherited."""
    cost: Cost = FREE
    """What its calls cost, whoever paid for them."""
    task_costs: dict[str, Cost] = field(default_factory=dict)
    """The cost of each distinct request, by its hash. The sites of a task share this."""

    def next_step(self) -> int:
        self.steps += 1
        return self.steps - 1


@dataclass(frozen=True)
class Entry:
    """A call about to be booked."""

    site: CallSite
    step: int
    role: str
    name: str
    key: Key
    retry: int = 0
    """How often this call has failed in a task that was then taken up again."""

    @cached_property
    def call_id(self) -> str:
        """The call's id. It is the same whenever the run gets here, which is how `resume` finds the call again."""
        site, retry = self.site, [self.retry] if self.retry else []
        return digest([site.candidate_id, site.role, site.node_id, self.step, self.key.hash, *retry])


@dataclass(frozen=True)
class Outcome:
    """What a call came to: its reply or its error, and what it cost."""

    call_id: str
    run_id: str
    reply_id: str | None
    reply: Any
    error: str | None
    usage: Usage


class Ledger:
    """Books every call of a run, keeps the totals, and passes the run's events to its subscribers."""

    def __init__(self, journal: Journal | NoJournal, run_id: str) -> None:
        self.journal = journal
        self.run_id = run_id
        self.spent_tokens = self.spent_completion_tokens = self.inherited_tokens = 0
        self.spent_usd = 0.0
        self._is_priced = True
        self.subscribers: list[Subscriber] = []
        self.preferred: dict[str, str] = {}
        """By request hash, the call to inherit in place of the one that the store would give."""
        self.to_retry: set[str] = set()
        """The ids of failed calls that are made again, and not replayed."""
        self.prices: Mapping[str, tuple[float, float]] = {}
        """By model, the prices that this run was given. A call that it does not pay for now is valued at these."""
        self._stored: set[str] = set()

    @property
    def totals(self) -> dict[str, Any]:
        """The tokens spent and inherited, and the dollars spent. The dollars are None if a price is unknown."""
        tokens = {"spent_tokens": self.spent_tokens, "inherited_tokens": self.inherited_tokens}
        return tokens | {"spent_usd": self.spent_usd if self._is_priced else None}

    def emit(self, event: Event) -> None:
        for subscriber in self.subscribers:
            subscriber(event)

    def carry_forward(self, store: Store, prices: Mapping[str, tuple[float, float]]) -> None:
        """Start from what the run has booked. A price given only now also counts for its unpriced calls."""
        sql = """SELECT model, inherited, sum(prompt_tokens), sum(completion_tokens), sum(cost_usd)
                 FROM calls WHERE run_id = ? GROUP BY model, inherited, cost_usd IS NULL"""
        for model, inherited, prompt, completion, usd in store.sql(sql, [self.run_id]).rows:
            if inherited:
                self.inherited_tokens += prompt + completion
            else:
                rates = prices.get(model, (0, 0))
                self.spent_tokens += prompt + completion
                self.spent_completion_tokens += completion
                self.spent_usd += Usage(prompt, completion).cost_at(rates) if usd is None else usd

    def entry(self, site: CallSite, step: int, role: str, name: str, key: Key) -> Entry:
        """Prepare a call for booking. One that is made again gets a new id, so that its failure stays booked."""
        entry = Entry(site, step, role, name, key)
        while entry.call_id in self.to_retry:
            entry = replace(entry, retry=entry.retry + 1)
        return entry

    async def replay(self, entry: Entry) -> Outcome | None:
        """What this very call came to before the run was stopped, failures included."""
        if not (row := await self.journal.get(Call, entry.call_id)):
            return None
        outcome = await self._outcome(row)
        self._note(entry, self._valued(entry, outcome.usage), inherited=row.source_call_id is not None)
        return outcome

    async def recall(self, key: Key) -> Outcome | None:
        """The reusable result of any call with this key."""
        if not (call_id := self.preferred.get(key.hash)) and (memo := await self.journal.get(Memo, key.hash)):
            call_id = memo.call_id
        row = await self.journal.get(Call, call_id) if call_id else None
        return await self._outcome(row) if row else None

    def inherit(self, entry: Entry, source: Outcome) -> None:
        self.inherited_tokens += source.usage.tokens
        self._note(entry, usage := self._valued(entry, source.usage), inherited=True)
        origin = {"source_call_id": source.call_id, "source_run_id": source.run_id}
        self.journal.add(self._row(entry.call_id, entry, usage, source.reply, reply=source.reply_id, **origin))

    def book(
        self, entry: Entry, reply: Any, error: str | None, usage: Usage, seconds: float, *, reusable: bool
    ) -> Outcome:
        """Record a call that was made, and return its outcome. It is on disk after the journal's next commit."""
        usage = Usage(**bounded(vars(usage)))
        body = None if reply is None else canonical(reply)
        reply_id = body and hash_text(body)
        rows = self._unstored(entry.key, {reply_id: body} if reply_id and body else {})
        rows.append(self._row(entry.call_id, entry, usage, reply, reply=reply_id, error=error, seconds=seconds))
        if reusable and not error:
            rows.append(Memo.model_construct(id=entry.key.hash, call_id=entry.call_id))
        self._pay(rows, usage)
        self._note(entry, usage, inherited=False)
        # Read back from the stored text, so that a live result and an inherited one are alike to the byte.
        return Outcome(entry.call_id, self.run_id, reply_id, body and json.loads(body), error, usage)

    def book_attempt(self, entry: Entry, error: str, usage: Usage, seconds: float) -> None:
        """Record an attempt that came to nothing through no fault of the model. `resume` does not replay it."""
        usage = Usage(**bounded(vars(usage)))
        row = self._row(secrets.token_hex(16), entry, usage, error=error, seconds=seconds)
        self._pay([*self._unstored(entry.key, {}), row], usage)

    def _valued(self, entry: Entry, usage: Usage) -> Usage:
        rates = self.prices.get(entry.name)
        return replace(usage, cost_usd=usage.cost_at(rates)) if rates else usage

    def _pay(self, rows: list[Row], usage: Usage) -> None:
        self.spent_tokens += usage.tokens
        self.spent_completion_tokens += usage.completion_tokens
        self.spent_usd += usage.cost_usd or 0
        self._is_priced &= usage.cost_usd is not None
        self.journal.add(*rows)

    def _note(self, entry: Entry, usage: Usage, *, inherited: bool) -> None:
        entry.site.inherited &= inherited
        entry.site.last_request = entry.key.hash
        entry.site.task_costs[entry.key.hash] = cost = Cost(usage.tokens, usage.cost_usd or 0)
        entry.site.cost += cost

    async def _outcome(self, row: Call) -> Outcome:
        value = await self.journal.get(Value, row.reply) if row.reply else None
        usage = Usage(**{name: getattr(row, name) for name in _USAGE})
        reply = json.loads(value.body) if value else None
        return Outcome(row.id, row.run_id, row.reply, reply, row.error, usage)

    def _unstored(self, key: Key, more: dict[str, str]) -> list[Row]:
        """Return the rows of a request's values and turns that this run has not stored yet.

        The store ignores a value that it has already, so this only spares it the sending.
        """
        if len(self._stored) > _KNOWN_IDS:
            self._stored.clear()
        values = key.values | more
        rows: list[Row] = [
            Value.model_construct(id=name, body=body) for name, body in values.items() if name not in self._stored
        ]
        for name, (previous, message) in key.turns.items():
            if name not in self._stored:
                rows.append(Turn.model_construct(id=name, previous=previous, message=message))
        self._stored.update(values, key.turns)
        return rows

    def _row(self, call_id: str, entry: Entry, usage: Usage, said: Any = None, **outcome: Any) -> Booking:
        site, key = entry.site, entry.key
        if self.subscribers:
            where = site.task_id, site.candidate_id, site.node_id, entry.role, entry.name
            self.emit(
                CallEvent(
                    *where,
                    tokens=usage.tokens,
                    inherited="source_call_id" in outcome,
                    call_id=call_id,
                    completion_tokens=usage.completion_tokens,
                    cost_usd=usage.cost_usd,
                    seconds=outcome.get("seconds", 0),
                    error=outcome.get("error"),
                    content=lambda: (key.sent(), said),
                )
            )
        return Booking(
            id=call_id,
            run_id=self.run_id,
            task_id=site.task_id,
            candidate_id=site.candidate_id,
            node_id=site.node_id,
            role=entry.role,
            step=entry.step,
            name=entry.name,
            request_hash=key.hash,
            setup=key.setup,
            last_turn=key.last_turn,
            context=key.context,
            **vars(usage),
            **outcome,
        )
