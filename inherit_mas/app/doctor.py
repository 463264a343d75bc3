"""A few small calls that show whether a run could work with a model."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import BaseModel

from inherit_mas.core.errors import InheritError, InputError
from inherit_mas.core.schemas import record, strict
from inherit_mas.core.settings import ModelRole, Settings
from inherit_mas.models import client
from inherit_mas.models.connections import CONNECTIONS
from inherit_mas.models.model import models_for
from inherit_mas.models.replies import whole_object
from inherit_mas.models.types import Feature, ModelFailure, Request, Usage, system, user
from inherit_mas.runtime.ask import ask
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite, Ledger
from inherit_store import Store
from inherit_store.journal import Journal

Status = Literal["ok", "warning", "failed", "skipped"]
_Finding = tuple[Status, str]

_BRIEF = system("Answer in as few words as you can.")
_TOOL = {
    "name": "population",
    "description": "The number of people who live in a town.",
    "parameters": record(town={"type": "string"}),
}
_POPULATION = "4172093"
_ANOTHER = "try another model or, on a server of your own, check its chat template"


class _Capital(BaseModel):
    capital: str
    letters: int


@dataclass(frozen=True)
class Check:
    """One thing that was tried. Unless it is ok, `detail` gives the cure."""

    name: str
    status: Status
    detail: str


@dataclass(frozen=True)
class Diagnosis:
    """What was found out about a model, and what that cost."""

    model: str
    ok: bool
    """Whether a run could work."""
    checks: list[Check]
    unsupported: list[Feature]
    """What the model refused, and a run would do without."""
    calls: int
    spent_tokens: int
    spent_usd: float | None


async def examine(settings: Settings) -> Diagnosis:
    """Try a model in a few small calls, and report what works.

    The calls go into a temporary store, so that none is inherited and the user's store is not touched.
    """
    with TemporaryDirectory() as folder, Store(Path(folder, "doctor.duckdb"), create=True) as store:
        async with Journal(store) as journal, CONNECTIONS.kept():
            doctor = _Doctor(settings, store, journal)
            checks = await doctor.try_model()
        calls = list(store.sql("FROM calls WHERE prompt_tokens > 0"))
    answered = [call for call in calls if not call["error"]]
    costs = [call["cost_usd"] for call in calls]
    skipped: _Finding = "skipped", "the model gave no reply"
    checks.append(Check("usage", *(_usage(answered) if answered else skipped)))
    checks.append(Check("price", *(doctor.price(is_charged=None not in costs) if answered else skipped)))
    return Diagnosis(
        model=settings.model,
        ok=all(check.status != "failed" for check in checks),
        checks=checks,
        unsupported=sorted(doctor.refused("worker") | doctor.refused("meta")),
        calls=len(calls),
        spent_tokens=doctor.ledger.spent_tokens,
        spent_usd=None if None in costs else sum(costs),
    )


class _Doctor:
    """Makes the calls, as a run would make them."""

    def __init__(self, settings: Settings, store: Store, journal: Journal) -> None:
        self._settings, self._models = settings, models_for(settings)
        self.ledger = Ledger(journal, secrets.token_hex(6))
        self._capabilities = Capabilities(store)

    async def try_model(self) -> list[Check]:
        key = await self._check("key", "worker", self._key)
        if key.status == "failed":
            return [
                key,
                *(Check(name, "skipped", "the model gave no reply") for name in ("tools", "structured output")),
            ]
        # Structured output is asked of the meta-model, because it has the highest output cap.
        tools = await self._check("tools", "worker", self._tools)
        return [key, tools, await self._check("structured output", "meta", self._structured)]

    def refused(self, role: ModelRole) -> frozenset[Feature]:
        return self._capabilities.of(self._models[role])

    def price(self, *, is_charged: bool) -> _Finding:
        model = self._models["worker"]
        prompt, completion = (client.price(model, usage) for usage in (Usage(1000, 0), Usage(0, 1000)))
        if prompt is not None and completion is not None:
            prompt, completion = 1000 * prompt, 1000 * completion  # a prompt of a million may be in a dearer tier
            return "ok", f"${prompt:g} for a million prompt tokens and ${completion:g} for a million completion tokens"
        known = "the provider says what each call cost, but" if is_charged else "costs will be unknown, and"
        return "warning", f"none is listed, so {known} --budget-usd needs one: give --price {model.name}=IN,OUT"

    async def _check(
        self, name: str, role: ModelRole, attempt: Callable[[Gateway, CallSite], Awaitable[_Finding]]
    ) -> Check:
        # A gateway of its own, because a refusal stops every later call that shares its limits.
        gateway = Gateway(self._settings, self._models, self.ledger, self._capabilities)
        try:
            return Check(name, *await attempt(gateway, CallSite("doctor", name, role)))
        except InputError:
            raise
        except ModelFailure as failure:
            has_cure = "--option" in str(failure)
            return Check(name, "failed", str(failure) if has_cure else f"{failure}: {_ANOTHER}")
        except InheritError as error:
            return Check(name, "failed", str(error))

    async def _key(self, gateway: Gateway, site: CallSite) -> _Finding:
        try:
            await gateway.model(site, Request([_BRIEF, user("Say hello.")]))
        except ModelFailure as failure:
            return "warning", f"the model was reached, but its reply cannot be used ({failure})"
        return "ok", "the model answered"

    async def _tools(self, gateway: Gateway, site: CallSite) -> _Finding:
        question = user("How many people live in Quillby? Use your tool.")
        request = Request([_BRIEF, question], tools=[_TOOL], must_call=True)
        reply = await gateway.model(site, request)
        if not (calls := reply.get("tool_calls")):
            raise ModelFailure("the model called no tool")
        for function in (call["function"] for call in calls):
            try:
                is_right = function.get("name") == _TOOL["name"] and "town" in whole_object(function["arguments"])
            except ValueError:
                is_right = False
            if not is_right:
                raise ModelFailure("the model called its tool wrongly")
        results = [{"role": "tool", "tool_call_id": call["id"], "content": _POPULATION} for call in calls]
        messages = [*request.messages, reply, *results, user("Now give the number.")]
        answer = await gateway.model(site, replace(request, messages=messages, must_conclude=True))
        if _POPULATION not in "".join(filter(str.isdigit, answer["content"] or "")):
            return "warning", f"the model called its tool but did not repeat the result: {_ANOTHER}"
        if "tools" in self.refused("worker"):
            return "warning", "tool calls were refused, so each turn is a JSON step; a model that has them does better"
        return "ok", "the model called its tool and used the result"

    async def _structured(self, gateway: Gateway, site: CallSite) -> _Finding:
        question = user("Give the capital of France and the number of letters in its name, as JSON.")
        request = Request([_BRIEF, question], strict(_Capital.model_json_schema()))
        await ask(gateway, site, request, _Capital.model_validate)
        if any(feature.startswith("json_schema") for feature in self.refused("meta")):
            return "warning", "schemas were refused, so they go in the prompt; a model that takes them does better"
        if site.steps > 1:
            return "warning", f"the schema was taken but not followed until a second try: {_ANOTHER}"
        return "ok", "the reply fits its schema"


def _usage(answered: list[dict[str, Any]]) -> _Finding:
    if any(call["estimated"] for call in answered):
        return "warning", "replies have no token counts, so the ledger holds estimates: have the server report usage"
    return "ok", "every reply has its token counts"
