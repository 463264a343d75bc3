"""The text on a PDF's pages and where it stands, through PDFium."""

import ctypes
import math
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from inherit_mas.retrieval.documents import limits
from inherit_mas.retrieval.documents.blocks import MARKER, LeftOut
from inherit_mas.retrieval.documents.limits import Unreadable
from inherit_mas.retrieval.documents.lines import Line
from inherit_mas.retrieval.sentences import unwrapped

# Distances are in ems: multiples of the size of the type.
CELL_GAP = 1.3
WIDE_GAP = 0.5
WORD_GAP = 0.12
SAME_LINE = 0.6
RAISED = 0.2

_PDFIUM = threading.Lock()
"""PDFium is not safe in threads, even for different files."""
_HYPHEN = "\x02"
"""What PDFium puts for a hyphen at the end of a line, and for the line break after it."""
_WORD = re.compile(rf"[^\s{_HYPHEN}]+{_HYPHEN}?")
_DIGIT = re.compile(r"\d")
_BOLD = re.compile(rb"bold|black|heavy|demi|-medi\b|bx\d", re.IGNORECASE)
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\ue000-\uf8ff\ufeff\ufffd-\uffff]")
_SHAPES = re.compile("[\u2f00-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]+")  # radicals, ligatures and joined letters
_SYMBOL_BULLETS = ("\uf0b7", "\uf0a7", "\uf0d8", "\uf0fc")
_SARA_AM = "\u0e33"
"""A Thai vowel that is drawn in two parts, of which PDFium measures one."""
_THAI = re.compile("[\u0e00-\u0eff]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")


class _Word(NamedTuple):
    text: str
    start: int
    """The number of its first character on the page."""
    spaced: bool
    """Whether the file has a space before it, and not only a gap."""
    left: float
    right: float
    baseline: float
    size: float


def read_pages(data: bytes, left_out: LeftOut) -> list[list[Line]]:
    """Each page's lines, in the file's order. Scanned pages, comments and forms are added to `left_out`."""
    pages: list[list[Line]] = []
    characters = 0
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as document:
            limits.PAGES.check(len(document))
            for number, page in enumerate(document, 1):
                with closing(page):
                    text = page.get_textpage()
                    limits.CHARACTERS.check(characters := characters + text.count_chars())
                    pages.append([line for words in _rows(text.raw) for line in _lines(text.raw, words, number)])
                    if not pages[-1] and _has_picture(page):
                        left_out.scans.append(number)
                    left_out.kinds.update(_annotations(page))
    except pdfium.PdfiumError as error:
        # PDFium keeps its last error, so a later file can be blamed for an earlier one's.
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) and b"/Encrypt" in data:
            raise Unreadable("is encrypted; save a copy without the password") from None
        raise Unreadable("is damaged, or not a PDF; save or download it again") from None
    return pages


def _annotations(page: pdfium.PdfPage) -> Iterator[str]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind, has_text = raw.FPDFAnnot_GetSubtype(annotation), raw.FPDFAnnot_HasKey(annotation, b"Contents")
        raw.FPDFPage_CloseAnnot(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET:
            yield "form fields"
        elif has_text and kind != raw.FPDF_ANNOT_LINK:
            yield "comments"


def _has_picture(page: pdfium.PdfPage) -> bool:
    """Whether a page has an image, or more shapes than a blank page's background."""
    kinds = [part.type for part in islice(page.get_objects(), 5)]
    return raw.FPDF_PAGEOBJ_IMAGE in kinds or len(kinds) == 5


def _rows(page: object) -> Iterator[list[_Word]]:
    """The words that follow each other on one baseline. PDFium's own lines break at every superscript."""
    row: list[_Word] = []
    for word in _words(page):
        if row and abs(word.baseline - row[0].baseline) > SAME_LINE * max(word.size, row[0].size):
            yield row
            row = []
        row.append(word)
    if row:
        yield row


def _lines(page: object, row: list[_Word], number: int) -> Iterator[Line]:
    """A row's text, as a line for each cell if it is a table's."""
    gaps = [_gap(*pair) for pair in pairwise(row)]
    justified = gaps and max(gaps) < min(4, 1.1 * min(gaps)) and not any(_DIGIT.search(word.text) for word in row)
    starts = [] if justified else [index for index, gap in enumerate(gaps, 1) if gap > CELL_GAP]
    if starts[:1] == [1] and (row[0].text in _SYMBOL_BULLETS or MARKER.fullmatch(f"{row[0].text} ")):
        del starts[0]
    for start, stop in pairwise([0, *starts, len(row)]):
        words = row[start:stop]
        if text := _text(words):
            largest = max(words, key=lambda word: (len(word.text) > 1, word.size))
            left, right = min(word.left for word in words), max(word.right for word in words)
            if len(_RIGHT_TO_LEFT.findall(text)) > len(text) / 2:
                left, right = -right, -left
            bold = all(_is_bold(page, word.start) for word in words)
            yield Line((text,), number, left, right, largest.baseline, largest.size, bold)


def _text(words: list[_Word]) -> str:
    parts = ["-" if words[0].text in _SYMBOL_BULLETS else words[0].text]
    for before, word in pairwise(words):
        raised = word.size < 0.9 * before.size and word.baseline - before.baseline > RAISED * before.size
        if raised and word.text.lstrip("-\u2212").isdigit():
            # After punctuation it points to a footnote. Elsewhere, ten cubed must not read as 103.
            parts.append("" if before.text[-1] in ".,;:!?\u201d" else f"^{word.text}")
        else:
            parts += [_space(before, word), word.text]
    text = re.sub(f"{_HYPHEN}|\xad$", "-", "".join(parts))
    text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "ignore")  # PDFium may give halves
    return unwrapped(_UNPRINTABLE.sub("", _SHAPES.sub(lambda shapes: unicodedata.normalize("NFKC", shapes[0]), text)))


def _space(before: _Word, word: _Word) -> str:
    """What stands between two words. A line break, unlike a space, will vanish between Chinese characters."""
    gap = 0 if before.text[-1] == _SARA_AM and _THAI.match(word.text) else _gap(before, word)
    if word.spaced or gap > (WORD_GAP if _THAI.match(word.text) else WIDE_GAP):
        return " "
    return "\n" if gap > WORD_GAP else ""


def _gap(before: _Word, word: _Word) -> float:
    return max(word.left - before.right, before.left - word.right) / max(before.size, word.size)


def _words(page: object) -> Iterator[_Word]:
    codes = (raw.FPDFText_GetUnicode(page, index) for index in range(raw.FPDFText_CountChars(page)))
    text = "".join([chr(min(code, 0x10FFFF)) for code in codes])
    for found in _WORD.finditer(text):
        start, stop = found.span()
        spaced = text[start - 1].isspace() and raw.FPDFText_IsGenerated(page, start - 1) == 0
        parts = [stop - start]
        if _DIGIT.search(found[0]):  # it may hold a superscript
            sizes = (round(_type(page, index)[0], 1) for index in range(start, stop))
            parts = [len(list(same)) for _, same in groupby(sizes)]
        for length in parts:
            yield _word(page, text[start : start + length], start, spaced)
            start, spaced = start + length, False


def _type(page: object, index: int) -> tuple[float, float]:
    """A character's size, and the angle of its line."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(page, index, matrix)
    size = abs(raw.FPDFText_GetFontSize(page, index)) * math.hypot(matrix.c, matrix.d)
    return size if 0.01 < size < 1e6 else 1, math.atan2(matrix.b, matrix.a)


def _word(page: object, text: str, first: int, spaced: bool) -> _Word:
    """A word with its place, on a page that is turned so that the word is level."""
    size, angle = _type(page, first)
    cos, sin = math.cos(angle), math.sin(angle)
    x, y, box = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF()
    raw.FPDFText_GetCharOrigin(page, first, x, y)
    edges = []
    for index in first, first + len(text) - 1:
        raw.FPDFText_GetLooseCharBox(page, index, box)
        edges += [box.left * cos + box.bottom * sin, box.right * cos + box.top * sin]
    if edges[0] < edges[2] and _RIGHT_TO_LEFT.match(text[-1]) and not _DIGIT.search(text):
        text = text[::-1]  # PDFium gives some Arabic words from left to right
    return _Word(text, first, spaced, min(edges), max(edges), y.value * cos - x.value * sin, size)


def _is_bold(page: object, index: int) -> bool:
    font = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(page, index, font, len(font), None)
    return bool(_BOLD.search(font.value))
