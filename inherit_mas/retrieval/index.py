"""An index on disk.

Its folder holds a manifest that names one build, a subfolder. The manifest is written last and replaced in
one step, so a reader finds the earlier index, the new one or none, and never a part of one.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from inherit_mas.core.errors import InheritError, InputError, explain
from inherit_mas.core.logs import log
from inherit_mas.data.files import read_text
from inherit_mas.retrieval.corpus import FORMAT, ContentHash, Corpus
from inherit_mas.retrieval.paragraph import Paragraph
from inherit_mas.retrieval.sources import INDEX_LOCK, Skipped, read_paragraphs, warn

MANIFEST = "inherit-index.json"
_BUILD = r"^build-[0-9a-f]{32}$"


class IndexSummary(BaseModel, frozen=True):
    """The size and the content hash of an index on disk."""

    paragraphs: int
    content_hash: str


class _Manifest(BaseModel):
    format: int
    build: str = Field(pattern=_BUILD)
    summary: IndexSummary


def build_index(
    source: Path,
    out: Path,
    progress: Callable[[int], None] = lambda _: None,
    report: Callable[[Sequence[Skipped]], None] = warn,
) -> IndexSummary:
    """Index `source` in the folder `out`.

    `progress` is told how many paragraphs have been read, and `report` what was skipped.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist")
    try:
        if out.exists() and not _is_ours(out):
            raise InputError(f"{out} exists and is not an index; name a new or empty folder with --out")
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / INDEX_LOCK, blocking=False):
            try:
                return _build(read_paragraphs(source, report), out, progress)
            finally:
                _remove_unused_builds(out)
    except Timeout:
        raise InputError(f"another process is building {out}; wait for it or choose another --out") from None
    except (OSError, ValueError) as error:  # tantivy reports a full disk as a ValueError
        raise InheritError(f"cannot write the index {out}: {explain(error)}") from None


def open_index(folder: Path) -> Corpus:
    from inherit_mas.retrieval import bm25

    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a finished index; build one with: inherit-mas index PATH")
    try:
        manifest = _manifest(folder)
        if not 1 <= manifest.format <= FORMAT:
            raise ValueError(f"its format is {manifest.format}, and this version reads up to {FORMAT}")
        index = bm25.read(folder / manifest.build)
        if index.searcher().num_docs != manifest.summary.paragraphs:
            raise ValueError("paragraphs are missing")
    except ValueError as error:
        raise InputError(
            f"the index {folder} cannot be used: {explain(error)}. Rebuild it with: inherit-mas index PATH"
        ) from None
    if manifest.format < FORMAT:
        log().warning(
            "an earlier version built this index, so it misses words in languages without spaces and some with "
            "accents. To find them, rebuild it with: inherit-mas index PATH",
            index=str(folder),
        )
    return Corpus(manifest.summary.content_hash, lambda: index, manifest.format)


def _build(source: Iterable[Paragraph], out: Path, progress: Callable[[int], None]) -> IndexSummary:
    from inherit_mas.retrieval import bm25

    content = ContentHash()

    def paragraphs() -> Iterator[Paragraph]:
        for count, paragraph in enumerate(source, 1):
            content.add(paragraph)
            progress(count)
            yield paragraph

    _remove_unused_builds(out)  # what a killed build left may be filling the disk
    build = out / f"build-{uuid4().hex}"
    build.mkdir()
    index = bm25.write(paragraphs(), build)
    summary = IndexSummary(paragraphs=index.searcher().num_docs, content_hash=str(content))
    draft = build / MANIFEST
    draft.write_text(_Manifest(format=FORMAT, build=build.name, summary=summary).model_dump_json(indent=2))
    draft.replace(out / MANIFEST)
    return summary


def _manifest(folder: Path) -> _Manifest:
    return _Manifest.model_validate_json(read_text(folder / MANIFEST))


def _is_ours(out: Path) -> bool:
    return (out / MANIFEST).is_file() or (
        out.is_dir() and all(path.name == INDEX_LOCK or re.match(_BUILD, path.name) for path in out.iterdir())
    )


def _remove_unused_builds(out: Path) -> None:
    with suppress(ValueError):  # under a manifest that this version cannot read, any build may be in use
        in_use = _manifest(out).build if (out / MANIFEST).exists() else None
        for path in out.iterdir():
            if re.match(_BUILD, path.name) and path.name != in_use:
                shutil.rmtree(path, ignore_errors=True)
