"""The one gateway for model and tool calls: hash the request, then inherit its result or make and book it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from inherit_mas.core.errors import ProviderError
from inherit_mas.core.events import NoteEvent
from inherit_mas.core.settings import Settings
from inherit_mas.core.text import ends, well_formed
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.models.model import Model
from inherit_mas.models.types import Feature, Message, ModelFailure, Request, Resolved, Unsupported, Usage, user
from inherit_mas.retrieval.tool import SearchTool
from inherit_mas.runtime.batcher import Batcher
from inherit_mas.runtime.capabilities import Capabilities
from inherit_mas.runtime.keys import key_of
from inherit_mas.runtime.ledger import CallSite, Entry, Ledger, Outcome
from inherit_mas.runtime.limits import Limits, all_of, concurrency_of
from inherit_mas.runtime.sender import Sender
from inherit_mas.tools.fingerprint import ToolKeys

MAX_EMBEDDED_CHARS = 2000
"""The most characters of a text that are embedded. The start and the end of a longer one stand for the whole."""
_EMBEDDED_AT_ONCE = 1024

_Lacks = Collection[Feature]


class Gateway:
    """Answers each model or tool call from the store, or makes it within the settings' limits and books it."""

    def __init__(
        self,
        settings: Settings,
        models: Mapping[str, Model],
        ledger: Ledger,
        capabilities: Capabilities,
        *,
        resuming: bool = False,
    ) -> None:
        self.settings, self.models, self.ledger, self.capabilities = settings, models, ledger, capabilities
        self.resuming = resuming
        self.limits = Limits(ledger, concurrency_of(settings, models), settings.budget_tokens, settings.budget_usd)
        self.sender = Sender(settings, ledger, self.limits, capabilities)
        self._batcher, self._tool_keys = Batcher(self.sender), ToolKeys()
        self._in_flight: dict[str, asyncio.Future[Outcome | None]] = {}
        ledger.prices = {model.name: model.price for model in models.values() if model.price}

    async def model(self, site: CallSite, request: Request) -> Message:
        """The model's reply. Raises ModelFailure if it gave none that can be used."""
        model, step = self.model_for(site, request), site.next_step()
        while True:
            try:
                outcome, lacks = await self._answer(site, step, model, request)
                break
            except Unsupported:
                continue  # it is now known to be refused, so the request resolves another way
        if outcome.error:
            raise ModelFailure(outcome.error)
        self.capabilities.proven.add((model.role, model.name))
        return model.interpret(outcome.reply, request, lacks)

    def model_for(self, site: CallSite, request: Request) -> Model:
        return self.models.get(f"{site.role}:{request.model}") or self.models[site.role]

    async def _answer(self, site: CallSite, step: int, model: Model, request: Request) -> tuple[Outcome, _Lacks]:
        """Inherit or make a model call. Returns its outcome, and the features that the request went without."""

        def put(lacks: _Lacks) -> tuple[Resolved, Entry]:
            resolved = model.resolve(request, lacks)
            sample = request.sample if model.samples(request, lacks) else (0, 0)
            context = {"seed": self.settings.seed, "sample": sample} | self._scope(site, step)
            key = key_of(resolved.setup, resolved.messages, context)
            return resolved, self.ledger.entry(site, step, site.role, model.name, key)

        resolved, entry = put(refused := self.capabilities.of(model))
        # A refusal that another request brought to light must not lose what this one got before it was known.
        # So look under each form that the request could have taken on its way to this one.
        forms, seen = [frozenset[Feature]()] if refused else [], {entry.key.hash}
        for fewer in forms:
            form, earlier = put(fewer)
            if earlier.key.hash not in seen:
                seen.add(earlier.key.hash)
                if outcome := await self._replay(earlier) or await self._recall(earlier):
                    return outcome, fewer
                forms += [fewer | {feature} for feature in sorted(form.features & refused)]
        if request.logprobs and not resolved.asks_for_logprobs:
            raise ModelFailure(f"{model.name} gives no log-probabilities")
        return await self._pass(entry, partial(self.sender.call, model, resolved, entry)), refused

    async def vectors(self, site: CallSite, texts: Sequence[str], step: int | None = None) -> list[str]:
        """The embedding model's vector for each text. Raises ModelFailure if it gave none."""
        model, step = self.models["embedding"], site.next_step() if step is None else step

        async def vector(text: str) -> str:
            message = user(ends(well_formed(text), MAX_EMBEDDED_CHARS).strip() or ".")
            key = key_of(model.embedding_setup, [message], self._scope(site, step))
            entry = self.ledger.entry(site, step, "embedding", model.name, key)
            outcome = await self._pass(entry, partial(self._batcher.call, model, message, entry))
            if outcome.error:
                raise ModelFailure(outcome.error)
            return str(outcome.reply["vector"])

        distinct = list(dict.fromkeys(texts))
        found = dict(zip(distinct, await all_of(*map(vector, distinct)), strict=True))
        return [found[text] for text in texts]

    async def many_vectors(self, site: CallSite, texts: Sequence[str], noun: str) -> list[str]:
        """Embed all the rows or paragraphs of a job, and report the progress. Raises ProviderError."""
        found: list[str] = []
        for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
            try:
                found += await self.vectors(site, texts[start : start + _EMBEDDED_AT_ONCE])
            except ModelFailure as failure:
                raise ProviderError(f"--embeddings gave no vectors for the {noun}: {failure}") from None
            if len(texts) > _EMBEDDED_AT_ONCE and 10 * len(found) // len(texts) > 10 * start // len(texts):
                self.ledger.emit(NoteEvent(f"Embedded {len(found):,} of {len(texts):,} {noun}."))
        return found

    async def tool(self, site: CallSite, step: int, tool: Tool, arguments: dict[str, Any]) -> Observation:
        if tool.writes:
            raise AssertionError(f"{tool.name} writes, and nothing writes during evolution")
        if isinstance(tool, SearchTool) and (embedding := self.models.get("embedding")):
            # Outside the tool's own key, so that a search costs the same whether or not it is inherited.
            with suppress(ModelFailure):  # it is booked, and the words alone still find something
                tool = await tool.by_meaning(embedding.identity, arguments, partial(self.vectors, site, step=step))
        setup = await self._tool_keys.setup(tool, arguments)
        data = setup["data"]
        entry = self.ledger.entry(site, step, "tool", tool.name, key_of(setup, (), self._scope(site, step)))

        async def run() -> Outcome:
            started = time.monotonic()
            seen = await tool.invoke(arguments)
            # If the data or the code changed under the call, the result belongs to neither key.
            reusable = data is not None and setup == await self._tool_keys.setup(tool, arguments)
            error = seen.result if seen.failed else None
            return self.ledger.book(entry, seen.result, error, Usage(), time.monotonic() - started, reusable=reusable)

        outcome = await self._pass(entry, run, shared=data is not None)
        return Observation(tool.name, arguments, outcome.reply, failed=outcome.error is not None)

    async def _pass(self, entry: Entry, make: Callable[[], Awaitable[Outcome]], *, shared: bool = True) -> Outcome:
        if replayed := await self._replay(entry):
            return replayed
        if not shared:
            return await make()
        key = entry.key.hash
        while key in self._in_flight:
            if outcome := await asyncio.shield(self._in_flight[key]):
                self.ledger.inherit(entry, outcome)
                return outcome
        flight = self._in_flight[key] = asyncio.get_running_loop().create_future()
        outcome = None
        try:
            outcome = await self._recall(entry) or await make()
            return outcome
        finally:
            del self._in_flight[key]
            flight.set_result(outcome if outcome and not outcome.error else None)

    async def _replay(self, entry: Entry) -> Outcome | None:
        return await self.ledger.replay(entry) if self.resuming else None

    async def _recall(self, entry: Entry) -> Outcome | None:
        if outcome := await self.ledger.recall(entry.key):
            self.ledger.inherit(entry, outcome)
        return outcome

    def _scope(self, site: CallSite, step: int) -> dict[str, Any]:
        """Return what `--reuse workers` or `--reuse off` adds to a call's key, so that fewer calls share it."""
        if self.settings.reuse == "all":
            return {}
        if self.settings.reuse == "workers" and site.role == "worker":
            return {"scope": [self.ledger.run_id, site.task_id]}
        return {"scope": [self.ledger.run_id, site.candidate_id, site.role, site.node_id, step]}
