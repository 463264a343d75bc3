"""The classifier node on all 77 intents of Banking77 (Casanueva et al., 2020), with the real local encoder.

    python -m experiments.classifier --data FOLDER [--seeds 20]

It measures the accuracy of the team that `optimize` returns from ten rows of each intent, and how often a precision
of 0.95 that was shown on such rows holds on the test rows. A script that guesses stands in for the language model, so
the figures are those of the classifier alone.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from inherit_mas import optimize
from inherit_mas.core.team import WorkedExample
from inherit_mas.data import read_table
from inherit_mas.models.encoder import shared_encoder
from inherit_mas.models.vectors import packed
from inherit_mas.optimizer import learning
from inherit_mas.optimizer.split import USUAL_VAL
from inherit_mas.optimizer.thresholds import Outcome, precision_threshold
from inherit_mas.runtime.classifier import predict
from inherit_mas.testing import ScriptedModel

ROWS_EACH, POOL_EACH = 10, 30
PRECISION = 0.95


def embedded(rows: Sequence[WorkedExample]) -> list[WorkedExample]:
    return [row.model_copy(update={"vector": packed(shared_encoder()(row.task))}) for row in rows]


def drawn(rows: Sequence[WorkedExample], each: int, seed: int) -> list[WorkedExample]:
    """So many rows of each intent, shuffled."""
    rng, by_intent = random.Random(seed), defaultdict(list)
    for row in rows:
        by_intent[row.answer].append(row)
    chosen = [row for own in by_intent.values() for row in rng.sample(own, each)]
    return rng.sample(chosen, len(chosen))


def outcomes(train: Sequence[WorkedExample], rows: Sequence[WorkedExample]) -> list[Outcome]:
    classifier = learning.fitted(train)
    assert classifier
    found = predict(classifier, [row.vector or "" for row in rows])
    return [(sure, float(label == row.answer)) for (label, sure), row in zip(found, rows, strict=True)]


def print_accuracy(train: Sequence[WorkedExample], test: Sequence[WorkedExample]) -> None:
    rows = [{"task": row.task, "answer": row.answer} for row in drawn(train, ROWS_EACH, 0)]
    with ScriptedModel() as model:
        found = optimize(rows, test=0, model=model.name, embeddings="local", rounds=1, store=":memory:")
        classifier = found.team._spec.classifier
    assert classifier, "the classifier did not win"
    labels = (label for label, _ in predict(classifier, [row.vector or "" for row in test]))
    right = fmean(label == row.answer for label, row in zip(labels, test, strict=True))
    print(f"From {len(rows)} rows: {right:.3f} on {len(test):,} test rows, and {found.best['val']:.3f} on validation")


def print_precision(pool: Sequence[WorkedExample], test: Sequence[WorkedExample], seeds: int) -> None:
    """The search's own steps, without a store, since twenty whole searches would take an hour."""
    shown = []
    for seed in range(seeds):
        rows = drawn(pool, ROWS_EACH, seed)
        val, train = rows[: USUAL_VAL[1]], rows[USUAL_VAL[1] :]
        if threshold := precision_threshold([*outcomes(train, val), *learning.cross_validated(train)], PRECISION):
            answered = [right for sure, right in outcomes(train, test) if sure >= threshold]
            shown.append((fmean(answered), len(answered) / len(test)))
    precisions, shares = zip(*shown, strict=True)
    print(
        f"A precision of {PRECISION} was shown in {len(shown)} of {seeds} seeds, and held in "
        f"{sum(found >= PRECISION for found in precisions)}. It was from {min(precisions):.3f} to "
        f"{max(precisions):.3f}, on {min(shares):.0%} to {max(shares):.0%} of the rows."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    tables = (read_table(given.data / name, ["text", "category"]) for name in ("train.csv", "test.csv"))
    train, test = ([WorkedExample(task=r["text"].strip(), answer=r["category"]) for r in table] for table in tables)
    print_accuracy(train, test := embedded(test))
    print_precision(embedded(drawn(train, POOL_EACH, 0)), test, given.seeds)


if __name__ == "__main__":
    main()
