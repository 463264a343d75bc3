"""Sending a sample of a run's inherited calls again, to see whether the same replies come back."""

import secrets
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.core.settings import Settings
from inherit_mas.models.model import Model
from inherit_mas.models.types import Message, Resolved
from inherit_mas.report.requests import rebuilt
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.keys import key_of
from inherit_mas.runtime.ledger import CallSite, Entry, Ledger, Outcome
from inherit_mas.runtime.limits import all_of
from inherit_mas.runtime.sender import Sender
from inherit_store import Store
from inherit_store.garbage import VERIFICATION
from inherit_store.journal import Journal
from inherit_store.records import Records
from inherit_store.tables import Call

# Each request once. The order depends on nothing but the seed and the requests.
_SAMPLE = """
SELECT call_id FROM calls WHERE run_id = $1 AND inherited AND role <> 'embedding'
QUALIFY row_number() OVER (PARTITION BY request_hash ORDER BY call_id) = 1
ORDER BY md5($2::VARCHAR || request_hash) LIMIT $3
"""


@dataclass(frozen=True)
class Verification:
    """A sample that has been drawn and checked, and not yet sent."""

    store: Store
    run_id: str
    settings: Settings
    calls: list[dict[str, Any]]
    models: dict[tuple[str, str], Model]
    """By role and name."""

    @classmethod
    def of(cls, store: Store, run_id: str, count: int, seed: int) -> "Verification":
        [[stored]] = store.sql("SELECT settings FROM runs WHERE run_id = ?", [run_id]).rows
        settings = Settings.of(**{name: stored[name] for name in stored if name in Settings.model_fields})
        ids = [call_id for (call_id,) in store.sql(_SAMPLE, [run_id, seed, count]).rows]
        rows = Records(store).get(Call, ids)
        calls = rebuilt(store, [rows[call_id] for call_id in ids])
        models = {(role, name): Model.for_role(role, settings, name) for role, name in set(map(_caller, calls))}
        for call in calls:
            _require_same_endpoint(models[_caller(call)], call["setup"]["endpoint"])
        return cls(store, run_id, settings, calls, models)

    @property
    def expected_tokens(self) -> int:
        return sum(call["usage"]["prompt_tokens"] + call["usage"]["completion_tokens"] for call in self.calls)

    async def send(self) -> dict[str, Any]:
        booked_as = VERIFICATION + self.run_id
        with Records(self.store).claim(booked_as, f"run {self.run_id} is being verified in another process"):
            async with Journal(self.store) as journal:
                ledger = Ledger(journal, booked_as)
                free = self.settings.model_copy(update={"budget_tokens": None, "budget_usd": None, "offline": False})
                models = {f"{role}:{name}": model for (role, name), model in self.models.items()}
                sender = Gateway(free, models, ledger, Capabilities(self.store)).sender
                outcomes = await all_of(*(self._resend(sender, call) for call in self.calls))
        calls = list(map(_compared, self.calls, outcomes))
        results = [call["result"] for call in calls]
        counts = {result: results.count(result) for result in ("same", "different", "failed")}
        books = {"spent_tokens": ledger.spent_tokens, "booked_as": booked_as}
        return {"sent": len(calls), **counts, **books, "calls": calls}

    async def _resend(self, sender: Sender, call: dict[str, Any]) -> Outcome:
        # A scope of its own, so that no run ever inherits this reply in place of the stored one.
        scope = secrets.token_hex(8)
        key = key_of(call["setup"], call["messages"], call["context"] | {"scope": [scope]})
        entry = Entry(CallSite(call["task_id"], scope, call["role"]), 0, call["role"], call["name"], key)
        # With no features to give up, the request goes as it was stored or not at all.
        request = Resolved(call["messages"], call["setup"], frozenset())
        return await sender.call(self.models[_caller(call)], request, entry)


def _caller(call: dict[str, Any]) -> tuple[Any, str]:
    return call["role"], call["name"]


def _require_same_endpoint(model: Model, then: str) -> None:
    if model.endpoint == then:
        return
    if model.weights:
        raise InputError(f"cannot verify: the weights of {model.name} are not the ones that this run used")
    usual = "the provider's default"
    raise InputError(
        f"cannot verify: {model.name} was reached at {then or usual} and would now be reached at "
        f"{model.endpoint or usual}: set the provider's variables as they were"
    )


def _compared(call: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    result = "failed" if outcome.error else "same" if _said(outcome.reply) == _said(call["reply"]) else "different"
    return {name: call[name] for name in ("call_id", "source_call_id", "candidate_id", "node_id", "role")} | {
        "result": result,
        "sampled": call["setup"].get("temperature") != 0,
        "stored": call["reply"],
        "received": outcome.reply,
        "error": outcome.error,
    }


def _said(reply: Message) -> tuple[Any, ...]:
    """Return a reply's text and tool calls, without the ids and signatures that differ on every call."""
    functions = (call["function"] for call in reply.get("tool_calls", ()))
    return reply["content"], [(function.get("name"), function.get("arguments")) for function in functions]
