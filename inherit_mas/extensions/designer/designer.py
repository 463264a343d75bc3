"""Designing workflows with a trained network, from its odds for one member at a time."""

from functools import cache
from pathlib import Path

import jax
import numpy as np

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import digest
from inherit_mas.core.workflow.graph import Grammar, Workflow
from inherit_mas.extensions.designer import file
from inherit_mas.extensions.designer.network import NODE_WIDTH, REACH, Network, start
from inherit_mas.extensions.designer.topology import Bounds, Edge, Topology
from inherit_mas.models.encoder import VARIABLE, Encoder, Vector

_project, _next_node, _input_odds = jax.jit(Network.project), jax.jit(Network.next_node), jax.jit(Network.input_odds)


class Designer:
    """A trained network that writes a task's first workflow. Any thread may use it. `digest` is its file's hash."""

    def __init__(self, path: Path) -> None:
        (self._card, self._network), self.digest = file.read(path)
        self._encoder = encoder = Encoder()
        if (encoder.hash, encoder.width) != (self._card.encoder_hash, self._card.width):
            raise InputError(
                f"{path} was trained with the encoder {self._card.encoder}, whose files differ from those of "
                f"{encoder.name}: set {VARIABLE} as it was then, or train again"
            )
        self._role = cache(encoder.role)
        self._tasks = frozenset(self._card.tasks)

    def design(self, task_text: str, grammar: Grammar, seed: int | None) -> Workflow:
        """Design a valid workflow: the likeliest step by step or, with a seed, a sample.

        The same arguments give the same workflow.
        """
        random = None if seed is None else np.random.default_rng(int(digest([task_text, seed]), 16))
        pool = {role.name: self._role(role.name, role.description) for role in grammar.roles}
        return decode(self._network, self._card.bounds, self._encoder(task_text), pool, random).workflow(grammar)

    def learned_from(self, task_identity: str) -> bool:
        return file.mark(task_identity) in self._tasks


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
