"""Cutting plain text, Markdown and reStructuredText into paragraphs and sentences."""

import re
from collections.abc import Iterable, Iterator

from inherit_mas.search.paragraph import Paragraph

MAX_PARAGRAPH_CHARS = 1_500
MAX_HEADING_CHARS = 120

_SENTENCE_END = re.compile(r"""[.!?]["'\u201d\u2019)\]]? (?=["'\u201c\u2018(\[]?(\w))""")
_ABBREVIATION = re.compile(r"\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Ft|Jr|Sr|No|Vol|Fig|Gen|Lt|Col|Rev|vs|ca)\.$")
_PIECE = re.compile(rf"\S.{{0,{MAX_PARAGRAPH_CHARS - 1}}}(?= |$)|\S{{{MAX_PARAGRAPH_CHARS}}}")
_HEADING = re.compile(r"#{1,6}\s+(\S.*)")
_RULE = re.compile(r"([=\-~^*#+])\1{2,}")
_ITEM = re.compile(r"[-*+] |\d{1,2}[.)] |\|")


def split_sentences(text: str) -> list[str]:
    """Split English text by rule. Every word is kept, and no sentence is longer than a paragraph may be."""
    text = " ".join(text.split())
    ends = [
        end.end()
        for end in _SENTENCE_END.finditer(text)
        if not end[1].islower()
        and end.start() > 2  # not the number of a list item
        and not _ABBREVIATION.search(text, max(0, end.start() - 5), end.start() + 1)
    ]
    sentences = (text[start:stop].rstrip() for start, stop in zip([0, *ends], [*ends, None], strict=True))
    return [piece for sentence in sentences for piece in _PIECE.findall(sentence)]


def split_document(name: str, text: str) -> Iterator[Paragraph]:
    """A document's paragraphs, with unique titles such as "guide.md #3: Setup" that lead back to the place."""
    number = 0
    for heading, items in _blocks(text):
        for sentences in _packed(sentence for item in items for sentence in split_sentences(item)):
            number += 1
            yield Paragraph(f"{name} #{number}: {heading}" if heading else f"{name} #{number}", sentences)


def _blocks(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each run of lines under its heading. A list item or table row stands apart from its neighbours."""
    heading, fenced = "", False
    items: list[list[str]] = []
    for line in map(str.strip, [*text.splitlines(), ""]):
        new_heading = None
        if line.startswith("```"):
            fenced = not fenced
        elif not fenced and (marked := _HEADING.fullmatch(line)) and len(line) <= MAX_HEADING_CHARS:
            new_heading = marked[1].rstrip("# ")
        elif not fenced and _RULE.fullmatch(line):
            if len(items) == len(items[0] if items else ()) == 1 and len(items[0][0]) <= MAX_HEADING_CHARS:
                new_heading = items.pop()[0]
        elif line:
            if fenced or not items or _ITEM.match(line):
                items.append([])
            items[-1].append(line)
            continue
        if items:
            yield heading, [" ".join(lines) for lines in items]
        heading, items = new_heading or heading, []


def _packed(sentences: Iterable[str]) -> Iterator[tuple[str, ...]]:
    paragraph: list[str] = []
    size = 0
    for sentence in sentences:
        if size + len(sentence) > MAX_PARAGRAPH_CHARS:
            yield tuple(paragraph)
            paragraph, size = [], 0
        paragraph.append(sentence)
        size += len(sentence)
    if paragraph:
        yield tuple(paragraph)
