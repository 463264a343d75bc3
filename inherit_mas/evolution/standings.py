"""Which of a task's candidates leads, why, and whether the task is sure of it."""

from dataclasses import replace
from functools import partial

from inherit_mas.core.team import TeamSpec
from inherit_mas.core.text import counted
from inherit_mas.evolution.agreement import agreement, can_be_compared
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.confidence import confidence_from, read_more, support_of, votes, with_confidence
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.free_edits import was_tried
from inherit_mas.evolution.rank import best, good_enough, latest

SURE = 0.5
CLEARLY = 0.1
"""A difference in confidence that is a reason to prefer a candidate. The judge's rating must differ by twice this."""


def is_confident(confidence: float | None) -> bool:
    """Whether a confidence was measured, and is high enough to act on."""
    return (confidence or 0) > SURE


class Standings:
    """Keeps each candidate's confidence up to date, and has the judge read only those that need it."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self.by_confidence = context.settings.confidence and not context.judge.is_free
        """If not, every candidate is judged and the score decides: as in the paper, or by the user's own function."""
        self.leader: Candidate

    async def take(self, candidate: Candidate, *, ask_support: bool) -> None:
        """Take in the newest candidate."""
        context = self._context
        if ask_support and self.by_confidence and candidate.valid and can_be_compared(context.team, candidate):
            context.lineage.revise(replace(candidate, support=await support_of(context, candidate)))
        self._update()

    @property
    def is_sure(self) -> bool:
        """Whether another candidate has borne the leader out.

        A warning must first have been put to a second opinion. For a plan of writes, none may be left.
        """
        context, leader = self._context, self.leader
        if not self.by_confidence or context.settings.stop_at is None or "agreement" not in leader.signals:
            return False
        if leader.warnings and (context.spec.writers or not was_tried(context, "second_opinion")):
            return False
        is_confirmed = 1 in votes(context.team, leader, context.candidates)
        return is_confirmed and leader.signals["agreement"] >= SURE and is_confident(leader.confidence)

    @property
    def satisfies_judge(self) -> bool:
        """Whether the judge has found the leader's output good enough. Where the score decides, any output will do."""
        stop_at, last = self._context.settings.stop_at, self._context.candidates[-1]
        if not self.by_confidence:
            return good_enough(last, stop_at)
        judged = last if self._leader_agrees_with(last) else self.leader
        # A fault of the citations alone gets a second opinion, and is worth no further edits.
        return good_enough(replace(judged, findings=judged.findings_on_answer), stop_at)

    def _leader_agrees_with(self, other: Candidate) -> bool:
        team, leader = self._context.team, self.leader
        return other.id == leader.id or (other.valid and agreement(team, leader, other) == 1)

    async def diagnose(self) -> None:
        """Have the latest candidate judged. So is the leader, if its output is another."""
        context, last = self._context, latest(self._context.candidates)
        for candidate in (last,) if self._leader_agrees_with(last) else (self.leader, last):
            if not candidate.is_judged:
                context.lineage.revise(await context.judged(candidate))
        self._update()

    def _update(self) -> None:
        context, leader = self._context, None
        compare = partial(_by_confidence, context.team) if self.by_confidence else _by_score
        for candidate in [c for c in context.candidates if c.completed]:
            if context.settings.confidence:
                is_own = context.judge.is_free  # the user's function knows better than a vote
                candidate = with_confidence(context.team, candidate, () if is_own else context.candidates)
            if leader is None:
                replaces, reason = True, None
            else:
                replaces, reason = compare(candidate, leader)
                reason = f"It {'replaced' if replaces else 'did not replace'} round {leader.round}: {reason}."
            context.lineage.revise(candidate := replace(candidate, reason=reason))
            leader = candidate if replaces else leader
        assert leader, "the first candidate always runs"
        self.leader = leader


def _by_confidence(team: TeamSpec, candidate: Candidate, leader: Candidate) -> tuple[bool, str]:
    """Whether a later candidate replaces the leader, and why. It never does on a tie."""
    if not (candidate.valid and leader.valid):
        return _by_validity(candidate)
    if read_more(candidate, leader) and candidate.doubts <= leader.doubts + 1:
        return True, "it had more evidence"
    if candidate.warnings != leader.warnings and agreement(team, candidate, leader) == 1:
        why = f"it said the same, with {counted(candidate.warnings, 'warning')} against {leader.warnings}"
        return candidate.warnings < leader.warnings, why
    shared = candidate.signals.keys() & leader.signals.keys()
    ours, theirs = (confidence_from({name: c.signals[name] for name in shared}) for c in (candidate, leader))
    if ours is not None and theirs is not None and round(abs(ours - theirs), 6) >= CLEARLY:
        return ours > theirs, f"its confidence was {ours:.2f} against {theirs:.2f}, on the signals that both have"
    if candidate.doubts != leader.doubts:
        why = f"it had {candidate.doubts} warnings about its answer against {leader.doubts}"
        return candidate.doubts < leader.doubts, why
    if "judge" in shared and round(candidate.signals["judge"] - leader.signals["judge"], 6) >= 2 * CLEARLY:
        return True, f"it was as confident, and scored {candidate.score:g} against {leader.score:g}"
    return False, "it was not clearly better"


def _by_score(candidate: Candidate, leader: Candidate) -> tuple[bool, str]:
    replaces = best([leader, candidate]) is candidate
    if candidate.valid != leader.valid:
        return _by_validity(candidate)
    if candidate.score != leader.score:
        ours, theirs = ("nothing" if c.score is None else f"{c.score:g}" for c in (candidate, leader))
        return replaces, f"it scored {ours} against {theirs}"
    return replaces, "it scored the same, with fewer warnings" if replaces else "it was no better"


def _by_validity(candidate: Candidate) -> tuple[bool, str]:
    return candidate.valid, "only it passed the checks" if candidate.valid else "it failed the checks"
