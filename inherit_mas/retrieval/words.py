"""The words of a text in any script, as the index and a query spell them."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

import regex

MAX_WORD_CHARS = 21
"""Of a word that is not ASCII. The index drops one of 64 bytes, and a letter may take three."""

_ASCII_GAPS = bytes(code if code > 127 or chr(code).isalnum() else ord(" ") for code in range(256))
_NOT_ASCII = re.compile(r"(?<![^ ])[0-9A-Za-z]*+[^ ]+")
# Or a trade mark sign would become the letters TM. PDFs often spell a Chinese character as its radical, a symbol.
_SYMBOL = regex.compile(r"(?V1)[\p{S}--\p{Han}]")
# The marks of other scripts, such as Thai, Hindi and Japanese, tell one word from another.
_IGNORED = regex.compile(
    r"(?V1)[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\N{ARABIC TATWEEL}\N{SOFT HYPHEN}\N{ZERO WIDTH JOINER}\u2060"
    r"\p{Variation_Selector}[\p{Mn}&&[\p{scx=Arabic}\p{scx=Hebrew}]]]"
)
_LETTER = r"[\p{L}\p{N}\p{M}]"
# Korean has spaces, but none before a word's particles. SA is Thai, Lao, Khmer, Burmese and their kin.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Yi}\p{Line_Break=SA}]"
_RUN = regex.compile(rf"(?V1)((?:[{_LETTER}&&{UNSPACED}]\p{{M}}*)+)|([{_LETTER}--{UNSPACED}]+)")
_CHARACTER = regex.compile(r".\p{M}*")
_SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}\p{Yi}]|.\p{M}")


def words(text: str) -> str:
    """The text's words, without accents and with spaces between them.

    Where a script has no spaces, each pair of neighbouring characters stands for a word, and so does each character
    that can be one by itself. That needs no dictionary, so it finds names and new words too.

    Example:
        >>> words("Café 東京都")
        'cafe 東 京 都 東京 京都'
    """
    spaced = text.encode(errors="replace").translate(_ASCII_GAPS).decode()
    return spaced if spaced.isascii() else _NOT_ASCII.sub(_folded, spaced)


def _folded(found: re.Match[str]) -> str:
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", _SYMBOL.sub(" ", found[0]))).casefold()
    return " ".join(_split(unicodedata.normalize("NFC", bare)))


def _split(text: str) -> Iterator[str]:
    for unspaced, word in _RUN.findall(text):
        if word:
            yield word if word.isascii() else word[:MAX_WORD_CHARS]
        else:
            characters = _CHARACTER.findall(unspaced)
            yield from characters if len(characters) == 1 else filter(_SYLLABLE.match, characters)
            yield from map("".join, pairwise(characters))
