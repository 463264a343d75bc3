"""The one executor. Evolution, the search and serving all run a team through `run_team`."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Hashable, Mapping
from dataclasses import replace
from typing import Any

from inherit_mas.core.events import NodeEvent
from inherit_mas.core.prompts import overriding
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.workflow.graph import Node, NodeKind
from inherit_mas.runtime.agent import Agent
from inherit_mas.runtime.ask import Caller
from inherit_mas.runtime.node import ExecutionOptions, NodeRun, NodeRunner, Step, final
from inherit_mas.runtime.reader import Reader
from inherit_mas.runtime.spec import TaskSpec

KINDS: Mapping[NodeKind, type[NodeRunner]] = {"agent": Agent, "read": Reader}


async def run_team(team: TeamSpec, spec: TaskSpec, caller: Caller, options: ExecutionOptions) -> list[NodeRun]:
    """Run a team on a task, and return each node's result in order. Each node starts when its inputs are done."""
    workflow, gateway = team.workflow, caller.gateway
    options = replace(options, attempt=caller.sample + options.attempt)
    started: dict[str, asyncio.Task[NodeRun]] = {}
    replicas: Counter[Hashable] = Counter()

    async def run(node: Node, replica: int) -> NodeRun:
        ancestors = [await started[earlier.id] for earlier in workflow.ancestors(node)]
        site = caller.site("worker", node.id)
        gateway.ledger.emit(event := NodeEvent(site.task_id, site.candidate_id, node.id, "running"))
        runner = KINDS[node.kind](Step(team, node, spec, gateway, site, options, replica))
        done = await runner.run([result for result in ancestors if not result.skipped])
        done.inherited, done.cost, done.last_request = site.inherited and site.steps > 0, site.cost, site.last_request
        gateway.ledger.emit(replace(event, status="failed" if done.error else "completed"))
        return done

    with overriding(team.prompts):
        for node in workflow.nodes:
            likeness = (node.role, node.instruction, frozenset(node.tools))
            started[node.id] = asyncio.create_task(run(node, replicas[likeness]))
            replicas[likeness] += 1
    runs: list[NodeRun] = await all_of(*started.values())
    result = final(runs)
    result.output = spec.outcome(result.output, [call for run in runs for call in run.calls])
    return runs


async def all_of(*work: Awaitable[Any]) -> list[Any]:
    """Await all the work at once. An error is raised only when all is over, since calls in flight are paid for."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
