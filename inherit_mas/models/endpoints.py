"""Where a model name leads, worked out without importing litellm, and keeping secrets out of sight."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import digest

_ROUTING = re.compile(r"_(BASE|URL|ENDPOINT|HOST|API_VERSION|REGION(_NAME)?|LOCATION|PROJECT(_ID)?)$")
_ADDRESS = re.compile(r"_(API_BASE|BASE_URL)$")
_ANY_ROUTE = re.compile(r"_API_(BASE|VERSION)$|^(OPENAI|ANTHROPIC)_BASE_URL$|^(AWS_REGION|VERTEXAI_(LOCATION|PROJECT))")
"""For a model whose provider only litellm knows."""
_SECRET = re.compile(
    r"(^|[-_.])(api_?key|key|token|secret|password|authorization|auth|cookie|credentials?|sig)$", re.IGNORECASE
)
# A provider's variables start with the first word of its name, but for these.
_VARIABLE_PREFIXES = {
    "aiohttp_openai": ("OPENAI", "AIOHTTP"),
    "bedrock": ("AWS", "BEDROCK"),
    "custom_openai": ("OPENAI",),
    "sagemaker": ("AWS", "SAGEMAKER"),
    "text-completion-openai": ("OPENAI",),
    "watsonx": ("WATSONX", "WX_"),
}
_BARE_NAMES = {"openai": r"(ft:)?(chat)?gpt-|o\d", "anthropic": "claude-", "vertex_ai": "gemini-"}


def provider_of(model: str) -> str | None:
    if "/" in model:
        return model.partition("/")[0]
    return next((provider for provider, start in _BARE_NAMES.items() if re.match(start, model)), None)


def endpoint_of(model: str, api_base: str | None) -> str:
    """The address given, else the variables that litellm would route by. Empty for a provider's default."""
    if api_base:
        return _checked(api_base)
    provider = provider_of(model)
    prefixes = provider and (_VARIABLE_PREFIXES.get(provider) or re.split("[-_]", provider)[0].upper())
    routes = {
        name: _without_credentials(value)
        for name, value in sorted(os.environ.items())
        if value and (name.startswith(prefixes) and _ROUTING.search(name) if prefixes else _ANY_ROUTE.search(name))
    }
    if provider and len(routes) == 1 and _ADDRESS.search(name := next(iter(routes))):
        return routes[name]
    # Hashed, because a variable that only looks like a route may hold a secret.
    return f"{'+'.join(routes)}#{digest(routes)[:16]}" if routes else ""


def without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(without_secrets, value))
    if not isinstance(value, dict):
        return value
    public = {name: without_secrets(item) for name, item in value.items() if not _is_secret(name, item)}
    return {name: item for name, item in public.items() if item != {} or value[name] == {}}


def redact(text: str, options: dict[str, Any]) -> str:
    """Providers quote the key in their errors."""
    for secret in sorted(_secrets({"environment": dict(os.environ), "options": options}), key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


def _is_secret(name: str, value: Any) -> bool:
    # Options such as `prompt_cache_key` and `eos_token` are no secrets, and the second shapes the reply.
    harmless = re.search(r"(cache_key|(eos|bos|pad|stop)_token)$", name)
    could_be = isinstance(value, str | dict) or name.lower().endswith("key")
    return could_be and bool(_SECRET.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))) and not harmless


def _secrets(values: dict[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _secrets(value)
        elif isinstance(value, list):
            yield from _secrets({f"{number}.{name}": item for number, item in enumerate(value)})
        elif _is_secret(name, value) and len(secret := str(value).removeprefix("Bearer ")) >= 6:
            yield secret


def _checked(address: object) -> str:
    if not isinstance(address, str) or not re.match(r"https?://[^/\s\[]|https?://\[.+\]", address):
        raise InputError("--api-base must be an address such as http://localhost:8000/v1")
    if _without_credentials(address) != address.rstrip("/"):
        raise InputError("--api-base holds a credential, which would be stored: use the provider's key variable")
    return address.rstrip("/")


def _without_credentials(address: str) -> str:
    address = re.sub(r"(?<=://)[^/]*@", "", address)
    if "?" in address and any(_is_secret(*pair) for pair in parse_qsl(urlsplit(address).query)):
        address = address.partition("?")[0]
    return address.rstrip("/")
