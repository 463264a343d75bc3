import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from functools import partial
from typing import Annotated

import duckdb
import pytest
from pydantic import Field

from inherit_mas import InputError, Tool, tool
from inherit_mas.tools.fingerprint import ToolKeys, fingerprint


def call(function, **arguments):
    return asyncio.run(Tool.of(function).invoke(arguments))


def test_a_function_is_described_by_its_signature_and_docstring():
    def weekday(day: date, schema: Annotated[int, Field(description="a shift")] = 0, _x: str = "a") -> str:
        """The day of the week."""
        return f"{day:%A} {schema} {_x}"

    made = Tool.of(weekday)
    assert (made.name, made.description) == ("weekday", "The day of the week.")
    assert (made.writes, made.fingerprint, made.parameters["required"]) == (False, None, ["day"])
    assert made.parameters["properties"]["schema"]["description"] == "a shift"
    assert call(weekday, day="2024-02-29", schema="3").result == "Thursday 3 a"
    refused = call(weekday, day="2023-02-29")
    assert refused.failed and refused.result.startswith("Error: day: ")


def test_a_declared_function_stays_callable_also_as_a_method_or_coroutine():
    class Desk:
        @tool(writes=True, timeout=3)
        def double(self, number: int, /) -> int:
            return 2 * number

    @tool
    async def half(number: int = Field(8, gt=0)) -> int:
        return number // 2

    assert Desk().double(2) == 4 and asyncio.run(half(6)) == 3
    assert (Tool.of(Desk().double).writes, Tool.of(Desk().double).timeout) == (True, 3)
    assert call(Desk().double, number=5).result == "10"
    assert call(half).result == "4" and call(half, number=0).failed


def test_a_partial_keeps_the_declaration_and_hides_what_it_fixes():
    @tool(writes=True)
    def note(text: str, book: sqlite3.Connection) -> str:
        return f"{text} in {book}"

    assert Tool.of(partial(note, book="mine")).writes
    assert call(partial(note, book="mine"), text="a").result == "a in mine"
    assert call(partial(note, book="mine"), text="a", book="theirs").failed
    with pytest.raises(InputError, match="JSON cannot fill"):
        Tool.of(note)


def test_an_undeclared_function_that_looks_like_a_write_is_refused():
    def send_email(to: str) -> str: ...
    def wipe() -> None: ...
    def address(name: str) -> str: ...

    for function in (send_email, wipe, tool(timeout=1)(wipe)):
        with pytest.raises(InputError, match=r"@tool\(writes=True\)"):
            Tool.of(function)
    assert not Tool.of(address).writes and not Tool.of(tool(send_email, writes=False)).writes


def test_what_cannot_be_a_tool_says_why():
    def untyped(city): ...
    def fine() -> int: ...

    for thing, why in [
        (untyped, "give its parameter city a type"),
        (lambda: 1, "use def"),
        ("look_up", "not str"),
        (tool(fine, timeout=0), "above 0"),
    ]:
        with pytest.raises(InputError, match=why):
            Tool.of(thing)
    with pytest.raises(InputError, match="has no write;"):
        tool(write=True)


CELL = """
import json
from functools import partial
from pydantic import BaseModel
RATES = {"a": 1}
class Quote(BaseModel):
    currency: str = "EUR"
def helper(x): return x + 1
class Shop:
    def __init__(self, tax): self.tax = tax
    def taxed(self, x): return x * self.tax + 11
    def price(self, base, item: str, count: int = 2) -> str:
        return json.dumps([Quote().currency, self.taxed(helper(RATES[item])) * base * count, item in {"x", "y"}])
def make(inner, factor):
    def quote(item: str, *, scale: int = 10) -> str:
        return inner(item) * factor * scale
    return quote
function = make(partial(Shop(3).price, 4), 5)
"""


def version(cell, **declared):
    """As in a notebook: the code has no file."""
    exec(cell, scope := {"__name__": "a_notebook"})
    setup = asyncio.run(ToolKeys().setup(Tool.of(tool(scope["function"], fingerprint="same", **declared)), {}))
    assert setup["data"]
    return setup["version"]


@pytest.mark.long
@pytest.mark.parametrize(
    "change",
    [
        ("x + 1\n", "x - 1\n"),
        ('"a": 1', '"a": 2'),
        ("EUR", "USD"),
        ("+ 11", "+ 12"),
        ("int = 2", "int = 3"),
        ("int = 10", "int = 20"),
        ("Shop(3)", "Shop(6)"),
        ("price, 4", "price, 7"),
        ("), 5)", "), 8)"),
        ('"y"}', '"z"}'),
        ("scale: int", "scale: float"),
    ],
)
def test_a_change_to_anything_that_the_code_reaches_changes_the_version(change):
    assert version(CELL.replace(*change)) != version(CELL)


def test_moving_code_keeps_the_version_and_declaring_one_changes_it():
    assert version(f"\n\n# A comment.\nOTHER = 1\n{CELL}") == version(CELL) != version(CELL, version="2")


@pytest.mark.long
def test_the_version_is_the_same_in_another_process():
    code = f"{CELL}\nfrom inherit_mas.tools.version import code_version\nprint(code_version(function, ''))"
    seeds = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    first, second = (subprocess.check_output([sys.executable, "-c", code], env=env) for env in seeds)
    assert first.strip() and first == second


def fingerprint_of(path):
    def rows() -> int: ...

    made = Tool.of(tool(rows, fingerprint=path))
    return lambda: asyncio.run(fingerprint(made))


@pytest.mark.parametrize("size", [1, 512])
def test_a_path_stands_for_its_content(tmp_path, size):
    (path := tmp_path / "data #1.txt").write_text("a" * size)
    os.utime(path, (1, 1))
    before = (fingerprint := fingerprint_of(path))()
    path.write_text("b" * size)
    assert fingerprint() != before
    path.write_text("a" * size)
    assert fingerprint() == before
    with pytest.raises(InputError, match="not a file"):
        fingerprint_of(tmp_path / "missing")


@pytest.mark.long
@pytest.mark.parametrize("library", [sqlite3, duckdb])
@pytest.mark.parametrize("linked", [False, True])
def test_a_database_s_fingerprint_sees_its_log_and_keeps_the_users_lock(tmp_path, library, linked):
    path = named = tmp_path / "shop [1].db"
    with closing(library.connect(path)) as database:
        database.execute("PRAGMA journal_mode = wal" if library is sqlite3 else "SELECT 1")
        database.execute("CREATE TABLE t AS SELECT 1 AS x")
        if linked:
            (named := tmp_path / "link").symlink_to(path)
        for file in tmp_path.iterdir():
            os.utime(file, (1, 1))
        before = (fingerprint := fingerprint_of(named))()
        assert before and fingerprint() == before
        database.execute("UPDATE t SET x = 2")
        database.commit()
        assert path.stat().st_mtime == 1 and fingerprint() not in (before, None)
        take = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert (
            b"BlockingIOError" in subprocess.run([sys.executable, "-S", "-c", take, path], capture_output=True).stderr
        )
