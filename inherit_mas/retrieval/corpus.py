"""A searchable set of paragraphs, known by the hash of its content."""

import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

import xxhash

from inherit_mas.core.hashing import canonical
from inherit_mas.retrieval.paragraph import Paragraph

if TYPE_CHECKING:
    import tantivy

FORMAT = 2
"""How text becomes the words of an index. It is in the key of a search, so a new one inherits no result."""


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

    @classmethod
    def in_memory(cls, paragraphs: Iterable[Paragraph]) -> "Corpus":
        distinct = list(dict.fromkeys(paragraphs))
        content = ContentHash()
        for paragraph in distinct:
            content.add(paragraph)

        def make_index() -> "tantivy.Index":
            from inherit_mas.retrieval import bm25

            return bm25.write(distinct)

        return cls(str(content), make_index)

    def search(self, query: str, limit: int = 5, *, only_titles: bool = False) -> list[Paragraph]:
        """The best paragraphs for the words of `query`; of equally good ones, the earliest."""
        from inherit_mas.retrieval import bm25

        return bm25.search(self._opened(), self.index_format, query, limit, ("title",) if only_titles else bm25.FIELDS)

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
