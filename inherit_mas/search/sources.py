"""Paragraphs from the Wikipedia archive, a BEIR corpus or a folder of text files, one at a time."""

import bz2
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from inherit_mas.core.errors import InputError
from inherit_mas.core.text import well_formed
from inherit_mas.data.files import MAX_LINE_CHARS, parse_json, read_text, reading
from inherit_mas.data.records import Record, read_records
from inherit_mas.search.paragraph import Paragraph
from inherit_mas.search.prose import split_document, split_sentences

TEXT_SUFFIXES = (".txt", ".md", ".rst")


class _Entry(BaseModel, coerce_numbers_to_str=True):
    id: str | None = Field(None, validation_alias=AliasChoices("_id", "id"))
    title: str | None = None
    text: str | list[str]


def read_paragraphs(source: Path) -> Iterator[Paragraph]:
    """The paragraphs of a file or folder: at least one, and none that is blank."""
    empty = True
    for paragraph in _read(source):
        if any(map(str.strip, paragraph.sentences)):
            empty = False
            yield paragraph
    if empty:
        expected = f" in {', '.join(TEXT_SUFFIXES)} files" if source.is_dir() else ""
        raise InputError(f"{source} holds no text{expected}")


def _read(source: Path) -> Iterator[Paragraph]:
    if (beir := source / "corpus.jsonl").is_file():
        source = beir
    if source.is_dir():
        for path in _text_files(source):
            yield from split_document(well_formed(path.relative_to(source).as_posix()), read_text(path))
    elif source.suffix.lower() in TEXT_SUFFIXES:
        yield from split_document(well_formed(source.name), read_text(source))
    else:
        yield from map(_paragraph, _archive(source) if source.suffix == ".bz2" else read_records(source))


def _paragraph(record: Record) -> Paragraph:
    entry = record.parse(_Entry)
    sentences = split_sentences(entry.text) if isinstance(entry.text, str) else entry.text
    return Paragraph(entry.title or entry.id or record.place, tuple(sentences))


def _text_files(folder: Path) -> list[Path]:
    """The folder's text files but for hidden ones, in an order that is the same on every system."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    paths: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    texts = (path for path in paths if path.suffix.lower() in TEXT_SUFFIXES and path.is_file())
    return sorted(texts, key=Path.as_posix)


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
