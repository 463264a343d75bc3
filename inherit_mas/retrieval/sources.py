"""Paragraphs from the Wikipedia archive, a BEIR corpus or documents, and the names of all that was skipped."""

import bz2
import os
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from inherit_mas.core.errors import InputError
from inherit_mas.core.logs import log
from inherit_mas.core.text import well_formed
from inherit_mas.data.columns import listed
from inherit_mas.data.files import MAX_LINE_CHARS, parse_json, read_text, reading
from inherit_mas.data.records import Record, read_records
from inherit_mas.retrieval.documents import READERS, read_document
from inherit_mas.retrieval.documents.blocks import LeftOut
from inherit_mas.retrieval.paragraph import Paragraph
from inherit_mas.retrieval.prose import split_document
from inherit_mas.retrieval.sentences import split_sentences

TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
SUFFIXES = (*TEXT_SUFFIXES, *READERS)
OTHER_DOCUMENTS = (".doc", ".odt", ".rtf", ".pages", ".ppt", ".pptx", ".odp", ".epub", ".mht", ".mhtml")
TEXT_FIELDS = ("text", "contents", "content", "body")
INDEX_LOCK = "inherit-index.lock"
"""The first file that is made in the folder of an index."""


class Skipped(NamedTuple):
    """A file, a folder or some pages that were not read. `why` goes on from the name: "is encrypted"."""

    file: str
    why: str


class _Entry(BaseModel, coerce_numbers_to_str=True):
    id: str | None = Field(None, validation_alias=AliasChoices("_id", "id"))
    title: str | None = None
    text: str | list[str] = Field(validation_alias=AliasChoices(*TEXT_FIELDS))


def _reasons(skipped: Iterable[Skipped]) -> list[str]:
    """A line for each reason, with every name that it holds for."""
    names = defaultdict(list)
    for file, why in skipped:
        names[why].append(repr(file))  # so that an escape sequence in a name stays text
    return [f"{'each of ' * (len(files) > 1)}{', '.join(files)} {why}" for why, files in names.items()]


def warn(skipped: Sequence[Skipped]) -> None:
    for reason in _reasons(skipped):
        log().warning(f"skipped: {reason}")


def read_paragraphs(source: Path, report: Callable[[Sequence[Skipped]], None] = warn) -> Iterator[Paragraph]:
    """The paragraphs of a file or folder: at least one, and none that is blank.

    After the last one, `report` is told what was skipped. If there is none, the error says that instead.
    """
    empty = True
    skipped: list[Skipped] = []
    for paragraph in _read(source, skipped):
        if any(map(str.strip, paragraph.sentences)):
            empty = False
            yield paragraph
    if empty:
        expected = f" in {', '.join(SUFFIXES)} files" if source.is_dir() and not skipped else ""
        causes = f" that can be read: {'. Also, '.join(_reasons(skipped))}" if skipped else ""
        raise InputError(f"{source} holds no text{expected}{causes}")
    report(skipped)


def _read(source: Path, skipped: list[Skipped]) -> Iterable[Paragraph]:
    if (beir := source / "corpus.jsonl").is_file():
        others = sorted(path.name for path in source.glob("*") if path != beir)
        skipped += (Skipped(well_formed(name), f"lies beside {beir.name}, which is read alone") for name in others)
        source = beir
    if source.is_dir():
        return _read_folder(source, skipped)
    if source.suffix.lower() in (*SUFFIXES, *OTHER_DOCUMENTS):
        return _read_file(source, well_formed(source.name), skipped)
    if source.suffix == ".bz2" and Path(source.stem).suffix.lower() in (*SUFFIXES, *OTHER_DOCUMENTS):
        raise InputError(f"{source} is a compressed document: unpack it first")
    if source.suffix == ".bz2" and not {".json", ".jsonl"} & {*source.suffixes}:
        return map(_paragraph, _archive(source))
    return _corpus(source)


def _read_folder(folder: Path, skipped: list[Skipped]) -> Iterator[Paragraph]:
    """The paragraphs of each document, in an order that is the same on every system. The rest is added to `skipped`."""
    for path, why in sorted(_entries(folder), key=lambda entry: entry[0].as_posix()):
        name = well_formed(path.relative_to(folder).as_posix())
        try:
            yield from () if why else _read_file(path, name, skipped)
        except InputError as error:
            why = str(error).removeprefix(f"{path} ")
        if why:
            skipped.append(Skipped(name, why))


def _read_file(path: Path, name: str, skipped: list[Skipped]) -> list[Paragraph]:
    """A document's paragraphs, at least one, titled by `name`. The parts that are not read are added to `skipped`."""
    suffix, left_out = path.suffix.lower(), LeftOut()
    if suffix in TEXT_SUFFIXES:
        paragraphs = list(split_document(name, read_text(path)))
    elif suffix in READERS:
        paragraphs = read_document(path, name, left_out)
    else:
        advice = "; save it as .docx or .pdf" if suffix in OTHER_DOCUMENTS else ""
        raise InputError(f"{path} is not a .pdf, .docx, .html, .txt, .md or .rst file{advice}")
    scans, scanned = left_out.scans, "holds pictures and no text; run it through OCR"
    if not paragraphs:
        besides = f" besides {' and '.join(sorted(left_out.kinds))}" * bool(left_out.kinds)
        raise InputError(f"{path} {scanned if scans else 'holds no text' + besides}")
    skipped += (Skipped(name, f"is read without its {kind}") for kind in sorted(left_out.kinds))
    if scans:
        skipped.append(Skipped(f"{name} (page{'s' * (len(scans) > 1)} {', '.join(map(str, scans))})", scanned))
    return paragraphs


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


def _corpus(path: Path) -> Iterator[Paragraph]:
    for record in read_records(path):
        if record.fields.keys().isdisjoint(TEXT_FIELDS):
            raise record.error(
                f"none of its fields {listed(record.fields)} is named as a text is; rename one to 'text'"
            )
        title, sentences = _paragraph(record)
        yield Paragraph(title, sentences if "".join(sentences).strip() or not record.get("title") else (title,))


def _paragraph(record: Record) -> Paragraph:
    entry = record.parse(_Entry)
    sentences = split_sentences(entry.text) if isinstance(entry.text, str) else entry.text
    return Paragraph(entry.title or entry.id or record.place, tuple(sentences))


def _archive(path: Path) -> Iterator[Record]:
    """A compressed tar of compressed JSON Lines files, read without unpacking."""
    with reading(path), path.open("rb") as file:
        try:
            with bz2.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    is_part = member.isfile() and Path(member.name).match("wiki_*.bz2")
                    if is_part and (part := archive.extractfile(member)):
                        yield from _part(path / member.name, bz2.BZ2File(part))
        except (tarfile.TarError, EOFError, OSError) as error:
            raise InputError(
                f"{path} is not a whole Wikipedia archive ({error}); run: inherit-mas data get wikipedia"
            ) from None


def _part(path: Path, lines: bz2.BZ2File) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_CHARS), b""), 1):
        if line := line.strip():
            yield Record(path, f"line {number}", parse_json(line, path, number))
