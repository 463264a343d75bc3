import gc
import json
import os
import shutil
import signal
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import duckdb
import pytest
import typer
from hypothesis import settings

from inherit_mas.cli import main
from inherit_mas.models import client
from inherit_mas.models.client import HANDLERS
from inherit_mas.runtime import sender
from inherit_store import Store, queries, schema
from tests import quick_stores
from tests.scripted import MODEL, NAMES, Scripted, answer_in_process
from tests.support import PAPER_FLAGS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

DATA = os.environ.get("INHERIT_MAS_DATA")


@pytest.fixture(scope="session")
def data():
    """The folder of public benchmark data."""
    if not DATA:
        pytest.skip("set INHERIT_MAS_DATA to a folder of benchmark data")
    return Path(DATA).resolve()


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No test can reach a real provider, or see the settings of whoever runs it."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name in ("INHERIT_MAS_MODEL", "INHERIT_MAS_STORE"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(sender, "FIRST_WAIT", 0.01)


@pytest.fixture(autouse=True)
def wire(request, monkeypatch):
    """A test that is marked `wire` reaches scripted servers through litellm and a socket."""
    if request.node.get_closest_marker("wire"):
        client.litellm()  # now, or the import would count against the first call's time-out
        for name in NAMES:
            monkeypatch.delitem(HANDLERS, name)


def is_about_stores(test):
    """Whether a test gets its stores just as a user does."""
    return test.path.name.startswith("test_store") or test.get_closest_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook and not a fixture, so that it also covers the fixtures that tests share."""
    with pytest.MonkeyPatch.context() as patch:
        if not is_about_stores(item):
            patch.setattr(duckdb, "connect", quick_stores.connect_for_few_rows)
            patch.setattr(queries, "_inspect", quick_stores.inspect_once)
        return (yield)


@pytest.fixture(scope="session")
def blank_store(tmp_path_factory):
    Store(path := tmp_path_factory.mktemp("blank") / "inherit.duckdb", create=True).close()
    return path


@pytest.fixture
def copied_stores(request, blank_store, monkeypatch):
    """A new store is a copy of a blank one, which saves a tenth of a short run. The store's own tests make theirs."""
    if not request.path.name.startswith("test_store"):
        monkeypatch.setattr(schema, "_create", lambda path: shutil.copyfile(blank_store, path))


@pytest.fixture(scope="session")
def memory():
    return quick_stores.StoresInMemory()


@pytest.fixture
def stores_in_memory(request, memory, monkeypatch):
    """A new store's rows are in memory. To give its file to another process or to read it, mark a test `store_file`."""
    if is_about_stores(request.node) or request.node.get_closest_marker("store_file"):
        request.getfixturevalue("copied_stores")
    else:
        monkeypatch.setattr(schema, "connect", memory.connect)
        monkeypatch.setattr(schema, "limit", memory.limit)
        monkeypatch.setattr(Path, "read_bytes", quick_stores.read_bytes)
    yield
    memory.empty()


@pytest.fixture
def server(stores_in_memory):
    with Scripted() as scripted:
        yield scripted
    assert not scripted.violations


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    """The command line, in this process and in an empty folder, with the scripted server as its model."""

    def __init__(self, server, capsys):
        self._server, self._capsys = server, capsys

    def __call__(self, *arguments, status=0):
        """Asserts the exit status, unless that is None."""
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        ran = Ran(exit.value.code, *self._capsys.readouterr())
        assert status in (None, ran.status), ran.err
        return ran

    def run(self, *arguments, env="example", status=0):
        """The summary of a run. Later flags override these: one task, two of the paper's rounds, no early stop."""
        defaults = ["--model", MODEL, "--api-base", self._server.url, "--limit", 1, "--candidates", 2]
        ran = self("run", env, *defaults, *PAPER_FLAGS, "--stop-at", "never", "--json", *arguments, status=status)
        return ran.json | {"stderr": ran.err} if ran.out else {"stderr": ran.err}

    def sql(self, query, *parameters, store="inherit.duckdb"):
        with Store(store) as opened:
            return list(opened.sql(query, parameters))

    def candidates(self, run, store="inherit.duckdb"):
        """All that should be the same in two runs that took the same path."""
        query = """SELECT * EXCLUDE (run_id, candidate_id, parent_id) FROM candidates
                   WHERE run_id = ? ORDER BY task_id, round"""
        return self.sql(query, run["run_id"], store=store)


@pytest.fixture
def cli(server, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(server, capsys)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """What shares a dear start goes to one worker: the import of litellm, or else a module's fixtures."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            quick_wire = item.get_closest_marker("wire") and not item.get_closest_marker("slow")
            item.add_marker(pytest.mark.xdist_group("wire" if quick_wire else item.path.stem))


def pytest_collection_finish():
    # Or each full collection of garbage would walk through all that the tests have imported.
    gc.freeze()
    gc.set_threshold(20_000)


class NoPandas:
    @staticmethod
    def find_spec(name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def pytest_configure():
    # DuckDB would search the whole path for pandas, many times in each query that has parameters.
    if not find_spec("pandas"):
        sys.meta_path.insert(0, NoPandas)
    # Typer would build every command anew for each one that a test runs.
    typer.main.get_command = cache(typer.main.get_command)
    HANDLERS.update(dict.fromkeys(NAMES, answer_in_process))
    # A shell starts background jobs with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
