"""The team file: all that is needed to run an optimised team again, but for code and secrets."""

from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from inherit_mas.core.schemas import Schema
from inherit_mas.core.workflow.graph import Workflow

FORMAT = 1


class WorkedExample(BaseModel, frozen=True, extra="forbid"):
    """A training row with its answer."""

    task: str
    answer: str


class ToolSignature(BaseModel, frozen=True, extra="forbid"):
    """What a tool is called with, and whether it writes."""

    parameters: Schema
    writes: bool = False


class TeamFile(BaseModel, frozen=True, extra="forbid"):
    """The content of a team file. docs/optimize.md describes each field."""

    format: int = Field(ge=1)
    workflow: Workflow
    models: tuple[str, ...] = Field(min_length=1)
    """The first is for the nodes that name none."""
    brief: str
    roles: dict[str, str] = Field(min_length=1)
    input_columns: tuple[str, ...]
    output_schema: Schema
    returns_answer: bool
    """Whether the caller is given the output's field `answer`, and not the whole."""
    max_turns: int = Field(ge=1)
    max_tool_calls: int = Field(ge=0)
    tools: dict[str, ToolSignature]
    prompts: dict[str, str] = Field({}, exclude_if=lambda prompts: not prompts)
    """Those that `--prompts` replaced in the search."""
    examples: tuple[WorkedExample, ...] = ()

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

    @model_validator(mode="after")
    def _lists_its_models(self) -> Self:
        if unlisted := [node for node in self.workflow.nodes if node.model not in (None, *self.models)]:
            raise ValueError(f"node {unlisted[0].id!r} uses {unlisted[0].model}, which is not among its models")
        return self


def is_team_file(content: Any) -> bool:
    """Whether JSON data is meant as one. A workflow file has no format number."""
    return isinstance(content, dict) and "format" in content
