"""The second hop of a search: finding paragraphs that a task needs but does not name, from what the first mention."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from inherit_mas.retrieval.corpus import Corpus
from inherit_mas.retrieval.paragraph import Paragraph, subject

VERSION = 1
"""It is in the key of a read, so raise it when the choice of paragraphs changes."""
LINKED = 0.2
"""What a pair gains if its first paragraph mentions the subject of its second, beside 1 for all of the task's words."""
NAMED = 0.5
"""Words of the task count this much more where they are a paragraph's subject."""
_TITLES_TRIED = 30
_SEARCHED_AGAIN = 3

_NAME = re.compile(r"(?<![.!?] )\b(?:[^\W\d_a-z]\w+|\w*\d\w*)")


class _Pair(NamedTuple):
    first: Paragraph
    second: Paragraph
    is_linked: bool
    worth: float


def followed(corpus: Corpus, task: str, queries: Sequence[str], limit: int) -> list[Paragraph]:
    """The paragraphs of the pairs that best cover the task's words between them, the best pair first.

    A pair starts from a paragraph that a query finds or that the task names. Its other half is such a paragraph too,
    or one whose subject the first mentions, or one that a search for the first's names and the missing words finds.
    """
    stems, weights = cache(corpus.stems), corpus.weights(task)

    def share(*texts: str) -> float:
        held = {stem for text in texts for stem in stems(text)}
        return sum(weight for stem, weight in weights.items() if stem in held) / (sum(weights.values()) or 1)

    def mentioned_in(text: str) -> list[Paragraph]:
        spelled = f" {' '.join(stems(text))} "
        tried = corpus.search(text, _TITLES_TRIED, only_titles=True)
        return [p for p in tried if (name := stems(subject(p.title))) and f" {' '.join(name)} " in spelled]

    def searched_from(first: Paragraph) -> list[Paragraph]:
        held = set(stems(_whole(first)))
        missing = [word for word in task.split() if not held.issuperset(stems(word))]
        return corpus.search(" ".join([*_NAME.findall(_text(first)), *missing]), _SEARCHED_AGAIN)

    found = [corpus.search(query, limit + 1) for query in queries]
    best = {paragraph for results in found for paragraph in results[:_SEARCHED_AGAIN]}
    named = {paragraph: NAMED * share(subject(paragraph.title)) for paragraph in mentioned_in(task)}
    starts = list(dict.fromkeys([*(paragraph for results in found for paragraph in results), *named]))

    def pairs() -> Iterator[_Pair]:
        for first in starts:
            linked = mentioned_in(_text(first))
            for second in dict.fromkeys([*starts, *linked, *(searched_from(first) if first in best else ())]):
                if second != first:
                    bonus = LINKED * (second in linked) + named.get(first, 0) + named.get(second, 0)
                    yield _Pair(first, second, second in linked, share(_whole(first), _whole(second)) + bonus)

    ranked = sorted(pairs(), key=lambda pair: -pair.worth)
    # The fact at the end of a link may share no word with the task, so the best link is kept whatever its worth.
    ranked[1:1] = [pair for pair in ranked if pair.is_linked][:1]
    return list(dict.fromkeys(paragraph for pair in ranked for paragraph in (pair.first, pair.second)))[:limit]


def _text(paragraph: Paragraph) -> str:
    return " ".join(paragraph.sentences)


def _whole(paragraph: Paragraph) -> str:
    return f"{paragraph.title} {_text(paragraph)}"
