"""The parts that a node can play."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Role:
    name: str
    description: str
    """Completes "a researcher ..."."""
    uses_tools: bool = False
    """Whether a node added in this role starts with the read tools."""


ROLES = (
    Role("planner", "splits the task into steps"),
    Role("researcher", "finds facts with tools", uses_tools=True),
    Role("critic", "looks for mistakes and gaps"),
    Role("verifier", "rechecks claims with tools", uses_tools=True),
    Role("integrator", "combines reports into the result"),
)
