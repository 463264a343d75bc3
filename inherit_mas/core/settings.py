"""Everything that can be set for a run. The command line, settings files and the Python API share it."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, JsonValue, ValidationError, field_validator

from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.workflow.graph import Workflow

ModelRole = Literal["worker", "meta", "judge"]
MODEL_ROLES: tuple[ModelRole, ...] = ("worker", "meta", "judge")

_Name = Annotated[str, Field(min_length=1)]
_Dollars = Annotated[float, Field(ge=0)]


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    method: str = "inherit"
    model: _Name = Field(default_factory=lambda: os.environ.get("INHERIT_MAS_MODEL") or "local")
    meta_model: _Name | None = None
    judge_model: _Name | None = None
    api_base: str | None = None
    temperature: float | None = Field(None, ge=0)
    options: dict[str, JsonValue] = {}
    """Passed to the provider. A name such as `judge.max_tokens` applies to that role alone."""
    seed: int | None = Field(None, ge=0, lt=2**63)

    candidates: int = Field(5, ge=1, le=100)
    stop_at: Annotated[float, Field(ge=0, le=100)] | None = 100
    workflow: Workflow | None = None
    """The first candidate's workflow, in place of a synthesis."""
    designer: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    """A trained designer's file. It writes the first workflow, in place of a synthesis."""
    examples: _Name | None = None
    """A run whose good lineages are shown to the meta-model when it synthesizes."""
    review: bool = False
    reuse: Literal["all", "workers", "off"] = "all"
    task_budget_tokens: int | None = Field(None, ge=1)
    """Counts what a task would cost on an empty store, so that methods can be compared at equal cost."""

    drop: bool = True
    checks: bool = True
    restart: bool = True
    inherit_from: Literal["latest", "best"] = "latest"

    concurrency: int | None = Field(None, ge=1, le=1024)
    budget_tokens: int | None = Field(None, ge=0)
    budget_usd: _Dollars | None = None
    prices: dict[str, tuple[_Dollars, _Dollars]] = {}
    """Dollars for a million prompt tokens and for a million completion tokens, by model."""
    timeout: float = Field(180, gt=0)
    retries: int = Field(5, ge=0, le=100)
    workers: int | None = Field(None, ge=1, le=256)
    scheduler: str | None = None

    @field_validator("stop_at", mode="before")
    @classmethod
    def _never(cls, value: Any) -> Any:
        return None if isinstance(value, str) and value.strip().lower() == "never" else value

    @field_validator("method", "reuse", "inherit_from", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @classmethod
    def of(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(f"bad setting: {explain(error)}") from None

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
