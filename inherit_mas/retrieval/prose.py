"""Cutting plain text, Markdown and reStructuredText into paragraphs."""

import re
from collections.abc import Iterator

from inherit_mas.retrieval.paragraph import MAX_HEADING_CHARS, Paragraph, packed, title
from inherit_mas.retrieval.sentences import ends_unspaced, split_sentences, unwrapped

MIN_WRAPPED_CHARS = 15

_HEADING = re.compile(r"#{1,6}\s+(\S.*)")
_RULE = re.compile(r"([=\-~^*#+])\1{2,}")
_ITEM = re.compile(r"[-*+] |\d{1,2}[.)] |\|")


def split_document(name: str, text: str) -> Iterator[Paragraph]:
    """A document's paragraphs, with unique titles such as "guide.md #3: Setup" that lead back to the place."""
    number = 0
    for heading, items in _blocks(text):
        for sentences in packed(sentence for item in items for sentence in split_sentences(item)):
            number += 1
            yield Paragraph(title(name, number, heading), sentences)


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
            yield heading, [text for lines in items for text in _joined(lines)]
        heading, items = new_heading or heading, []


def _joined(lines: list[str]) -> Iterator[str]:
    """Lines as running text. Where no space would mark its end, a short line such as a heading stands apart."""
    wrapped_length = max(MIN_WRAPPED_CHARS, max(map(len, lines)) / 2)
    start = 0
    for stop, line in enumerate(lines, 1):
        if stop == len(lines) or (len(line) < wrapped_length and ends_unspaced(line)):
            yield unwrapped("\n".join(lines[start:stop]))
            start = stop
