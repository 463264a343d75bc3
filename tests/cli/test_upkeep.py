import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from inherit_store import Store, tables
from inherit_store.records import Records

pytestmark = pytest.mark.slow

TABLES = ("run", "task", "candidate", "action", "call", "memo", "turn", "value", "team", "evaluation")


def counts(cli):
    return cli.sql("SELECT " + ", ".join(f'(SELECT count(*) FROM _private.{t}) AS "{t}"' for t in TABLES))[0]


def tamper(sql):
    with duckdb.connect("inherit.duckdb") as connection:
        connection.execute(sql)


def one(table, where="true"):
    return f"WHERE id = (SELECT min(id) FROM _private.{table} WHERE {where})"


def test_check_passes_a_sound_store_and_names_each_kind_of_damage(cli):
    cli.run()
    report, sound = cli("check", "--json").json, counts(cli)
    assert report == {"checked": {name: sound[name] for name in ("value", "turn", "call")}, "damage": []}
    shutil.copy("inherit.duckdb", "sound")
    damages = {
        f"UPDATE _private.value SET body = body || ' ' {one('value')}": "1 values do not match",
        f"UPDATE _private.turn SET previous = NULL {one('turn', 'previous NOTNULL')}": "1 turns do not match",
        f"UPDATE _private.call SET context = '{{}}' {one('call')}": "1 calls do not match",
        f"UPDATE _private.call SET prompt_tokens = 99999 {one('call', 'source_call_id NOTNULL')}": "1 inherited",
        f"UPDATE _private.memo SET call_id = 'gone' {one('memo')}": "1 reusable results",
        "DELETE FROM _private.value WHERE id = (SELECT min(reply) FROM _private.call)": "lack their reply",
        "DELETE FROM _private.candidate WHERE round = 0": "lack their parent",
    }
    for sql, problem in damages.items():
        shutil.copy("sound", "inherit.duckdb")
        tamper(sql)
        assert problem in cli("check", status=1).out


def test_gc_leaves_exactly_what_the_other_run_had(cli, server):
    kept = cli.run()
    alone = counts(cli)
    gone = cli.run("--limit", 2, "--candidates", 3)
    cli("audit", "--verify", 1)
    both = counts(cli)
    planned = cli("gc", gone["run_id"][:6], "--dry-run", "--json").json
    assert counts(cli) == both
    assert planned["removed"] == {name: both[name] - alone[name] for name in TABLES}
    assert "Removed" in cli("gc", gone["run_id"]).out
    assert counts(cli) == alone
    cli("check")
    assert cli.candidates(again := cli.run()) == cli.candidates(kept) and again["tokens"]["spent"] == 0


def test_gc_keeps_what_another_run_inherited_until_that_goes_too(cli):
    payer, heir = cli.run("--limit", 2), cli.run()
    audit, before = cli("audit", "--json").json, counts(cli)
    assert "stay, because" in cli("gc", payer["run_id"]).out
    assert cli.sql("SELECT status FROM runs WHERE run_id = ?", payer["run_id"]) == [{"status": "removed"}]
    assert cli("audit", "--json").json == audit and counts(cli)["call"] < before["call"]
    cli("check")
    last = cli.run()
    assert last["tokens"]["spent"] == 0
    cli("gc", heir["run_id"], last["run_id"])
    assert counts(cli) == dict.fromkeys(TABLES, 0)


def test_gc_keeps_reuse_for_a_run_that_paid_for_the_same_request(cli):
    first = cli.run("--candidates", 1)
    tamper("CREATE TABLE saved AS FROM _private.memo; DELETE FROM _private.memo")
    cli.run("--candidates", 1)
    tamper("UPDATE _private.memo SET call_id = saved.call_id FROM saved WHERE memo.id = saved.id")
    cli("gc", first["run_id"])
    cli("check")
    assert cli.run("--candidates", 1)["tokens"]["spent"] == 0


def test_gc_refuses_during_a_run_an_empty_name_and_to_forget_actions_unasked(cli):
    run_id = cli.run()["run_id"]
    (result,) = cli.sql("SELECT run_id, task_id, candidate_id FROM results")
    with Store() as store:
        action = tables.Action(id="a", position=0, tool="send", arguments="{}", status="done", **result)
        Records(store).put(action)
        before = counts(cli)
        with store._link.claim("another", ""):
            assert "another is still going" in cli("gc", run_id, "--forget-actions", status=2).err
    cli("gc", "", "--forget-actions", status=2)
    assert "--forget-actions" in cli("gc", run_id, status=2).err
    assert counts(cli) == before
    cli("gc", run_id, "--forget-actions")
    assert not any(counts(cli).values())


def test_a_snapshot_opens_in_plain_duckdb_as_a_store_and_as_parquet(cli):
    cli.run()
    cli("export", "store", "--out", "copy.duckdb")
    cli("export", "store", "--out", "it's here", "--format", "parquet")
    views = [row["name"] for row in cli.sql("SHOW TABLES")]
    assert sorted(file.stem for file in Path("it's here").iterdir()) == views
    with duckdb.connect("copy.duckdb", read_only=True) as plain:
        for view in views:
            rows = plain.sql(f"FROM {view} ORDER BY ALL").fetchall()
            assert len(rows) == len(cli.sql(f"FROM {view}"))
            assert plain.read_parquet(f"it's here/{view}.parquet").order("ALL").fetchall() == rows
    cli("check", "--store", "copy.duckdb")
    assert cli.run("--store", "copy.duckdb")["tokens"]["spent"] == 0


@pytest.mark.parametrize("out", ["inherit.duckdb", "inherit.duckdb.wal", "link", "nowhere/copy.duckdb"])
def test_export_overwrites_nothing_and_leaves_nothing_behind(cli, out):
    Store(create=True).close()
    Path("link").symlink_to("inherit.duckdb")
    before = sorted(Path().iterdir()), Path("inherit.duckdb").read_bytes()
    assert out in cli("export", "store", "--out", out, status=2).err
    assert (sorted(Path().iterdir()), Path("inherit.duckdb").read_bytes()) == before


def test_a_read_only_store_is_exported_and_so_is_one_that_another_process_holds(cli, monkeypatch):
    cli.run()
    with Store():
        subprocess.run([sys.executable, "-m", "inherit_mas", "export", "store", "--out", "held.duckdb"], check=True)
    with monkeypatch.context() as patched:
        patched.setattr(os, "access", lambda path, mode: mode != os.W_OK)
        cli("export", "store", "--out", "read-only.duckdb")
    for name in ("held.duckdb", "read-only.duckdb"):
        assert cli.sql("FROM calls ORDER BY ALL", store=name) == cli.sql("FROM calls ORDER BY ALL") != []
