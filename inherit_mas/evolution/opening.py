"""Where a task's first workflow comes from."""

import asyncio

from inherit_mas.evolution.arena import Arena
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.evolution.synthesize import synthesize
from inherit_mas.review.workflows import reviewed


async def opening(arena: Arena) -> Proposal:
    settings, kit = arena.settings, arena.kit
    if settings.workflow:
        first = Proposal("given", kit.grammar.fitted(settings.workflow))
    elif arena.designer:
        designed = await asyncio.to_thread(arena.designer.design, arena.task.text, kit.grammar, settings.seed)
        first = Proposal("designer", designed)
    else:
        first = await synthesize(arena)
    return await reviewed(arena, first) if settings.review else first
