"""A searchable set of paragraphs, known by the hash of its content."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cache, partial
from typing import TYPE_CHECKING

import xxhash

from inherit_mas.core.hashing import canonical
from inherit_mas.retrieval.paragraph import Paragraph

if TYPE_CHECKING:
    import tantivy

    from inherit_mas.models.vectors import Matrix

FORMAT = 2
"""How text becomes the words of an index. It is in the key of a search, so a new one inherits no result."""
_FUSED = 20
"""How many paragraphs are taken by words, and how many by meaning, before the two lists are joined."""


class ContentHash:
    """A running hash of paragraphs. Their order counts, since it breaks ties in a search."""

    def __init__(self) -> None:
        self._state = xxhash.xxh3_128()

    def add(self, paragraph: Paragraph) -> None:
        self._state.update(canonical(paragraph).encode())

    def __str__(self) -> str:
        return self._state.hexdigest()


class Corpus:
    """Paragraphs that any thread can search. Their index is made at the first search, if there is one."""

    def __init__(
        self, content_hash: str, make_index: Callable[[], "tantivy.Index"], index_format: int = FORMAT
    ) -> None:
        self.content_hash = content_hash
        self.index_format = index_format
        self._index = cache(make_index)
        self._lock = threading.Lock()
        self.paragraphs: Sequence[Paragraph] = ()
        """All of them, unless the index is on disk."""
        self.vectors: dict[str, Matrix] = {}
        """Those of the paragraphs, by the identity of the embedding model that made them."""
        self._nearest: Callable[[str], Sequence[int]] = lambda query: ()

    @classmethod
    def in_memory(cls, paragraphs: Iterable[Paragraph]) -> "Corpus":
        distinct = list(dict.fromkeys(paragraphs))
        content = ContentHash()
        for paragraph in distinct:
            content.add(paragraph)

        def make_index() -> "tantivy.Index":
            from inherit_mas.retrieval import bm25

            return bm25.write(distinct)

        corpus = cls(str(content), make_index)
        corpus.paragraphs = distinct
        return corpus

    def by_meaning(self, model: str, queries: Mapping[str, str]) -> "Corpus":
        """Return a view of the corpus that also searches by embedding for `queries`, which maps each to its vector."""
        from inherit_mas.models.vectors import nearest

        view = copy(self)
        view._nearest = lambda query: nearest(self.vectors[model], queries[query], _FUSED) if query in queries else ()
        return view

    def search(self, query: str, limit: int = 5, *, only_titles: bool = False) -> list[Paragraph]:
        """The best paragraphs for `query`; of equally good ones, the earliest."""
        from inherit_mas.retrieval import bm25

        by_words = partial(bm25.search, self._opened(), self.index_format, query)
        if only_titles or not (near := self._nearest(query)):
            return by_words(limit, ("title",) if only_titles else bm25.FIELDS)
        return _fused(by_words(_FUSED, bm25.FIELDS), [self.paragraphs[position] for position in near])[:limit]

    def stems(self, text: str) -> list[str]:
        """The words of a text, as the index spells them."""
        from inherit_mas.retrieval import bm25

        return bm25.stems(text, self.index_format)

    def weights(self, text: str) -> dict[str, float]:
        """The stems of a text, each with a weight that grows with its rarity here."""
        from inherit_mas.retrieval import bm25

        return bm25.weights(self._opened(), self.index_format, text)

    def _opened(self) -> "tantivy.Index":
        with self._lock:
            return self._index()


def _fused(*rankings: Sequence[Paragraph]) -> list[Paragraph]:
    """Reciprocal rank fusion (Cormack et al., 2009). Its constant is small, so that the first of each is kept."""
    worth: defaultdict[Paragraph, float] = defaultdict(float)
    for ranking in rankings:
        for rank, paragraph in enumerate(ranking, 1):
            worth[paragraph] += 1 / (2 + rank)
    return sorted(worth, key=lambda paragraph: -worth[paragraph])
