"""Fetch a model from the Hugging Face hub as one GGUF file."""

import re
import shutil
import sys
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, list_repo_files

from inherit_mas.core.errors import InputError
from inherit_mas.models.hub import hub_errors
from inherit_mas.models.local.convert import SETTINGS_FILES, Checkpoint
from inherit_mas.models.local.room import gigabytes, require_disk, require_memory

_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|-\d{5}-of-\d{5}\.gguf$")
_OFFLINE = "name a file on disk: local/<file.gguf>"


def download(repo: str, choice: str, target: Path) -> None:
    """Fetch a model, convert it if need be, and write `target` whole or not at all. The caller holds its lock."""
    # Kept after a failure, so that the next try need not fetch finished files again.
    staging = target.with_suffix(".partial")

    def fetch(file: str) -> Path:
        with hub_errors(repo, _OFFLINE):
            return Path(hf_hub_download(repo, file, local_dir=staging))

    def announce(wanted: list[str], converted_share: float = 0) -> None:
        """Say what is about to happen, and refuse if it cannot."""
        with hub_errors(repo, _OFFLINE):
            sizes = {file: get_hf_file_metadata(hf_hub_url(repo, file)).size or 0 for file in wanted}
        size, converted = sum(sizes.values()), int(sum(sizes.values()) * converted_share)
        missing = sum(size for file, size in sizes.items() if not (staging / file).exists())
        require_disk(repo, missing + converted, target.parent)
        require_memory(repo, converted or size)
        then = f", then converting it to {gigabytes(converted)}" if converted else ""
        print(f"Downloading {repo} ({gigabytes(size)}){then}, once. It is kept in {target.parent}", file=sys.stderr)

    with hub_errors(repo, _OFFLINE):
        files = list_repo_files(repo)
    ggufs = [file for file in files if file.endswith(".gguf") and not _NOT_A_WHOLE_MODEL.search(file)]
    tensor_files = [file for file in files if re.fullmatch(r"model[-\w]*\.safetensors", file)]
    if ggufs:
        announce([chosen := _choose(repo, choice, ggufs)])
        ready = fetch(chosen)
    elif tensor_files and set(SETTINGS_FILES) <= set(files) and not choice:
        # The small files come first, so an unsuitable model is refused before its weights are fetched.
        checkpoint = Checkpoint.read(repo, *map(fetch, SETTINGS_FILES))
        announce(tensor_files, checkpoint.converted_share)
        ready = staging / "converted.gguf"
        checkpoint.convert([fetch(file) for file in sorted(tensor_files)], ready)
    else:
        raise InputError(f"{repo} holds no single-file GGUF model. Name a repository that does.")
    ready.replace(target)
    shutil.rmtree(staging)


def _choose(repo: str, choice: str, files: list[str]) -> str:
    if not choice and len(files) == 1:
        return files[0]
    ending = re.escape((choice or "Q8_0").lower().removesuffix(".gguf"))
    matches = [file for file in files if re.search(rf"(^|[-._/]){ending}\.gguf$", file.lower())]
    if choice in files:
        return choice
    if len(matches) != 1:
        raise InputError(f"Write local/{repo}:<file or quantization>, choosing one of: {', '.join(files)}")
    return matches[0]
