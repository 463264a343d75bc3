"""A workflow, and the one grammar that says whether it is valid."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel, Field

from inherit_mas.core.workflow.roles import Role

MAX_NODES = 8
MAX_EDGES = 12
MAX_EXAMPLES = 24

NodeKind = Literal["agent", "read", "classifier"]


class Examples(BaseModel, frozen=True, extra="forbid"):
    """The training rows that a node is shown with their answers: the first few, or those nearest to its task."""

    pick: Literal["fixed", "nearest"]
    count: int = Field(ge=1, le=MAX_EXAMPLES)


class Node(BaseModel, frozen=True, extra="forbid"):
    """One step of a workflow, usually an agent: its role and instruction, the nodes it reads, and its read tools."""

    id: str
    role: str
    instruction: str
    inputs: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    model: str | None = Field(None, min_length=1, exclude_if=lambda model: model is None)
    """The node's model, if that is not the run's own."""
    examples: Examples | None = Field(None, exclude_if=lambda examples: examples is None)
    reasoning: bool = Field(True, exclude_if=bool)
    """Whether the last node thinks in a few words before it writes the output."""
    kind: NodeKind = Field("agent", exclude_if=lambda kind: kind == "agent")
    """A `read` node makes the environment's further reads, and a `classifier` picks a label. Neither calls an LLM."""
    answers: bool = Field(False, exclude_if=lambda answers: not answers)
    """Whether it writes an output as if it were the last node. Those that read it get its evidence, and not that."""
    threshold: float | None = Field(None, ge=0, le=1, exclude_if=lambda threshold: threshold is None)
    """With one, it ends a stage: it writes an output and measures its confidence. From this confidence on, that output
    is the team's. Below it the next stage runs or, if there is none, the team abstains."""

    @property
    def gives_evidence(self) -> bool:
        """Whether its readers start from its evidence, in place of the first reads and of a report."""
        return self.kind == "read" or self.answers

    def but(self, **changes: object) -> "Node":
        """A copy with some fields changed."""
        return self.model_copy(update=changes)


class Workflow(BaseModel, frozen=True, extra="forbid"):
    """A team of agents: nodes in order, where each reads earlier ones and the last writes the output."""

    nodes: tuple[Node, ...]
    writes: tuple[str, ...] = Field((), exclude_if=lambda writes: not writes)
    """The write tools, or groups of them, that its plan may call. If it names none, it may call any."""

    @property
    def output(self) -> Node:
        """The last node."""
        return self.nodes[-1]

    @property
    def helpers(self) -> tuple[Node, ...]:
        """The nodes that work for one that writes the output."""
        return tuple(node for node in self.nodes[:-1] if node.threshold is None)

    @property
    def stages(self) -> list["Workflow"]:
        """The parts that run one after another, each ending at a node with a threshold. Most workflows are one."""
        ends = [end for end, node in enumerate(self.nodes[:-1], 1) if node.threshold is not None]
        return [self.with_nodes(self.nodes[a:b]) for a, b in pairwise([0, *ends, None])] if ends else [self]

    @property
    def has_classifier(self) -> bool:
        return any(node.kind == "classifier" for node in self.nodes)

    @property
    def is_fitted(self) -> bool:
        """Whether it has a classifier, several stages or a way to abstain. Only `optimize` can change such a team."""
        return self.has_classifier or len(self.stages) > 1 or bool(self.output.threshold)

    @property
    def agents(self) -> tuple[Node, ...]:
        """The nodes that report, and the last. These are judged, and the meta-model may edit them."""
        return tuple(node for node in self.nodes if not node.gives_evidence)

    @property
    def has_read_node(self) -> bool:
        return any(node.kind == "read" for node in self.nodes)

    @property
    def holds_tools(self) -> bool:
        return any(node.tools for node in self.nodes)

    @property
    def grants(self) -> frozenset[str]:
        """All the tools that any node holds."""
        return frozenset(tool for node in self.nodes for tool in node.tools)

    def ancestors(self, node: Node) -> list[Node]:
        """The nodes whose work reaches this one, in order."""
        reaching = set(node.inputs)
        for earlier in reversed(self.nodes):
            if earlier.id in reaching:
                reaching.update(earlier.inputs)
        return [earlier for earlier in self.nodes if earlier.id in reaching]

    def with_nodes(self, nodes: Iterable[Node]) -> "Workflow":
        """A copy with other nodes."""
        return Workflow(nodes=tuple(nodes), writes=self.writes)

    def node(self, node_id: str) -> Node:
        return {node.id: node for node in self.nodes}[node_id]

    def replacing(self, node_id: str, *nodes: Node) -> "Workflow":
        """A copy with these nodes in the place of one."""
        groups = (nodes if node.id == node_id else (node,) for node in self.nodes)
        return self.with_nodes(node for group in groups for node in group)

    def shape(self) -> Hashable:
        """Return a value that is equal for workflows that differ only in their nodes' names."""
        position = {node.id: index for index, node in enumerate(self.nodes)}
        return frozenset(self.writes), tuple(
            node.but(id="", inputs=tuple(position[i] for i in node.inputs), tools=frozenset(node.tools))
            for node in self.nodes
        )


def fresh_id(role: str, nodes: Sequence[Node]) -> str:
    """The role's name, numbered if it is taken."""
    names = [role, *(f"{role}{number}" for number in range(2, len(nodes) + 2))]
    return next(name for name in names if all(node.id != name for node in nodes))


@dataclass(frozen=True)
class Grammar:
    """What an environment lets a workflow be made of."""

    roles: Sequence[Role]
    tools: Sequence[str]
    writes: Sequence[str] = ()
    """The write tools, or their groups, that a workflow can name."""

    def role(self, name: str) -> Role:
        return {role.name: role for role in self.roles}[name]

    def problem(self, workflow: Workflow) -> str | None:
        """The first reason why the workflow is not valid, if any."""
        nodes = workflow.nodes
        if not 1 <= len(nodes) <= MAX_NODES:
            return f"a workflow has 1 to {MAX_NODES} nodes, not {len(nodes)}"
        if (edges := sum(len(node.inputs) for node in nodes)) > MAX_EDGES:
            return f"a workflow has at most {MAX_EDGES} edges, not {edges}"
        if workflow.output.gives_evidence:
            return "the last node writes the output, so it cannot be a read node or an earlier answer"
        taken: set[str] = set()
        for stage in workflow.stages:
            earlier: set[str] = set()
            for node in stage.nodes:
                if not node.id or node.id in taken:
                    return f"node {node.id!r} needs an id of its own"
                if problem := self._node_problem(node, earlier, is_alone=len(stage.nodes) == 1):
                    return f"node {node.id!r} {problem}"
                earlier.add(node.id)
                taken.add(node.id)
        if unknown := [name for name in workflow.writes if name not in self.writes]:
            return f"{unknown[0]!r} is not one of the writes: {', '.join(self.writes) or 'there are none'}"
        # Edges only point forward, so a node that anyone reads has a path to the last.
        read = {source for node in nodes for source in node.inputs}
        return next((f"no node reads node {node.id!r}" for node in workflow.helpers if node.id not in read), None)

    def _node_problem(self, node: Node, earlier: set[str], *, is_alone: bool) -> str | None:
        if node.kind != "agent" and (node.tools or node.model or node.examples or node.answers):
            return f"is a {node.kind} node, which has no tools, model, examples or answer"
        if node.kind == "classifier" and not is_alone:
            return "is a classifier, which is a stage by itself: it is the last node or has a threshold"
        if node.gives_evidence and node.threshold is not None:
            return "gives evidence, so it cannot end a stage"
        if node.kind == "agent" and node.role not in (roles := [role.name for role in self.roles]):
            return f"has the role {node.role!r}; the roles are {', '.join(roles)}"
        if not node.instruction.strip():
            return "has no instruction"
        if len(set(node.inputs)) < len(node.inputs) or len(set(node.tools)) < len(node.tools):
            return "lists an input or a tool twice"
        for source in node.inputs:
            if source not in earlier:
                return f"reads {source!r}, which is not an earlier node of its stage"
        for tool in node.tools:
            if tool not in self.tools:
                return f"holds {tool!r}, which is not a read tool here"
        return None

    def fitted(self, workflow: Workflow) -> Workflow:
        """Return the workflow without the tools and writes that this task does not offer."""
        nodes = (node.but(tools=tuple(t for t in node.tools if t in self.tools)) for node in workflow.nodes)
        return Workflow(nodes=tuple(nodes), writes=tuple(name for name in workflow.writes if name in self.writes))

    def minimal(self) -> Workflow:
        """One node with every read tool."""
        role = next((r for r in self.roles if r.uses_tools == bool(self.tools)), self.roles[0]).name
        node = Node(id=role, role=role, instruction="Solve the task.", tools=tuple(self.tools))
        return Workflow(nodes=(node,))
