"""Exact match and word overlap between an answer and the expected one, for the user's own tasks.

Case, articles and punctuation count for nothing, except where they change a number, a formula or a grade.
"""

import string
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from unicodedata import normalize

import regex

from inherit_mas.app.tasks.rows import value_text
from inherit_mas.core.json_values import is_set, map_parts, shape_of
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.schemas import Schema, alternatives
from inherit_mas.retrieval.words import UNSPACED

NO_MATCH: Metrics = {"em": 0.0, "f1": 0.0}

_LETTER = rf"(?:(?!{UNSPACED})[^\s\d\p{{P}}{regex.escape(string.punctuation, special_only=False)}])"
_OTHER_WIDTH = regex.compile("[\uff00-\uffef]+")  # not all of NFKC, which would make 102 of ten squared
_ARTICLE = regex.compile(r"(?<![^\s\"'(*\p{Pi}])(?:(?:the|an)\s+(?=\S)|a\s+(?!(?:and|or)\b)(?=\w\w))")
_SIGN_BEFORE_CURRENCY = regex.compile(r"(?<!\w)-\s?((?:us)?[$€£¥₹])\s?")
_TOKEN = regex.compile(
    rf"""
      (?P<number> (?:(?<![\w)])-)? (?: \d{{1,3}}(?:,\d{{3}})+(?!\d) | \d+ | (?<![\w.])(?=\.\d) ) (?:\.\d+)*
                  (?:e-?\d+)? )
    | (?P<word> {_LETTER}+ (?:[-.'_]{_LETTER}+)* )
    | (?!\p{{P}}){UNSPACED}\p{{M}}*   # in a script without spaces, each character counts as a word
    | [<>=^] | !(?==)
    | (?<=[\w+)])[+\#] | (?<=[a-z])-(?![\w-]) | (?<![\w-])-(?=[a-z(])   # C++, C#, B-, -x
    | (?<=[\d)])[-*/:](?=[-\d(]) | (?<=\s)[-+*/](?=\s[-\d(])           # 1/2, 3:30, 2 * 3
    """,
    regex.VERBOSE,
)
_TYPED = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{RIGHT SINGLE QUOTATION MARK}", "---'")
_ALL_OR_NOTHING = (["yes"], ["no"])


def best_match(output: Any, accepted: Sequence[Any], schema: Schema) -> Metrics:
    """`em` and `f1` of an output against the best of the accepted answers. All are JSON data of the schema."""
    if output is None or isinstance(output, list | dict):
        exact = float(_key(output, schema) in [_key(answer, schema) for answer in accepted])
        return {"em": exact, "f1": exact}
    matches = [match(_text(output, schema), _text(answer, schema)) for answer in accepted]
    return {name: max(metrics[name] for metrics in matches) for name in NO_MATCH}


def matches_by_field(output: Any, accepted: Sequence[Any], schema: Schema) -> Metrics | None:
    """Whether each field of an object matches the accepted answer that it is closest to. None for any other value."""
    if not (isinstance(output, dict) and (fields := shape_of(output, schema).get("properties"))):
        return None
    compared = (
        {name: float(_key(output.get(name), field) == _key(gold.get(name), field)) for name, field in fields.items()}
        for gold in accepted
        if isinstance(gold, dict)
    )
    return max(compared, key=lambda matches: sum(matches.values()), default=None)


def _key(value: Any, schema: Schema) -> Hashable:
    """Equal for values that match exactly. The order of a list counts, and that of a set does not."""
    parts = map_parts(value, schema, _key)
    if isinstance(value, dict):
        fields = shape_of(value, schema).get("properties", {})  # a model gives null for one that the gold leaves out
        return "object", frozenset((name, key) for name, key in parts.items() if key is not None or name not in fields)
    if isinstance(value, list):
        return "array", frozenset(parts) if is_set(value, schema) else tuple(parts)
    return None if value is None else " ".join(_tokens(text := _text(value, schema)) or text.split())


def _text(value: Any, schema: Schema) -> str:
    """A value as text. A moment is the same in any time zone."""
    if any(option.get("format") == "date-time" for option in alternatives(schema)):
        with suppress(ValueError, TypeError, OverflowError):
            if (moment := datetime.fromisoformat(value)).tzinfo:
                return moment.astimezone(UTC).isoformat()
    return value_text(value)


def match(answer: str, expected: str) -> Metrics:
    """`em` and `f1`. If either text has no word or number, the two are compared as they are."""
    said, wanted = _tokens(answer), _tokens(expected)
    if not (said and wanted):
        exact = float(bool(answer.strip()) and answer.split() == expected.split())
        return {"em": exact, "f1": exact}
    if said != wanted and (said in _ALL_OR_NOTHING or wanted in _ALL_OR_NOTHING):
        return NO_MATCH
    shared = (Counter(said) & Counter(wanted)).total()
    return {"em": float(said == wanted), "f1": 2 * shared / (len(said) + len(wanted))}


def _tokens(text: str) -> list[str]:
    """The text's words, numbers and signs, or none if it has only signs."""
    text = _OTHER_WIDTH.sub(lambda found: normalize("NFKC", found[0]), text)
    text = normalize("NFC", text).casefold().translate(_TYPED)
    text = _SIGN_BEFORE_CURRENCY.sub(r"\1-", _ARTICLE.sub("", text))
    tokens = list(map(_spelling, _TOKEN.finditer(text)))
    return tokens if any(map(str.isalnum, "".join(tokens))) else []


def _spelling(token: regex.Match[str]) -> str:
    if token["word"]:
        return regex.sub("[-.'_]", "", token[0])
    number = token[0].replace(",", "")
    if number.count(".") != 1 or "e" in number:
        return number
    return regex.sub(r"(?<!\d)\.", "0.", number).rstrip("0").removesuffix(".")
