"""How sure a model was of its output, from the log-probabilities of the tokens that spell it."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate

_LAYOUT = ' \t\r\n{}[]":,`'


def output_probability(tokens: Sequence[tuple[str, float]], reasoning_field: str) -> float | None:
    """The probability of the reply's values. Its reasoning and its layout could be put in many ways, and do not count.

    Example:
        >>> output_probability([('{"answer', -2), ('": "', -1), ("card", math.log(0.5)), ('"}', -1)], "reasoning")
        0.5
    """
    if not tokens:
        return None
    reasoning = rf'"{re.escape(reasoning_field)}"\s*:\s*"(?:[^"\\]|\\.)*"[^:]*'
    before = re.search(rf'(?:{reasoning}|"):', "".join(text for text, _ in tokens), re.DOTALL)
    ends = accumulate(len(text) for text, _ in tokens)
    after = (token for token, end in zip(tokens, ends, strict=True) if not before or end > before.end())
    return round(math.exp(sum(logprob for text, logprob in after if text.strip(_LAYOUT))), 6)
