"""From a model's name to a GGUF file and its hash, doing the slow work only once."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import xxhash
from filelock import FileLock

from inherit_mas.core.errors import InputError, missing_extra
from inherit_mas.core.hashing import digest, hash_text

DEFAULT_REPO = "HuggingFaceTB/SmolLM3-3B"


@dataclass(frozen=True)
class Weights:
    """A GGUF file and the hash of its content."""

    path: Path
    hash: str


def models_folder() -> Path:
    cache = Path(os.environ.get("INHERIT_MAS_CACHE") or platformdirs.user_cache_dir("inherit-mas"))
    return cache.expanduser().resolve() / "models"


def weights(name: str) -> Weights:
    """The weights that `local`, `local/<file>` or `local/<repo>[:<file or quantization>]` names."""
    source = DEFAULT_REPO if name == "local" else name.removeprefix("local/")
    folder = models_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises for an unknown user)
        if not path.is_file():
            path = _download_once(source, folder)
        return Weights(path.resolve(), _hash_once(path, folder))
    except OSError as error:
        raise InputError(
            f"Cannot prepare {name}: {error}. INHERIT_MAS_CACHE chooses the folder that models are kept in."
        ) from error


def _download_once(source: str, folder: Path) -> Path:
    repo, _, choice = source.partition(":")
    if repo.count("/") != 1 or repo.startswith(("/", ".", "~")) or repo.lower().endswith(".gguf"):
        raise InputError(f"There is no model file {source!r}. Write local, local/<file.gguf> or local/<owner>/<repo>.")
    path = folder / f"{repo.partition('/')[2]}-{hash_text(source)[:8]}.gguf"
    if path.exists():
        return path
    try:
        from inherit_mas.models.local.hub import download
    except ModuleNotFoundError as error:
        raise missing_extra("local", "Downloading a model") from error
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            download(repo, choice, path)
    return path


def _hash_once(path: Path, folder: Path) -> str:
    stat = path.stat()
    # The change time catches an edit that keeps the size and restores the modification time.
    state = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    note = folder / f"{digest(state)}.hash"
    with FileLock(note.with_suffix(".lock")):
        if note.exists() and (known := note.read_text()):
            return known
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{path} is not a GGUF file. Name a model that was saved in that format.")
            file.seek(0)
            found = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
        note.write_text(found)
        return found
