"""The one executor: every node starts as soon as its inputs are done."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace

from inherit_mas.core.events import NodeEvent
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.runtime.worker import ExecutionOptions, NodeRun, Worker


async def execute(
    gateway: Gateway, spec: TaskSpec, workflow: Workflow, site_of: Callable[[str], CallSite], options: ExecutionOptions
) -> list[NodeRun]:
    """A run of each node, in the workflow's order. A node that fails is a result, not an exception."""
    started: dict[str, asyncio.Task[NodeRun]] = {}
    replicas: Counter[Hashable] = Counter()

    async def run(node: Node, replica: int) -> NodeRun:
        ancestors = [await started[earlier.id] for earlier in workflow.ancestors(node)]
        site = site_of(node.id)
        gateway.ledger.emit(event := NodeEvent(site.task_id, site.candidate_id, node.id, "running"))
        done = await Worker(gateway, spec, site, workflow, node, options=options, replica=replica).run(ancestors)
        gateway.ledger.emit(replace(event, status="failed" if done.error else "completed"))
        return done

    for node in workflow.nodes:
        likeness = (node.role, node.instruction, frozenset(node.tools))
        started[node.id] = asyncio.create_task(run(node, replicas[likeness]))
        replicas[likeness] += 1
    # If the run is stopping, the other nodes' calls in flight are paid for: let them be saved first.
    await asyncio.gather(*started.values(), return_exceptions=True)
    runs = [task.result() for task in started.values()]
    runs[-1].output = spec.outcome(runs[-1].output, [call for run in runs for call in run.calls])
    return runs
