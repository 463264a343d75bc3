"""What every kind of node is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel

from inherit_mas.core.environment import Passage
from inherit_mas.core.team import TeamSpec, WorkedExample, WorkedExamples
from inherit_mas.core.tool import Observation
from inherit_mas.core.workflow.graph import Node
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import FREE, CallSite, Cost
from inherit_mas.runtime.spec import TaskSpec


@dataclass(frozen=True)
class ExecutionOptions:
    """Options for one execution of a workflow: its temperature, limits on turns and calls, and worked examples."""

    attempt: int = 0
    """Attempts with different numbers are sampled separately."""
    temperature: float = 0
    max_turns: int | None = None
    max_tool_calls: int | None = None
    examples: WorkedExamples | None = None
    is_training: bool = False
    """Whether the task is a training row of a search, which must not see its own answer even as a correction."""


@dataclass(frozen=True)
class Step:
    """One node of a team on one task, with the means to make its calls."""

    team: TeamSpec
    node: Node
    spec: TaskSpec
    gateway: Gateway
    site: CallSite
    options: ExecutionOptions
    replica: int
    """How many earlier nodes are just like it. Each is sampled separately."""

    @property
    def writes_output(self) -> bool:
        node = self.node
        return node.id == self.team.workflow.output.id or node.answers or node.threshold is not None


@dataclass
class NodeRun:
    """The result of one node."""

    node: Node
    text: str | None = None
    output: BaseModel | None = None
    reasoning: str = ""
    """What it thought before it wrote the output."""
    confidence: float | None = None
    """From 0 to 1, if the node can tell how sure it is."""
    skipped: bool = False
    """Whether it had nothing to do. The other nodes then run as if it were not there."""
    error: str | None = None
    calls: list[Observation] = field(default_factory=list)
    """Every call of a tool that it holds, in order."""
    observations: list[Observation] = field(default_factory=list)
    """Its evidence: the environment's first reads and its own calls, without repeats."""
    numbers: dict[Passage, int] = field(default_factory=dict)
    """The passages that it was shown, each with its number."""
    cited: list[Passage] = field(default_factory=list)
    """The passages that its output cites."""
    replaced: set[Passage] = field(default_factory=set)
    """Passages of the first reads that its readers do not start with, because it found better ones."""
    last_request: str = ""
    """The hash of its last request. Two results with the same one count as a single opinion."""
    inherited: bool = False
    cost: Cost = FREE
    examples: Sequence[WorkedExample] = ()
    """The worked examples that it was shown."""

    @property
    def is_sure(self) -> bool:
        """Whether it has an output, with a confidence that reaches its threshold if it has one."""
        return self.output is not None and (self.confidence or 0) >= (self.node.threshold or 0)


class NodeRunner(Protocol):
    """A kind of node: anything that turns the results of the nodes before it into a result."""

    def __init__(self, step: Step) -> None: ...

    async def run(self, ancestors: Sequence[NodeRun]) -> NodeRun:
        """Run the node. A failure of its own is part of its result, and is not raised."""


def final(runs: Sequence[NodeRun]) -> NodeRun:
    """The result that is the team's: that of the last node that was not skipped."""
    return next(run for run in reversed(runs) if not run.skipped)
