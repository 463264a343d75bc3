"""Checking a store against the engine's hashes."""

from typing import Any

from inherit_mas.core.hashing import hash_text
from inherit_mas.runtime.keys import request_hash, turn_id
from inherit_store import Store, integrity


def check(store: Store) -> dict[str, Any]:
    """`checked` counts the rows hashed. Each entry of `damage` has a `problem`, a `count` and `examples`."""
    return integrity.check(store, {"value": hash_text, "turn": turn_id, "call": request_hash})
