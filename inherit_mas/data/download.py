"""The data folder, and fetching pinned files into it, whole or not at all."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from platformdirs import user_data_path

from inherit_mas.core.errors import InheritError

TIMEOUT_SECONDS = 30


def data_folder() -> Path:
    """Where benchmark data lives when no flag says. It holds one folder for each benchmark, and need not exist yet."""
    if named := os.environ.get("INHERIT_MAS_DATA"):
        return Path(named).expanduser()
    return user_data_path("inherit-mas", appauthor=False) / "data"


@dataclass(frozen=True)
class Download:
    url: str
    path: str | Path
    """Relative to the data folder."""
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None

    def flaw(self, file: Path) -> str | None:
        """Say why `file` is not this download, or return None if it passes every check."""
        if not file.is_file() or not (size := file.stat().st_size):
            return "it is empty"
        if self.size not in (None, size):
            return f"it has {size:,} bytes, not {self.size:,}"
        for algorithm, expected in ("sha256", self.sha256), ("md5", self.md5):
            if expected and (found := _checksum(file, algorithm)) != expected:
                return f"its {algorithm} is {found}, not {expected}"
        return None


Progress = Callable[[Download, int, int | None], None]
"""Told the bytes received so far, and the total if it is known."""


def fetch(downloads: Sequence[Download], folder: Path, progress: Progress = lambda *_: None) -> list[Path]:
    """Get the files that `folder` lacks or holds damaged, and return their paths."""
    import httpx

    wanted = [download for download in downloads if download.flaw(folder / download.path)]
    for done, download in enumerate(wanted):
        try:
            _fetch_one(download, folder / download.path, progress)
        except (httpx.HTTPError, _BadReply) as error:
            by_hand = "".join(f"\n  {left.url}\n    as {folder / left.path}" for left in wanted[done:])
            raise InheritError(
                f"could not download {download.path}: {str(error) or type(error).__name__}. "
                f"Try again, or save by hand:{by_hand}"
            ) from None
        except OSError as error:
            raise InheritError(
                f"cannot write {folder / download.path}: {error.strerror}. Choose another folder with --to"
            ) from None
    return [folder / download.path for download in wanted]


class _BadReply(Exception):
    pass


def _fetch_one(download: Download, target: Path, progress: Progress) -> None:
    import httpx

    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid4().hex[:8]}.partial")
    try:
        with (
            partial.open("wb") as file,
            httpx.stream("GET", download.url, follow_redirects=True, timeout=TIMEOUT_SECONDS) as reply,
        ):
            if reply.status_code != httpx.codes.OK:
                raise _BadReply(f"the server answered {reply.status_code} {reply.reason_phrase}")
            # Without a checksum, a network's sign-in page would otherwise pass for the data.
            if reply.headers.get("content-type", "").startswith("text/html"):
                raise _BadReply("the server sent a web page")
            total = download.size or int(reply.headers.get("content-length", 0)) or None
            for chunk in reply.iter_bytes():
                file.write(chunk)
                if download.size and file.tell() > download.size:
                    raise _BadReply(f"it has more than the expected {download.size:,} bytes")
                progress(download, file.tell(), total)
        if flaw := download.flaw(partial):
            raise _BadReply(flaw)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _checksum(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
