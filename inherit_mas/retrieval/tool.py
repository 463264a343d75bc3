"""The `search` tool, and parsing its result back into the sentences that it returned.

A result is a title, as a JSON string that a model can copy, and then one numbered sentence a line:

    "Danube"
    [0] The Danube rises in the Black Forest.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from inherit_mas.core.errors import Refusal
from inherit_mas.core.schemas import record, string
from inherit_mas.core.text import as_text
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.retrieval.corpus import Corpus
from inherit_mas.retrieval.follow import VERSION, followed
from inherit_mas.retrieval.paragraph import Paragraph

NAME = "search"
MAX_QUERY_CHARS = 2_000

_TITLE = re.compile(r'"(?:[^"\\]|\\.)*"')
_SENTENCE = re.compile(r"\[(\d+)\] (.*)")


class Sentence(NamedTuple):
    title: str
    number: int
    text: str


@dataclass(frozen=True, kw_only=True)
class SearchTool(Tool):
    """A tool that searches a corpus by words and, once the corpus has vectors, by meaning too."""

    corpus: Corpus
    searching: Callable[[Corpus], "SearchTool"]
    """Makes the same tool for another view of the corpus."""

    async def by_meaning(
        self, model: str, arguments: dict[str, Any], embed: Callable[[Sequence[str]], Awaitable[list[str]]]
    ) -> Tool:
        """Return the tool for one call, with the vectors of that call's queries. `model` identifies what made them."""
        queries = [as_text(query) for query in arguments.get("queries") or [arguments.get("query")] if query]
        if model not in self.corpus.vectors or not queries:
            return self
        tool = self.searching(self.corpus.by_meaning(model, dict(zip(queries, await embed(queries), strict=True))))
        return replace(tool, version=f"{tool.version}-{model}")


def search_tool(corpus: Corpus, limit: int = 5) -> SearchTool:
    def search(query: object) -> str:
        words = as_text(query)  # a model may send a year as a number
        if len(words) > MAX_QUERY_CHARS:
            raise Refusal(f"a query is limited to {MAX_QUERY_CHARS} characters; use a few keywords")
        return show(numbered(corpus.search(words, limit))) or "No match. Try other keywords."

    return SearchTool(
        name=NAME,
        description="Find paragraphs by keywords.",
        parameters=record(query=string(100)),
        function=search,
        fingerprint=corpus.content_hash,
        version=f"{corpus.index_format}-top{limit}",
        corpus=corpus,
        searching=partial(search_tool, limit=limit),
    )


def following_tool(corpus: Corpus, limit: int) -> SearchTool:
    """A search that goes on from the results of others. It is for read nodes, and no agent is offered it."""

    def search(task: str, queries: list[str]) -> str:
        return show(numbered(followed(corpus, task, queries, limit)))

    return SearchTool(
        name=NAME,
        description="Find the paragraphs that those found by some queries lead to.",
        parameters=record(task={"type": "string"}, queries={"type": "array", "items": {"type": "string"}}),
        function=search,
        fingerprint=corpus.content_hash,
        version=f"{corpus.index_format}-follow{VERSION}-top{limit}",
        corpus=corpus,
        searching=partial(following_tool, limit=limit),
    )


def numbered(paragraphs: Iterable[Paragraph]) -> Iterator[Sentence]:
    """Yield the paragraphs' numbered sentences, each on one line. A blank one is left out, but keeps its number."""
    for title, sentences in paragraphs:
        for number, sentence in enumerate(sentences):
            if text := " ".join(sentence.split()):
                yield Sentence(title, number, text)


def show(sentences: Iterable[Sentence]) -> str:
    lines: list[str] = []
    last = None
    for sentence in sentences:
        if last is None or sentence.title != last.title or sentence.number <= last.number:
            lines.append(quoted(sentence.title))
        lines.append(f"[{sentence.number}] {sentence.text}")
        last = sentence
    return "\n".join(lines)


def quoted(title: str) -> str:
    return json.dumps(title, ensure_ascii=False)


def retrieved(observations: Iterable[Observation]) -> list[Sentence]:
    """Every sentence that the searches among `observations` returned, once."""
    results = (seen.result for seen in observations if seen.tool == NAME and not seen.failed)
    return list(dict.fromkeys(sentence for result in results for sentence in _parse(result)))


def _parse(result: str) -> Iterator[Sentence]:
    title = ""
    for line in result.split("\n"):
        if _TITLE.fullmatch(line):
            title = json.loads(line)
        elif sentence := _SENTENCE.fullmatch(line):
            yield Sentence(title, int(sentence[1]), sentence[2])
