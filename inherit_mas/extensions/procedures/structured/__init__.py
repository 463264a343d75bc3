"""Procedures written as steps and conditionals, which code can run and prune without a model."""

from inherit_mas.extensions.procedures.structured.procedure import Procedure

__all__ = ["Procedure"]
