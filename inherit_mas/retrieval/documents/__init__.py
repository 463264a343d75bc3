"""PDF, Word and HTML files as paragraphs. Their libraries are the `documents` extra."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from inherit_mas.core.errors import InputError, missing_extra
from inherit_mas.data.files import reading
from inherit_mas.retrieval.documents import limits
from inherit_mas.retrieval.documents.blocks import Block, Heading, LeftOut, paragraphs
from inherit_mas.retrieval.paragraph import Paragraph


def read_document(path: Path, name: str, left_out: LeftOut) -> list[Paragraph]:
    """The file's paragraphs, titled by `name`. What can be seen and is not read is added to `left_out`."""
    with reading(path):
        try:
            limits.BYTES.check(size := path.stat().st_size)
            parts = READERS[path.suffix.lower()](path.read_bytes(), left_out) if size else []
            return list(paragraphs(name, _within_limit(parts)))
        except ModuleNotFoundError:
            raise missing_extra("documents", str(path)) from None
        except limits.Unreadable as why:
            raise InputError(f"{path} {why}") from None


def _within_limit(parts: Iterable[Block | Heading]) -> Iterator[Block | Heading]:
    size = 0
    for part in parts:
        sentences = []
        for sentence in () if isinstance(part, Heading) else part.sentences:
            limits.CHARACTERS.check(size := size + len(sentence))
            sentences.append(sentence)
        yield part if isinstance(part, Heading) else Block(sentences, part.page)


def _pdf(data: bytes, left_out: LeftOut) -> Iterable[Block | Heading]:
    from inherit_mas.retrieval.documents import layout, pdf

    return layout.blocks(pdf.read_pages(data, left_out))


def _word(data: bytes, left_out: LeftOut) -> Iterable[Block | Heading]:
    from inherit_mas.retrieval.documents import html, word

    return html.blocks(word.as_html(data, left_out), left_out)


def _html(data: bytes, left_out: LeftOut) -> Iterable[Block | Heading]:
    from inherit_mas.retrieval.documents import html

    return html.blocks(html.decoded(data), left_out)


READERS = {".pdf": _pdf, ".docx": _word, ".html": _html, ".htm": _html, ".xhtml": _html}
