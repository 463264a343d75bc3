"""Everything that can be set for a run. The command line, settings files and the Python API share it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, field_validator

from inherit_mas.core.declared import Declared, comma_list, setting
from inherit_mas.core.errors import InputError
from inherit_mas.core.workflow.graph import Workflow

ModelRole = Literal["worker", "meta", "judge"]
MODEL_ROLES: tuple[ModelRole, ...] = ("worker", "meta", "judge")

_Name = Annotated[str, Field(min_length=1)]
_Dollars = Annotated[float, Field(ge=0)]
_WholePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]

_models = partial(setting, section="Models")
_spending = partial(setting, section="Spending")
_first = partial(setting, section="The first workflow")
_evolution = partial(setting, section="Evolution")
_sending = partial(setting, section="Sending calls")


def _option(name: str, text: str) -> Any:
    """JSON if it is that, else text. A key is always text."""
    try:
        return text if name.endswith("key") else json.loads(text)
    except ValueError:
        return text


class Settings(Declared, frozen=True):
    """The settings of a run. A new one takes one declaration here, which docs/settings.md is generated from."""

    # fmt: off
    model: _Name = _models(
        lambda: os.environ.get("INHERIT_MAS_MODEL") or "local",
        "A litellm model name, or local for the embedded model.", "M", shown="INHERIT_MAS_MODEL, else local",
    )
    meta_model: _Name | None = _models(None, "The model that writes and edits workflows.", "M", shown="--model")
    judge_model: _Name | None = _models(None, "The model that scores candidates.", "M", shown="--model")
    api_base: str | None = _models(None, "Where the models are served.", "URL")
    temperature: float | None = _models(
        None, "The sampling temperature.", "T", ge=0, shown="0, or none for a model that refuses it"
    )
    options: dict[str, JsonValue] = _models(
        {}, "A provider option. With a role, as in judge.max_tokens=8000, it is for that role alone.",
        "[ROLE.]NAME=VALUE", name="option", kind=list[str],
        read=lambda pairs: {name: _option(name, text) for name, text in pairs},
    )
    seed: int | None = _models(None, "Sent to a provider that takes one, and always part of the key.", ge=0, lt=2**63)

    budget_tokens: int | None = _spending(None, "Stop before spending more tokens than this.", ge=0)
    budget_usd: _Dollars | None = _spending(None, "Stop before spending more dollars than this.")
    prices: dict[str, tuple[_Dollars, _Dollars]] = _spending(
        {}, "Dollars for a million prompt and completion tokens.", "MODEL=IN,OUT", name="price", kind=list[str],
        read=lambda pairs: {name: comma_list(text) for name, text in pairs},
    )
    task_budget_tokens: int | None = _spending(
        None, "Start no candidate that would likely take a task past this, counted as on an empty store.", ge=1
    )
    reuse: Literal["all", "workers", "off"] = _spending("all", "Which calls may be inherited.")

    workflow: Workflow | None = _first(None, "Start from this workflow. With one candidate, only run it.", kind=Path)
    designer: _WholePath | None = _first(None, "Have this trained designer write it, with no meta call.")
    examples: _Name | None = _first(None, "Show the meta-model that run's good lineages on similar tasks.", "RUN")
    review: bool = _first(False, "Review it step by step before it runs.")

    method: str = _evolution("inherit", "inherit, or a baseline: react, best-of-n, evoagent, evomas or tacomas.")
    judge: str | None = _evolution(
        None, "Your function of an output, from 0 to 1, as the judge in place of a model.", "MODULE:NAME"
    )
    candidates: int = _evolution(
        5, "The most candidates a task gets. Unless it is set, evoagent takes 4 and tacomas 10.", ge=1, le=100
    )
    stop_at: Annotated[float, Field(ge=0, le=100)] | None = _evolution(
        100, "Stop a task at a clean candidate with this score or with no defect.", "SCORE|never", kind=str
    )
    drop: bool = _evolution(True, "Drop the nodes judged useless.")
    checks: bool = _evolution(True, "Check each output by code before it is judged.")
    restart: bool = _evolution(True, "Use every fifth slot for a fresh workflow if evolution stalls.")
    inherit_from: Literal["latest", "best"] = _evolution("latest", "Which candidate the next one starts from.")

    concurrency: int | None = _sending(None, "The most calls in flight.", ge=1, le=1024, shown="8, or 1 for local")
    timeout: float = _sending(180, "How long to wait for a reply.", "SECONDS", gt=0)
    retries: int = _sending(5, "More tries after a 429, 5xx, time-out or lost connection.", ge=0, le=100)
    workers: int | None = _sending(None, "Make model calls on a local Dask cluster of so many processes.", ge=1, le=256)
    scheduler: str | None = _sending(None, "Make model calls on an existing Dask cluster.", "ADDRESS")
    # fmt: on

    @field_validator("stop_at", mode="before")
    @classmethod
    def _never(cls, value: Any) -> Any:
        return None if isinstance(value, str) and value.strip().lower() == "never" else value

    @field_validator("method", "reuse", "inherit_from", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    def model_for(self, role: ModelRole) -> str:
        return {"meta": self.meta_model, "judge": self.judge_model}.get(role) or self.model

    def options_for(self, role: ModelRole) -> dict[str, Any]:
        flags = {"api_base": self.api_base, "temperature": self.temperature}
        shared: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
        own = {}
        for name, value in self.options.items():
            scope, dot, option = name.partition(".")
            if not dot:
                shared[name] = value
            elif scope not in MODEL_ROLES:
                raise InputError(f"--option {name}: the part before the dot is one of {', '.join(MODEL_ROLES)}")
            elif scope == role:
                own[option] = value
        return shared | own


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Make errors name settings as a Python caller does. Messages are written once, with flags."""
    keywords = {flag.spelled: flag.field for flag in Settings.flags()} | {"--store": "store"}

    def respell(found: re.Match[str]) -> str:
        flag, key, value = found.groups()
        if flag not in keywords:
            return found[0]
        if key is None:
            return f"`{keywords[flag]}`"
        return f"`{keywords[flag]}={{{key!r}: {_option(key, f'[{value}]' if ',' in value else value)!r}}}`"

    try:
        yield
    except Exception as error:
        if hasattr(error, "exit_status"):  # the engine's or the store's
            # A command in backticks is passed over, because its flags are meant.
            error.args = (re.sub(r"`[^`]*`|(--[a-z-]+)(?: ([^\s=]+)=(\S*[^\s.,;)]))?", respell, str(error)),)
        raise
