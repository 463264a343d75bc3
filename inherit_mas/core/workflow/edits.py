"""Edits: each turns a workflow into a new one."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from inherit_mas.core.workflow.graph import Examples, Grammar, Node, Workflow, fresh_id

Operation = Literal[
    "rewrite",
    "grant_tool",
    "revoke_tool",
    "add_edge",
    "remove_edge",
    "reorder",
    "add_node",
    "remove_node",
    "allow_write",
    "give_examples",
    "move_model",
    "skip_reasoning",
    "follow",
    "second_opinion",
    "classify",
    "move_team",
    "escalate",
    "abstain",
]

READER = Node(id="reader", kind="read", role="reader", instruction="Follow up what the evidence mentions.")
CLASSIFIER = Node(id="classifier", kind="classifier", role="classifier", instruction="Pick the likeliest label.")
_ORIGINS = {
    "first": "the first team",
    "old": "the old team",
    "update": "the old team with the new rows",
    "agents": "the agents alone",
    "synthesis": "a new team",
}


class Edit(BaseModel, frozen=True):
    """One change to a workflow."""

    op: Operation
    node: str
    """The node that changes. For `add_node`, the one that will read the new node."""
    source: str = ""
    """The other end of an edge into `node`. A new node sits on that edge, or is a source if there is none."""
    tool: str = ""
    role: str = ""
    instruction: str = ""
    """The instruction of the new node, or else one that replaces that of `node`."""
    tools: tuple[str, ...] | None = None
    """The tools of a new node. If none were asked for, its role decides between all and none."""
    examples: Examples | None = None
    model: str = ""
    keeps_answer: bool = False
    """Whether the last node stays as an earlier answer, and its twin is edited. What it looked up is then inherited."""
    stage: Workflow | None = None
    """For `escalate`, the cheaper team that goes first."""
    threshold: float | None = None
    """The threshold for the last node of that stage, or else of the workflow."""

    def apply(self, workflow: Workflow, grammar: Grammar) -> Workflow:
        match self.op:
            case "classify":
                return Workflow(nodes=(CLASSIFIER,))
            case "move_team":
                moved = (n.but(model=self.model or None) if n.kind == "agent" else n for n in workflow.nodes)
                return with_threshold(workflow.with_nodes(moved), self.threshold)
            case "escalate" if self.stage:
                return _preceded(workflow, with_threshold(self.stage, self.threshold))
            case "abstain":
                return with_threshold(workflow, self.threshold)
        node = workflow.node(self.node)
        if self.keeps_answer:
            twin = node.but(id=fresh_id(node.role, workflow.nodes), inputs=(node.id,))
            twin = twin if self.tools is None else twin.but(tools=self.tools)
            workflow, node = workflow.replacing(node.id, node.but(answers=True), twin), twin
        if self.op == "follow":
            reader = READER.but(id=fresh_id(READER.id, workflow.nodes), inputs=node.inputs)
            return workflow.replacing(node.id, reader, node.but(inputs=(*node.inputs, reader.id)))
        if self.op == "add_node":
            return self._add_node(workflow, node, grammar)
        if self.op == "remove_node":
            return _bypass(workflow, node)
        if self.op == "allow_write":
            workflow = Workflow(nodes=workflow.nodes, writes=(*workflow.writes, self.tool))
        changed = node.but(instruction=self.instruction) if self.instruction or self.op == "rewrite" else node
        other_inputs = tuple(source for source in node.inputs if source != self.source)
        match self.op:
            case "grant_tool":
                changed = changed.but(tools=(*node.tools, self.tool))
            case "revoke_tool":
                changed = changed.but(tools=tuple(tool for tool in node.tools if tool != self.tool))
            case "add_edge":
                changed = changed.but(inputs=(*node.inputs, self.source))
            case "remove_edge":
                changed = changed.but(inputs=other_inputs)
            case "reorder":
                changed = changed.but(inputs=(self.source, *other_inputs))
            case "give_examples":
                changed = changed.but(examples=self.examples)
            case "move_model":
                changed = changed.but(model=self.model or None)
            case "skip_reasoning":
                changed = changed.but(reasoning=False)
        return workflow.replacing(node.id, changed)

    def _add_node(self, workflow: Workflow, reader: Node, grammar: Grammar) -> Workflow:
        usual = tuple(grammar.tools) if grammar.role(self.role).uses_tools else ()
        new = Node(
            id=fresh_id(self.role, workflow.nodes),
            role=self.role,
            instruction=self.instruction,
            inputs=(self.source,) if self.source else (),
            tools=usual if self.tools is None else self.tools,
        )
        rewired = [new.id if source == self.source else source for source in reader.inputs]
        inputs = rewired if self.source else [*rewired, new.id]
        return workflow.replacing(reader.id, new, reader.but(inputs=tuple(inputs)))

    def __str__(self) -> str:
        place = f"between {self.source} and {self.node}" if self.source else f"before {self.node}"
        examples = f"{self.examples.count} {self.examples.pick} examples" if self.examples else "no examples"
        first = self.stage.output if self.stage else CLASSIFIER
        cheaper = "the classifier" if first.kind == "classifier" else first.model or "the first model"
        return {
            "rewrite": f"rewrite {self.node}",
            "grant_tool": f"grant {self.tool} to {self.node}",
            "revoke_tool": f"revoke {self.tool} from {self.node}",
            "add_edge": f"let {self.node} read {self.source}",
            "remove_edge": f"stop {self.node} reading {self.source}",
            "reorder": f"let {self.node} read {self.source} first",
            "add_node": f"add {self.role} {place}",
            "remove_node": f"remove {self.node}",
            "allow_write": f"let {self.node} plan {self.tool}",
            "give_examples": f"give {self.node} {examples}",
            "move_model": f"move {self.node} to {self.model or 'the first model'}",
            "skip_reasoning": f"let {self.node} answer without reasoning",
            "follow": f"follow up the evidence for {self.node}",
            "second_opinion": f"get a second opinion on {self.node}",
            "classify": "fit a classifier",
            "move_team": f"measure the team's confidence on {self.model or 'the first model'}",
            "escalate": f"let {cheaper} answer first, from {self.threshold or 0:.4g}",
            "abstain": f"abstain below a confidence of {self.threshold or 0:.4g}",
        }[self.op]


def change_text(dropped: Iterable[str], edit: Edit | None) -> str:
    """Say in words what a round did to its parent's workflow."""
    return ", ".join([*(f"drop {node}" for node in dropped), *([str(edit)] if edit else [])])


def team_change(origin: str, dropped: Iterable[str], edit: Edit | None) -> str:
    """Say in words how a team of `optimize` differs from its parent or, without a change, where it came from."""
    return change_text(dropped, edit) or _ORIGINS.get(origin, "no edit")


def with_threshold(workflow: Workflow, threshold: float | None) -> Workflow:
    """The workflow with this threshold on its last node."""
    return workflow.replacing(workflow.output.id, workflow.output.but(threshold=threshold))


def _preceded(workflow: Workflow, stage: Workflow) -> Workflow:
    """Put a stage before a workflow. A node of the stage whose id is taken gets another."""
    nodes: list[Node] = []
    ids: dict[str, str] = {}
    for node in stage.nodes:
        ids[node.id] = fresh_id(node.id, [*workflow.nodes, *nodes])
        nodes.append(node.but(id=ids[node.id], inputs=tuple(ids[source] for source in node.inputs)))
    return workflow.with_nodes([*nodes, *workflow.nodes])


def edit_problem(edit: Edit, workflow: Workflow, grammar: Grammar) -> str | None:
    """Why the edit may not be made, if it may not."""
    if edit.op == "remove_node" and edit.node == workflow.output.id:
        return "the output node cannot be removed"
    if edit.op == "allow_write" and (not workflow.writes or edit.tool in workflow.writes):
        return "it may plan that already"
    if edit.op == "follow" and workflow.has_read_node:
        return "it has a read node already"
    edited = edit.apply(workflow, grammar)
    if workflow.holds_tools and not edited.holds_tools:
        return "no node would be left with a tool"
    if edited == workflow:
        return "it changes nothing"
    return grammar.problem(edited)


def drop(workflow: Workflow, node_ids: Iterable[str], grammar: Grammar) -> tuple[Workflow, tuple[str, ...]]:
    """Remove those of the nodes that can be removed, each in turn. Also returns which they were."""
    dropped = []
    for node_id in node_ids:
        edit = Edit(op="remove_node", node=node_id)
        if not edit_problem(edit, workflow, grammar):
            workflow = edit.apply(workflow, grammar)
            dropped.append(node_id)
    return workflow, tuple(dropped)


def _bypass(workflow: Workflow, gone: Node) -> Workflow:
    """Remove a node and connect its inputs to its readers."""

    def rewired(node: Node) -> Node:
        groups = (gone.inputs if source == gone.id else (source,) for source in node.inputs)
        return node.but(inputs=tuple(dict.fromkeys(source for group in groups for source in group)))

    return workflow.with_nodes(rewired(node) for node in workflow.nodes if node is not gone)
