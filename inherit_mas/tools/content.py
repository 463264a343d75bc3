"""A file's content as a fingerprint. This module is also run as a script, so it imports only the standard library."""

import glob
import hashlib
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from functools import lru_cache
from pathlib import Path

_SETTLED_SECONDS = 2
"""Within one tick of a file system's clock, a second change leaves a file's times as they were."""
_PAGE_UNIT = 512
"""The size of a SQLite or DuckDB file is a multiple of this."""
_SQLITE = b"SQLite format 3\0"


def content_hash(path: Path) -> str:
    """Hash a file with its write-ahead log. It is read again only if either may have changed."""
    logs = _logs(path) if path.stat().st_size % _PAGE_UNIT == 0 else []
    stats = [file.stat() for file in (path, *logs)]
    if any(time.time() - stat.st_mtime < _SETTLED_SECONDS for stat in stats):
        return _read(path)
    return _remembered(path, tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats))


def _logs(path: Path) -> list[Path]:
    """Find a database's write-ahead logs: SQLite's `FILE-wal`, or DuckDB's `FILE.wal` and that of its checkpoint."""
    names = {path.absolute(), path.resolve()}
    return sorted(log for name in names for log in name.parent.glob(f"{glob.escape(name.name)}[-.]wal*"))


@lru_cache(maxsize=256)
def _remembered(path: Path, _stats: object) -> str:
    return _read(path)


def _read(path: Path) -> str:
    if not (size := path.stat().st_size):
        return hashlib.sha256().hexdigest()
    if size % _PAGE_UNIT:
        return _hash_bytes([path])
    # It may be a database that the user has open. Closing the file in this process would drop their lock on it.
    done = subprocess.run([sys.executable, "-I", "-S", __file__, path.absolute()], capture_output=True)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return done.stdout.decode().strip()


def _hash_database(path: Path) -> str:
    with path.open("rb") as file:
        is_sqlite = file.read(len(_SQLITE)) == _SQLITE
    if is_sqlite:  # SQLite takes in its own log
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.execute("PRAGMA schema_version")  # `serialize` alone would not say why it failed
            return hashlib.sha256(database.serialize()).hexdigest()
    # The log is read first, so that a checkpoint between the two reads cannot hide its changes.
    return _hash_bytes([*_logs(path), path])


def _hash_bytes(paths: list[Path]) -> str:
    hashed = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: hashed)
    return hashed.hexdigest()


if __name__ == "__main__":
    print(_hash_database(Path(sys.argv[1])))
