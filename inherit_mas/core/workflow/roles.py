"""The parts that a node can play."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Role:
    """A part that an agent can play, such as researcher. The meta-model gives each agent one."""

    name: str
    description: str
    """What such an agent does, in words that follow its name, such as "finds facts with tools"."""
    uses_tools: bool = False
    """Whether a node added in this role starts with the read tools."""


ROLES = (
    Role("planner", "splits the task into steps"),
    Role("researcher", "finds facts with tools", uses_tools=True),
    Role("critic", "looks for mistakes and gaps"),
    Role("verifier", "rechecks claims with tools", uses_tools=True),
    Role("integrator", "combines reports into the result"),
)
