"""A candidate: a proposed workflow and what became of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic

from pydantic import BaseModel
from typing_extensions import TypeVar

from inherit_mas.core.environment import CitationFinding, Finding
from inherit_mas.core.tool import Observation
from inherit_mas.core.workflow.edits import Edit
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.runtime.node import NodeRun, final

Parent = TypeVar("Parent", default="Candidate")


@dataclass(frozen=True)
class Proposal(Generic[Parent]):
    """A workflow that a method wants evaluated, and how it came about."""

    origin: str
    workflow: Workflow | None
    """None if no valid one was proposed; then `error` says why."""
    parent: Parent | None = None
    edit: Edit | None = None
    dropped: tuple[str, ...] = ()
    rationale: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Judgement:
    """What the judge made of a candidate."""

    rating: float | None = None
    """From 0 to 1."""
    critique: str | None = None
    defect: str | None = None
    verdicts: Mapping[str, str] = field(default_factory=dict)
    error: str | None = None
    at_fault: str | None = None
    """The node where the defect starts."""
    flawless: bool = False
    """Whether the judge said that there is no defect."""

    @property
    def score(self) -> float | None:
        """The rating as users see it, from 0 to 100."""
        return None if self.rating is None else round(100 * self.rating, 6)


@dataclass(frozen=True)
class Candidate:
    """A proposal with its nodes' work, the checks' findings and the judgement."""

    id: str
    round: int
    proposal: Proposal
    nodes: Sequence[NodeRun] = ()
    findings: Sequence[Finding] = ()
    changes: str = ""
    judgement: Judgement = field(default_factory=Judgement)
    """The judge's `score`, `critique` and `defect`, and its `verdicts` by node."""
    written: BaseModel | None = None
    """An output that no workflow made, such as a user's plan under review."""
    support: float | None = None
    """The probability that a model says yes when it is asked whether the output is right."""
    signals: Mapping[str, float] = field(default_factory=dict)
    """The parts of its confidence."""
    confidence: float | None = None
    reason: str | None = None
    """Why it did or did not replace the best candidate before it."""

    @property
    def is_judged(self) -> bool:
        return self.judgement != Judgement()

    @property
    def completed(self) -> bool:
        """Whether it was executed, however badly that went, or had no need to be."""
        return bool(self.nodes) or self.written is not None

    @property
    def status(self) -> str:
        """A draft is a workflow that did not run: it was revised first, or the editor stopped."""
        return "completed" if self.completed else "draft" if self.proposal.workflow else "failed"

    @property
    def workflow(self) -> Workflow:
        assert self.proposal.workflow, "only a completed candidate has a workflow"
        return self.proposal.workflow

    @property
    def final(self) -> NodeRun:
        """The node's result that is the team's."""
        return final(self.nodes)

    @property
    def helpers(self) -> list[NodeRun]:
        """The results of the nodes that reported."""
        others = (run for run in self.nodes if run is not self.final and run.node.threshold is None)
        return [run for run in others if not (run.skipped or run.node.gives_evidence)]

    @property
    def abstained(self) -> bool:
        """Whether the team withholds its output, because its last stage was not sure enough."""
        return bool(self.nodes) and self.output is not None and not self.final.is_sure

    @property
    def output(self) -> BaseModel | None:
        return self.final.output if self.nodes else self.written

    @property
    def observations(self) -> list[Observation]:
        return [seen for run in self.nodes for seen in run.observations]

    @property
    def valid(self) -> bool:
        return self.completed and all(finding.severity != "error" for finding in self.findings)

    @property
    def warnings(self) -> int:
        return sum(finding.severity == "warning" for finding in self.findings)

    @property
    def findings_on_answer(self) -> list[Finding]:
        """The findings about what it claims, without those that are only about how it cites."""
        return [finding for finding in self.findings if not isinstance(finding, CitationFinding)]

    @property
    def doubts(self) -> int:
        """How many warnings are about its answer."""
        return sum(finding.severity == "warning" for finding in self.findings_on_answer)

    @property
    def score(self) -> float | None:
        return self.judgement.score
