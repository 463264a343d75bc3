"""Exact match and word overlap between an answer and the expected one, for the user's own tasks.

Case, articles and punctuation count for nothing, except where they change a number, a formula or a grade.
"""

import re
import string
from collections import Counter
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import orjson

from inherit_mas.app.tasks.rows import value_text
from inherit_mas.core.metrics import Metrics

_LETTER = rf"[^\s\d{re.escape(string.punctuation)}]"
_ARTICLE = re.compile(r"(?<![^\s\"'(*])(?:(?:the|an)\s+(?=\S)|a\s+(?!(?:and|or)\b)(?=\w\w))")
_SIGN_BEFORE_CURRENCY = re.compile(r"(?<!\w)-\s?((?:us)?[$€£¥₹])\s?")
_TOKEN = re.compile(
    rf"""
      (?P<number> (?:(?<![\w)])-)? (?: \d{{1,3}}(?:,\d{{3}})+(?!\d) | \d+ | (?<![\w.])(?=\.\d) ) (?:\.\d+)*
                  (?:e-?\d+)? )
    | (?P<word> {_LETTER}+ (?:[-.'_]{_LETTER}+)* )
    | [<>=^] | !(?==)
    | (?<=[\w+)])[+\#] | (?<=[a-z])-(?![\w-]) | (?<![\w-])-(?=[a-z(])   # C++, C#, B-, -x
    | (?<=[\d)])[-*/:](?=[-\d(]) | (?<=\s)[-+*/](?=\s[-\d(])           # 1/2, 3:30, 2 * 3
    """,
    re.VERBOSE,
)
_TYPED = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_ALL_OR_NOTHING = (["yes"], ["no"])


def best_match(output: Any, gold: Any) -> Metrics:
    """`em` and `f1` of an output against the best of the accepted answers. Both are JSON data."""
    accepted = gold if isinstance(gold, list) else [gold]
    if isinstance(output, list | dict):  # then a list may be the one answer
        exact = float(any(_same(output, _decoded(answer)) for answer in (accepted, *accepted)))
        return {"em": exact, "f1": exact}
    matches = [match(value_text(output), value_text(answer)) for answer in accepted]
    return {name: max(metrics[name] for metrics in matches) for name in matches[0]}


def _decoded(answer: Any) -> Any:
    """A cell of a table holds a list or an object as JSON."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(answer) if isinstance(answer, str) else answer
    return answer


def _same(output: Any, gold: Any) -> bool:
    if isinstance(output, dict):
        return isinstance(gold, dict) and output.keys() == gold.keys() and all(_same(output[k], gold[k]) for k in gold)
    if isinstance(output, list):
        return isinstance(gold, list) and len(output) == len(gold) and all(map(_same, output, gold))
    return output == gold or (
        not isinstance(gold, list | dict) and match(value_text(output), value_text(gold))["em"] == 1
    )


def match(answer: str, expected: str) -> Metrics:
    """`em` and `f1`. If either text has no word or number, the two are compared as they are."""
    said, wanted = _tokens(answer), _tokens(expected)
    if not all(any(map(str.isalnum, "".join(tokens))) for tokens in (said, wanted)):
        exact = float(bool(answer.strip()) and answer.split() == expected.split())
        return {"em": exact, "f1": exact}
    if said != wanted and (said in _ALL_OR_NOTHING or wanted in _ALL_OR_NOTHING):
        return {"em": 0.0, "f1": 0.0}
    shared = (Counter(said) & Counter(wanted)).total()
    return {"em": float(said == wanted), "f1": 2 * shared / (len(said) + len(wanted))}


def _tokens(text: str) -> list[str]:
    text = normalize("NFC", text).casefold().translate(_TYPED)
    text = _SIGN_BEFORE_CURRENCY.sub(r"\1-", _ARTICLE.sub("", text))
    return list(map(_spelling, _TOKEN.finditer(text)))


def _spelling(token: re.Match[str]) -> str:
    if token["word"]:
        return re.sub("[-.'_]", "", token[0])
    number = token[0].replace(",", "")
    if number.count(".") != 1 or "e" in number:
        return number
    return re.sub(r"(?<!\d)\.", "0.", number).rstrip("0").removesuffix(".")
