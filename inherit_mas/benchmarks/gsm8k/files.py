"""Where GSM8K's files come from, and what they hold."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, StringConstraints

from inherit_mas.core.errors import InputError
from inherit_mas.data import Download, data_folder, read_records

_ORIGIN = "https://raw.githubusercontent.com/openai/grade-school-math/3101c7d/grade_school_math/data"
_SHA256 = {
    "test.jsonl": "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
    "train.jsonl": "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
}

DOWNLOADS = {"gsm8k": [Download(f"{_ORIGIN}/{name}", f"gsm8k/{name}", sha256) for name, sha256 in _SHA256.items()]}
_NUMBER = re.compile(r"-?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)")
_SPELLING = str.maketrans({"$": None, "\N{MINUS SIGN}": "-"})


class Problem(NamedTuple):
    question: str
    gold: Decimal


class _Item(BaseModel, coerce_numbers_to_str=True):
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    answer: str


def find_problems(data: Path | None) -> Path:
    """The file named, or the test split in the folder named or in the data folder."""
    if data and not data.is_dir():
        return data
    root = data or data_folder()
    for folder in root / "gsm8k", root:
        if found := sorted(folder.glob("test*.jsonl")):
            return found[0]
    raise InputError(
        f"GSM8K's test.jsonl is not in {root}; name a file with --data, or run: inherit-mas data get gsm8k"
    )


def read_problems(path: Path) -> dict[str, Problem]:
    """By position from 1, since the published files have no ids."""
    problems = {}
    for position, record in enumerate(read_records(path), 1):
        item = record.parse(_Item)
        if (gold := number_in(item.answer)) is None:
            raise record.error("the answer must be one number, or end in #### and one number")
        problems[str(position)] = Problem(item.question, gold)
    return problems


def number_in(text: str) -> Decimal | None:
    """The only number after the last `####`, or else in the whole text. Hedging between several gives None."""
    found = _NUMBER.findall(text.rpartition("####")[2].translate(_SPELLING))
    return Decimal(found[0].replace(",", "")) if len(found) == 1 else None
