import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

DATA = os.environ.get("INHERIT_MAS_DATA")


@pytest.fixture(scope="session")
def data():
    """The folder of public benchmark data."""
    if not DATA:
        pytest.skip("set INHERIT_MAS_DATA to a folder of benchmark data")
    return Path(DATA).resolve()
