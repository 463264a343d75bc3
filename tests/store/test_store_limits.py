"""No row, batch or path makes a store unusable, and one that the first release left so opens again."""

import asyncio
import os
import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from inherit_mas.runtime.ledger import Ledger
from inherit_store import Store, StoreError, batches, tables
from inherit_store.journal import Journal
from inherit_store.link import Link
from inherit_store.records import Records
from tests.store import format_1
from tests.support import run

BOOKS = "SELECT call_id, prompt_tokens, estimated FROM calls ORDER BY 1"


def begin(store, count, text):
    async def work():
        started = tables.Run(id="big", environment="e", method="m", status="running", settings="{}")
        rows = (
            tables.Task.model_construct(id=str(n), run_id="big", task_id=str(n), position=n, text=text)
            for n in range(count)
        )
        with Records(store).claim("big", ""):
            async with Journal(store) as journal:
                await journal.begin(started, rows)

    asyncio.run(work())


def test_a_store_of_format_1_opens_whole_even_with_absurd_counts(tmp_path):
    old = [format_1.run("r"), format_1.task("r", "Why?"), format_1.call("a", "r", 7)]
    old.append(format_1.call("b", "r", 2**62, 2**62))
    path = format_1.make(tmp_path / "s.duckdb", tables=old, inbox=[format_1.call("c", "r", 2**63 + 1)])
    with Store(path) as store:
        assert store.sql(BOOKS).rows == [["a", 7, False], ["b", 10**9, True], ["c", 10**9, True]]
        assert store.sql("SELECT spent_tokens FROM savings").rows == [[3 * 10**9 + 9]]
        assert store.sql("SELECT task, gold FROM results").rows == [["Why?", None]]
        Records(store).put(tables.Task(**format_1.task("r", "Why?")[1], gold='["So."]'))
        assert store.sql("SELECT gold, confidence, abstained FROM results").rows == [[["So."], None, False]]


def test_a_read_only_store_of_format_1_is_read_as_it_is(tmp_path, monkeypatch):
    path = format_1.make(tmp_path / "s.duckdb", tables=[format_1.run("r")])
    before = path.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write whatever the mode
    with Store(path) as store:
        assert store.sql("SELECT run_id FROM runs").rows == [["r"]]
    assert path.read_bytes() == before


@pytest.mark.long
@pytest.mark.parametrize("count", [2**63, 10**30])
def test_a_reply_with_an_absurd_count_is_booked_as_an_estimate(cli, server, monkeypatch, count):
    book = Ledger.book

    def absurd(ledger, entry, reply, error, usage, *rest, **named):
        return book(ledger, entry, reply, error, replace(usage, prompt_tokens=count), *rest, **named)

    monkeypatch.setattr(Ledger, "book", absurd)
    runner = run(server)
    assert not runner.problem
    assert cli.sql("SELECT DISTINCT prompt_tokens, estimated FROM calls") == [
        {"prompt_tokens": 10**9, "estimated": True}
    ]


def test_a_row_that_is_too_large_or_of_the_wrong_type_is_refused_and_blocks_nothing(tmp_path):
    _, task = format_1.task("r", "Why?")
    _, run_row = format_1.run("r")
    unfit = [("task", task | {"position": 2**40}), ("task", task | {"position": "first"})]
    unfit += [("run", run_row | {"started_at": "soon"}), ("task", task | {"text": "x" * (batches.MAX_BYTES + 1)})]
    with Store(tmp_path / "s.duckdb", create=True) as store:
        for row in unfit:
            with pytest.raises(StoreError, match=r"does not fit|limit of 32 MB"):
                store._link.put([row])
        store._link.put([("task", task)])
        assert store.sql("SELECT task FROM results").rows == [["Why?"]]


def test_a_run_that_dies_between_its_batches_of_tasks_leaves_nothing(tmp_path, monkeypatch):
    put, seen = Link.put, []

    def dying(link, rows):
        if len(seen) == 2:
            raise StoreError("killed")
        put(link, rows)
        seen.append(store.sql("SELECT (SELECT count(*) FROM runs), (SELECT count(*) > 0 FROM results)").rows)

    monkeypatch.setattr(batches, "BATCH_BYTES", 1000)
    monkeypatch.setattr(Link, "put", dying)
    with Store(tmp_path / "s.duckdb", create=True) as store:
        with pytest.raises(StoreError, match="killed"):
            begin(store, 10, "x" * 300)
        assert seen[-1] == [[0, True]]
        assert not store.sql("FROM _private.run") and not store.sql("FROM results")


@pytest.mark.slow
def test_twenty_thousand_long_tasks_are_stored_a_few_megabytes_at_a_time(tmp_path, monkeypatch):
    put, counts = Link.put, []
    monkeypatch.setattr(Link, "put", lambda link, rows: counts.append(len(rows)) or put(link, rows))
    with Store(tmp_path / "s.duckdb", create=True) as store:
        begin(store, 20_000, secrets.token_hex(2500))
        assert store.sql("SELECT count(*), sum(length(task)) FROM results").rows == [[20_000, 10**8]]
    assert max(counts) < 1000


@pytest.mark.slow
def test_a_store_that_one_huge_batch_had_blocked_opens_with_all_its_runs(tmp_path):
    batch = [format_1.run("big", "running")]
    batch += (format_1.task("big", secrets.token_hex(2500), str(n)) for n in range(20_000))
    old = [format_1.run("old"), format_1.task("old", "Why?"), format_1.call("a", "old", 7)]
    with Store(format_1.make(tmp_path / "s.duckdb", tables=old, inbox=batch)) as store:
        assert store.sql("SELECT run_id, status FROM runs").pairs() == {"old": "completed", "big": "killed"}
        assert store.sql("SELECT run_id, count(*) FROM results GROUP BY 1").pairs() == {"old": 1, "big": 20_000}
        assert store.sql(BOOKS).rows == [["a", 7, False]]


@pytest.mark.parametrize("name", ["x" * 300, "x" * 250, "~nobody-at-all/x", "loop", "loop/x", "\udcff", "no/folder"])
def test_a_path_that_can_hold_no_store_is_one_line(cli, server, name):
    Path("loop").symlink_to("loop")
    said = [cli.run("--store", name, status=2)["stderr"]]
    if name.isascii():  # pytest's stderr cannot spell the other
        said += [cli("runs", "--store", name, status=2).err, cli("report", "--out", "r", "--store", name, status=2).err]
    assert all(error.count("\n") == 1 and "store" in error for error in said) and not server.served


def test_a_long_temporary_folder_works(tmp_path, monkeypatch):
    (long := tmp_path / ("t" * 150)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    with Store(tmp_path / "s.duckdb", create=True) as store:
        assert store.sql("SELECT 1").rows == [[1]]
