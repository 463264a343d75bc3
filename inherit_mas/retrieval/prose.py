"""Cutting plain text, Markdown and reStructuredText into paragraphs."""

import re
from collections.abc import Iterator
from itertools import groupby

from inherit_mas.retrieval.documents.blocks import Block, Heading, paragraphs
from inherit_mas.retrieval.paragraph import MAX_HEADING_CHARS, Paragraph
from inherit_mas.retrieval.sentences import ends_unspaced, split_sentences, unwrapped

MIN_WRAPPED_CHARS = 15

_ITEM = re.compile(r"[-*+] |\d{1,2}[.)] |\|")


def split_document(name: str, text: str) -> Iterator[Paragraph]:
    """A document's paragraphs, with unique titles such as "guide.md #3: Setup" that lead back to the place."""
    suffix = name.lower().rpartition(".")[2]
    return paragraphs(name, _plain(text) if suffix == "txt" else _marked_up(text, is_rst=suffix == "rst"))


def _marked_up(text: str, *, is_rst: bool) -> Iterator[Block | Heading]:
    """Cut Markdown or reStructuredText into blocks and headings.

    The parser only finds headings, code and rules. All other lines are kept as typed, whatever it makes of them.
    """
    from markdown_it import MarkdownIt

    # reStructuredText underlines its headings as Markdown may, and has no fences.
    parser = MarkdownIt().disable(["inline", "text_join", *["fence", "heading"] * is_rst])
    lines, done = text.split("\n"), 0
    tokens = parser.parse(text)
    for number, token in enumerate(tokens):
        if token.level or not token.map or token.type not in ("heading_open", "fence", "hr"):
            continue
        yield from _plain("\n".join(lines[done : token.map[0]]))
        done = token.map[1]
        if token.type == "fence":
            code = [token.info, *token.content.split("\n")]
            yield Block([sentence for line in code for sentence in split_sentences(line)])
        elif token.type == "heading_open":
            heading = unwrapped(re.sub(r"^\W+\n", "", tokens[number + 1].content))  # without a line above it
            yield Heading(heading) if 0 < len(heading) <= MAX_HEADING_CHARS else Block(split_sentences(heading))
    yield from _plain("\n".join(lines[done:]))


def _plain(text: str) -> Iterator[Block]:
    """Make a block of each run of lines. A list item, a table row and a line of dashes are never joined to others."""
    for _, lines in groupby(map(str.strip, text.splitlines()), key=bool):
        items: list[list[str]] = []
        for line in filter(None, lines):
            if not items or _ITEM.match(line) or not all(map(_has_word, (line, items[-1][-1]))):
                items.append([])
            items[-1].append(line)
        yield Block([sentence for item in items for text in _joined(item) for sentence in split_sentences(text)])


def _has_word(line: str) -> bool:
    return any(map(str.isalnum, line))


def _joined(lines: list[str]) -> Iterator[str]:
    """Lines as running text. Where no space would mark its end, a short line such as a heading stands apart."""
    wrapped_length = max(MIN_WRAPPED_CHARS, max(map(len, lines)) / 2)
    start = 0
    for stop, line in enumerate(lines, 1):
        if stop == len(lines) or (len(line) < wrapped_length and ends_unspaced(line)):
            yield unwrapped("\n".join(lines[start:stop]))
            start = stop
