"""Vectors as they are stored, saved in a team file and compared: at length 1, in half precision, as base64."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from inherit_mas.models.types import Reply, Usage

Matrix = NDArray[np.float32]


def packed(numbers: ArrayLike) -> str:
    return b64encode(np.asarray(numbers, "<f2").tobytes()).decode()


def unpacked(rows: Sequence[str]) -> Matrix:
    """A row for each vector. Raises ValueError unless they are all of one length."""
    return np.array([np.frombuffer(b64decode(row), "<f2") for row in rows], np.float32)


def nearest(vectors: Matrix, query: str, count: int) -> list[int]:
    """The positions of the vectors that are most like the query. Of equally near ones, the earliest comes first."""
    # Rounded, so that the order of a sum on another machine seldom changes a request.
    likeness = (vectors @ unpacked([query])[0]).round(4)
    near = np.flatnonzero(likeness >= np.partition(likeness, -count)[-count] if count < len(likeness) else likeness < 2)
    return [int(position) for position in near[np.argsort(-likeness[near], kind="stable")][:count]]


def reply_with(vectors: Sequence[Any], texts: Sequence[str], usage: Usage) -> Reply:
    """The reply to a request for several vectors, with a part for each. The parts share out the usage by length."""
    try:
        matrix = np.array(vectors, np.float32).reshape(len(texts), -1)
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
        if len(vectors) != len(texts) or not (np.isfinite(lengths).all() and lengths.all()):
            raise ValueError
    except (TypeError, ValueError):
        return Reply(None, usage, f"malformed reply: it does not hold a vector for each of the {len(texts)} texts")
    sizes = list(accumulate((len(text) + 1 for text in texts), initial=0))
    tokens = [end - start for start, end in pairwise(usage.prompt_tokens * size // sizes[-1] for size in sizes)]
    shares = (
        replace(usage, prompt_tokens=own, cost_usd=usage.cost_usd and usage.cost_usd * own / max(1, usage.tokens))
        for own in tokens
    )
    parts = [Reply({"vector": packed(vector)}, share) for vector, share in zip(matrix / lengths, shares, strict=True)]
    return Reply(None, usage, parts=parts)
