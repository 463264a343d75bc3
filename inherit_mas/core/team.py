"""The description of a team: all that shapes its requests, but for code, addresses and secrets."""

import math
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, JsonValue, RootModel, field_validator, model_validator

from inherit_mas.core.schemas import Schema
from inherit_mas.core.text import same_input
from inherit_mas.core.workflow.graph import Workflow

FORMAT = 2

_ADDRESS_NAME = re.compile(r"(base|url|endpoint|host)$", re.IGNORECASE)
_Vector = Annotated[str, Field(pattern=r"^([A-Za-z0-9+/]{8})*([A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{6}==)?$", min_length=4)]
"""Numbers in half precision, as base64."""


class WorkedExample(BaseModel, frozen=True, extra="forbid"):
    """A training row with its answer."""

    task: str
    answer: str
    corrected: bool = Field(False, exclude_if=lambda corrected: not corrected)
    """Whether an update of the team gave it. A task with the same input is then shown it."""
    shown: bool = Field(True, exclude_if=bool)
    """False for a validation row, which only the classifier has learned."""
    vector: _Vector | None = Field(None, exclude_if=lambda vector: vector is None)


class ClassifierWeights(BaseModel, frozen=True, extra="forbid"):
    """A linear classifier on a task's vector."""

    labels: tuple[str, ...] = Field(min_length=2)
    weights: tuple[_Vector, ...]
    """A vector for each label, with its bias as one more number."""


class WorkedExamples(RootModel[tuple[WorkedExample, ...]], frozen=True):
    """A team's worked examples."""

    root: tuple[WorkedExample, ...] = ()

    def __len__(self) -> int:
        return len(self.root)

    @property
    def have_vectors(self) -> bool:
        return bool(self.root and self.root[0].vector)

    def without_vectors(self) -> "WorkedExamples":
        return WorkedExamples(tuple(e.model_copy(update={"vector": None}) if e.vector else e for e in self.root))

    @cached_property
    def corrections(self) -> dict[str, WorkedExample]:
        """The examples that an update of the team gave, by their inputs."""
        return {same_input(example.task): example for example in self.root if example.corrected}


class ToolSignature(BaseModel, frozen=True, extra="forbid"):
    """What a tool is called with, and whether it writes."""

    parameters: Schema
    writes: bool = False


class TeamSpec(BaseModel, frozen=True, extra="forbid"):
    """A team, as evolution, the search and serving run it. A team file is this value as JSON."""

    format: int = Field(ge=1)
    workflow: Workflow
    models: tuple[str, ...] = Field(min_length=1)
    """The models that its nodes use. The first is for the nodes that name none."""
    settings: dict[str, JsonValue] = {}
    """The run's values of the other settings that are declared `saved`, such as the temperature."""
    prompts: dict[str, str] = Field({}, exclude_if=lambda prompts: not prompts)
    """The prompts that `--prompts` replaced."""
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
    stale_thresholds: bool = Field(False, exclude_if=lambda stale: not stale)
    """Whether a threshold was fitted to the confidence of a model that has been replaced since."""
    classifier: ClassifierWeights | None = Field(None, exclude_if=lambda classifier: classifier is None)
    examples: WorkedExamples = WorkedExamples()

    @property
    def model_names(self) -> list[str]:
        """Every model that it names."""
        others = (self.settings.get(name) for name in ("meta_model", "embeddings"))
        return list(dict.fromkeys([*self.models, *(str(name) for name in others if name)]))

    def but(self, **changes: object) -> Self:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)

    def saved_with(self, workflow: Workflow) -> Self:
        """This team with another workflow, and with only the models, examples and weights that it needs."""
        models = tuple(dict.fromkeys([self.models[0], *(node.model for node in workflow.nodes if node.model)]))
        count = int(min(examples_needed(workflow), len(self.examples)))
        rows = self.examples.root
        examples = WorkedExamples((*rows[:count], *(example for example in rows[count:] if example.corrected)))
        if not any(node.examples and node.examples.pick == "nearest" for node in workflow.nodes):
            examples = examples.without_vectors()
        classifier = self.classifier if workflow.has_classifier else None
        stale = self.stale_thresholds and workflow == self.workflow
        return self.but(
            workflow=workflow, models=models, examples=examples, classifier=classifier, stale_thresholds=stale
        )

    def has_threshold_on(self, models: Collection[str]) -> bool:
        """Whether a threshold rests on the confidence of one of these models."""
        stages = (node for node in self.workflow.nodes if node.threshold and node.kind == "agent")
        return any((node.model or self.models[0]) in models for node in stages)

    def with_models_replaced(self, replacements: Mapping[str, str]) -> Self:
        """Return a copy with models replaced wherever it names them.

        Raises ValueError for one that it does not name.
        """
        if unknown := [name for name in replacements if name not in self.model_names]:
            raise ValueError(f"replace_model: the team names {', '.join(self.model_names)}, and not {unknown[0]}")

        def replaced(name: Any) -> Any:
            return replacements.get(name, name)

        return self.but(
            stale_thresholds=self.stale_thresholds or self.has_threshold_on(replacements),
            models=tuple(dict.fromkeys(map(replaced, self.models))),
            workflow=self.workflow.with_nodes(node.but(model=replaced(node.model)) for node in self.workflow.nodes),
            settings={
                name: replaced(value) if name == "meta_model" else value for name, value in self.settings.items()
            },
        )

    def settings_under(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that run this team. Those that are `given` win, and so does each given option."""
        if (replacements := given.get("replace_model")) and isinstance(replacements, dict):
            # The team keeps the name of its embedding model, since its vectors are still that one's.
            embeddings = replacements.get(self.settings.get("embeddings"))
            given = {**({"embeddings": embeddings} if embeddings else {}), **given, "replace_model": {}}
            return self.with_models_replaced(replacements).settings_under(given)
        saved: dict[str, Any] = {"model": self.models[0], "prompts": self.prompts or None, **self.settings}
        if isinstance(own := given.get("options", {}), dict):
            replaced = {*own, *given}
            kept = {n: v for n, v in saved.pop("options", {}).items() if n.rpartition(".")[2] not in replaced}
            given = {**given, "options": kept | own}
        return {**saved, **given, "workflow": self.workflow, "team": self}

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        """Refuse a file of a newer format. This comes first, or its other fields would give a confusing error."""
        if isinstance(given, dict) and isinstance(number := given.get("format"), int) and number > FORMAT:
            raise ValueError(
                f"it has team format {number}, and this version of inherit-mas reads up to {FORMAT}: "
                "upgrade inherit-mas"
            )
        return given

    @field_validator("settings")
    @classmethod
    def _no_address(cls, settings: dict[str, JsonValue]) -> dict[str, JsonValue]:
        """Refuse an address, since a file from someone else must not decide where the user's key is sent."""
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

    @model_validator(mode="after")
    def _vectors_fit(self) -> Self:
        lengths = {len(example.vector or "") for example in self.examples.root}
        if len(lengths) > 1:
            raise ValueError("its examples' vectors are not all of one length")
        if (classifier := self.classifier) and (
            len(classifier.weights) != len(classifier.labels) or len({*map(len, classifier.weights)}) > 1
        ):
            raise ValueError("its classifier needs weights of one length for each label")
        if (classifier or any(lengths)) and not self.settings.get("embeddings"):
            raise ValueError("it has vectors, and its settings do not name the embeddings that made them")
        return self


def examples_needed(workflow: Workflow) -> float:
    """How many of the first training rows the workflow's nodes can be shown, or need in order to be fitted again."""
    if workflow.has_classifier:
        return math.inf
    wanted = [node.examples for node in workflow.nodes if node.examples]
    return max((examples.count if examples.pick == "fixed" else math.inf for examples in wanted), default=0)


def is_address(option: str) -> bool:
    """Whether a setting or an option of this name says where requests go."""
    return bool(_ADDRESS_NAME.search(option))


def is_team_file(content: Any) -> bool:
    """Whether JSON data is meant as a team. A workflow file has no format number."""
    return isinstance(content, dict) and "format" in content
