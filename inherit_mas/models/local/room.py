"""Whether this machine has the disk and the memory for a model, asked before the slow part begins."""

import shutil
from pathlib import Path

from inherit_mas.core.errors import InputError

WORKING_BYTES = 2**30
"""What converting or serving a model needs beside its weights."""


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


def require_disk(name: str, size: int, folder: Path) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise InputError(
            f"{name} needs {gigabytes(size)} of disk while it is fetched, and {folder} has {gigabytes(free)} free. "
            "Make room, or choose another folder with INHERIT_MAS_CACHE."
        )


def require_memory(name: str, weights: int) -> None:
    import psutil

    if (free := psutil.virtual_memory().available) < (size := weights + WORKING_BYTES):
        raise InputError(
            f"{name} needs about {gigabytes(size)} of memory, and {gigabytes(free)} is free. "
            "Close other programs, or name a smaller or a hosted model with --model."
        )
