"""A Word file as HTML, through mammoth."""

import io
import re
import zipfile
from collections.abc import Iterator
from html import escape, unescape
from xml.etree import ElementTree

import mammoth

from inherit_mas.retrieval.documents import limits
from inherit_mas.retrieval.documents.blocks import LeftOut
from inherit_mas.retrieval.documents.limits import Unreadable

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_SHOWN_PART = re.compile(
    r"word/(?:document|header|footer|footnotes|endnotes|comments|diagrams/data|charts/chart)\d*\.xml"
)
# mammoth drops these with the text inside them, and reads through a smart tag.
_WRAPPER = re.compile(rb"(</?w:)(?:fldSimple|ruby|rubyBase|dir|bdo)\b")
_LEFT_OUT = {"oMath": "equations", "comment": "comments", "altChunk": "embedded documents"}
# Word works out a list's numbers as it shows them. Counting the items would often give others, so they get none.
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p:ordered-list({level}) => ul > li:fresh" for level in range(1, 10)),
        *(f"p:unordered-list({level}) => ul > li:fresh" for level in range(1, 10)),
    ]
)


def as_html(data: bytes, left_out: LeftOut) -> str:
    """The text, with tracked changes accepted. What mammoth passes over, such as a page's header, comes first."""
    if data.startswith(_COMPOUND_FILE):
        raise Unreadable("is encrypted, or in Word's old format; save a copy as .docx without a password")
    try:
        file, texts = io.BytesIO(), list[list[str]]()
        with zipfile.ZipFile(file, "w") as archive:
            for name, part in _parts(data):
                archive.writestr(name, _WRAPPER.sub(rb"\1smartTag", part))
                if _SHOWN_PART.fullmatch(name):
                    _gather(ElementTree.fromstring(part), [], texts, left_out)
        body = mammoth.convert_to_html(
            file, style_map=_STYLES, include_embedded_style_map=False, convert_image=lambda _: []
        ).value
    except Unreadable:
        raise
    except Exception:  # a damaged archive or part fails in many ways, and mammoth has no error of its own
        raise Unreadable("is damaged, or not a Word file; save it again as .docx") from None
    return "".join([*(f"<p>{escape(text)}</p>" for text in dict.fromkeys(_missing(texts, body))), body])


def _gather(element: ElementTree.Element, runs: list[str], texts: list[list[str]], left_out: LeftOut) -> None:
    """Add to `texts` the runs of each paragraph, and of each reading that is set above a word."""
    tag = element.tag.rpartition("}")[2]
    if tag in _LEFT_OUT:
        left_out.kinds.add(_LEFT_OUT[tag])
    elif tag in ("t", "tab", "br"):
        runs.append(element.text or " ")
    elif tag not in ("del", "moveFrom"):
        if tag in ("p", "rt"):
            texts.append(runs := [])
        for child in element:
            _gather(child, runs, texts, left_out)


def _missing(texts: list[list[str]], body: str) -> Iterator[str]:
    """The texts with a run that the body lacks. Most follow each other there, so the search goes on from the last."""
    read, place = unescape(re.sub("<[^>]*>", "", body)), 0
    for runs in texts:
        for run in filter(re.compile(r"\w").search, runs):
            if (found := read.find(run, place)) < 0 and (found := read.find(run)) < 0:
                yield "".join(runs)
                break
            place = found


def _parts(data: bytes) -> Iterator[tuple[str, bytes]]:
    """The files in the archive. A small one that would fill the memory is refused before that part is parsed."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()))
        tags = 0
        for member in archive.infolist():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("Word uses no other method, and zipfile unpacks the others without a bound")
            with archive.open(member) as file:
                part = file.read(member.file_size)
            limits.TAGS.check(tags := tags + part.count(b"<"))
            if member.filename.endswith((".xml", ".rels")) and b"<!ENTITY" in part:
                raise ValueError("Word declares no entities, and they can multiply the text")
            yield member.filename, part
