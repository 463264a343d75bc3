"""Headings, paragraphs, lists and tables from the lines of printed pages. A PDF records only where text stands."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from inherit_mas.retrieval.documents.blocks import (
    MARKER,
    Block,
    Heading,
    could_be_heading,
    item_sentences,
    row_sentences,
)
from inherit_mas.retrieval.documents.lines import Line, with_rows, without_margins
from inherit_mas.retrieval.paragraph import MAX_HEADING_CHARS
from inherit_mas.retrieval.sentences import ends_sentence, ends_unspaced, split_sentences, unwrapped

MAX_FOOTNOTES = 10
MIN_COLUMN_EMS = 12

_WORD = re.compile(r"[^\W\d]+(?:[-\u2010][^\W\d]+)*")
_BROKEN_WORD = re.compile(r"(?<![\w-])([\w-]*\w)[-\u2010]\n(\w+)")
_LEADER = re.compile(r"(?: ?\.){5,} ?")


@dataclass
class _Paragraph:
    """Items, such as those of a list or a table, each of one or more lines."""

    items: list[list[Line]]
    runs_on: bool = False
    """Whether its last line is full, and leaves a sentence open."""

    @property
    def first(self) -> Line:
        return self.items[0][0]


def blocks(pages: list[list[Line]]) -> Iterator[Block | Heading]:
    if not any(pages):
        return
    body_size = _usual((line.size, line) for page in pages for line in page)
    pages, margins = without_margins(pages, body_size)
    yield Block([sentence for text in margins for sentence in split_sentences(text)])
    lines = [line for page in pages for line in with_rows(page)]
    vocabulary = {word for line in lines for word in _whole_words(line.text)}
    header: list[str] = []
    for paragraph in _paragraphs(lines):
        first, sentences = paragraph.first, list[str]()
        texts = [_joined("\n".join(line.text for line in item), vocabulary) for item in paragraph.items]
        if _stands_out(paragraph, body_size) and could_be_heading(" ".join(texts)):
            header = []
            yield Heading(unwrapped("\n".join(texts)), first.page)
            continue
        for (line, *_), text in zip(paragraph.items, texts, strict=True):
            cells = [_joined(cell, vocabulary) for cell in line.cells] if line.is_row else []
            if not cells:
                header = []
                sentences += item_sentences(text)
            elif header in ([], cells) and _is_header(line):
                header = cells
                sentences += row_sentences(cells)
            else:
                sentences += row_sentences(cells, header)
        yield Block(sentences, first.page)


def _stands_out(paragraph: _Paragraph, body_size: float) -> bool:
    first = paragraph.first
    bold = first.bold and len(paragraph.items) == 1 and not first.is_row
    return (bold or first.size > 1.12 * body_size) and not _LEADER.search(first.text)


def _is_header(row: Line) -> bool:
    """Whether a row is a table's header.

    It must be bold, and not end in a number as a total does or a chapter in a table of contents.
    """
    return row.bold and len(row.text) <= MAX_HEADING_CHARS and any(map(str.isalpha, row.cells[-1]))


def _usual(values: Iterable[tuple[float, Line]]) -> float:
    """The median of the values, where each counts as often as its line has characters."""
    counts = Counter[float]()
    for value, line in values:
        counts[round(value, 2)] += len(line.text)
    remaining = counts.total() / 2
    return next((value for value in sorted(counts) if (remaining := remaining - counts[value]) <= 0), 0)


def _paragraphs(lines: list[Line]) -> list[_Paragraph]:
    width = _usual((line.right - line.left, line) for line in lines)
    paragraphs: list[_Paragraph] = []
    for stack in _stacks(lines):
        margin = max(max(line.right for line in stack), stack[0].left + (0.8 if len(stack) == 1 else 0.4) * width)
        if paragraph := _left_open(paragraphs, stack[0]):
            paragraph.items[-1].append(stack[0])
        elif paragraphs and _is_next_item(paragraphs[-1].items[-1][0], stack[0]):
            (paragraph := paragraphs[-1]).items.append([stack[0]])
        else:
            paragraphs.append(paragraph := _Paragraph([[stack[0]]]))
        for above, line in pairwise(stack):
            if _starts_paragraph(above, line, margin):
                paragraphs.append(paragraph := _Paragraph([[line]]))
            elif _starts_item(above, line, margin):
                paragraph.items.append([line])
            else:
                paragraph.items[-1].append(line)
        last = stack[-1]
        paragraph.runs_on = not (last.is_row or _is_closed(last)) and margin - last.right < 0.25 * (margin - last.left)
    return paragraphs


def _stacks(lines: list[Line]) -> Iterator[list[Line]]:
    """Runs of lines that stand one under the other, with no more space between them than a paragraph's have."""
    drops = ((_drop(above, line), line) for above, line in pairwise(lines) if _goes_on(above, line))
    spacing = _usual((drop, line) for drop, line in drops if 0.8 < drop < 2.6) or 1.3
    stack: list[Line] = []
    for line in lines:
        if stack and not _is_stacked(stack[-1], line, spacing):
            yield stack
            stack = []
        stack.append(line)
    if stack:
        yield stack


def _is_stacked(above: Line, line: Line, spacing: float) -> bool:
    drop = _drop(above, line)
    if above.is_row or line.is_row:
        return above.is_row == line.is_row and drop > 0 and _same_size(above, line)
    close = 0 < drop < 1.2 * spacing and line.left < above.right
    if _goes_on(above, line) and line.text[0].islower():
        return close or (0 < drop < 2.6 and _same_size(above, line) and abs(line.left - above.left) < 1)
    return close and _same_size(above, line)


def _left_open(paragraphs: list[_Paragraph], line: Line) -> _Paragraph | None:
    """The paragraph that `line` goes on with at the top of a page or column, passing over footnotes."""
    for paragraph in reversed(paragraphs[-MAX_FOOTNOTES:]):
        last = paragraph.items[-1][-1]
        if _same_size(last, line):
            turned = line.page == last.page + 1 or _drop(last, line) < 0
            alike = last.bold == line.bold and not (line.is_row or MARKER.match(line.text))
            is_prose = _goes_on(last, line) or last.right - last.left > MIN_COLUMN_EMS * last.size
            return paragraph if paragraph.runs_on and turned and alike and is_prose else None
        if last.size > line.size:
            break
    return None


def _is_next_item(item: Line, line: Line) -> bool:
    """Whether a list goes on, although there is space between its items."""
    alike = item.page == line.page and _same_size(item, line) and not (item.bold or line.bold)
    return alike and all(marker and len(marker[0]) <= 4 for marker in map(MARKER.match, (item.text, line.text)))


def _starts_paragraph(above: Line, line: Line, margin: float) -> bool:
    if line.is_row:
        return False
    if above.bold != line.bold and (_is_closed(above) or _is_short(above, line, margin) or line.text[0].isupper()):
        return True
    if MARKER.match(line.text) or not ends_sentence(above.text):
        return False
    return _is_short(above, line, margin) or (line.left > above.left + 0.8 * line.size and not MARKER.match(above.text))


def _starts_item(above: Line, line: Line, margin: float) -> bool:
    if line.is_row or _LEADER.search(above.text):
        return True
    short = _is_short(above, line, margin)
    if MARKER.match(line.text):  # a number may also be the last word of a sentence
        return short or _is_closed(above) or not line.text[0].isalnum() or line.left < above.left - 1
    return short and (not _goes_on(above, line) or margin - above.right > 0.35 * (margin - above.left))


def _is_short(above: Line, line: Line, margin: float) -> bool:
    """Whether the first word of `line` would have fitted above, so that someone meant the break."""
    word = line.text.partition(" ")[0]
    letters = min(len(word), 8) if ends_unspaced(word[:1]) else len(word)
    return margin - above.right > 1.3 * (letters + 2) * (line.right - line.left) / len(line.text)


def _is_closed(line: Line) -> bool:
    return ends_sentence(line.text) or line.text.endswith((":", ";")) or bool(_LEADER.search(line.text))


def _goes_on(above: Line, line: Line) -> bool:
    return not _is_closed(above) and (line.text[0].islower() or ends_unspaced(above.text))


def _same_size(above: Line, line: Line) -> bool:
    return abs(above.size - line.size) < 0.07 * line.size


def _drop(above: Line, line: Line) -> float:
    """How far `line` stands below `above`, in ems; 0 on another page."""
    return (above.baseline - line.baseline) / line.size if above.page == line.page else 0


def _whole_words(text: str) -> list[str]:
    """The words of a line but for the first and last, which may be halves."""
    return _WORD.findall(text.lower().replace("\u2010", "-"))[1:-1]


def _joined(lines: str, vocabulary: set[str]) -> str:
    """Lines as running text. The rest of the document tells whether a hyphen at a line's end belongs to the word."""

    def mended(broken: re.Match[str]) -> str:
        head, tail = broken.groups()
        whole, compound = f"{head}{tail}", f"{head}-{tail}"
        if whole.lower() in vocabulary:
            return whole
        is_plain = head.isalpha() and tail.isalpha() and (tail.islower() != head.isupper() or whole.isupper())
        both_are_words = min(len(head), len(tail)) > 2 and {head.lower(), tail.lower()} <= vocabulary
        return compound if compound.lower() in vocabulary or both_are_words or not is_plain else whole

    return unwrapped(_LEADER.sub(" \u2026 ", _BROKEN_WORD.sub(mended, lines)))
