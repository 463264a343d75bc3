"""PDF, Word and HTML files as paragraphs. Their libraries are the `documents` extra."""

from collections.abc import Iterable
from pathlib import Path

from inherit_mas.core.errors import InputError, missing_extra
from inherit_mas.data.files import reading
from inherit_mas.retrieval.documents import limits
from inherit_mas.retrieval.documents.blocks import Block, Heading, paragraphs
from inherit_mas.retrieval.paragraph import Paragraph


def read_document(path: Path, name: str, scans: list[int]) -> list[Paragraph]:
    """The file's paragraphs, titled by `name`. The numbers of pages that are only pictures are added to `scans`."""
    with reading(path):
        try:
            limits.BYTES.check(size := path.stat().st_size)
            return list(paragraphs(name, READERS[path.suffix.lower()](path.read_bytes(), scans))) if size else []
        except ModuleNotFoundError:
            raise missing_extra("documents", str(path)) from None
        except limits.Unreadable as why:
            raise InputError(f"{path} {why}") from None


def _pdf(data: bytes, scans: list[int]) -> Iterable[Block | Heading]:
    from inherit_mas.retrieval.documents import layout, pdf

    return layout.blocks(pdf.read_pages(data, scans))


def _word(data: bytes, _: list[int]) -> Iterable[Block | Heading]:
    from inherit_mas.retrieval.documents import html, word

    return html.blocks(word.as_html(data))


def _html(data: bytes, _: list[int]) -> Iterable[Block | Heading]:
    from inherit_mas.retrieval.documents import html

    return html.blocks(html.decoded(data))


READERS = {".pdf": _pdf, ".docx": _word, ".html": _html, ".htm": _html, ".xhtml": _html}
