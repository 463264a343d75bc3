"""All that differs between providers: how each is asked, and how each words its errors.

A rule names where it is reported. None has been checked against the provider itself. Nothing here imports litellm,
because a run that inherits every call must work out its keys without it.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

from inherit_mas.models import catalog
from inherit_mas.models.types import Feature, Message

# How a model is asked

_BARE_NAMES = {"openai": r"(ft:)?(chat)?gpt-|o\d", "anthropic": "claude-", "vertex_ai": "gemini-"}
# A provider's variables start with the first word of its name, but for these. From litellm's source.
_VARIABLE_PREFIXES = {
    "aiohttp_openai": ("OPENAI", "AIOHTTP"),
    "bedrock": ("AWS", "BEDROCK"),
    "custom_openai": ("OPENAI",),
    "sagemaker": ("AWS", "SAGEMAKER"),
    "text-completion-openai": ("OPENAI",),
    "watsonx": ("WATSONX", "WX_"),
}
_AWS = "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN or AWS_PROFILE, and AWS_REGION_NAME"
_KEY_VARIABLES = {
    "bedrock": _AWS,
    "sagemaker": _AWS,
    "ollama_chat": "OLLAMA_API_KEY",
    "vertex_ai": "GOOGLE_APPLICATION_CREDENTIALS",
}
# The options and headers that only say who pays. From litellm's source.
CREDENTIAL_OPTIONS = {"api_key", "azure_ad_token", "azure_password", "client_secret", "zen_api_key"}
CREDENTIAL_OPTIONS |= {"aws_access_key_id", "aws_secret_access_key", "aws_session_token", "aws_web_identity_token"}
CREDENTIAL_OPTIONS |= {"vertex_credentials", "vertex_ai_credentials"}
CREDENTIAL_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}

# These think unless told not to, and thinking counts against the output cap. Reported in the providers' guides.
_THINKS = (
    r"(^|/)o\d|gpt-([5-9](?!.*chat)|oss)|gemini-(2\.5|[3-9]|\w+-latest)|claude-([a-z]+-[5-9]|mythos)"
    r"|deepseek-(reasoner|r1|v[4-9]|flash)|qwq|qwen-?3(?!.*(instruct|coder))|magistral|grok-(3-mini|[4-9]|code)"
    r"|glm-(4\.[5-9]|[5-9])|minimax-m|thinking|(?<!non-)reasoning"
)
# litellm lists these as reasoning models too, but they think only when asked to, unless their entry says otherwise.
_THINKS_IF_ASKED = r"claude-|gpt-.*chat"
# Gemini 3 may loop at a temperature below its own default. Reported in Google's guide to it.
_LOOPS_WHEN_COLD = r"gemini-([3-9]|[\w-]+-latest)"
# Anthropic caches only a prefix that is marked. Reported in litellm's `cache_control_injection_points`.
# The clouds refuse the mark for some models before Claude 4.
_NEEDS_CACHE_MARKS = r"^(anthropic/)?claude-|^(bedrock|vertex_ai|openrouter|azure_ai)/.*claude-(?!3|v?2|instant)"
# litellm sends these to OpenAI's Responses API, at least when they have tools, as it does those that it lists for it.
USES_RESPONSES = r"(^|/)responses/|gpt-[5-9]"
OLLAMA_CONTEXT = 16_384

# These must come back with the tool results. litellm makes the first two out of Anthropic's and OpenAI's own formats.
SIGNED_REASONING = ("thinking_blocks", "reasoning_items")
# Reported in DeepSeek's guide to thinking mode, and for Gemini 3 by OpenRouter in LibreChat-AI/agents 37.
# They go back only under the name they came by: litellm renames Groq's `reasoning` to a field that Groq does not take.
RAW_REASONING = ("reasoning_content", "reasoning_details")


def provider_of(model: str) -> str | None:
    if "/" in model:
        return model.partition("/")[0]
    return next((provider for provider, start in _BARE_NAMES.items() if re.match(start, model)), None)


def variable_prefixes(provider: str) -> tuple[str, ...]:
    return _VARIABLE_PREFIXES.get(provider) or (re.split("[-_]", provider)[0].upper(),)


def _thinks(model: str) -> bool:
    if re.search(_THINKS, model.lower()):
        return True
    entry = catalog.entry_of(model, provider_of(model), catalog.reasoning_models())
    if re.search(_THINKS_IF_ASKED, model.lower()):
        return bool(entry.get("thinking_on_by_default") or entry.get("thinking_always_on"))
    return bool(entry)


@dataclass(frozen=True)
class Profile:
    """What is known of a model from its name, before any call."""

    thinks: bool
    lacks: frozenset[Feature]
    marks_cache: bool
    is_ollama: bool
    key_variables: str
    """Where its key comes from, for an error message."""

    @classmethod
    def of(cls, model: str) -> Self:
        name, provider = model.lower(), provider_of(model) or "openai"
        lacks = {"temperature"} if re.search(_LOOPS_WHEN_COLD, name) else set()
        if provider == "ollama":  # litellm only feigns tool calls there; `ollama_chat/` has real ones
            lacks.add("tools")
        return cls(
            thinks=_thinks(model),
            lacks=frozenset(lacks),
            marks_cache=bool(re.search(_NEEDS_CACHE_MARKS, name)),
            is_ollama=provider in ("ollama", "ollama_chat"),
            key_variables=_KEY_VARIABLES.get(provider) or f"{provider.upper().replace('-', '_')}_API_KEY",
        )

    def thinks_with(self, options: dict[str, Any]) -> bool:
        return self.thinks or not options.keys().isdisjoint({"reasoning_effort", "thinking"})

    def with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        """Add the options that Ollama needs.

        Its context is 4,096 tokens, and past that it drops the oldest message, the task, in silence.

        Reported in its server/prompt.go.
        """
        if not self.is_ollama or not isinstance(body := options.get("extra_body", {}), dict):
            return options
        return {"num_ctx": OLLAMA_CONTEXT} | options | {"extra_body": {"truncate": False, "shift": False} | body}

    def cache_marks(self, *, goes_on: bool) -> dict[str, Any]:
        """Return the arguments that mark a prompt for the provider's cache, if it needs marks.

        A marked prefix costs a quarter more to write, so the last message is marked only if another may follow.
        """
        points = [{"location": "message", "role": "system"}, *[{"location": "message", "index": -1}] * goes_on]
        return {"cache_control_injection_points": points} if self.marks_cache else {}


def notes_folded(messages: list[Message]) -> list[Message]:
    """Join a user message that follows a tool result to that result.

    Mistral refuses it otherwise: reported in litellm 17761.
    """
    folded: list[Message] = []
    for message in messages:
        if message["role"] == "user" and folded and folded[-1]["role"] == "tool":
            folded[-1] = folded[-1] | {"content": f"{folded[-1]['content']}\n\n{message['content']}"}
        else:
            folded.append(message)
    return folded


# How a reply ends. litellm turns each of these into `stop` or `length`.

# The provider broke off, so the reply is half of one. Reported in OpenRouter's errors page; the rest are in litellm.
BROKEN_OFF = r"error|abort(ed)?|cancell?ed|timeout|network_error|insufficient_system_resource"
# The model wrote what the provider could not read. Reported for Gemini in pydantic-ai 3300.
MALFORMED = r"malformed_\w+|unexpected_tool_call|too_many_tool_calls"
# The context filled up before the output cap was reached. Reported in Anthropic's and Mistral's references.
CONTEXT_FULL = r"model_context_window_exceeded|model_length"

# How errors are worded. Case is ignored.

# Groq's codes are reported in litellm 21242, and the 403 for moderation in OpenRouter's errors page. Groq also checks
# a call against its schema (reported in laravel/ai 342), which is why `tool_parameters` keeps arguments optional.
BAD_GENERATION = r"tool_use_failed|json_validate_failed|output_parse_failed|moderation|input was flagged|flagged_input"
FILTERED = r"content.?(policy|filter|management)|invalid.prompt"
NO_QUOTA = (
    r"insufficient.(quota|credits?|balance|funds)|credit balance|billing.hard.limit|(usage|spend\w*) limit"
    r"|exceeded your current quota(?!.*(minute|retry))"  # Gemini says the same of a minute's limit
    r"|per-?day|credits are depleted"  # reported in gemini-cli 8437
)
# Gemini's `retryDelay` is reported in gemini-cli 8437.
WAIT = r"""(?:(?:retry|try again) in |retryDelay\\?["']: ?\\?["'])((?:\d+(?:\.\d+)? ?(?:h|ms|m(?!illi)|s))+)"""
NO_MODEL = r"provider not provided|model.{0,80}(not.found|not exist)|(unknown|invalid) model|model identifier is inv"
NO_KEY = (
    r"(missing|invalid|incorrect|no).{0,24}(api.?key|credentials)|api.?key.{0,30}(must be set|not valid)"
    r"|unable to locate credentials|security token included"
)
NO_ROUTE = r"no endpoints found that"
"""OpenRouter's 404 for a model that it has, but not with a feature of the request. Reported in its errors page."""
NO_CHOICES = r"no choices|choices.{0,20}(empty|missing)"

OVERFLOW = r"context.{0,12}(length|window|size|limit)|(prompt|input) is too long|input token count|request too large"
# vLLM and Groq count the whole output cap against the context or the minute's limit, and Bedrock has a limit on the
# cap itself. Reported in vllm 42474.
_CAP = r"max_?(completion_|new_|output_?)?tokens"
SHARED_LIMIT = (
    r"(?:context (?:length|window|size) (?:is|of) (?:only )?|\bLimit:? |\+ \d+ > |new_tokens` must be <= )(\d+)"
)
PROMPT_SIZE = r"(\d+)(?: in the messages|\W+inputs?\W+tokens| \+ \d+ >)"
WHOLE_SIZE = r"\bRequested:? (\d+)(?! output)"
CAP_COUNTS = rf"{_CAP}|in the (completion|output)|output tokens|request too large"
CAP_TOO_HIGH = (
    rf"maximum tokens you requested exceeds|requested \d+ output tokens|range of {_CAP}"
    rf"|{_CAP}.{{0,40}}(too (large|high)|less than|at most|exceed|greater than max|<=|supported range|\d > \d)"
)

_TOOL_CHOICE = r"tool.choice(?<!auto-tool-choice)(?!.*auto-tool-choice)"
REFUSALS: dict[Feature, str] = {
    "logprobs": r"log.?prob",
    # An Azure deployment's name hides that it is a reasoning model. Reported in litellm 13714.
    "max_tokens": r"max_tokens\W+is not supported|unsupported.parameter\W+max_tokens|use\W+max_completion_tokens",
    "temperature": r"temperature",
    "seed": r"\bseed\b",
    "json_schema": r"schema|response.?format|structured.output|compiled grammar",
    "json_mode": r"json.(object|mode)|response.?format",
    "tool_choice": _TOOL_CHOICE,
    "tool_required": rf"{_TOOL_CHOICE}|forced? tool",
    "tools": r"support.{0,40}(tool|function)|(tool|function).{0,60}(not.{0,12}support|unsupported)|auto-tool-choice",
}
# A refusal holds only for the schema at hand unless it is of schemas as such. Anthropic takes at most 16 parameters
# with unions: reported in litellm's Anthropic transformation.
THIS_SCHEMA = r"invalid (json )?schema|too (many|complex|large|deep)|keyword|property|features not|recursive"
ANY_SCHEMA = r"support|unavailable|unknown|unrecognized|not (permitted|allowed|enabled)|(must|should) be"
