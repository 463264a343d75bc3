"""Designing workflows with a trained network."""

from functools import cache
from pathlib import Path

import numpy as np

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import digest
from inherit_mas.core.workflow.graph import Grammar, Workflow
from inherit_mas.extensions.designer import file
from inherit_mas.extensions.designer.decoding import decode
from inherit_mas.extensions.designer.encoder import VARIABLE, Encoder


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
        """A valid workflow, the same for the same arguments: the likeliest step by step, or with a seed a sample."""
        random = None if seed is None else np.random.default_rng(int(digest([task_text, seed]), 16))
        pool = {role.name: self._role(role.name, role.description) for role in grammar.roles}
        return decode(self._network, self._card.bounds, self._encoder(task_text), pool, random).workflow(grammar)

    def learned_from(self, task_identity: str) -> bool:
        return file.mark(task_identity) in self._tasks
