"""Which candidate is best, and when to stop or start afresh."""

from collections.abc import Sequence

from inherit_mas.evolution.candidate import Candidate

GOOD_SCORE = 90


def best(candidates: Sequence[Candidate]) -> Candidate:
    """Valid first, then by score with the unscored last, then fewest warnings, then the earliest.

    Warnings only break ties, or doing nothing would always win.
    """
    return max(
        (candidate for candidate in candidates if candidate.completed),
        key=lambda c: (c.valid, -1 if c.score is None else c.score, -c.warnings, -c.round),
    )


def latest(candidates: Sequence[Candidate]) -> Candidate:
    return next(candidate for candidate in reversed(candidates) if candidate.completed)


def good_enough(candidate: Candidate, stop_at: float | None) -> bool:
    if stop_at is None or candidate.score is None:
        return False
    return candidate.valid and not candidate.warnings and candidate.score >= stop_at


def stalled(candidates: Sequence[Candidate]) -> bool:
    """Refinement has been tried, and has found nothing valid or has barely moved a poor score."""
    if len(candidates) < 2:
        return False
    leader = best(candidates)
    top, first = leader.score or 0, candidates[0].score or 0
    return not leader.valid or (top < GOOD_SCORE and abs(top - first) <= 1)
