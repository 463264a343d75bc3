"""Where benchmark data lives when no flag says."""

import os
from pathlib import Path

from platformdirs import user_data_path


def data_folder() -> Path:
    """It holds one folder for each benchmark, and need not exist yet."""
    if named := os.environ.get("INHERIT_MAS_DATA"):
        return Path(named).expanduser()
    return user_data_path("inherit-mas", appauthor=False) / "data"
