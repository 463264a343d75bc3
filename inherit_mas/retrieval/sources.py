"""Paragraphs from the Wikipedia archive, a BEIR corpus or documents, one at a time."""

import bz2
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from inherit_mas.core.errors import InputError
from inherit_mas.core.text import well_formed
from inherit_mas.data.files import MAX_LINE_CHARS, parse_json, reading
from inherit_mas.data.records import Record, read_records
from inherit_mas.retrieval.folders import OTHER_DOCUMENTS, SUFFIXES, Skipped, read_file, read_folder, reasons, warn
from inherit_mas.retrieval.paragraph import Paragraph
from inherit_mas.retrieval.sentences import split_sentences


class _Entry(BaseModel, coerce_numbers_to_str=True):
    id: str | None = Field(None, validation_alias=AliasChoices("_id", "id"))
    title: str | None = None
    text: str | list[str]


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
        causes = f" that can be read: {'. Also, '.join(reasons(skipped))}" if skipped else ""
        raise InputError(f"{source} holds no text{expected}{causes}")
    report(skipped)


def _read(source: Path, skipped: list[Skipped]) -> Iterable[Paragraph]:
    if (beir := source / "corpus.jsonl").is_file():
        others = sorted(path.name for path in source.glob("*") if path != beir)
        skipped += (Skipped(well_formed(name), f"lies beside {beir.name}, which is read alone") for name in others)
        source = beir
    if source.is_dir():
        return read_folder(source, skipped)
    if source.suffix.lower() in (*SUFFIXES, *OTHER_DOCUMENTS):
        return read_file(source, well_formed(source.name), skipped)
    return map(_paragraph, _archive(source) if source.suffix == ".bz2" else read_records(source))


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
