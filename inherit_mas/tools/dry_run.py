"""Trying a plan on a private copy of the data, before anyone judges it."""

from collections.abc import Sequence
from dataclasses import dataclass

from inherit_mas.environments.base import Environment, Finding, Task
from inherit_mas.tools.plan import Action
from inherit_mas.tools.tool import Observation


@dataclass(frozen=True)
class DryRun:
    findings: Sequence[Finding] = ()
    changes: str = ""
    """What the plan would change, for the judge and the editor."""


async def dry_run(
    environment: Environment, task: Task, actions: Sequence[Action], observations: Sequence[Observation]
) -> DryRun:
    writers = {tool.name: tool for tool in environment.tools(task) if tool.writes}
    findings, changes = [], []
    with environment.sandbox(task) as copies:
        rehearsed = {tool.name: tool for tool in copies or ()}
        for number, action in enumerate(actions, 1):
            tool = writers.get(action.tool)
            problem = tool.misuse(action.arguments) if tool else f"there is no write tool {action.tool!r}"
            if not problem and action.tool in rehearsed:
                outcome = await rehearsed[action.tool].invoke(action.arguments)
                if outcome.failed:
                    problem = outcome.result.removeprefix("Error: ")
                else:
                    changes.append(f"{number}. {outcome.result}")
            if problem:
                findings.append(Finding("error", f"action {number} is refused: {problem}"))
    return DryRun(findings, "\n".join(changes))
