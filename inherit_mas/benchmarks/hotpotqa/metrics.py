"""HotpotQA's twelve official metrics, for one question."""

import re
import string
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from inherit_mas.core.metrics import Metrics
from inherit_mas.retrieval.citations import Citation

Item = TypeVar("Item")

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_ALL_OR_NOTHING = {"yes", "no", "noanswer"}


class _Match(NamedTuple):
    exact: float = 0.0
    precision: float = 0.0
    recall: float = 0.0

    def named(self, prefix: str) -> Metrics:
        exact, precision, recall = self
        f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
        return {f"{prefix}em": exact, f"{prefix}f1": f1, f"{prefix}prec": precision, f"{prefix}recall": recall}


def measure(
    answer: str | None, facts: Iterable[Citation] | None, gold_answer: str, gold_facts: Iterable[Citation] | None
) -> Metrics:
    """The metrics of one prediction. A part that is None scores 0. Without gold facts there are only four."""
    said = _Match() if answer is None else _match_answer(normalise(answer), normalise(gold_answer))
    if not gold_facts:
        return said.named("")
    cited = _overlap(Counter(set(facts or ())), Counter(set(gold_facts)))
    joint = _Match(*(a * b for a, b in zip(said, cited, strict=True)))
    return said.named("") | cited.named("sp_") | joint.named("joint_")


def normalise(answer: str) -> str:
    return " ".join(_ARTICLE.sub(" ", answer.lower().translate(_PUNCTUATION)).split())


def _match_answer(answer: str, gold: str) -> _Match:
    if answer != gold and _ALL_OR_NOTHING & {answer, gold}:
        return _Match()
    return _overlap(Counter(answer.split()), Counter(gold.split()))._replace(exact=float(answer == gold))


def _overlap(given: Counter[Item], gold: Counter[Item]) -> _Match:
    shared = (given & gold).total()
    return _Match(float(given == gold), shared / given.total(), shared / gold.total()) if shared else _Match()
