"""Looking a model up in litellm's list of models. Its own `get_model_info` may ask a server, or make a price up."""

import functools
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson

_ROUTE = r"^((converse|converse_like|invoke|responses)/)+"
_OWNER_OF_FINE_TUNE = r"(?<=^ft:)([^:]+):.*"


def entry_of(name: str, provider: str | None, entries: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """The model's entry, or an empty one. A name that another provider lists is another model."""
    bare = re.sub(_OWNER_OF_FINE_TUNE, r"\1", re.sub(_ROUTE, "", name.removeprefix(f"{provider}/")))
    for key in (name, f"{provider}/{bare}", bare):
        if key in entries and str(entries[key].get("litellm_provider")).startswith(provider or ""):
            return entries[key]
    return {}


def rates_of(entry: dict[str, Any], prompt_tokens: int) -> tuple[float, float] | None:
    """Dollars for a million prompt tokens and for a million completion tokens, at the tier of this prompt."""
    if tiers := entry.get("tiered_pricing"):
        entry = next((tier for tier in tiers if "range" in tier and prompt_tokens <= tier["range"][1]), tiers[-1])
    prompt, completion = entry.get("input_cost_per_token"), entry.get("output_cost_per_token")
    return None if prompt is None or completion is None else (prompt * 1e6, completion * 1e6)


@functools.cache
def reasoning_models() -> dict[str, dict[str, Any]]:
    """Return litellm's entries for the models that reason.

    They are read from its file, because the keys of a rerun depend on them and importing litellm takes seconds.
    """
    package = find_spec("litellm")
    assert package and package.origin
    entries = orjson.loads(Path(package.origin).with_name("model_prices_and_context_window_backup.json").read_bytes())
    return {name: entry for name, entry in entries.items() if entry.get("supports_reasoning") is True}
