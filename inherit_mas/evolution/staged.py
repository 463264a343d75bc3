"""Environments that have work to do before a method runs."""

from abc import abstractmethod

from inherit_mas.core.environment import Environment
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.evolution.context import Method, TaskContext


class Staged(Environment):
    """An environment that prepares each task itself, perhaps with agents of its own."""

    @abstractmethod
    async def stage(self, context: TaskContext, method: Method) -> Candidate:
        """Prepare the task, perhaps by giving the context another spec, and then have `method` solve it."""
