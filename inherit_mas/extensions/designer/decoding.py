"""From the network's odds to a team, one member at a time."""

from collections.abc import Sequence
from typing import Annotated, Self

import jax
import numpy as np
from pydantic import BaseModel, Field, model_validator

from inherit_mas.core.workflow.graph import MAX_NODES
from inherit_mas.extensions.designer.encoder import Vector
from inherit_mas.extensions.designer.network import NODE_WIDTH, REACH, Network, start
from inherit_mas.extensions.designer.topology import Edge, Topology

_Size = Annotated[int, Field(ge=1, le=MAX_NODES)]
_project, _next_node, _input_odds = jax.jit(Network.project), jax.jit(Network.next_node), jax.jit(Network.input_odds)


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


def decode(
    network: Network, bounds: Bounds, task: Vector, pool: dict[str, Vector], random: np.random.Generator | None
) -> Topology:
    """Design a team: a sample or, without `random`, the likeliest choice at each step."""

    def choose(odds: Vector) -> int:
        return int(np.argmax(odds + random.gumbel(size=len(odds)) if random else odds))

    projected, choices = map(np.asarray, _project(network, task, np.stack(list(pool.values()))))
    state, role, inputs = start(), np.zeros(NODE_WIDTH, np.float32), np.zeros(REACH, np.float32)
    roles: list[str] = []
    edges: dict[Edge, float] = {}
    for place in range(bounds.largest):
        state, role_odds = _next_node(network, state, projected, choices, role, inputs)
        choice = choose(np.asarray(role_odds)[: len(pool) + (place >= bounds.smallest)])
        if choice == len(pool):
            break
        roles.append(list(pool)[choice])
        role, inputs = choices[choice], np.zeros(REACH, np.float32)
        for back in range(place):
            odds = np.asarray(_input_odds(network, state.node, role, inputs))[:place]
            inputs[back] = choose(np.array([0, odds[back]]))
        if place and not inputs.any() and not bounds.parallel:
            inputs[np.argmax(odds)] = 1
        edges |= {(place - 1 - back, place): odds[back] for back in range(place) if inputs[back]}
    return Topology.mended(roles, sorted(edges, key=edges.__getitem__))
