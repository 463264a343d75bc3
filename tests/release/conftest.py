import json
import lzma
from pathlib import Path

import pytest

from inherit_mas.testing import ScriptedModel
from tests.release.program import MODEL

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def released():
    """What `record.py` found on the release."""
    return json.loads((HERE / "released.json").read_text("utf-8"))


@pytest.fixture
def old_store(tmp_path, monkeypatch):
    """The store that the release wrote, in the current folder."""
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "inherit.duckdb").write_bytes(lzma.decompress((HERE / "store.duckdb.xz").read_bytes()))
    return path


@pytest.fixture
def model():
    """It stands in for the server that the store names, so nothing is sent to that address."""
    with ScriptedModel(name=MODEL) as scripted:
        yield scripted


@pytest.fixture
def model_flags(model, released):
    return ["--model", model.name, "--api-base", released["api_base"]]
