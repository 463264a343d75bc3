"""Keyword search over titled paragraphs, in memory or on disk."""

from inherit_mas.retrieval.corpus import Corpus
from inherit_mas.retrieval.index import IndexSummary, build_index, open_index
from inherit_mas.retrieval.paragraph import Paragraph
from inherit_mas.retrieval.sources import read_paragraphs
from inherit_mas.retrieval.tool import search_tool

__all__ = ["Corpus", "IndexSummary", "Paragraph", "build_index", "open_index", "read_paragraphs", "search_tool"]
