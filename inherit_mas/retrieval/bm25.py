"""BM25 search, through tantivy. A change to what is indexed needs a new `corpus.FORMAT`."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson
from tantivy import (
    DocAddress,
    Document,
    Filter,
    Index,
    Occur,
    Query,
    SchemaBuilder,
    TextAnalyzer,
    TextAnalyzerBuilder,
    Tokenizer,
)

from inherit_mas.retrieval.paragraph import Paragraph
from inherit_mas.retrieval.words import words

FIELDS = ("title", "text")
WRITER_BYTES = 128_000_000
TIE = 1e-5
"""Scores are 32-bit sums taken in no fixed order, so equal paragraphs can differ by about this ratio."""


def write(paragraphs: Iterable[Paragraph], folder: Path | None = None) -> Index:
    schema = SchemaBuilder()
    for field in FIELDS:
        schema.add_text_field(field, tokenizer_name="words", index_option="freq")
    schema.add_bytes_field("paragraph", stored=True)
    schema.add_unsigned_field("position", fast=True)
    index = Index(schema.build(), str(folder) if folder else None)
    index.config_reader("manual")  # otherwise a thread watches the folder for ever
    index.register_tokenizer("words", _analyzer(Tokenizer.whitespace()))
    writer = index.writer(WRITER_BYTES, num_threads=1)
    try:
        for position, paragraph in enumerate(paragraphs):
            document = Document()
            document.add_text("title", words(paragraph.title))
            document.add_text("text", words(" ".join(paragraph.sentences)))
            document.add_bytes("paragraph", orjson.dumps([*paragraph]))
            document.add_unsigned("position", position)
            writer.add_document(document)
        writer.commit()
    finally:
        writer.wait_merging_threads()
    index.reload()
    return index


def read(folder: Path) -> Index:
    index = Index.open(str(folder))
    index.config_reader("manual")
    return index


def search(index: Index, index_format: int, text: str, limit: int, fields: Sequence[str]) -> list[Paragraph]:
    wanted_stems = sorted(set(stems(text, index_format)))
    terms = [Query.term_query(index.schema, field, stem, "freq") for stem in wanted_stems for field in fields]
    query = Query.boolean_query([(Occur.Should, term) for term in terms])
    searcher = index.searcher()
    wanted = 4 * limit
    while True:
        hits = searcher.search(query, wanted).hits
        ranks = _shared_ranks(hits)
        if len(hits) < wanted or ranks[-1] != ranks[limit - 1]:
            break
        wanted *= 16  # the tie at the cut runs on, and its earliest member may be further down
    addresses = [address for _, address in hits]
    positions = searcher.fast_field_values("position", addresses)
    best = sorted(zip(ranks, positions, addresses, strict=True))[:limit]
    stored = (orjson.loads(searcher.doc(address)["paragraph"][0]) for _, _, address in best)
    return [Paragraph(title, tuple(sentences)) for title, sentences in stored]


def weights(index: Index, index_format: int, text: str) -> dict[str, float]:
    """How rare each stem of the text is among the paragraphs, as BM25 reckons it."""
    searcher = index.searcher()
    counts = {stem: searcher.doc_freq("text", stem) for stem in stems(text, index_format)}
    return {stem: math.log(1 + (searcher.num_docs - n + 0.5) / (n + 0.5)) for stem, n in counts.items()}


def _shared_ranks(hits: list[tuple[float, DocAddress]]) -> list[int]:
    ranks: list[int] = []
    for rank, (score, _) in enumerate(hits):
        tied = rank and math.isclose(score, hits[ranks[-1]][0], rel_tol=TIE)
        ranks.append(ranks[-1] if tied else rank)
    return ranks


def stems(query: str, index_format: int) -> list[str]:
    if index_format == 1:  # which took a word to be any run of letters and digits
        return _analyzer(Tokenizer.simple()).analyze(unicodedata.normalize("NFC", query))
    return _analyzer(Tokenizer.whitespace()).analyze(words(query))


def _analyzer(tokenizer: Tokenizer) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(tokenizer)
    for step in Filter.remove_long(64), Filter.lowercase(), Filter.ascii_fold(), Filter.stemmer("english"):
        builder = builder.filter(step)
    return builder.build()
