"""A Word file as HTML, through mammoth."""

import io
import zipfile

import mammoth

from inherit_mas.retrieval.documents import limits
from inherit_mas.retrieval.documents.limits import Unreadable

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
# Word works out a list's numbers as it shows them. Counting the items would often give others, so they get none.
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p:ordered-list({level}) => ul > li:fresh" for level in range(1, 10)),
        *(f"p:unordered-list({level}) => ul > li:fresh" for level in range(1, 10)),
    ]
)


def as_html(data: bytes) -> str:
    """The body, text boxes and notes, with tracked changes accepted."""
    if data.startswith(_COMPOUND_FILE):
        raise Unreadable("is encrypted, or in Word's old format; save a copy as .docx without a password")
    try:
        _check_size(data)
        converted = mammoth.convert_to_html(
            io.BytesIO(data), style_map=_STYLES, include_embedded_style_map=False, convert_image=lambda _: []
        )
    except Unreadable:
        raise
    except Exception:  # a damaged archive or part fails in many ways, and mammoth has no error of its own
        raise Unreadable("is damaged, or not a Word file; save it again as .docx") from None
    return str(converted.value)


def _check_size(data: bytes) -> None:
    """Refuse a small archive that would fill the memory, before any of it is parsed."""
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
