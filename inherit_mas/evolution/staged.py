"""Environments that have work to do before a method runs."""

from abc import abstractmethod

from inherit_mas.environments.base import Environment
from inherit_mas.evolution.arena import Arena, Method
from inherit_mas.evolution.candidate import Candidate


class Staged(Environment):
    @abstractmethod
    async def stage(self, arena: Arena, method: Method) -> Candidate:
        """Prepare the task, perhaps by giving the arena another kit, and then have `method` solve it."""
