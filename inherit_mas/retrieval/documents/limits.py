"""How large a PDF, Word or HTML file may be."""

from typing import NamedTuple


class Unreadable(Exception):
    """A document that cannot be read. The message goes on from the file's name: "is encrypted"."""


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise Unreadable(f"is past the limit of {self.most:,} {self.unit}; split it")


BYTES = Limit(250_000_000, "bytes")
UNPACKED_BYTES = Limit(250_000_000, "bytes once unpacked")
CHARACTERS = Limit(25_000_000, "characters of text")
PAGES = Limit(10_000, "pages")
TAGS = Limit(2_000_000, "tags")
DEPTH = Limit(2_000, "tags inside one another")
