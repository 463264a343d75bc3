"""ReAct (Yao et al., 2023): one agent with every read tool, and no judge."""

from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.runtime.worker import Effort

STEPS = 20


async def solve(arena: Arena) -> Candidate:
    return await arena.evaluate(Proposal("react", arena.kit.grammar.minimal()), judged=False, effort=alone(arena))


def alone(arena: Arena, attempt: int = 0, temperature: float = 0) -> Effort:
    """An environment's caps suit one member of a team. An agent alone gets all its steps, then concludes."""
    calls = max(STEPS, arena.kit.environment.max_tool_calls)
    return Effort(attempt, temperature, max_turns=STEPS + 1, max_tool_calls=calls)
