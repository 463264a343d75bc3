"""`sql` cannot write, read other files or run away, and what it prints stays text."""

import csv
import io
import time

import pytest

from inherit_store import QueryError, Store
from tests.scripted import verdict


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("sql") / "s.duckdb", create=True) as opened:
        opened.path.with_name("other.csv").write_text("a\n1\n")
        yield opened


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM _private.format",
        "COMMIT; DELETE FROM _private.format",
        "SELECT 1; SELECT 2",
        "EXPLAIN ANALYZE DELETE FROM _private.format",
        "CREATE TABLE mine AS SELECT 1",
        "COPY runs TO '{other}'",
        "ATTACH '{other}.duckdb'",
        "SET enable_external_access = true",
        "FROM '{other}'",
        "FROM read_csv('{other}')",
        "SELECT (SELECT count(*) FROM READ_BLOB('{own}'))",
        "DESCRIBE FROM read_text('{own}')",
        "FROM query('SELECT 1')",
        "SELECT json_serialize_plan('FROM read_csv(''{own}'')')",
        "FROM checkpoint()",
        "",
        "SELEC 1",
        "SELECT '\udcff'",
        pytest.param("SELECT " + "abs(" * 5000 + "1" + ")" * 5000, id="deep"),
        pytest.param("SELECT 1" + " " * 100_000, id="long"),
    ],
)
def test_all_but_one_select_over_the_views_is_refused(store, query):
    other = store.path.with_name("other.csv")
    before = sorted(store.path.parent.iterdir())
    with pytest.raises(QueryError):
        store.sql(query.format(other=other, own=store.path))
    assert store.sql("SELECT count(*) FROM _private.format").rows == [[1]]
    assert (sorted(store.path.parent.iterdir()), other.read_text()) == (before, "a\n1\n")


def test_a_runaway_query_is_interrupted_and_a_huge_result_refused(store):
    started = time.monotonic()
    with pytest.raises(QueryError, match="interrupted"):
        store.sql("SELECT sum(a.range * b.range) FROM range(1000000) a, range(1000000) b", timeout=0.1)
    with pytest.raises(QueryError, match="more than 10 rows"):
        store.sql("FROM range(1000000000000)", max_rows=10)
    assert time.monotonic() - started < 10


def test_ordinary_queries_work(store):
    assert list(store.sql("WITH a AS (SELECT ? AS x) SELECT x, x FROM a; -- twice", ["é"])) == [{"x": "é", "x_1": "é"}]
    assert "calls" in [name for (name,) in store.sql("SHOW TABLES").rows]
    assert store.sql("DESCRIBE runs").rows[0][0] == "run_id"


@pytest.mark.long
def test_a_models_text_stays_text_in_csv_and_in_the_terminal(cli, server):
    text = "=cmd() [bold]x[/bold] \x1b[2J</script>"
    server.script = lambda asked: verdict(asked, 50) | {"critique": text} if asked.kind == "judge" else None
    cli.run("--candidates", 1)
    query, spelled = 'SELECT critique AS "=name", -1 AS n FROM candidates', text.replace("\x1b", r"\x1b")
    rows = csv.reader(io.StringIO(cli("sql", query, "--format", "csv").out))
    assert list(rows) == [["'=name", "n"], [f"'{spelled}", "-1"]]
    assert spelled in cli("sql", query).out
    assert cli("sql", query, "--format", "json").json == [{"=name": text, "n": -1}]
    assert "read-only" in cli("sql", "DROP VIEW runs", status=2).err
