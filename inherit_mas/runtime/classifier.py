"""The classifier node: a linear model on the task's vector, which calls no language model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from inherit_mas.core.errors import explain
from inherit_mas.core.json_values import as_typed
from inherit_mas.core.team import ClassifierWeights
from inherit_mas.models.types import ModelFailure
from inherit_mas.runtime.node import NodeRun, Step
from inherit_mas.runtime.worked_examples import correction_for

if TYPE_CHECKING:
    from inherit_mas.models.vectors import Matrix


class Classifier:
    """A node that gives the likeliest label. Its confidence is that label's probability."""

    def __init__(self, step: Step) -> None:
        self._step = step

    async def run(self, ancestors: Sequence[NodeRun]) -> NodeRun:
        step, schemas = self._step, self._step.spec.schemas
        [(field, schema)] = schemas.output_schema["properties"].items()
        try:
            label, confidence = await self._classify()
            return NodeRun(step.node, label, schemas.read_output({field: as_typed(label, schema)}), "", confidence)
        except (ModelFailure, ValueError) as error:
            return NodeRun(step.node, error=explain(error))

    async def _classify(self) -> tuple[str, float]:
        step = self._step
        if correction := correction_for(step):
            return correction.answer, 1
        assert step.team.classifier, "a job is refused if its team lacks the weights"
        return predict(step.team.classifier, await step.gateway.vectors(step.site, [step.spec.given.text]))[0]


def predict(classifier: ClassifierWeights, vectors: Sequence[str]) -> list[tuple[str, float]]:
    """For each vector, the likeliest label and its probability. Raises ValueError for vectors of another length."""
    import numpy as np

    from inherit_mas.models.vectors import unpacked

    weights, inputs = _weights(classifier), unpacked(vectors)
    if inputs.shape[1] + 1 != weights.shape[1]:
        raise ValueError(f"the classifier takes vectors of {weights.shape[1] - 1} numbers, not {inputs.shape[1]}")
    scores = inputs.astype(float) @ weights[:, :-1].T + weights[:, -1]
    probabilities = 1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1)
    return [
        (classifier.labels[best], round(float(p), 6))
        for best, p in zip(scores.argmax(axis=1), probabilities, strict=True)
    ]


@lru_cache(maxsize=8)
def _weights(classifier: ClassifierWeights) -> "Matrix":
    from inherit_mas.models.vectors import unpacked

    return unpacked(classifier.weights)
