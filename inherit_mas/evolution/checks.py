"""What code can tell about an output, at no token cost."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from inherit_mas.core.environment import Environment, Finding
from inherit_mas.core.errors import Misuse
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.tools.dry_run import DryRun, dry_run


async def checked(spec: TaskSpec, candidate: Candidate, *, thorough: bool) -> Candidate:
    """Without `thorough`, which is an ablation, only what failed to run is reported."""
    helpers, last = candidate.helpers, candidate.final
    findings = [Finding("warning", f"node {run.node.id} failed: {run.error}") for run in helpers if run.error]
    if last.output is None:
        return replace(candidate, findings=[Finding("error", f"there is no output: {last.error}"), *findings])
    if not thorough:
        return replace(candidate, findings=findings)
    seen, tried = candidate.observations, DryRun()
    if spec.writers:
        actions, writes = dict(last.output)["actions"], candidate.workflow.writes
        tried = await dry_run(spec.environment, spec.task, actions, seen, writers=spec.writers, writes=writes)
    own = await own_findings(spec.environment, spec.task, last.output, seen)
    return replace(candidate, findings=[*tried.findings, *own, *findings], changes=tried.changes)


async def own_findings(environment: Environment, task: Task, output: Any, seen: Sequence[Observation]) -> list[Finding]:
    """Those of the environment's `check`, which may be async."""
    found = environment.check(task, output, seen)
    found = await found if inspect.isawaitable(found) else found
    findings = list(found) if isinstance(found, Iterable) else [found]
    if not all(isinstance(finding, Finding) for finding in findings):
        raise Misuse("an environment's check must return a list of Findings. To score an output, use --judge")
    return findings
