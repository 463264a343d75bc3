"""The blocks and headings that every document reader yields, and how they become paragraphs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inherit_mas.retrieval.paragraph import MAX_HEADING_CHARS, Paragraph, packed, title
from inherit_mas.retrieval.sentences import ends_sentence, pieces, split_sentences

BETWEEN_CELLS = " | "
MARKER = re.compile(r"(?:[-*\u2013\u2022\u25a0-\u25ff]|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)]|\d{1,2}(?:\.\d{1,2})+\.?) ")
"""What an item of a list starts with."""
MAX_LABEL_CHARS = 300
"""Of lines with no full stop, such as an address or a caption, that stay with the text after them."""


class Block(NamedTuple):
    """A paragraph, a list or a table, as sentences."""

    sentences: Iterable[str]
    page: int | None = None


class Heading(NamedTuple):
    text: str
    page: int | None = None


@dataclass
class LeftOut:
    """What a person can see in a document, and its reader did not take."""

    scans: list[int] = field(default_factory=list)
    """The numbers of pages that are only pictures."""
    kinds: set[str] = field(default_factory=set)
    """Such as "comments"."""


def could_be_heading(text: str) -> bool:
    """Whether text that only looks like a heading, being large or bold, reads like one too."""
    return len(text) <= MAX_HEADING_CHARS and sum(map(str.isalpha, text)) > 1 and text[-1] not in ".,;:\u3002"


def item_sentences(text: str) -> list[str]:
    """The sentences of a paragraph or an item, whose number, such as "2.1.", ends none."""
    marker = found[0] if (found := MARKER.match(text)) else ""
    first, *others = split_sentences(text.removeprefix(marker)) or [""]
    return [*pieces(marker + first), *others]


def row_sentences(cells: Sequence[str], header: Sequence[str] = ()) -> list[str]:
    """A table's row as one sentence. It names its columns, so that it can be cited alone."""
    if len(header) != len(cells):
        return pieces(BETWEEN_CELLS.join(cells) if any(cells) else "")
    named = (f"{name.rstrip(':')}: {cell}" if name else cell for name, cell in zip(header, cells, strict=True) if cell)
    return pieces(BETWEEN_CELLS.join(named))


def paragraphs(name: str, parts: Iterable[Block | Heading]) -> Iterator[Paragraph]:
    number = 0
    for heading, block in _under_headings(parts):
        for sentences in packed(block.sentences):
            number += 1
            yield Paragraph(title(name, number, heading, block.page), sentences)


def _under_headings(parts: Iterable[Block | Heading]) -> Iterator[tuple[str, Block]]:
    """Yield each block with its heading, joined to any text that leads in to it.

    That includes a heading with only another under it, so it is not lost.
    """
    heading, unused = Heading(""), False
    held: list[str] = []
    page, size, flushed = None, 0, 0
    for part in parts:
        if held and not unused and (isinstance(part, Heading) or part.page != page):
            yield heading.text, Block(held, page)
            held, flushed = [], size
        if isinstance(part, Heading):
            held += [heading.text] * unused
            heading, unused = part, True
            continue
        before = size
        for sentence in part.sentences:
            size += len(sentence)
            held.append(sentence)
        if size > before:
            page, unused = part.page, False
            if not _leads_in(held[-1], size - flushed):
                yield heading.text, Block(held, page)
                held, flushed = [], size
    yield heading.text, Block([*held, heading.text], heading.page) if unused else Block(held, page)


def _leads_in(last_sentence: str, size: int) -> bool:
    is_item = BETWEEN_CELLS in last_sentence or MARKER.match(last_sentence)
    is_label = size <= MAX_LABEL_CHARS and not ends_sentence(last_sentence) and not is_item
    return is_label or last_sentence.endswith((":", "\uff1a"))
