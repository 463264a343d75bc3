"""Cutting text into sentences, by rule."""

import re
from collections.abc import Iterator

import regex

from inherit_mas.retrieval.paragraph import MAX_PARAGRAPH_CHARS

MIN_THAI_SENTENCE_CHARS = 30

_FULL_STOP = re.compile(r"""[.!?]["'\u201d\u2019\xbb)\]]? (?=["'\u201c\u2018\u201e\xab\xbf\xa1(\[]?(\w))""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Ft|Jr|Sr|No|Vol|Fig|Gen|Lt|Col|Rev|vs|ca)|[\u0e01-\u0e4e])\.$"
)
_PIECE = re.compile(rf"\S.{{0,{MAX_PARAGRAPH_CHARS - 1}}}(?= |$)|\S{{{MAX_PARAGRAPH_CHARS}}}")

_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\u3001-\u303f\uff01-\uff65]"
_THAI = r"\p{Line_Break=SA}"  # with Lao, Khmer and Burmese
_CLOSER = r"""[\p{Pe}\p{Pf}"']"""
_OTHER_STOP = regex.compile(
    rf"""(?V1x)
    (?: [\p{{Sentence_Terminal}}\N{{TIBETAN MARK SHAD}}\N{{KHMER SIGN KHAN}}--[.!?\uff0e\u104a]]
      | (?<!\d)\uff0e  # the wide full stop, unless it is part of a number
      | (?<={_CJK})[!?]
    ) \p{{Sentence_Terminal}}{{0,9}}+
    # A quotation or an aside may be part of a sentence that goes on.
    (?: [\p{{Pe}}\p{{Pf}}]++ (?![\u3068\u3063\u306e\u7684,\u3001\uff0c\p{{Sentence_Terminal}}])
      | (?![\p{{Pe}}\p{{Pf}}]) (?:"(?=\ |$))?
    )"""
)
# Thai and Lao end a sentence with a space, but put one around names, numbers and clauses too.
_THAI_SPACE = regex.compile(
    r"(?V1)(?<=[[\p{Thai}\p{Lao}]--[\d\u0e46\u0e2f\u0ec6]]) (?!และ|หรือ|ซึ่ง|เพื่อ|โดย|เช่น)(?=[\p{Thai}\p{Lao}]{12})"
)
_NEEDLESS_BREAK = regex.compile(
    rf"(?<={_CJK})\n(?={_CJK}|[\d\u201c\u201d])|(?<=[\d\u201c\u201d])\n(?={_CJK})|(?<={_THAI})\n(?={_THAI})"
)
_UNSPACED = regex.compile(f"{_CJK}|{_THAI}")
_ENDED = regex.compile(rf"(?r)\p{{Sentence_Terminal}}{_CLOSER}*$")


def split_sentences(text: str) -> list[str]:
    """The text's sentences. Every word is kept, and no sentence is longer than a paragraph may be."""
    text = " ".join(text.split())
    ends = [
        end.end()
        for end in _FULL_STOP.finditer(text)
        if not end[1].islower()
        and end.start() > 2  # not the number of a list item
        and not _ABBREVIATION.search(text, max(0, end.start() - 5), end.start() + 1)
    ]
    if not text.isascii():
        ends = sorted([*ends, *(end.end() for end in _OTHER_STOP.finditer(text)), *_thai_ends(text)])
    return [piece for start, stop in zip([0, *ends], [*ends, None], strict=True) for piece in pieces(text[start:stop])]


def pieces(sentence: str) -> list[str]:
    """One line of text, cut only if it is longer than a paragraph may be."""
    return _PIECE.findall(sentence.rstrip())


def unwrapped(text: str) -> str:
    """The text on one line. A line break becomes a space, but for scripts that are written without."""
    return " ".join((text if text.isascii() else _NEEDLESS_BREAK.sub("", text)).split())


def ends_unspaced(text: str) -> bool:
    return bool(_UNSPACED.match(text[-1:]))


def ends_sentence(text: str) -> bool:
    return bool(_ENDED.match(text))


def _thai_ends(text: str) -> Iterator[int]:
    start = 0
    for space in _THAI_SPACE.finditer(text):
        if space.start() - start >= MIN_THAI_SENTENCE_CHARS:
            yield (start := space.end())
