"""One task's candidates, in order, and their rows in the store."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from inherit_mas.core.events import CandidateEvent
from inherit_mas.core.hashing import canonical, digest, hash_text
from inherit_mas.core.json_values import output_data
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.text import as_text
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.runtime.ledger import Ledger
from inherit_store import tables
from inherit_store.journal import NoJournal

PROMPT_VERSION = 2
"""Raise it when a change to the prompts gives a task another path, so that `resume` starts that task again."""


class Lineage:
    """Numbers and saves the candidates of one task. A candidate's id follows from its place, so `resume` finds it."""

    def __init__(self, ledger: Ledger, task_id: str, team_round: int | None = None) -> None:
        """In a search, a row has one candidate for each team, which takes the round of that team."""
        self.task_id, self._ledger, self._team_round = task_id, ledger, team_round
        self.candidates: list[Candidate] = []
        self.one_at_a_time = asyncio.Lock()

    def next_id(self) -> str:
        return self._id(len(self.candidates))

    def next(self, proposal: Proposal) -> Candidate:
        number = len(self.candidates) if self._team_round is None else self._team_round
        return Candidate(self.next_id(), number, proposal)

    async def save(self, candidate: Candidate) -> Candidate:
        await self._commit(candidate)
        self.candidates.append(candidate)
        self._ledger.emit(CandidateEvent(self.task_id, candidate.id, candidate.round, candidate.score))
        return candidate

    def revise(self, candidate: Candidate) -> Candidate:
        """Put what has been learnt of a saved candidate in its place."""
        position = [saved.id for saved in self.candidates].index(candidate.id)
        if self.candidates[position] != candidate:
            self.candidates[position] = candidate
            self.add_metrics(candidate, None)
        return candidate

    async def save_drafts(self, drafts: Sequence[Proposal]) -> Candidate | None:
        """Save workflows that will never run, each the parent of the next, and return the last.

        They take no slot and their rounds count up to -1, so round 0 is always the first workflow to run.
        """
        last = None
        for number, draft in enumerate(drafts, -len(drafts)):
            last = Candidate(self._id(number), number, replace(draft, parent=last))
            await self._commit(last)
        return last

    async def save_unrun(self, proposal: Proposal) -> None:
        """Save a decision to run nothing more, so that its reason and its calls have a row. It takes no slot."""
        await self._commit(self.next(proposal))

    def add_metrics(self, candidate: Candidate, metrics: Metrics | None) -> None:
        self._ledger.journal.add(_row(self._ledger.run_id, self.task_id, candidate, metrics))

    def _id(self, number: int) -> str:
        team = [] if self._team_round is None else [self._team_round]
        return digest([self._ledger.run_id, self.task_id, *team, number, PROMPT_VERSION])[:16]

    async def _commit(self, candidate: Candidate) -> None:
        if isinstance(self._ledger.journal, NoJournal):  # a served team with no store need not build the rows
            return
        texts = [canonical(run.text) for run in candidate.nodes if run.text is not None]
        values = [tables.Value.model_construct(id=hash_text(text), body=text) for text in texts]
        await self._ledger.journal.commit(*values, _row(self._ledger.run_id, self.task_id, candidate, None))


def proposal_columns(proposal: Proposal[Any]) -> dict[str, Any]:
    """What the row of a candidate, or of a search's team, says of how it came about."""
    return {
        "origin": proposal.origin,
        "edit": proposal.edit.model_dump_json(exclude_defaults=True) if proposal.edit else None,
        "dropped": as_text(proposal.dropped),
        "rationale": proposal.rationale,
        "workflow": proposal.workflow.model_dump_json() if proposal.workflow else None,
    }


def _row(run_id: str, task_id: str, candidate: Candidate, metrics: Metrics | None) -> tables.Candidate:
    proposal, judgement = candidate.proposal, candidate.judgement
    nodes = [
        {
            "node_id": run.node.id,
            "position": position,
            "role": run.node.role,
            "kind": run.node.kind,
            "skipped": run.skipped,
            "inherited": run.inherited,
            "verdict": judgement.verdicts.get(run.node.id),
            "output": None if run.text is None else hash_text(canonical(run.text)),
            "error": run.error,
        }
        for position, run in enumerate(candidate.nodes)
    ]
    return tables.Candidate.model_construct(
        id=candidate.id,
        run_id=run_id,
        task_id=task_id,
        parent_id=proposal.parent.id if proposal.parent else None,
        round=candidate.round,
        status=candidate.status,
        **proposal_columns(proposal),
        nodes=as_text(nodes),
        output=None if candidate.output is None else to_json(output_data(candidate.output)).decode(),
        valid=candidate.valid,
        findings=as_text(candidate.findings),
        changes=candidate.changes or None,
        score=judgement.score,
        critique=judgement.critique,
        defect=judgement.defect,
        error=proposal.error or judgement.error,
        confidence=candidate.confidence,
        signals=as_text(candidate.signals) if candidate.signals else None,
        at_fault=None if judgement.flawless else judgement.at_fault,
        reason=candidate.reason,
        abstained=candidate.abstained,
        metrics=None if metrics is None else as_text(metrics),
    )
