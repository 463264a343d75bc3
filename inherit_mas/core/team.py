"""The description of a team: all that shapes its requests, but for code, addresses and secrets."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, Field, JsonValue, RootModel, field_validator, model_validator

from inherit_mas.core.schemas import Schema
from inherit_mas.core.workflow.graph import Workflow

FORMAT = 2

_ADDRESS_NAME = re.compile(r"(base|url|endpoint|host)$", re.IGNORECASE)


class WorkedExample(BaseModel, frozen=True, extra="forbid"):
    """A training row with its answer."""

    task: str
    answer: str


class WorkedExamples(RootModel[tuple[WorkedExample, ...]], frozen=True):
    """A team's worked examples. Their hash is worked out once, since their index is looked up by it."""

    root: tuple[WorkedExample, ...] = ()

    def __len__(self) -> int:
        return len(self.root)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.root)


class ToolSignature(BaseModel, frozen=True, extra="forbid"):
    """What a tool is called with, and whether it writes."""

    parameters: Schema
    writes: bool = False


class TeamSpec(BaseModel, frozen=True, extra="forbid"):
    """A team, as evolution, the search and serving run it. A team file is this value as JSON."""

    format: int = Field(ge=1)
    workflow: Workflow
    models: tuple[str, ...] = Field(min_length=1)
    """The first is for the nodes that name none."""
    settings: dict[str, JsonValue] = {}
    """The run's values of the other settings that are declared `saved`, such as the temperature."""
    prompts: dict[str, str] = Field({}, exclude_if=lambda prompts: not prompts)
    """Those that `--prompts` replaced."""
    brief: str
    roles: dict[str, str] = Field(min_length=1)
    input_columns: tuple[str, ...]
    takes_procedures: bool = False
    """Whether a row's `procedure` and `attributes` are part of its task."""
    output_schema: Schema
    returns_answer: bool
    """Whether the caller is given the output's field `answer`, and not the whole."""
    reasoning_field: str = "reasoning"
    citation_field: str | None = None
    max_turns: int = Field(ge=1)
    max_tool_calls: int = Field(ge=0)
    tools: dict[str, ToolSignature]
    hooks: tuple[str, ...] = ()
    """The methods of its environment that take part in a request, such as `authenticate`. They are code."""
    withheld: tuple[str, ...] = ()
    """The settings and options that are left out, because they hold an address or a secret."""
    examples: WorkedExamples = WorkedExamples()

    def but(self, **changes: object) -> Self:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)

    def saved_with(self, workflow: Workflow) -> Self:
        """This team with another workflow, and with only the models and examples that the workflow uses."""
        models = tuple(dict.fromkeys([self.models[0], *(node.model for node in workflow.nodes if node.model)]))
        count = int(min(examples_needed(workflow), len(self.examples)))
        return self.but(workflow=workflow, models=models, examples=WorkedExamples(self.examples.root[:count]))

    def settings_under(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that run this team. Those that are `given` win, and so does each given option."""
        saved: dict[str, Any] = {"model": self.models[0], "prompts": self.prompts or None, **self.settings}
        if isinstance(own := given.get("options", {}), dict):
            replaced = {*own, *given}
            kept = {n: v for n, v in saved.pop("options", {}).items() if n.rpartition(".")[2] not in replaced}
            given = {**given, "options": kept | own}
        return {**saved, **given, "workflow": self.workflow, "team": self}

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        """First, because a newer file's other fields would give a confusing error."""
        if isinstance(given, dict) and isinstance(number := given.get("format"), int) and number > FORMAT:
            raise ValueError(
                f"it has team format {number}, and this version of inherit-mas reads up to {FORMAT}: "
                "upgrade inherit-mas"
            )
        return given

    @field_validator("settings")
    @classmethod
    def _no_address(cls, settings: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """A file from someone else must not decide where the user's key is sent."""
        if not isinstance(options := settings.get("options", {}), dict):
            raise ValueError("options must be an object")
        if addresses := [name for name in (*settings, *options) if is_address(name)]:
            raise ValueError(f"{addresses[0]} is an address, which a team file may not hold")
        return settings

    @model_validator(mode="after")
    def _lists_its_models(self) -> Self:
        if unlisted := [node for node in self.workflow.nodes if node.model not in (None, *self.models)]:
            raise ValueError(f"node {unlisted[0].id!r} uses {unlisted[0].model}, which is not among its models")
        return self


def examples_needed(workflow: Workflow) -> float:
    """How many of the first training rows the workflow's nodes can be shown."""
    wanted = [node.examples for node in workflow.nodes if node.examples]
    return max((examples.count if examples.pick == "fixed" else math.inf for examples in wanted), default=0)


def is_address(option: str) -> bool:
    """Whether a setting or an option of this name says where requests go."""
    return bool(_ADDRESS_NAME.search(option))


def is_team_file(content: Any) -> bool:
    """Whether JSON data is meant as a team. A workflow file has no format number."""
    return isinstance(content, dict) and "format" in content
