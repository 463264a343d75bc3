"""Racing: validating a team in growing batches, and stopping once it cannot plausibly beat the leader."""

import math
from collections.abc import Iterator, Sequence

FIRST_BATCH = 8
OPTIMISM = 0.84
"""The benefit of the doubt, in standard deviations. A team is stopped once its chance is under one in five."""
WORTHWHILE_GAIN = 0.03
"""What a team that is no cheaper must have a chance of gaining."""


def checkpoints(total: int) -> Iterator[int]:
    """How many rows have been run after each batch."""
    done = 0
    while done < total:
        done = min(total, done + max(FIRST_BATCH, done // 2))
        yield done


def can_win(challenger: Sequence[float], leader: Sequence[float], *, cheaper: bool, tolerance: float = 0) -> bool:
    """Whether a team may still beat the leader, from its metrics on the first rows and the leader's on all.

    A cheaper team wins by a tie, or by a loss within the tolerance.
    """
    seen, left = len(challenger), len(leader) - len(challenger)
    gains = [ours - theirs for ours, theirs in zip(challenger, leader, strict=False)]
    lead, most = sum(gains), sum(gains) + sum(max(0, 1 - metric) for metric in leader[seen:])
    allowed = tolerance * len(leader) if cheaper else 0
    if most < -allowed or (most == 0 and not cheaper):
        return False
    # One imagined row of disagreement, so that a few ties do not pass for certainty.
    variance = (sum(gain**2 for gain in gains) + 1) / (seen + 1)
    hoped = lead + left * lead / (seen + 1) + OPTIMISM * math.sqrt(variance * (left + left**2 / seen))
    return hoped >= (-allowed if cheaper else WORTHWHILE_GAIN * len(leader))
