"""Training a designer: on dense teams first, then on lean ones with some of the dense replayed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from inherit_mas.extensions.designer.file import Card, Trained
from inherit_mas.extensions.designer.network import REACH, Example, Network
from inherit_mas.extensions.designer.successes import Success, stages
from inherit_mas.extensions.designer.topology import Bounds
from inherit_mas.models.encoder import Encoder

BATCH = 32
FEWEST_EPOCHS = 5
REPLAYED_SHARE = 0.3
NOISE = 0.5
"""The length of the noise added to tasks' and roles' unit vectors, so that near ones are treated alike."""


class Stage(NamedTuple):
    """The length of one stage of training, and its learning rate at the start and at the end."""

    steps: int
    first_rate: float
    last_rate: float = 0


class Training:
    """Trains a new network on successful teams, in two stages."""

    schedule = Stage(200, 2e-3), Stage(400, 1e-3)

    def __init__(self, successes: Sequence[Success], encoder: Encoder, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self._network = Network(encoder.width, jax.random.key(self._random.integers(2**31)))
        self._card = Card.of(encoder, Bounds.of([one.team for one in successes]), [one.task for one in successes])
        self._tasks = {text: encoder(text) for text in {success.text for success in successes}}
        roles = sorted({role for success in successes for role in success.pool.items()})
        self._rows = {role: row for row, role in enumerate(roles)}
        self._roles = np.stack([encoder.role(*role) for role in roles])
        self.dense, self.lean = stages(successes)

    def first_stage(self) -> Trained:
        return self._fit(self.dense, self.schedule[0])

    def second_stage(self) -> Trained:
        replayed = self._random.permutation(len(self.dense))[: round(REPLAYED_SHARE * len(self.dense))]
        return self._fit([*self.lean, *(self.dense[index] for index in replayed)], self.schedule[1])

    def _fit(self, successes: Sequence[Success], stage: Stage) -> Trained:
        """Train for one stage, counted in steps because a small store needs far more epochs than a large one."""
        steps = max(stage.steps, FEWEST_EPOCHS * len(successes) // BATCH)
        examples: list[Any] = [np.stack(column) for column in zip(*map(self._example, successes), strict=True)]
        state = _OPTIMIZER.init(self._network)
        for rate in np.linspace(stage.first_rate, stage.last_rate, steps, dtype=np.float32):
            rows = self._random.integers(len(successes), size=BATCH)
            task, *rest = (column[rows] for column in examples)
            batch = Example(self._blurred(task), *rest)
            self._network, state = _step(self._network, state, batch, self._blurred(self._roles), rate)
        return Trained(self._card, self._network)

    def _example(self, success: Success) -> tuple[Any, ...]:
        team, places = success.team, self._card.bounds.largest + 1
        roles, inputs = np.zeros(places, np.int32), np.zeros((places, REACH), np.float32)
        roles[: len(team.roles)] = [self._rows[name, success.pool[name]] for name in team.roles]
        for source, reader in team.edges:
            inputs[reader, reader - 1 - source] = 1
        offered = [role in success.pool.items() for role in self._rows]
        return self._tasks[success.text], len(team.roles), roles, inputs, offered

    def _blurred(self, vectors: Any) -> Any:
        return vectors + NOISE / vectors.shape[-1] ** 0.5 * self._random.standard_normal(vectors.shape, np.float32)


_OPTIMIZER = optax.chain(optax.clip_by_global_norm(1), optax.scale_by_adam())


@jax.jit
def _step(network: Network, state: Any, batch: Example, roles: Array, rate: float) -> tuple[Network, Any]:
    def loss(network: Network) -> Array:
        return jax.vmap(network.loss, (0, None))(batch, roles).mean()

    updates, state = _OPTIMIZER.update(jax.grad(loss)(network), state)
    return jax.tree.map(lambda weight, update: weight - rate * update, network, updates), state
