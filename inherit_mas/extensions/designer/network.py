"""The network: one recurrence that chooses roles, and one that chooses each member's inputs."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array

from inherit_mas.core.workflow.graph import MAX_NODES

NODE_WIDTH = 256
EDGE_WIDTH = 64
REACH = MAX_NODES - 1
"""A member's inputs are a vector of this many bits, one for each earlier member, the nearest first."""
NODE_SHARE_OF_LOSS = 0.2


class State(NamedTuple):
    """The hidden states that the network carries from one member of a team to the next."""

    history: Array
    node: Array


class Example(NamedTuple):
    """A training team as arrays, padded to the length of the longest and one more place, for END."""

    task: Array
    size: Array
    roles: Array
    """Rows of the table of roles."""
    inputs: Array
    offered: Array
    """Which rows of that table were on offer."""


class Network(eqx.Module):
    """The designer's network, which gives the odds of a team's next role and of each of its inputs.

    Tasks and roles come as the encoder's unit vectors. No weight belongs to a role, so new ones need none.
    """

    read_task: eqx.nn.Linear
    read_role: eqx.nn.Linear
    history: eqx.nn.GRUCell
    node: eqx.nn.GRUCell
    wanted_role: eqx.nn.Linear
    end: Array
    first_edge: eqx.nn.Linear
    edge: eqx.nn.GRUCell
    edge_odds: eqx.nn.Linear

    def __init__(self, width: int, key: Array) -> None:
        keys = iter(jax.random.split(key, 8))
        self.read_task = eqx.nn.Linear(width, NODE_WIDTH, key=next(keys))
        self.read_role = eqx.nn.Linear(width, NODE_WIDTH, use_bias=False, key=next(keys))
        self.history = eqx.nn.GRUCell(NODE_WIDTH, NODE_WIDTH, key=next(keys))
        self.node = eqx.nn.GRUCell(NODE_WIDTH + REACH, NODE_WIDTH, key=next(keys))
        self.wanted_role = eqx.nn.Linear(NODE_WIDTH, NODE_WIDTH, key=next(keys))
        self.end = jnp.zeros(NODE_WIDTH)
        self.first_edge = eqx.nn.Linear(2 * NODE_WIDTH, EDGE_WIDTH, key=next(keys))
        self.edge = eqx.nn.GRUCell(1, EDGE_WIDTH, key=next(keys))
        self.edge_odds = eqx.nn.Linear(EDGE_WIDTH, "scalar", key=next(keys))

    def project(self, task: Array, roles: Array) -> tuple[Array, Array]:
        """Project the task and the roles. Return the task, and the choices: each role and then END."""
        scale = task.size**0.5  # for components of about 1, which the layers' first weights expect
        return self.read_task(scale * task), jnp.vstack([jax.vmap(self.read_role)(scale * roles), self.end])

    def next_node(self, state: State, task: Array, choices: Array, role: Array, inputs: Array) -> tuple[State, Array]:
        """The odds of each choice, given the previous member's role and inputs. Before the first, those are zeros."""
        history = self.history(role, state.history)
        gate = jax.nn.sigmoid(history @ task / NODE_WIDTH**0.5)
        node = self.node(jnp.concatenate([(1 - gate) * history + gate * task, inputs]), state.node)
        return State(history, node), choices @ self.wanted_role(node) / NODE_WIDTH**0.5

    def input_odds(self, node: Array, role: Array, inputs: Array) -> Array:
        """The odds of each input, given only the nearer ones."""

        def step(state: Array, nearer: Array) -> tuple[Array, Array]:
            state = self.edge(nearer[None], state)
            return state, self.edge_odds(state)

        first = jnp.tanh(self.first_edge(jnp.concatenate([node, role])))
        return jax.lax.scan(step, first, _previous(inputs))[1]

    def loss(self, example: Example, roles: Array) -> Array:
        """The negative log-likelihood of a team, each step given the true steps before it."""
        task, choices = self.project(example.task, roles)
        chosen, places = choices[example.roles], jnp.arange(len(example.roles))

        def step(state: State, previous: tuple[Array, Array]) -> tuple[State, tuple[Array, Array]]:
            state, odds = self.next_node(state, task, choices, *previous)
            return state, (state.node, odds)

        nodes, odds = jax.lax.scan(step, start(), (_previous(chosen), _previous(example.inputs)))[1]
        role_loss = optax.softmax_cross_entropy_with_integer_labels(
            jnp.where(jnp.append(example.offered, True), odds, -1e9),
            jnp.where(places < example.size, example.roles, len(roles)),
        )
        edge_odds = jax.vmap(self.input_odds)(nodes, chosen, example.inputs)
        edge_loss = optax.sigmoid_binary_cross_entropy(edge_odds, example.inputs)
        possible = (jnp.arange(REACH) < places[:, None]) & (places[:, None] < example.size)
        node_total, edge_total = jnp.sum(role_loss, where=places <= example.size), jnp.sum(edge_loss, where=possible)
        return NODE_SHARE_OF_LOSS * node_total + (1 - NODE_SHARE_OF_LOSS) * edge_total


def start() -> State:
    return State(jnp.zeros(NODE_WIDTH), jnp.zeros(NODE_WIDTH))


def _previous(steps: Array) -> Array:
    """What came before each step: zeros, for the first."""
    return jnp.concatenate([jnp.zeros_like(steps[:1]), steps[:-1]])
