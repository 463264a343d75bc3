"""The file: its format, migrations, names and faults."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
import sqlalchemy

import inherit_store
from inherit_store import Store, StoreError, schema, tables

VIEWS = {
    "runs": "run_id environment method status settings started_at",
    "results": "run_id task_id status candidate_id output metrics",
    "candidates": "run_id task_id candidate_id parent_id round origin status edit dropped workflow output valid "
    "findings score critique selected metrics",
    "lineage": "ancestor_id candidate_id depth",
    "node_runs": "candidate_id node_id role inherited verdict output error",
    "calls": "call_id run_id task_id candidate_id node_id role model request_hash inherited source_call_id "
    "prompt_tokens completion_tokens cached_tokens reasoning_tokens estimated cost_usd error",
    "tool_calls": "candidate_id node_id tool arguments result inherited",
    "savings": "spent_tokens inherited_within_run inherited_from_earlier_runs spent_usd saved_usd",
}


def value(name, body='"text"'):
    return "value", {"id": name, "body": body}


@pytest.fixture
def path(tmp_path):
    Store(tmp_path / "s.duckdb", create=True).close()
    return tmp_path / "s.duckdb"


def test_the_views_have_the_promised_columns(path):
    with Store(path) as store:
        for view, columns in VIEWS.items():
            assert set(columns.split()) <= set(store.sql(f"FROM {view}").columns)


def test_the_models_equal_the_migrated_schema(path):
    sql = """SELECT table_name, column_name, data_type, is_nullable FROM duckdb_columns()
             WHERE schema_name = '_private' AND table_name NOT IN ('format', 'inbox')
             UNION ALL SELECT table_name, constraint_text, '', false FROM duckdb_constraints()
             WHERE constraint_type <> 'NOT NULL' ORDER BY ALL"""
    with sqlalchemy.create_engine("duckdb:///:memory:").begin() as connection:
        connection.exec_driver_sql("CREATE SCHEMA _private")
        tables.Row.metadata.create_all(connection)
        modelled = list(map(tuple, connection.exec_driver_sql(sql)))
    with duckdb.connect(path) as migrated:
        assert migrated.execute(sql).fetchall() == modelled != []


@pytest.mark.long
def test_a_migration_is_all_or_nothing_and_keeps_unsorted_rows(path, tmp_path, monkeypatch):
    with duckdb.connect(path) as connection:  # as a kill leaves it
        connection.execute("INSERT INTO _private.inbox VALUES (?)", [json.dumps([value("waiting")])])
    script = tmp_path / "9999_test.sql"
    current = len(schema.MIGRATIONS)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, script])
    change = "ALTER TABLE _private.value ADD COLUMN kind VARCHAR DEFAULT 'old';"
    script.write_text(f"{change} SELECT error('halfway');")
    with pytest.raises(StoreError, match=r"stays as it was.*halfway"):
        Store(path)
    with duckdb.connect(path) as connection:
        assert connection.sql("FROM _private.value, _private.format").fetchall() == [("waiting", '"text"', current)]
    script.write_text(change)
    with Store(path) as store:
        store._link.put([("value", {"id": "later", "body": "1", "kind": "new"})])
        assert store.sql("SELECT id, kind FROM _private.value").pairs() == {"waiting": "old", "later": "new"}
        assert store.sql("FROM _private.format").rows == [[current + 1]]


@pytest.mark.long
def test_a_newer_store_and_other_files_are_refused_by_name_and_untouched(cli, path, tmp_path):
    with duckdb.connect(path) as newer, duckdb.connect(tmp_path / "other.duckdb") as other:
        newer.execute("UPDATE _private.format SET version = 99")
        other.execute("CREATE TABLE runs (id INTEGER)")
    Path("notes.csv").write_text("a,b\n1,2\n")
    Path("empty").touch()
    Path("cut.duckdb").write_bytes(path.read_bytes()[:5000])
    refusals = {path.name: "format 99", "cut.duckdb": "cannot open"}
    refusals |= dict.fromkeys(["other.duckdb", "notes.csv", "empty"], "not an inherit-mas store")
    for name, why in refusals.items():
        before = Path(name).read_bytes()
        for said in (cli("runs", "--store", name, status=2).err, cli.run("--store", name, status=2)["stderr"]):
            assert name in said and why in said
        assert Path(name).read_bytes() == before
    assert "no store at" in cli("audit", "--store", "absent", status=2).err and not Path("absent").exists()


@pytest.mark.long
@pytest.mark.parametrize("name", ["a b.csv", "main.duckdb", "_private.duckdb", 'it\'s "x"', "b=c*[1].db", "md:é"])
def test_a_store_may_have_an_odd_name(cli, name):
    with Store(name, create=True) as store:
        store._link.put([value("kept")])
    cli("export", "store", "--store", name, "--out", f"copy {name}")
    for file in (name, f"copy {name}"):
        assert cli.sql("SELECT id FROM _private.value", store=file) == [{"id": "kept"}]
        assert cli.sql("FROM savings", store=file) == []
    assert {file for file in os.listdir() if not file.endswith(".locks")} == {name, f"copy {name}"}  # noqa: PTH208


def test_a_question_mark_in_the_path_is_refused_before_anything_is_made(cli):
    assert "question mark" in cli.run("--store", "a?b.duckdb", status=2)["stderr"]
    assert not list(Path().iterdir())


def test_a_row_that_does_not_fit_is_refused_and_blocks_nothing(path):
    with Store(path) as store:
        with pytest.raises(StoreError, match="does not fit"):
            store._link.put([value("a"), value("b", None)])
        store._link.put([value("c")])
        assert store.sql("SELECT id FROM _private.value").rows == [["c"]]


@pytest.mark.long
def test_a_full_disk_stops_clearly_and_keeps_every_commit(path):
    program = """
import resource, secrets, sys
from inherit_store import Store, StoreFull
with Store(sys.argv[1]) as store:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    try:
        for number in range(1000):
            store._link.put([("value", {"id": str(number), "body": secrets.token_hex(20_000)})])
    except StoreFull as full:
        print(number, full.exit_status, full)
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    committed, status, message = done.stdout.split(maxsplit=2)
    assert status == "3" and "disk full" in message and int(committed) > 0
    with Store(path) as store:
        assert store.sql("SELECT id::INT FROM _private.value ORDER BY 1").rows == [[n] for n in range(int(committed))]


@pytest.mark.slow
def test_a_store_whose_checkpoint_failed_works_again_once_there_is_room(path):
    program = """
import os, resource, secrets, sys
from inherit_store import Store, StoreFull

def put(store, numbers):
    for number in numbers:
        store._link.put([("value", {"id": str(number), "body": secrets.token_hex(250_000)})])

with Store(sys.argv[1]) as store:
    put(store, range(60))
with Store(sys.argv[1]) as store:
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]), -1))  # the log fits, and no more
    try:
        put(store, range(60, 1000))
    except StoreFull as full:
        print(full)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    put(store, [-1])
    print(store.sql("SELECT min(id::INT), count(*) = max(id::INT) + 2 FROM _private.value").rows)
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "checkpoint" in done.stdout and done.stdout.endswith("[[-1, True]]\n")


def test_a_store_has_a_small_public_surface(path):
    with Store(path) as store:
        assert [name for name in dir(store) if not name.startswith("_")] == ["close", "path", "sql"]


def test_the_store_package_imports_nothing_from_the_engine():
    files = Path(inherit_store.__file__).parent.glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports and not [line for line in imports if "inherit_mas" in line]
