"""Which candidate is best, and when to stop or start afresh."""

from collections.abc import Sequence

from inherit_mas.evolution.candidate import Candidate

GOOD_RATING = 0.9
LIKELY_RIGHT = 0.7
"""Under this rating, "no defect" contradicts it and is not believed."""
RESTART_EVERY = 5


def best(candidates: Sequence[Candidate]) -> Candidate:
    """The best candidate that ran: valid first, then by score, then fewest warnings, then the earliest.

    Warnings only break ties, or doing nothing would always win.
    """
    return max(
        (candidate for candidate in candidates if candidate.completed),
        key=lambda c: (c.valid, -1 if c.score is None else c.score, -c.warnings, -c.round),
    )


def latest(candidates: Sequence[Candidate]) -> Candidate:
    """The last candidate that ran."""
    return next(candidate for candidate in reversed(candidates) if candidate.completed)


def likely_right(candidate: Candidate) -> bool:
    """Whether the editor may stop here. Offered the choice, a weak editor gives up on a score of 0."""
    return candidate.valid and (candidate.judgement.rating or 0) >= LIKELY_RIGHT


def good_enough(candidate: Candidate, stop_at: float | None) -> bool:
    """Whether the checks found nothing, and the judge gave that score or found no defect."""
    if stop_at is None or candidate.score is None or not candidate.valid or candidate.warnings:
        return False
    return candidate.score >= stop_at or (candidate.judgement.flawless and likely_right(candidate))


def restart_is_due(candidates: Sequence[Candidate], leader: Candidate) -> bool:
    """Whether the next candidate is a fifth, and the edits have found nothing valid or barely moved a poor score."""
    if (len(candidates) + 1) % RESTART_EVERY:
        return False
    ratings = [candidate.judgement.rating or 0 for candidate in candidates if candidate.is_judged and candidate.valid]
    first = next((candidate.judgement.rating or 0 for candidate in candidates if candidate.is_judged), 0)
    top = max(ratings, default=0)
    return not leader.valid or (top < GOOD_RATING and round(abs(top - first), 6) <= 0.01)
