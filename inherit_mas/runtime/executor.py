"""The one executor. Evolution, the search and serving all run a team through `run_team`."""

import asyncio
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace

from inherit_mas.core.events import NodeEvent
from inherit_mas.core.prompts import overriding
from inherit_mas.core.team import TeamSpec
from inherit_mas.core.workflow.graph import Node, NodeKind, Workflow
from inherit_mas.runtime.agent import Agent
from inherit_mas.runtime.ask import Caller
from inherit_mas.runtime.classifier import Classifier
from inherit_mas.runtime.limits import all_of
from inherit_mas.runtime.node import ExecutionOptions, NodeRun, NodeRunner, Step, final
from inherit_mas.runtime.reader import Reader
from inherit_mas.runtime.spec import TaskSpec

KINDS: Mapping[NodeKind, type[NodeRunner]] = {"agent": Agent, "read": Reader, "classifier": Classifier}


async def run_team(team: TeamSpec, spec: TaskSpec, caller: Caller, options: ExecutionOptions) -> list[NodeRun]:
    """Run a team on a task, and return each node's result in order. The stages after one that is sure are skipped."""
    options = replace(options, attempt=caller.sample + options.attempt)
    runs: list[NodeRun] = []
    for stage in team.workflow.stages:
        if runs and final(runs).is_sure:
            runs += (NodeRun(node, skipped=True) for node in stage.nodes)
        else:
            runs += await _run_stage(stage, team, spec, caller, options)
    result = final(runs)
    result.output = spec.outcome(result.output, [call for run in runs for call in run.calls])
    return runs


async def _run_stage(
    stage: Workflow, team: TeamSpec, spec: TaskSpec, caller: Caller, options: ExecutionOptions
) -> list[NodeRun]:
    """Run the nodes of one stage. Each node starts when its inputs are done."""
    gateway = caller.gateway
    started: dict[str, asyncio.Task[NodeRun]] = {}
    replicas: Counter[Hashable] = Counter()

    async def run(node: Node, replica: int) -> NodeRun:
        ancestors = [await started[earlier.id] for earlier in stage.ancestors(node)]
        site = caller.site("worker", node.id)
        gateway.ledger.emit(event := NodeEvent(site.task_id, site.candidate_id, node.id, "running"))
        runner = KINDS[node.kind](Step(team, node, spec, gateway, site, options, replica))
        done = await runner.run([result for result in ancestors if not result.skipped])
        done.inherited, done.cost, done.last_request = site.inherited and site.steps > 0, site.cost, site.last_request
        gateway.ledger.emit(replace(event, status="failed" if done.error else "completed"))
        return done

    with overriding(team.prompts):
        for node in stage.nodes:
            likeness = (node.role, node.instruction, frozenset(node.tools))
            started[node.id] = asyncio.create_task(run(node, replicas[likeness]))
            replicas[likeness] += 1
    return await all_of(*started.values())
