"""A candidate as rows of the store."""

from inherit_mas.core.hashing import canonical, hash_text
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.text import as_text
from inherit_mas.evolution.candidate import Candidate
from inherit_store import tables


def candidate_rows(run_id: str, task_id: str, candidate: Candidate) -> list[tables.Row]:
    texts = [canonical(run.text) for run in candidate.nodes if run.text is not None]
    values = [tables.Value.model_construct(id=hash_text(text), body=text) for text in texts]
    return [*values, candidate_row(run_id, task_id, candidate, None)]


def candidate_row(run_id: str, task_id: str, candidate: Candidate, metrics: Metrics | None) -> tables.Candidate:
    proposal, judgement = candidate.proposal, candidate.judgement
    nodes = [
        {
            "node_id": run.node.id,
            "position": position,
            "role": run.node.role,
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
        origin=proposal.origin,
        status=candidate.status,
        edit=proposal.edit.model_dump_json(exclude_defaults=True) if proposal.edit else None,
        dropped=as_text(proposal.dropped),
        rationale=proposal.rationale,
        workflow=proposal.workflow.model_dump_json() if proposal.workflow else None,
        nodes=as_text(nodes),
        output=None if candidate.output is None else candidate.output.model_dump_json(by_alias=True),
        valid=candidate.valid,
        findings=as_text(candidate.findings),
        changes=candidate.changes or None,
        score=judgement.score,
        critique=judgement.critique,
        defect=judgement.defect,
        error=proposal.error or judgement.error,
        metrics=None if metrics is None else as_text(metrics),
    )
