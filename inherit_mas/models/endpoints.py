"""Where a model name leads, worked out without importing litellm, and keeping secrets out of sight."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import canonical, digest
from inherit_mas.core.text import as_text
from inherit_mas.models.providers import CREDENTIAL_HEADERS, CREDENTIAL_OPTIONS, provider_of, variable_prefixes

_ROUTING = re.compile(r"_(BASE|URL|ENDPOINT|HOST|API_VERSION|REGION(_NAME)?|LOCATION|PROJECT(_ID)?)$")
_ADDRESS = re.compile(r"_(API_BASE|BASE_URL)$")
_ANY_ROUTE = re.compile(r"_API_(BASE|VERSION)$|^(OPENAI|ANTHROPIC)_BASE_URL$|^(AWS_REGION|VERTEXAI_(LOCATION|PROJECT))")
"""The variables that could route a model whose provider only litellm knows."""
_SECRET_NAME = re.compile(
    r"(^|[-_.])(key|auth|sig|pass|pat|bearer|assertion|hmac|access_key_id)$|[-_.]pwd$|(pg|db|ssh)pass$"
    r"|((api|access|private)_?key|token|authorization|cookie|credentials?|signature|jwt)$"
    r"|(secret|passw(or)?d|passphrase)(?!.*[-_.](file|path|dir|name)$)",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(r"(cache_key|(eos|bos|pad|stop)_token)$")
"""Options such as `prompt_cache_key` and `eos_token` are no secrets, and the second shapes the reply."""
_SECRET_VALUE = re.compile(
    r"\beyJ[\w-]{8,}\.[\w-]{2,}\.[\w.-]*"  # a JWT
    r"|(?<=\b[Bb]earer )(?=\S{0,64}\d)[\w.~+/=-]{8,}|(?<=^Basic )[A-Za-z0-9+/]{12,}=*$"
    r"|(?<=://)[^/\s:@]*:(?!\$[\w{}]+@)[^/\s@]+(?=@)"  # a password in an address, unless it is a $VARIABLE
    r"|\b(sk-|[sr]k_(live|test)_|gsk_|hf_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AKIA|ASIA|AIza)[\w-]{16,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
)
_PAIR = re.compile(r"""(?<![\w.-])([\w.-]+)(?:=|["']\s*:\s*["'])([^\s&;"']+)""")
"""A name and its value inside a text, such as a query, a connection string or a quoted dict."""
_LITELLM_SETTINGS = [
    *("api_base", "api_version", "gdc_api_base", "organization", "project", "vertex_project", "vertex_location"),
    *("headers", "custom_prompt_dict", "vertex_ai_safety_settings", "model_fallbacks", "use_litellm_proxy"),
    "enable_gemini_default_thinking_level_low",
]
_LITELLM_FLAGS = {
    "drop_params": "LITELLM_DROP_PARAMS",
    "modify_params": "LITELLM_MODIFY_PARAMS",
    "route_all_chat_openai_to_responses": "LITELLM_ROUTE_ALL_CHAT_OPENAI_TO_RESPONSES",
}
"""litellm sets these from variables as it is imported, and a key must be the same before and after that."""
_OFF = ("", "false", "0", "no", "off", "f", "n")


def endpoint_of(model: str, api_base: str | None) -> str:
    """The address given, else the variables that litellm would route by. Empty for a provider's default.

    Settings that a script has made on the litellm module are added: some win even over the address given.
    """
    route = _checked(api_base) if api_base else _by_variables(model)
    if changed := _litellm_settings(model):
        return f"{route} with {'+'.join(changed)}#{_sealed(canonical(changed))}".lstrip()
    return route


def keyed_options(options: dict[str, Any]) -> dict[str, Any]:
    """Options as they enter the key: without the provider's credentials, and with other secrets as one digest."""
    kept = _without_credential_options(options)
    public: dict[str, Any] = without_secrets(kept)
    return public if public == kept else public | {"secrets": _sealed(canonical(kept))}


def _litellm_settings(model: str) -> dict[str, Any]:
    """Return litellm's global settings that change where a request goes or what it says.

    Until litellm is imported, no script has made any.
    """
    module = vars(sys.modules["litellm"]) if "litellm" in sys.modules else {}
    found = {name: module.get(name) for name in _LITELLM_SETTINGS}
    found |= {name: module.get(name) or os.environ.get(v, "").lower() not in _OFF for name, v in _LITELLM_FLAGS.items()}
    found["model_alias_map"] = (module.get("model_alias_map") or {}).get(model)
    kept = _without_credential_options(found)
    return {f"litellm.{name}": as_text(value) for name, value in kept.items() if value}


def _without_credential_options(options: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in options.items() if name not in CREDENTIAL_OPTIONS}
    for name, headers in options.items():
        if name.endswith("headers") and headers and isinstance(headers, dict):
            kept[name] = {header: v for header, v in headers.items() if header.lower() not in CREDENTIAL_HEADERS}
            if not kept[name]:
                del kept[name]
    return kept


@functools.lru_cache
def _sealed(text: str) -> str:
    """Return a digest of a secret that may be stored.

    It is slow to make, since the key's own hash would let a password be guessed quickly.
    """
    return hashlib.pbkdf2_hmac("sha256", text.encode(), b"inherit-mas", 50_000, 16).hex()


def _by_variables(model: str) -> str:
    provider = provider_of(model)
    prefixes = provider and variable_prefixes(provider)
    routes = {
        name: _without_credentials(value)
        for name, value in sorted(os.environ.items())
        if value and (name.startswith(prefixes) and _ROUTING.search(name) if prefixes else _ANY_ROUTE.search(name))
    }
    if provider and len(routes) == 1 and _ADDRESS.search(name := next(iter(routes))):
        return routes[name]
    # Hashed, because a variable that only looks like a route may hold a secret.
    return f"{'+'.join(routes)}#{digest(routes)[:16]}" if routes else ""


def is_secret(name: str, value: Any) -> bool:
    """Whether a variable, option or header must not be stored, by its name (PGPASSWORD) or its value (a JWT).

    With an empty name, only the value is judged.
    """
    return _is_named_secret(name, value) or (isinstance(value, str) and any(_secrets_in(value)))


def without_secrets(value: Any) -> Any:
    """A JSON value less every secret in it, at any depth."""
    if isinstance(value, list):
        return [without_secrets(item) for item in value if not is_secret("", item)]
    if not isinstance(value, dict):
        return value
    public = {name: without_secrets(item) for name, item in value.items() if not is_secret(name, item)}
    return {name: item for name, item in public.items() if item != {} or value[name] == {}}


def redact(text: str, options: dict[str, Any]) -> str:
    """The text less the secrets of the options and of the environment, and less what has a secret's form.

    Providers quote the key in their errors.
    """
    known = {secret for secret in _secrets("", [dict(os.environ), options]) if len(secret) >= 6}
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return _SECRET_VALUE.sub("[secret]", text)


def _is_named_secret(name: str, value: Any) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name)
    is_number = type(value) is int and bool(re.search("(key|pass(w(or)?d)?|secret)$", name, re.IGNORECASE))
    could_be = is_number or isinstance(value, str | dict | list)
    return could_be and bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(name)


def _secrets_in(text: str) -> Iterator[str]:
    yield from (found[0] for found in _SECRET_VALUE.finditer(text))
    yield from (value for name, value in _PAIR.findall(text) if _is_named_secret(name, value))


def _secrets(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _secrets(inner, item)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(name, item)
    elif _is_named_secret(name, value):
        yield str(value).removeprefix("Bearer ")
    elif isinstance(value, str):
        yield from _secrets_in(value)


def _checked(address: object) -> str:
    if not isinstance(address, str) or not re.match(r"https?://[^/\s\[]|https?://\[.+\]", address):
        raise InputError("--api-base must be an address such as http://localhost:8000/v1")
    if _without_credentials(address) != address.rstrip("/"):
        raise InputError("--api-base holds a credential, which would be stored: use the provider's key variable")
    return address.rstrip("/")


def _without_credentials(address: str) -> str:
    address = re.sub(r"(?<=://)[^/]*@", "", address)
    if "?" in address and any(is_secret(*pair) for pair in parse_qsl(urlsplit(address).query)):
        address = address.partition("?")[0]
    return address.rstrip("/")
