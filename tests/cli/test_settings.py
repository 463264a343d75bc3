"""One declaration gives a setting's flag, key, keyword and documentation."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from pydantic import TypeAdapter

from inherit_mas import InheritError, InputError, benchmarks, evolve
from inherit_mas.app.job import Origin
from inherit_mas.app.loader import built_in, own_flags
from inherit_mas.benchmarks.base import Source
from inherit_mas.cli import flags
from inherit_mas.core.settings import Settings, naming_keywords


def test_every_setting_has_a_flag_and_a_shared_flag_means_one_thing():
    assert [flag.field for flag in Settings.flags()] == [name for name in Settings.model_fields if name != "team"]
    for flag in (flag for name in built_in() for flag in own_flags(name)):
        offered = flags.declared()[flag.name]
        assert flag.field not in Settings.model_fields
        assert (flag.field, flag.kind, flag.read) == (offered.field, offered.kind, offered.read)


@pytest.mark.long
def test_help_imports_only_what_it_needs():
    code = """if True:
        import sys
        from inherit_mas.cli import app
        slow = {"pydantic", "inherit_mas.core.settings", "sqlalchemy", "duckdb", "litellm"}
        for words in [], ["sql"], ["run"]:
            app([*words, "--help"], standalone_mode=False)
            print(*sorted(slow & {*sys.modules}), file=sys.stderr)
    """
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    top, sql, run = (set(line.split()) for line in imported.splitlines())
    assert not top
    assert sql <= {"pydantic"}  # typer reads any command's flags with it
    assert run == {"pydantic", "inherit_mas.core.settings"}


def test_a_bad_value_is_named_as_it_was_written(cli):
    assert "bad setting: --budget-usd: " in cli("run", "example", "--budget-usd", -1, status=2).err
    assert "bad setting: --price.m" in cli("resume", "--price", "m=1,much", status=2).err
    Path("run.toml").write_text("Budget-USD = -1\nretries = -1")
    said = cli("run", "example", "--config", "run.toml", "--retries", -2, status=2).err
    assert "run.toml: Budget-USD: " in said
    assert "; --retries: " in said
    with pytest.raises(InputError, match="bad setting: budget_usd: "):
        evolve("Why?", budget_usd=-1)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"method": "react", "review": True}, "`review` needs the method inherit"),
        ({"model": "openai/m", "options": {"boss.top_p": 1}}, "`options` boss.top_p"),
        ({"model": "openai/m", "api_base": "localhost:8000"}, "`api_base` must be"),
    ],
)
def test_evolve_names_keywords_and_no_flags(tmp_path, settings, named):
    with pytest.raises(InputError) as raised:
        evolve("Why?", store=tmp_path / "a.duckdb", **settings)
    assert named in str(raised.value)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("as in --price a/b=0.15,0.60", "as in `prices={'a/b': [0.15, 0.6]}`"),
        ("try --option judge.max_tokens=99.", "try `options={'judge.max_tokens': 99}`."),
        ("check --model or --judge-model, and --store", "check `model` or `judge_model`, and `store`"),
        ("run `inherit-mas doctor --model m` (needs --model-len)", None),
        ("the metric raised Oops: unknown flag `x` --timeout", None),
        ("run 3f failed: ValueError: bad flags\n--timeout", None),
        ("the row's id '--seed' isn't known: see --seed", "the row's id '--seed' isn't known: see `seed`"),
    ],
)
def test_only_flags_that_are_keywords_are_respelled(written, said):
    with pytest.raises(InheritError) as raised, naming_keywords():
        raise InheritError(written)
    assert str(raised.value) == (said or written)


def test_a_new_benchmark_is_one_folder(cli, tmp_path, monkeypatch, request):
    (tmp_path / "riddles").mkdir()
    (tmp_path / "riddles/__init__.py").write_text("""
from inherit_mas import InputError
from inherit_mas.core.declared import Declared, setting

class Options(Declared, frozen=True):
    top_level: int = setting(2, "The hardest level.", le=3)
    themes: tuple[str, ...] = setting((), "Only these themes.")

def load(source):
    raise InputError(f"loaded with {source.read(Options)}")
""")
    monkeypatch.setattr(benchmarks, "__path__", [*benchmarks.__path__, str(tmp_path)])
    monkeypatch.setattr(benchmarks, "NAMES", [*benchmarks.NAMES, "riddles"])
    for cached in (flags.declared, typer.main.get_command):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)

    assert "--top-level N riddles: The hardest level. Default: 2." in " ".join(cli("run", "--help").out.split())
    Path("run.toml").write_text("themes = ['sea', 'sky']")
    assert "top_level=2 themes=('sea', 'sky')" in cli("run", "riddles", "--config", "run.toml", status=2).err
    assert "bad setting: --top-level: " in cli("run", "riddles", "--top-level", 4, status=2).err
    assert "example takes no --top-level" in cli("run", "example", "--top-level", 0, status=2).err


def test_an_origin_stored_with_every_environments_options_still_loads():
    stored = """{"name": "example", "folder": null, "source": {"data": null, "corpus": "pooled", "domains": [],
        "paper": false, "question": null, "docs": null, "tools": [], "mcp": [], "mcp_read": [], "authenticate": null,
        "split": [], "catalogue": null, "arm": null}}"""
    origin = TypeAdapter(Origin).validate_python(json.loads(stored))
    assert origin.source == Source(corpus="pooled")
    assert origin.load().name == "example"
    assert TypeAdapter(Origin).dump_python(origin, mode="json")["source"]["corpus"] == "pooled"
