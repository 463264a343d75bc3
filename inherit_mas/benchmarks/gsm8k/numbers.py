"""The number that an answer gives."""

import re
from decimal import Decimal

_NUMBER = re.compile(r"-?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)")
_SPELLING = str.maketrans({"$": None, "\N{MINUS SIGN}": "-"})


def number_in(text: str) -> Decimal | None:
    """The only number after the last `####`, or else in the whole text. Hedging between several gives None."""
    found = _NUMBER.findall(text.rpartition("####")[2].translate(_SPELLING))
    return Decimal(found[0].replace(",", "")) if len(found) == 1 else None
