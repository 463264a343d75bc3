"""A trial: one team that the search has tried, and how it did on each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from inherit_mas.core.environment import Environment
from inherit_mas.core.metrics import LabelPair, Metrics, macro_f1
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.workflow.edits import team_change
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.optimizer.split import Row
from inherit_mas.runtime.ledger import FREE, Cost

Status = Literal["unfinished", "validated", "raced_out", "rejected", "failed"]

OLD, UPDATE, FITTED = "old", "update", "fitted"
"""Origins: a saved team as it was, that team once it has learned the new rows, and a team with a fitted threshold."""
TAKE_NO_ROUND = ("first", OLD, UPDATE, FITTED)


@dataclass(frozen=True)
class OldTeam:
    """The saved team that a search updates, as it was before it had the new rows."""

    team: TeamSpec
    environments: Mapping[int, Environment]
    """By the `id` of each row's environment, one whose output has only the old labels."""
    needs_vectors: bool = False
    """Whether its embedding model has been replaced, so that its vectors and weights have to be made again."""


@dataclass(frozen=True)
class Evaluation:
    """What one team's output on one row was worth."""

    candidate_id: str
    metric: float
    """The environment's headline metric or, without labels, the judge's score from 0 to 1."""
    metrics: Metrics | None
    cost: Cost
    """What the workers alone cost, whoever paid."""
    diagnosis: str
    """What the editor may be shown. It is empty unless the row is for training."""
    error: str | None
    """Why there was no output, if there was none."""
    labels: LabelPair | None = None
    fields: Metrics | None = None
    confidence: float | None = None
    answered_by: str = ""
    """The id of the node whose result is the team's."""


@dataclass(eq=False)
class Trial:
    """A proposal of the search, with its evaluations so far. It is to a data set what a candidate is to a task."""

    proposal: "Proposal[Trial]"
    diagnosed: Sequence[Row] = ()
    """The training rows that its editor saw."""
    round: int = 0
    status: Status = "unfinished"
    evaluations: dict[Row, Evaluation] = field(default_factory=dict)
    by_macro_f1: bool = False

    @property
    def workflow(self) -> Workflow:
        assert self.proposal.workflow, "a failed trial has no workflow"
        return self.proposal.workflow

    @property
    def change(self) -> str:
        return team_change(self.proposal.origin, self.proposal.dropped, self.proposal.edit)

    def metric(self, rows: Sequence[Row]) -> float:
        found = [self.evaluations[row] for row in rows]
        pairs = (one.labels for one in found if one.labels)
        # Rounded, so that the order of a sum cannot break a tie.
        return round(macro_f1(pairs) if self.by_macro_f1 else fmean(one.metric for one in found), 12)

    def cost(self, rows: Sequence[Row]) -> Cost:
        """The team's mean cost on those of the rows that it has run on."""
        costs = [self.evaluations[row].cost for row in rows if row in self.evaluations]
        return sum(costs, FREE) * (1 / len(costs)) if costs else FREE
