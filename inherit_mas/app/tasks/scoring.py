"""Exact match and word overlap between an answer and the expected one, for the user's own tasks.

Case, articles and punctuation count for nothing, except where they change a number, a formula or a grade.
"""

import re
import string
from collections import Counter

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
_ALL_OR_NOTHING = (["yes"], ["no"])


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
    text = text.casefold().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    text = _SIGN_BEFORE_CURRENCY.sub(r"\1-", _ARTICLE.sub("", text))
    return list(map(_spelling, _TOKEN.finditer(text)))


def _spelling(token: re.Match[str]) -> str:
    if token["word"]:
        return re.sub("[-.'_]", "", token[0])
    number = token[0].replace(",", "")
    if number.count(".") != 1 or "e" in number:
        return number
    return re.sub(r"(?<!\d)\.", "0.", number).rstrip("0").removesuffix(".")
