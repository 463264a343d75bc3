"""The one executor: every node starts as soon as its inputs are done."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable

from inherit_mas.runtime.door import Door
from inherit_mas.runtime.kit import Kit
from inherit_mas.runtime.ledger import Place
from inherit_mas.runtime.worker import Effort, NodeRun, Worker
from inherit_mas.workflow.graph import Node, Workflow


async def execute(
    door: Door, kit: Kit, workflow: Workflow, place_of: Callable[[str], Place], effort: Effort
) -> list[NodeRun]:
    """A run of each node, in the workflow's order. A node that fails is a result, not an exception."""
    started: dict[str, asyncio.Task[NodeRun]] = {}
    twins: Counter[Hashable] = Counter()

    async def run(node: Node, twin: int) -> NodeRun:
        inputs = [await started[source] for source in node.inputs]
        return await Worker(door, kit, place_of(node.id), workflow, node, effort=effort, twin=twin).run(inputs)

    for node in workflow.nodes:
        likeness = (node.role, node.instruction, frozenset(node.tools))
        started[node.id] = asyncio.create_task(run(node, twins[likeness]))
        twins[likeness] += 1
    # If the run is stopping, the other nodes' calls in flight are paid for: let them be saved first.
    await asyncio.gather(*started.values(), return_exceptions=True)
    runs = [task.result() for task in started.values()]
    runs[-1].output = kit.outcome(runs[-1].output, [call for run in runs for call in run.calls])
    return runs
