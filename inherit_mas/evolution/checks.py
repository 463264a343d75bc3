"""What code can tell about an output, at no token cost."""

from dataclasses import replace

from inherit_mas.core.environment import Finding
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.tools.dry_run import DryRun, dry_run


async def checked(spec: TaskSpec, candidate: Candidate, *, thorough: bool) -> Candidate:
    """Without `thorough`, which is an ablation, only what failed to run is reported."""
    *helpers, last = candidate.nodes
    findings = [Finding("warning", f"node {run.node.id} failed: {run.error}") for run in helpers if run.error]
    if last.output is None:
        return replace(candidate, findings=[Finding("error", f"there is no output: {last.error}"), *findings])
    if not thorough:
        return replace(candidate, findings=findings)
    seen, tried = candidate.observations, DryRun()
    if spec.writers:
        actions, grants = dict(last.output)["actions"], candidate.workflow.grants
        tried = await dry_run(spec.environment, spec.task, actions, seen, writers=spec.writers, grants=grants)
    own = spec.environment.check(spec.task, last.output, seen)
    return replace(candidate, findings=[*tried.findings, *own, *findings], changes=tried.changes)
