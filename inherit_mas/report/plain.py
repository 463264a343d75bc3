"""Escaping text from files and models, so that it is safe to print."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Return the text with its control characters written as escape sequences."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text).replace("\r\n", "\n"))
