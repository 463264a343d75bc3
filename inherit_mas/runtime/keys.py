"""The key: a hash of a request and its context. "The key" in docs/rules.md is the contract."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.hashing import canonical, hash_text

KEY_VERSION = 1


def turn_id(previous: str | None, message: str) -> str:
    return hash_text(f"{previous or ''}:{message}")


def request_hash(setup: str, last_turn: str | None, context: str) -> str:
    return hash_text(f"{setup}:{last_turn or ''}:{context}")


@dataclass(frozen=True)
class Key:
    """A request's hash, with the parts that were hashed. Those are what the store keeps of the request."""

    hash: str
    setup: str
    last_turn: str | None
    context: str
    values: dict[str, str]
    """JSON text by its hash."""
    turns: dict[str, tuple[str | None, str]]
    """The previous turn and the message, by turn id."""

    def sent(self) -> Any:
        """A model's messages, or a tool's arguments."""
        messages = [json.loads(self.values[message]) for _, message in self.turns.values()]
        return messages or json.loads(self.values[self.setup]).get("arguments")


def key_of(setup: dict[str, Any], messages: Sequence[dict[str, Any]], context: dict[str, Any]) -> Key:
    values: dict[str, str] = {}
    turns: dict[str, tuple[str | None, str]] = {}

    def address(value: object) -> str:
        body = canonical(value)
        values[name := hash_text(body)] = body
        return name

    last = None
    for message in map(address, messages):
        link = (last, message)
        turns[last := turn_id(*link)] = link
    setup_id, spelled = address(setup), canonical({"version": KEY_VERSION} | context)
    return Key(request_hash(setup_id, last, spelled), setup_id, last, spelled, values, turns)
