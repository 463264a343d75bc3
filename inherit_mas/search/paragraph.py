"""The unit that a search returns."""

from typing import NamedTuple


class Paragraph(NamedTuple):
    """A title and its sentences."""

    title: str
    sentences: tuple[str, ...]
