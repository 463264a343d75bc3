"""A stored result is reused only for the same code, values and arguments."""

import asyncio
import importlib
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas import Observation, Tool, tool
from inherit_mas.core.hashing import canonical, digest
from inherit_mas.core.schemas import record
from inherit_mas.tools import version
from inherit_mas.tools.fingerprint import ToolKeys, fingerprint
from tests.scripted import Say
from tests.support import SOLO, Quiz, run

RATES = "RATE = 2\ndef rate(): return RATE + 10\n"
PRICES = {
    "dotted": "import shop.rates\ndef price() -> int: return shop.rates.rate()",
    "inside": "def price() -> int:\n    import shop.rates\n    return shop.rates.rate()",
    "relative": "def price() -> int:\n    from . import rates\n    return rates.rate()",
    "nested": "def get():\n    from shop.rates import rate\n    return rate()\ndef price() -> int: return get()",
    "by getattr": "from shop import rates\ndef price() -> int: return getattr(rates, 'ra' + 'te')()",
    "cached": "import functools, shop.rates\nget = functools.cache(shop.rates.rate)\ndef price() -> int: return get()",
}


def setup_of(function, **arguments):
    made = function if isinstance(function, Tool) else Tool.of(tool(function, fingerprint="same"))
    return asyncio.run(ToolKeys().setup(made, arguments))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """Writes the package `shop`, and imports its tool as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (folder := tmp_path / "shop").mkdir()

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
            del sys.modules[name]

    def load(**files):
        for name, text in files.items():
            (folder / f"{name}.py").write_text(text)
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("shop.prices").price

    yield load
    forget()


@pytest.mark.long
@pytest.mark.parametrize("way", PRICES)
def test_an_edit_to_imported_code_is_a_miss_and_no_edit_is_a_hit(shop, way):
    before = setup_of(shop(prices=PRICES[way], rates=RATES))
    assert before["data"] and setup_of(shop()) == before
    assert setup_of(shop(rates=RATES.replace("10", "11"))) != before


@pytest.mark.parametrize("way", ["dotted", "inside"])
@pytest.mark.parametrize("change", [("2", "3"), ("+", "-")])
def test_code_that_was_edited_after_its_import_does_not_pass_for_the_new_code(shop, tmp_path, way, change):
    old = shop(prices=PRICES[way], rates=RATES)
    old()
    (tmp_path / "shop/rates.py").write_text(RATES.replace(*change))
    assert setup_of(old) != setup_of(shop())


def test_a_file_that_the_tool_reaches_only_through_a_library_counts(shop):
    prices = "import logging, shop.rates\ndef price() -> int: return logging.getLogger('shop').rate()"
    before = setup_of(shop(prices=prices, rates=RATES))
    assert before["data"] and setup_of(shop(rates=RATES.replace("10", "11"))) != before


NOTEBOOK = """
import array, collections, dataclasses, enum, functools, logging, re, threading, types, typing
from pydantic import AfterValidator
class Size(enum.Enum): SMALL = 11
@dataclasses.dataclass(slots=True)
class Box: width: int = 12
class Pair(typing.NamedTuple): left: int = 13
class Lazy:
    @functools.cached_property
    def depth(self): return 14
HELD = [Size.SMALL, Box(), Pair(), Lazy(), array.array("i", [15]), collections.deque([16]), re.compile("17"),
        types.SimpleNamespace(a=18), {"x": 19}.get, collections.defaultdict(lambda: 20), {"p": 1, "q": 1},
        threading.Lock(), logging.getLogger("shop")]
def price(count: typing.Annotated[int, AfterValidator(lambda n: n + 21)]) -> int: return len(HELD)
"""


def in_notebook(cell):
    exec(cell, scope := {})
    return scope["price"]


@pytest.mark.long
@pytest.mark.parametrize(
    "change", [*((str(n), "99") for n in range(11, 22)), ("19", "19.0"), ('"p": 1, "q": 1', '"q": 1, "p": 1')]
)
def test_every_value_that_a_notebooks_tool_holds_counts(change):
    before = setup_of(in_notebook(NOTEBOOK))
    assert before["data"] and setup_of(in_notebook(NOTEBOOK.replace(*change))) != before


def test_a_notebook_that_is_run_again_hits_until_a_value_changes_under_the_tool():
    price = in_notebook(NOTEBOOK)
    assert setup_of(price) == setup_of(in_notebook(NOTEBOOK))
    before = setup_of(made := Tool.of(tool(price, fingerprint="same")))
    price.__globals__["HELD"][1].width = 1
    assert setup_of(made) != before


def test_what_cannot_be_described_runs_live_and_says_why(capsys, monkeypatch):
    def rows(held: object) -> int: ...

    def by_name() -> int:
        return importlib.import_module("rates").RATE

    with closing(sqlite3.connect(":memory:")) as database:
        assert setup_of(partial(rows, database))["data"] is None
    assert setup_of(by_name)["data"] is None
    monkeypatch.setattr(version, "MAX_VALUES", 1000)
    assert setup_of(partial(rows, list(range(1000))))["data"] is None
    said = capsys.readouterr().err
    assert "sqlite3.Connection" in said and "uses import_module" in said and "more than 1,000 values" in said


def test_a_fingerprint_counts_by_every_value_and_not_by_its_text():
    numpy = pytest.importorskip("numpy")
    data = numpy.zeros(5000)
    made = Quiz(fingerprint=lambda: data).tool
    before = asyncio.run(fingerprint(made))
    assert before and asyncio.run(fingerprint(made)) == before
    data[2500] = 1
    assert asyncio.run(fingerprint(made)) != before


SMALL = st.sampled_from([1, 1.0, True, "1", None])
VALUES = SMALL | st.lists(SMALL, max_size=1) | st.permutations([("a", 1), ("b", [1.0])]).map(dict)


@given(VALUES, VALUES)
def test_calls_are_the_same_only_if_their_arguments_are_spelled_alike(one, other):
    first, second = (canonical(setup_of(Quiz().tool, query=value)) for value in (one, other))
    alike = json.dumps(one) == json.dumps(other)
    assert (first == second) == alike
    assert (Observation("t", {"x": one}, "") == Observation("t", {"x": other}, "")) == alike
    assert json.dumps(json.loads(first)["arguments"]["query"]) == json.dumps(one)


def test_a_call_with_text_alone_keeps_the_key_of_older_stores_and_one_with_a_number_does_not():
    old = {"tool": "atlas.lookup", "version": digest(["", 20_000]), "data": digest("first edition")}
    assert digest(setup_of(Quiz().tool, query="1")) == digest(old | {"arguments": {"query": "1"}})
    assert digest(setup_of(Quiz().tool, query=1)) != digest(old | {"arguments": {"query": 1.0}})


@pytest.mark.long
def test_each_spelling_is_run_stored_and_inherited_by_itself(cli, server):
    sent = [1, 1.0, {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    calls = [("atlas_lookup", {"query": value}) for value in sent]
    server.script = lambda asked: Say(calls=calls) if asked.may_call and not asked.results else None
    quiz = Quiz(parameters=record(query={"type": ["number", "object"]}))
    for _ in range(2):
        run(server, quiz, workflow=SOLO)
    assert server.requests[1].results == [f"facts on {value}" for value in sent] and len(quiz.lookups) == 4
    stored = cli.sql("SELECT arguments FROM tool_calls WHERE inherited ORDER BY step")
    assert json.dumps([row["arguments"]["query"] for row in stored]) == json.dumps(sent)
    cli("check")


@pytest.mark.slow
def test_a_script_hits_in_a_new_process_until_a_file_that_its_tool_imports_is_edited(tmp_path):
    (tmp_path / "script.py").write_text(
        "from inherit_mas.tools.version import code_version\n"
        "def price():\n    import rates\n    return rates.rate()\n"
        "print(code_version(price, '__main__'))"
    )
    versions = []
    for rates in RATES, RATES, RATES.replace("10", "100"):
        (tmp_path / "rates.py").write_text(rates)
        versions.append(subprocess.check_output([sys.executable, tmp_path / "script.py"]))
    assert versions[0] == versions[1] != versions[2]


def test_an_object_of_a_compiled_library_counts_by_its_state():
    numpy = pytest.importorskip("numpy")
    first, again, other = (version.value_hash(numpy.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first == again != other
