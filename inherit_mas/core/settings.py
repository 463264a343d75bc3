"""Everything that can be set for a run. The command line, settings files and the Python API share it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from inherit_mas.core.declared import Declared, Flag, Use, comma_list, setting
from inherit_mas.core.errors import InputError
from inherit_mas.core.team import TeamSpec, is_team_file
from inherit_mas.core.workflow.graph import Workflow

ModelRole = Literal["worker", "meta", "judge", "embedding"]
MODEL_ROLES: tuple[ModelRole, ...] = ("worker", "meta", "judge")
"""The roles that every run has a model for."""

_Name = Annotated[str, Field(min_length=1)]
_Dollars = Annotated[float, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, lt=1)]
_WholePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]

_models = partial(setting, section="Models")
_spending = partial(setting, section="Spending")
_related = partial(setting, section="Related methods", scope=("evolve",))
_evolution = partial(setting, section="Evolution", scope=("evolve",))
_optimizing = partial(setting, section="Optimizing", scope=("optimize",))
_sending = partial(setting, section="Sending calls", logistics=True)
_NOT_SERVING = ("evolve", "optimize")
_WAY_TO_A_PROVIDER = re.compile(r"^(api|aws|azure|vertex|client|tenant)_|headers$|^(custom_llm_provider|organization)$")


def _option(name: str, text: str) -> Any:
    """JSON if it is that, else text. A key is always text."""
    try:
        return text if name.endswith("key") else json.loads(text)
    except ValueError:
        return text


def _share_or_path(text: str) -> float | Path:
    """A number, as in 0.2, 0,2 or 20%, or else a file."""
    if not re.fullmatch(r"-?(\d+|\d*[.,]\d+) ?%?", text := text.strip()):
        return Path(text).expanduser().absolute()
    return float(text.rstrip("%").replace(",", ".")) / (100 if text.endswith("%") else 1)


def _shard(given: object) -> str:
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(given))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"give K/N with K from 1 to N, such as 1/3, not {given!r}")
    return f"{int(found[1])}/{int(found[2])}"


class Settings(Declared, frozen=True):
    """The settings of a run. A new one takes one declaration here, which docs/settings.md is generated from."""

    # fmt: off
    model: _Name = _models(
        lambda: os.environ.get("INHERIT_MAS_MODEL") or "local",
        "A litellm model name, or local for the embedded model.", "M", shown="INHERIT_MAS_MODEL, else local",
    )
    meta_model: _Name | None = _models(
        None, "The model that writes and edits workflows.", "M", shown="--model", saved=True
    )
    judge_model: _Name | None = _models(
        None, "The model that scores candidates.", "M", shown="--model", scope=_NOT_SERVING
    )
    embeddings: _Name | None = _models(
        None, "Find examples and documents by meaning, and allow a classifier: local, or a litellm embedding model.",
        "local|MODEL", saved=True,
    )
    replace_model: dict[str, _Name] = _models(
        {}, "Use another model wherever a saved team names this one.", "OLD=NEW", kind=list[str], read=dict
    )
    api_base: str | None = _models(None, "Where the models are served.", "URL")
    temperature: float | None = _models(
        None, "The sampling temperature.", "T", ge=0, shown="0, or none for a model that refuses it", saved=True
    )
    options: dict[str, JsonValue] = _models(
        {}, "A provider option. With a role, as in judge.max_tokens=8000, it is for that role alone.",
        "[ROLE.]NAME=VALUE", name="option", kind=list[str], saved=True,
        read=lambda pairs: {name: _option(name, text) for name, text in pairs},
    )
    seed: int | None = _models(
        None, "Sent to a provider that takes one, and always part of the key.", ge=0, lt=2**63, saved=True
    )
    prompts: _WholePath | dict[str, str] | None = _models(None, "Replace prompts with those in this file.")

    budget_tokens: int | None = _spending(None, "Stop before spending more tokens than this.", ge=0, logistics=True)
    budget_usd: _Dollars | None = _spending(None, "Stop before spending more dollars than this.", logistics=True)
    prices: dict[str, tuple[_Dollars, _Dollars]] = _spending(
        {}, "Dollars for a million prompt and completion tokens.", "MODEL=IN,OUT", name="price", kind=list[str],
        read=lambda pairs: {name: comma_list(text) for name, text in pairs}, logistics=True,
    )
    task_budget_tokens: int | None = _spending(
        None, "Start no candidate that would likely take a task past this, counted as on an empty store.", ge=1,
        scope=("evolve",),
    )
    reuse: Literal["all", "workers", "off"] = _spending("all", "Which calls may be inherited.")
    offline: bool = _spending(False, "Only inherit: stop at the first call that would be paid for.", logistics=True)

    workflow: Workflow | None = _evolution(
        None, "Start from this workflow or team file. With one candidate, only run it.", kind=Path, scope=_NOT_SERVING
    )
    team: TeamSpec | None = None
    """The team file that `workflow` was given as, if it was."""
    method: str = _evolution(
        "inherit", "inherit; a baseline: react, best-of-n, evoagent, evomas or tacomas; or your own, as MODULE:NAME."
    )
    judge: str | None = _evolution(
        None, "Your function of an output, from 0 to 1, as the judge in place of a model.", "MODULE:NAME",
        scope=_NOT_SERVING,
    )
    candidates: int = _evolution(
        5, "The most candidates a task gets. Unless it is set, evoagent takes 4 and tacomas 10.", ge=1, le=100
    )
    stop_at: Annotated[float, Field(ge=0, le=100)] | None = _evolution(
        100, "Stop a task that is sure, or has no warning and this score or no defect.", "SCORE|never", kind=str
    )
    free_edits: bool = _evolution(
        True, "Follow up the evidence with a read node and, for one task, get a second opinion.", scope=_NOT_SERVING
    )
    confidence: bool = _evolution(True, "Choose by measured confidence. Without it, the judge scores every candidate.")
    drop: bool = _evolution(True, "Drop the nodes judged useless.", scope=_NOT_SERVING)
    checks: bool = _evolution(True, "Check each output by code before it is judged.", scope=_NOT_SERVING)
    restart: bool = _evolution(True, "Use every fifth candidate for a fresh workflow if evolution stalls.")
    inherit_from: Literal["latest", "best"] = _evolution("latest", "Which candidate the next one starts from.")
    recall: bool = _evolution(False, "Start a task from the confident winner of the most similar finished task.")

    designer: _WholePath | None = _related(None, "Have this trained designer write the first workflow.")
    examples: _Name | None = _related(None, "Show the meta-model that run's good lineages on similar tasks.", "RUN")
    review: bool = _related(False, "Review the first workflow step by step before it runs.")

    val: _Share | _WholePath | None = _optimizing(
        None, "The rows that rank teams.", "FILE|FRACTION", kind=str, read=_share_or_path,
        shown="a third of the rows that are not for the test, up to 150",
    )
    test: _Share | _WholePath | None = _optimizing(
        None, "The rows that are scored once, at the end; 0 for none.", "FILE|FRACTION", kind=str, read=_share_or_path,
        shown="a fifth of the rows, up to 300",
    )
    rounds: int | None = _optimizing(
        None, "The most teams to try, beside the first and fitted ones.", ge=0, le=1000,
        shown="12, or with a budget 100"
    )
    models: tuple[_Name, ...] = _optimizing((), "Models that a node may be moved to, or may escalate to.", "A,B")
    tolerance: _Share = _optimizing(0, "Return the cheapest team that scores within this of the best.", saved=True)
    min_precision: Annotated[float, Field(gt=0, lt=1)] | None = _optimizing(
        None, "Have the team abstain where it is unsure, so that this share of its answers is right.", "P", saved=True
    )

    concurrency: int | None = _sending(None, "The most calls in flight.", ge=1, le=1024, shown="8, or 1 for local")
    timeout: float = _sending(180, "How long to wait for a reply.", "SECONDS", gt=0)
    retries: int = _sending(5, "More tries after a 429, 5xx, time-out or lost connection.", ge=0, le=100)
    workers: int | None = _sending(
        None, "Make model calls on a local Dask cluster of so many processes.", ge=1, le=256, scope=_NOT_SERVING
    )
    scheduler: str | None = _sending(
        None, "Make model calls on an existing Dask cluster.", "ADDRESS", scope=_NOT_SERVING
    )
    shard: Annotated[str, BeforeValidator(_shard)] | None = _sending(
        None, "Run only share K of N of the tasks. `merge` joins the shards' stores.", "K/N", scope=("evolve",)
    )
    trace: bool = _sending(False, "Send OpenTelemetry spans to the collector that the OTEL_* variables name.")
    # fmt: on

    @model_validator(mode="before")
    @classmethod
    def _team_and_models(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A team brings its own model and settings. Without a model, the first of `models` is used."""
        if is_team_file(team := given.get("workflow")):
            team = TeamSpec.model_validate(team)
        if isinstance(team, TeamSpec):
            if unknown := sorted(team.settings.keys() - cls.fields_where(lambda flag: flag.saved)):
                raise ValueError(f"the team's settings hold {unknown[0]}, which is not a setting that a team keeps")
            return team.settings_under(given)
        models = given.get("models")
        return {"model": models[0]} | given if models and isinstance(models, list | tuple) else given

    @field_validator("val", "test", mode="before")
    @classmethod
    def _share(cls, value: Any) -> Any:
        if isinstance(value, int | float) and not 0 <= value < 1:
            raise ValueError(f"give a file, or a fraction from 0 to under 1 such as 0.2, not {value:g}")
        return value

    @field_validator("stop_at", mode="before")
    @classmethod
    def _never(cls, value: Any) -> Any:
        return None if isinstance(value, str) and value.strip().lower() == "never" else value

    @field_validator("method", "reuse", "inherit_from", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) and ":" not in value else value

    def unused_by(self, use: Use) -> list[Flag]:
        """The flags that have been moved from their defaults, and do not apply to this use."""
        saved = self.team.settings if self.team else {}
        unused = (f for f in self.flags() if use not in f.scope and saved.get(f.field, ...) != getattr(self, f.field))
        return [flag for flag in unused if getattr(self, flag.field) != Settings.model_fields[flag.field].default]

    def has(self, name: str) -> bool:
        """Whether a setting or an option of this name is given."""
        return name in self.options or getattr(self, name, None) is not None

    def model_for(self, role: ModelRole) -> str:
        return {"meta": self.meta_model, "judge": self.judge_model, "embedding": self.embeddings}.get(
            role
        ) or self.model

    @property
    def node_models(self) -> list[str]:
        """The models that nodes use or may be moved to, beside `model`."""
        named = (node.model for node in self.workflow.nodes) if self.workflow else ()
        return [name for name in dict.fromkeys([*self.models, *named]) if name and name != self.model]

    def options_for(self, role: ModelRole) -> dict[str, Any]:
        flags = {"api_base": self.api_base, "temperature": self.temperature}
        shared: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
        own = {}
        for name, value in self.options.items():
            scope, dot, option = name.partition(".")
            if not dot:
                shared[name] = value
            elif scope not in get_args(ModelRole):
                raise InputError(f"--option {name}: the part before the dot is one of {', '.join(get_args(ModelRole))}")
            elif scope == role:
                own[option] = value
        if role == "embedding":  # which shares the way to a provider, and no option of a chat
            shared = {name: value for name, value in shared.items() if _WAY_TO_A_PROVIDER.search(name)}
        return shared | own


LOGISTICS = Settings.fields_where(lambda flag: flag.logistics)
"""Settings that change no request."""


def same_requests(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two runs' stored settings lead to the same requests. One that a run does not have is at its default."""
    defaults = Settings().model_dump(mode="json", exclude=LOGISTICS)
    return all(one.get(name, default) == other.get(name, default) for name, default in defaults.items())


_VERBATIM = r"""`[^`]*`|(?<!\w)'[^']*'(?!\w)|"[^"]*"|(?:^|raised |failed: )[A-Z]\w*: (?s:.*)"""
"""What is never respelled: a command in backticks, a value in quotes, and an exception from its class's name on."""


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Make errors name settings as a Python caller does. Messages are written once, with flags."""
    keywords = {flag.spelled: flag.field for flag in Settings.flags()} | {"--store": "store"}
    keywords |= {"--fail-under": "fail_under", "--metric": "metric"}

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
            error.args = (re.sub(rf"{_VERBATIM}|(--[a-z-]+)(?: ([^\s=]+)=(\S*[^\s.,;)]))?", respell, str(error)),)
        raise
