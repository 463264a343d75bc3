"""The paragraphs of a folder's documents, and the names of all that was skipped."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from inherit_mas.core.errors import InputError
from inherit_mas.core.logs import log
from inherit_mas.core.text import well_formed
from inherit_mas.data.files import read_text
from inherit_mas.retrieval.documents import READERS, read_document
from inherit_mas.retrieval.paragraph import Paragraph
from inherit_mas.retrieval.prose import split_document

TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
SUFFIXES = (*TEXT_SUFFIXES, *READERS)
OTHER_DOCUMENTS = (".doc", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".odp", ".epub", ".mht", ".mhtml")
INDEX_LOCK = "inherit-index.lock"
"""The first file that is made in the folder of an index."""


class Skipped(NamedTuple):
    """A file, a folder or some pages that were not read. `why` goes on from the name: "is encrypted"."""

    file: str
    why: str


def read_folder(folder: Path, skipped: list[Skipped]) -> Iterator[Paragraph]:
    """The paragraphs of each document, in an order that is the same on every system. The rest is added to `skipped`."""
    for path, why in sorted(_entries(folder), key=lambda entry: entry[0].as_posix()):
        name = well_formed(path.relative_to(folder).as_posix())
        try:
            yield from () if why else read_file(path, name, skipped)
        except InputError as error:
            why = str(error).removeprefix(f"{path} ")
        if why:
            skipped.append(Skipped(name, why))


def read_file(path: Path, name: str, skipped: list[Skipped]) -> list[Paragraph]:
    """A document's paragraphs, at least one, titled by `name`. Pages that are only pictures are added to `skipped`."""
    suffix, scans = path.suffix.lower(), list[int]()
    if suffix in TEXT_SUFFIXES:
        paragraphs = list(split_document(name, read_text(path)))
    elif suffix in READERS:
        paragraphs = read_document(path, name, scans)
    else:
        advice = "; save it as .docx or .pdf" if suffix in OTHER_DOCUMENTS else ""
        raise InputError(f"{path} is not a .pdf, .docx, .html, .txt, .md or .rst file{advice}")
    scanned = "holds pictures and no text; run it through OCR"
    if not paragraphs:
        raise InputError(f"{path} {scanned if scans else 'holds no text'}")
    if scans:
        skipped.append(Skipped(f"{name} (page{'s' * (len(scans) > 1)} {', '.join(map(str, scans))})", scanned))
    return paragraphs


def reasons(skipped: Iterable[Skipped]) -> list[str]:
    """A line for each reason, with every name that it holds for."""
    names = defaultdict(list)
    for file, why in skipped:
        names[why].append(repr(file))  # so that an escape sequence in a name stays text
    return [f"{'each of ' * (len(files) > 1)}{', '.join(files)} {why}" for why, files in names.items()]


def warn(skipped: Sequence[Skipped]) -> None:
    for reason in reasons(skipped):
        log().warning(f"skipped: {reason}")


def _entries(folder: Path) -> list[tuple[Path, str]]:
    """Each file, and each folder that is not entered, with the reason to skip it if there is one."""
    entries: list[tuple[Path, str]] = []

    def unreadable(error: OSError) -> None:
        entries.append((Path(error.filename), f"cannot be read: {error.strerror}"))

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        why = {name: _reason_to_skip(Path(parent, name)) for name in (*folders, *files)}
        entries += [(Path(parent, name), why[name]) for name in (*filter(why.get, folders), *files)]
        folders[:] = [name for name in folders if not why[name]]
    return entries


def _reason_to_skip(path: Path) -> str:
    if path.name.startswith(".") or path.match("~$*.docx"):  # Word keeps the latter beside an open document
        return "is hidden"
    if not os.path.isdir(path):  # noqa: PTH112 (`Path` raises where the system refuses to tell)
        return "" if os.path.isfile(path) else "is not a file that can be opened"  # noqa: PTH113
    if path.is_symlink():
        return "is a link to a folder"
    return "is an index" if os.path.lexists(path / INDEX_LOCK) else ""
