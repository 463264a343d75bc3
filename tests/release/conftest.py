import json
import lzma
import shutil
from functools import cache
from pathlib import Path

import pytest

from inherit_mas.testing import ScriptedModel
from tests.release.program import CHEAP_MODEL, MODEL, worker_script

RELEASES = ["522e746", "b6c1c78"]
"""Each names a commit, and the folder of what `record.py` wrote on it."""
FIRST = pytest.mark.parametrize("release", RELEASES[:1], indirect=True)
SINCE_TEAMS = pytest.mark.parametrize("release", RELEASES[1:], indirect=True)


@cache
def store_of(release):
    """The bytes of the store that a release wrote."""
    return lzma.decompress((Path(__file__).with_name(release) / "store.duckdb.xz").read_bytes())


@pytest.fixture(params=RELEASES)
def release(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def released(release):
    """What `record.py` found on the release."""
    return json.loads((release / "released.json").read_text("utf-8"))


@pytest.fixture
def old_folder(release, tmp_path, monkeypatch):
    """The current folder holds the store and the other files that the release wrote."""
    monkeypatch.chdir(shutil.copytree(release, tmp_path, dirs_exist_ok=True))
    Path("inherit.duckdb").write_bytes(store_of(release.name))


@pytest.fixture
def model():
    """It stands in for the server that the store names, so nothing is sent to that address."""
    with ScriptedModel(name=MODEL) as scripted:
        yield scripted


@pytest.fixture
def team_requests(model):
    """Answers both models of the saved teams, and lists their requests."""
    with ScriptedModel(worker_script, name=CHEAP_MODEL) as cheap:
        model.script, cheap.requests = worker_script, model.requests
        yield model.requests


@pytest.fixture
def model_flags(model, released):
    return ["--model", model.name, "--api-base", released["api_base"]]
