"""A paragraph, which is the unit that a search returns, and how it gets its title and its size."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MAX_PARAGRAPH_CHARS = 1_500
MAX_HEADING_CHARS = 120


class Paragraph(NamedTuple):
    """A title and its sentences."""

    title: str
    sentences: tuple[str, ...]


def title(file: str, number: int, heading: str, page: int | None = None) -> str:
    """A unique title that leads back to the place, such as "guide.pdf #3 (page 2): Setup"."""
    place = f"{file} #{number} (page {page})" if page else f"{file} #{number}"
    return f"{place}: {heading}" if heading else place


def subject(title: str) -> str:
    """What a paragraph is about, as another would mention it: its heading, without a remark in brackets."""
    heading = re.sub(r"^.* #\d+(?: \(page \d+\))?(?:: |$)", "", title)
    return re.sub(r" \([^()]*\)$", "", heading)


def packed(sentences: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Group sentences in order, as many together as a paragraph may hold."""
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
