"""Threads and forks on one store."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from inherit_store import QueryError, Store, StoreError, queries
from tests.store.test_store_sharing import elsewhere

THREADS = """
import psutil, threading
from concurrent.futures import ThreadPoolExecutor
from inherit_store import Store

def work(number):
    for _ in range(10):
        with Store(create=True) as store:
            assert store.sql("SELECT count(*) + ? FROM runs", [number]).rows == [[number]]

files = psutil.Process().num_fds()
with ThreadPoolExecutor(8) as pool:
    list(pool.map(work, range(8)))
assert (psutil.Process().num_fds(), threading.active_count()) == (files, 1)
left_open = Store()
"""
FORKS = """
import multiprocessing
from inherit_store import Store

def write(number):
    store._link.put([("value", {"id": str(number), "body": "1"})])

store = Store(create=True)
write(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    write(1)
    pool.map(write, range(2, 8))
    store.close()  # now a child must take the file over
    pool.map(write, range(8, 12))
with Store() as store:
    assert store.sql("SELECT id::INT FROM _private.value ORDER BY 1").rows == [[n] for n in range(12)]
"""


def silently(program, folder, temporary):
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", program]
    environment = os.environ | {"TMPDIR": str(temporary)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(temporary.glob("inherit-*"))


@pytest.mark.long
def test_eight_threads_open_query_and_close_and_leave_nothing(tmp_path, tmp_path_factory):
    silently(THREADS, tmp_path, tmp_path_factory.mktemp("t"))


@pytest.mark.long
def test_forked_children_store_all_that_they_write_through_their_parents_store(tmp_path, tmp_path_factory):
    silently(FORKS, tmp_path, tmp_path_factory.mktemp("t"))


def test_closing_waits_for_a_query_under_way(tmp_path, monkeypatch):
    select, begun, go_on = queries.select, threading.Event(), threading.Event()
    monkeypatch.setattr(queries, "select", lambda *given: begun.set() or (go_on.wait() and select(*given)))
    store = Store(tmp_path / "s.duckdb", create=True)
    with ThreadPoolExecutor() as pool:
        query = pool.submit(store.sql, "SELECT 1")
        begun.wait()
        closing = pool.submit(store.close)
        try:
            with pytest.raises(TimeoutError):
                closing.result(0.1)
        finally:
            go_on.set()
        assert query.result().rows == [[1]]
    with pytest.raises(StoreError, match="has been closed"):
        store.sql("SELECT 1")


def test_closing_one_user_twice_leaves_the_other_and_a_kept_error_holds_no_file(tmp_path):
    with Store(tmp_path / "s.duckdb", create=True) as store:
        other = Store(store.path)
        other.close()
        other.close()
        with pytest.raises(QueryError) as kept:
            store.sql("SELECT * FROM range(1000000000) UNION ALL SELECT kills FROM runs", max_rows=1)
    with Store(store.path) as again:
        assert again.sql("SELECT 1").rows == [[1]] and "more than 1 rows" in str(kept.value)


@pytest.mark.slow
def test_another_process_keeps_querying_while_the_holder_comes_and_goes(cli):
    program = """
from inherit_store import Store
print(flush=True)
for _ in range(30):
    with Store() as store:
        assert store.sql("SELECT count(*) FROM range(3000000) WHERE range % 3 = 0").rows == [[1000000]]
pass"""
    Store(create=True).close()
    with elsewhere(program) as other, ThreadPoolExecutor() as pool:
        finished = pool.submit(other.stdout.readline)
        while not finished.done():
            with Store() as store:
                assert not store.sql("FROM runs")
        assert finished.result()
