"""A file's content as a fingerprint."""

import hashlib
import sqlite3
import time
from contextlib import closing
from functools import lru_cache
from pathlib import Path

_SETTLED_SECONDS = 2
"""Within one tick of a file system's clock, a second change leaves a file's times as they were."""
_SQLITE_PAGE_UNIT = 512


def content_hash(path: Path) -> str:
    """Read again only if the file, or SQLite's write-ahead log beside it, may have changed."""
    log = path.with_name(f"{path.name}-wal")
    stats = [path.stat(), *([log.stat()] if log.exists() else [])]
    if any(time.time() - stat.st_mtime < _SETTLED_SECONDS for stat in stats):
        return _read(path)
    return _remembered(path, tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats))


@lru_cache(maxsize=256)
def _remembered(path: Path, _stats: object) -> str:
    return _read(path)


def _read(path: Path) -> str:
    # SQLite reads its own files: that takes in the log, and closing such a file would drop this process's locks.
    if (size := path.stat().st_size) and size % _SQLITE_PAGE_UNIT == 0:
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
                database.execute("PRAGMA schema_version")
                return hashlib.sha256(database.serialize()).hexdigest()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
