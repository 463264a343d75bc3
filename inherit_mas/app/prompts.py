"""The file of prompts: TOML, with a text under each prompt's name."""

import importlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

from inherit_mas.core.errors import prefixed
from inherit_mas.core.prompts import DECLARED, checked
from inherit_mas.data import read_toml

_HEADER = "# For --prompts. Change what you like, keep each {placeholder}, and delete the rest if you wish."


def overrides(given: Path | Mapping[str, str] | None) -> dict[str, str]:
    """The prompts that a file or a dict changes."""
    if not given:
        return {}
    _declare_all()
    if not isinstance(given, Path):
        return checked(given)
    texts = read_toml(given)
    with prefixed(given):
        return checked(texts)


def prompts_file(changed: Mapping[str, str]) -> str:
    """Every prompt, with these in place of their defaults."""
    _declare_all()
    texts = {name: prompt.text for name, prompt in DECLARED.items()} | dict(changed)
    purposes = {name: f"# {prompt.purpose}\n" for name, prompt in DECLARED.items()}
    entries = (f"{purposes.get(name, '')}{_key(name)} = {_multiline(texts[name])}" for name in sorted(texts))
    return "\n\n".join([_HEADER, *entries]) + "\n"


def _declare_all() -> None:
    """Import every module that declares a prompt, since a prompt is known only once its module is imported."""
    root = Path(__file__).parents[1]
    for file in root.rglob("*.py"):
        if re.search(rb"^\w+ = Prompt\(", file.read_bytes(), re.MULTILINE):
            importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)


def _multiline(text: str) -> str:
    escaped = re.sub(r'\\|"(?="")|[\x00-\x08\x0b-\x1f\x7f]', lambda found: f"\\u{ord(found[0]):04x}", text)
    return f'"""\n{escaped}\n"""'
