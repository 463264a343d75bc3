"""What a team learns from its examples with no language model: their vectors, and a classifier on them."""

import asyncio
import warnings
from collections import Counter
from collections.abc import Sequence

from inherit_mas.core.team import ClassifierWeights, TeamSpec, WorkedExample, WorkedExamples
from inherit_mas.core.text import same_input
from inherit_mas.optimizer.thresholds import Outcome
from inherit_mas.runtime.classifier import predict
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite

FOLDS = 5
INVERSE_PENALTY = 30
"""scikit-learn's C, for vectors whose mean squared distance from their centre is 1."""


async def learned(team: TeamSpec, gateway: Gateway, site: CallSite, *, with_classifier: bool) -> TeamSpec:
    """The team with a vector for each example, and perhaps with a classifier that is fitted to them."""
    texts = [example.task for example in team.examples.root if not example.vector]
    vectors = iter(await gateway.many_vectors(site, texts, "training rows"))
    examples = tuple(e if e.vector else e.model_copy(update={"vector": next(vectors)}) for e in team.examples.root)
    classifier = await asyncio.to_thread(fitted, examples) if with_classifier else None
    return team.but(examples=WorkedExamples(examples), classifier=classifier)


def fitted(examples: Sequence[WorkedExample]) -> ClassifierWeights | None:
    """A logistic regression from the examples' vectors to their answers. None if they have fewer than two answers."""
    import numpy as np
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    from inherit_mas.models.vectors import packed, unpacked

    if len({example.answer for example in examples}) < 2:
        return None
    # Some models' vectors all point nearly one way. Centred and scaled, any model's suit the same penalty.
    vectors = unpacked([example.vector or "" for example in examples])
    vectors -= (centre := vectors.mean(axis=0))
    vectors /= (spread := max(float(np.linalg.norm(vectors)) / len(vectors) ** 0.5, 0.01))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=INVERSE_PENALTY, max_iter=200).fit(vectors, [e.answer for e in examples])
    weights = np.column_stack([model.coef_ / spread, model.intercept_ - model.coef_ @ centre / spread])
    weights = np.vstack([-weights / 2, weights / 2]) if len(weights) == 1 else weights  # two labels come as one row
    return ClassifierWeights(labels=tuple(map(str, model.classes_)), weights=tuple(map(packed, weights)))


def cross_validated(examples: Sequence[WorkedExample]) -> list[Outcome]:
    """What becomes of each distinct example under a classifier that was fitted without it."""
    seen: Counter[str] = Counter()
    folds: list[list[WorkedExample]] = [[] for _ in range(FOLDS)]
    for example in {same_input(example.task): example for example in examples}.values():
        seen.setdefault(example.answer, len(seen))  # so that rare labels do not all start in one fold
        folds[seen[example.answer] % FOLDS].append(example)
        seen[example.answer] += 1
    outcomes = []
    for fold in filter(None, folds):
        if classifier := fitted([example for other in folds if other is not fold for example in other]):
            found = zip(predict(classifier, [example.vector or "" for example in fold]), fold, strict=True)
            outcomes += [(sure, float(label == example.answer)) for (label, sure), example in found]
    return outcomes
