"""A model in one role: its options, and how a request is put to it."""

import importlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from inherit_mas.core.errors import InputError, missing_extra
from inherit_mas.core.hashing import digest
from inherit_mas.core.schemas import Schema, bounded, is_closed, unbounded, widened
from inherit_mas.core.settings import MODEL_ROLES, ModelRole, Settings
from inherit_mas.models import local, steps
from inherit_mas.models.endpoints import endpoint_of, keyed_options
from inherit_mas.models.providers import Profile, notes_folded
from inherit_mas.models.replies import whole_object
from inherit_mas.models.types import Feature, Message, Request, Resolved, system

ENCODER = "local/all-MiniLM-L6-v2"
"""The name that the calls of `--embeddings local` are booked under."""
OUTPUT_CAPS = {"worker": 4096, "meta": 8192, "judge": 4096}
"""The default limit on a reply's tokens, by role. It is far above what replies need, because reasoning counts too."""
THINKING_OUTPUT_CAP = 16_384
"""That limit for a model that thinks. Anthropic refuses one that is not above the budget for thinking."""
LOWEST_OUTPUT_CAP = 512
"""A default cap that is refused is halved, down to this."""
TOP_LOGPROBS = 5
"""How many of the likeliest tokens are asked for. Some providers, such as Azure and DashScope, list no more."""
LOCAL_OUTPUT_CAP = 1024
LOCAL_STRING_FACTOR = 3
"""A larger embedded model has so many times a tiny one's room, which only stops it from running on."""

# A model this small never stops of its own accord, so its strings, lists and tool loops are cut short.
TINY_BYTES = 10**9
TINY_STRING_CHARS = 80
TINY_LIST_ITEMS = 3
TINY_TOOL_CALLS = 2

_OURS = {"model", "messages", "tools", "tool_choice", "response_format", "n", "stream", "base_url", "endpoint"}
_OURS |= {"timeout", "max_retries", "num_retries", "fallbacks", "mock_response", "caching", "seed", "secrets"}
_CAPS = ("max_completion_tokens", "max_tokens")
_LIKE_A_DICT = re.compile(r"""[\s\[]*\{\s*["']?[\w.-]+["']?\s*[:=]""")


@dataclass(frozen=True)
class Model:
    """A model in one role, with the options that it is called with."""

    role: ModelRole
    name: str
    endpoint: str
    """Where its requests go or, for the embedded model, the hash of its weights."""
    options: dict[str, Any] = field(repr=False)
    """Its options as the user gave them, with any secrets."""
    seed: int | None
    price: tuple[float, float] | None
    weights: local.Weights | None
    cap_is_default: bool = False
    """Whether the output cap is ours to change."""

    @classmethod
    def for_role(cls, role: ModelRole, settings: Settings, name: str | None = None) -> Self:
        """The role's model, or the one named. Downloads an embedded model's weights if they are not there yet."""
        name, options = name or settings.model_for(role), settings.options_for(role)
        if taken := sorted(_OURS & options.keys()):
            raise InputError(f"--option {taken[0]}: the engine sets this itself; see `inherit-mas run --help`")
        for option, value in options.items():
            _refuse_misspelled_dict(option, value)
        if role == "embedding":
            return cls._for_embedding(name, options, settings)
        weights, profile = local.weights(name) if is_local(name) else None, Profile.of(name)
        options = profile.with_defaults(options)
        if weights:
            options.pop("api_base", None)
        if cap_is_default := options.keys().isdisjoint(_CAPS):
            hosted_cap = THINKING_OUTPUT_CAP if profile.thinks_with(options) else OUTPUT_CAPS[role]
            options["max_tokens"] = LOCAL_OUTPUT_CAP if weights else hosted_cap
        endpoint = weights.hash if weights else endpoint_of(name, options.get("api_base"))
        price = settings.prices.get(name, (0, 0) if weights else None)
        model = cls(role, name, endpoint, options, settings.seed, price, weights, cap_is_default and not weights)
        if type(model.output_cap) is not int or model.output_cap < 1:
            raise InputError(f"--option max_tokens must be a whole number above 0, not {model.output_cap!r}")
        return model

    @classmethod
    def _for_embedding(cls, name: str, options: dict[str, Any], settings: Settings) -> Self:
        if is_local(name) and name != "local":
            raise InputError("--embeddings takes local or a litellm model. INHERIT_MAS_ENCODER names a local folder")
        try:
            importlib.import_module("numpy")
            if name == "local":
                from inherit_mas.models.encoder import shared_encoder

                return cls("embedding", ENCODER, shared_encoder().hash, {}, None, (0, 0), None)
        except ModuleNotFoundError as error:
            raise missing_extra("embeddings", "--embeddings") from error
        endpoint = endpoint_of(name, options.get("api_base"))
        return cls("embedding", name, endpoint, options, None, settings.prices.get(name), None)

    @property
    def is_encoder(self) -> bool:
        """Whether it is the sentence encoder that runs in this process, which costs no token."""
        return self.role == "embedding" and self.name == ENCODER

    @cached_property
    def embedding_setup(self) -> dict[str, Any]:
        """All of a request for a vector but its text."""
        return {"model": self.name, "endpoint": self.endpoint} | self._public_options

    @cached_property
    def profile(self) -> Profile:
        return Profile.of("local" if self.weights else self.name)

    @property
    def cap_option(self) -> str:
        return next((name for name in _CAPS if name in self.options), _CAPS[-1])

    @property
    def output_cap(self) -> int:
        cap: int = self.options.get(self.cap_option, 0)
        return cap

    def capped_as(self, request: Resolved) -> Self:
        """This model with the output cap that the request has, which a refusal may have lowered or renamed."""
        caps = {name: request.setup[name] for name in _CAPS if name in request.setup}
        if caps.items() <= self.options.items():
            return self
        return replace(self, options={name: v for name, v in self.options.items() if name not in _CAPS} | caps)

    @cached_property
    def identity(self) -> str:
        """A hash of its name, endpoint and options. It is the same for roles that differ only in their output caps."""
        options = {name: value for name, value in self._public_options.items() if not name.startswith("max_")}
        return digest([self.name, self.endpoint, options])

    @cached_property
    def _public_options(self) -> dict[str, Any]:
        return keyed_options({name: v for name, v in self.options.items() if name not in ("api_base", self.cap_option)})

    @cached_property
    def is_tiny(self) -> bool:
        return self.weights is not None and self.weights.path.stat().st_size < TINY_BYTES

    def resolve(self, request: Request, lacks: Collection[Feature]) -> Resolved:
        """The request in the best form that the model is not known to refuse."""
        lacks = self.profile.lacks.union(lacks)
        if self._in_steps(request, lacks):
            request = steps.as_step(request, TINY_TOOL_CALLS if self.is_tiny else None)
        setup: dict[str, Any] = {"model": self.name, "endpoint": self.endpoint}
        features: set[Feature] = set()
        if "temperature" not in lacks and "temperature" not in self.options:
            setup["temperature"] = request.temperature
            features.add("temperature")
        if "seed" not in lacks and self.seed is not None:
            # Offset, or a provider that honours the seed would give every sample the same reply.
            attempt, replica = request.sample if self.samples(request, lacks) else (0, 0)
            setup["seed"] = self.seed + 1000 * attempt + replica
            features.add("seed")
        if request.logprobs and self._may_give_logprobs(lacks):
            setup |= {"max_tokens": 1, "logprobs": True, "top_logprobs": TOP_LOGPROBS}
            features |= {"max_tokens", "logprobs", "top_logprobs"}
        else:
            self._cap(setup, features, lacks)
        if request.token_logprobs and not request.tools and self._may_give_logprobs(lacks):
            setup["logprobs"] = True
            features.add("logprobs")
        messages = notes_folded(list(request.messages))
        if request.tools:  # never with a response format, which turns tools off on some providers
            functions = (tool | {"parameters": unbounded(tool["parameters"])} for tool in request.tools)
            setup["tools"] = [{"type": "function", "function": function} for function in functions]
            features.add("tools")
            if request.must_conclude:
                if "tool_choice" not in lacks:
                    setup["tool_choice"] = "none"
                    features.add("tool_choice")
            elif request.must_call and "tool_required" not in lacks:
                setup["tool_choice"] = "required"
                features.add("tool_required")
        elif request.schema:
            messages[0] = self._ask_for(request.schema, messages[0], setup, features, lacks)
        return Resolved(messages, setup | self._public_options, frozenset(features))

    def samples(self, request: Request, lacks: Collection[Feature]) -> bool:
        """Whether two sendings of the request are meant to differ."""
        default = None if "temperature" in self.profile.lacks.union(lacks) else request.temperature
        return bool(self.options.get("temperature", default) != 0)

    def interpret(self, message: Message, request: Request, lacks: Collection[Feature]) -> Message:
        """The reply as if the request had been sent as it was asked."""
        return steps.from_step(message, request) if self._in_steps(request, lacks) else message

    def _in_steps(self, request: Request, lacks: Collection[Feature]) -> bool:
        if request.tools:  # an embedded model's template may ignore them
            return self.weights is not None or "tools" in self.profile.lacks.union(lacks)
        return self.is_tiny and not (request.schema or request.logprobs)  # a step is what bounds its text

    def _may_give_logprobs(self, lacks: Collection[Feature]) -> bool:
        """Whether to ask this model for log-probabilities.

        A reasoning model is not asked, since its first token would be a thought. Only such a model refuses the name
        `max_tokens`.
        """
        return not ("logprobs" in lacks or "max_tokens" in lacks or self.profile.thinks_with(self.options))

    def _cap(self, setup: dict[str, Any], features: set[Feature], lacks: Collection[Feature]) -> None:
        """Put the output cap into `setup`."""
        option, cap = self.cap_option, self.output_cap
        if option == "max_tokens" and option in lacks:  # only a reasoning model refuses that name
            option, cap = "max_completion_tokens", THINKING_OUTPUT_CAP if self.cap_is_default else cap
        elif option == "max_tokens":
            features.add(option)
        while self.cap_is_default and cap > LOWEST_OUTPUT_CAP:
            if f"output_cap:{cap}" not in lacks:
                features.add(f"output_cap:{cap}")
                break
            cap //= 2
        setup[option] = cap

    def _ask_for(
        self, schema: Schema, first: Message, setup: dict[str, Any], features: set[Feature], lacks: Collection[str]
    ) -> Message:
        """Put the schema into `setup` or, failing that, into the system message, which is returned."""
        if self.is_tiny:
            schema = bounded(schema, TINY_STRING_CHARS, TINY_LIST_ITEMS)
        else:
            schema = widened(schema, LOCAL_STRING_FACTOR) if self.weights else unbounded(schema)
        forms = set() if self.weights else {"json_schema", f"json_schema:{digest(schema)[:12]}"}
        if self.weights or (forms.isdisjoint(lacks) and is_closed(schema)):
            wrapped = {"name": "reply", "strict": True, "schema": schema}
            setup["response_format"] = {"type": "json_schema", "json_schema": wrapped}
            features.update(forms)
            return first
        if "json_mode" not in lacks:
            setup["response_format"] = {"type": "json_object"}
            features.add("json_mode")
        spelled = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        return system(f"{first['content']}\n\nReply with one JSON object that fits this schema:\n{spelled}")


def models_for(settings: Settings, *, chats: bool = True) -> dict[str, Model]:
    """The model of each role, and under `worker:NAME` each that a node may name.

    For a job that never `chats`, the chat models are only names, and no weights are fetched for them.

    Raises InputError for a bad option, or a price of a model that none of them is.
    """
    models: dict[str, Model] = {
        role: Model.for_role(role, settings)
        if chats
        else Model(role, settings.model_for(role), "", {}, None, (0, 0), None)
        for role in MODEL_ROLES
    }
    models |= {f"worker:{name}": Model.for_role("worker", settings, name) for name in settings.node_models}
    if settings.embeddings:
        models["embedding"] = Model.for_role("embedding", settings)
    names = {model.name for model in models.values()}
    if unused := sorted(settings.prices.keys() - names):
        raise InputError(f"--price names {unused[0]}, but this run uses {', '.join(sorted(names))}")
    return models


def _refuse_misspelled_dict(option: str, value: Any) -> None:
    """Raise InputError for an option that looks like a dict and is not JSON.

    A dict in Python's quotes, or in none, arrives as text, where a secret in it could not be told from the rest.
    """
    if isinstance(value, str) and _LIKE_A_DICT.match(value):
        try:
            whole_object(value)
        except ValueError:
            raise InputError(
                f"--option {option} is not JSON, which takes double quotes: "
                f"""write --option '{option}={{"name": "value"}}'"""
            ) from None


def is_local(name: str) -> bool:
    return name == "local" or name.startswith("local/")
