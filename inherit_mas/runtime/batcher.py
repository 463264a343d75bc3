"""Sending the texts that need a vector in batches, though each has a key and a booking of its own."""

import asyncio
from dataclasses import dataclass, field

from inherit_mas.models.model import Model
from inherit_mas.models.types import Message, Resolved
from inherit_mas.runtime.ledger import Entry, Outcome
from inherit_mas.runtime.sender import Sender

MOST_TEXTS = 32
"""The most texts in one request. Some servers take no more."""


@dataclass
class _Batch:
    messages: list[Message] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


class Batcher:
    """Joins the texts that are asked for in the same turn of the event loop into one request."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._open: tuple[_Batch, asyncio.Task[list[Outcome]]] | None = None

    async def call(self, model: Model, message: Message, entry: Entry) -> Outcome:
        if not self._open or len(self._open[0].entries) >= MOST_TEXTS:
            self._open = (batch := _Batch()), asyncio.create_task(self._send(model, batch))
        batch, sending = self._open
        position = len(batch.entries)
        batch.messages.append(message)
        batch.entries.append(entry)
        return (await sending)[position]

    async def _send(self, model: Model, batch: _Batch) -> list[Outcome]:
        if self._open and self._open[0] is batch:
            self._open = None
        request = Resolved(batch.messages, model.embedding_setup, frozenset())
        return await self._sender.call_for_each(model, request, batch.entries)
