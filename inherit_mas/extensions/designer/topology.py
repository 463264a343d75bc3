"""A team's topology, which is its roles and edges. The designer learns only that, and the roles supply the rest."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, Field, model_validator

from inherit_mas.core.workflow.graph import MAX_EDGES, MAX_NODES, Grammar, Node, Workflow, fresh_id

Edge = tuple[int, int]
"""The positions of a source and of the later member that reads it."""
_Size = Annotated[int, Field(ge=1, le=MAX_NODES)]


class Topology(NamedTuple):
    """A team's roles in order, and who reads whom."""

    roles: tuple[str, ...]
    edges: frozenset[Edge]

    @classmethod
    def of(cls, workflow: Workflow) -> Self:
        position = {node.id: index for index, node in enumerate(workflow.nodes)}
        edges = ((position[source], position[node.id]) for node in workflow.nodes for source in node.inputs)
        return cls(tuple(node.role for node in workflow.nodes), frozenset(edges))

    @classmethod
    def mended(cls, roles: Sequence[str], edges: Sequence[Edge]) -> Self:
        """Build a valid team from some roles and edges.

        The last member reads any that nobody reads. Past the limit, edges go whose source has another reader.
        """
        last, read = len(roles) - 1, {source for source, _ in edges}
        kept = [*edges, *((source, last) for source in range(last) if source not in read)]
        while len(kept) > MAX_EDGES:
            sources = [source for source, _ in kept]
            kept.remove(next(edge for edge in kept if sources.count(edge[0]) > 1))
        return cls(tuple(roles), frozenset(kept))

    @property
    def starters(self) -> int:
        """How many members read no one, and so start at once."""
        return len(self.roles) - len({reader for _, reader in self.edges})

    def workflow(self, grammar: Grammar) -> Workflow:
        """Turn the team into a workflow. If no role uses tools, the first member gets them and reports to the rest."""
        roles = [grammar.role(name) for name in self.roles]
        holders = [index for index, role in enumerate(roles) if role.uses_tools] or [0]
        nodes: list[Node] = []
        for index, role in enumerate(roles):
            node = Node(
                id=fresh_id(role.name, nodes),
                role=role.name,
                instruction=f"Be the one who {role.description}.",
                inputs=tuple(nodes[source].id for source in range(index) if (source, index) in self.edges),
                tools=tuple(grammar.tools) if index in holders else (),
            )
            nodes.append(node)
        return Workflow(nodes=tuple(nodes))


class Bounds(BaseModel, frozen=True):
    """The range of sizes and shapes among the training teams, which designs keep within."""

    smallest: _Size
    largest: _Size
    parallel: bool
    """Whether a member other than the first may read no one."""

    @classmethod
    def of(cls, teams: Sequence[Topology]) -> Self:
        sizes = [len(team.roles) for team in teams]
        return cls(smallest=min(sizes), largest=max(sizes), parallel=any(team.starters > 1 for team in teams))

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.smallest > self.largest:
            raise ValueError("the smallest team is larger than the largest")
        return self
