"""The engine reaches the private tables only through typed rows."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

import inherit_mas
from inherit_store import Store, tables
from inherit_store.journal import Journal
from inherit_store.records import Records


def test_no_file_of_the_engine_names_the_private_tables_or_the_link():
    files = [file for file in Path(inherit_mas.__file__).parent.rglob("*") if file.suffix in (".py", ".sql", ".js")]
    assert files and not [file for file in files if re.search(r"\b_(private|link)\b", file.read_text("utf-8"))]


def test_a_row_comes_back_typed_and_equal_before_and_after_it_is_sorted(tmp_path):
    run = tables.Run(id="r", environment="e", method="m", status="completed", settings="{}")

    async def journalled():
        async with Journal(store) as journal:
            return await journal.get(tables.Run, "r"), await journal.get(tables.Run, "absent")

    with Store(tmp_path / "s.duckdb", create=True) as store:
        Records(store).put(run)
        for _ in range(2):
            found, absent = asyncio.run(journalled())
            assert isinstance(found, tables.Run) and found.started_at == run.started_at and absent is None
            assert Records(store).get(tables.Run, ["r", None, "absent"])["r"].model_dump() == run.model_dump()
            store.sql("FROM runs")


@pytest.mark.long
def test_a_stored_row_can_be_read_before_the_process_has_made_any():
    program = "from inherit_store.tables import Memo; print(Memo.from_record({'id': 'a', 'call_id': 'b'}).call_id)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "b\n"
