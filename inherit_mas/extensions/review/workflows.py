"""`run --review`: the first workflow, reviewed before any worker runs."""

from dataclasses import replace
from functools import partial

from inherit_mas.core.prompts import Prompt
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.evolution.context import TaskContext
from inherit_mas.evolution.synthesize import read_team, team_schema
from inherit_mas.extensions.review.loop import Step, Subject, review

RULES = Prompt(
    "review_team_rules",
    "Starts the {setting} of a review of a workflow.",
    """\
The plan is a team of agents. A step is an agent: its role and the tools it holds, then its instruction. \
It sees the task and the reports of the steps it depends on (`reads`), and may use any number of tools. \
The last one writes the result.""",
)


async def reviewed(context: TaskContext, first: Proposal) -> Proposal:
    """Review a first workflow. Returns the last revision, with those before it saved as its ancestors."""
    assert first.workflow, "a first proposal always has a workflow"
    spec = context.spec
    setting = f"{RULES()}\n{describe.setting(spec)}"
    subject = Subject(spec.task.text, setting, _steps, team_schema(spec.grammar), partial(read_team, spec.grammar))
    done = await review(context, subject, first.workflow)
    *drafts, last = first, *(Proposal("review", change.plan, rationale=change.reason) for change in done.revisions)
    problems = "; ".join(filter(None, dict.fromkeys([last.error, *done.failures])))
    return replace(last, parent=await context.lineage.save_drafts(drafts), error=problems or None)


def _steps(workflow: Workflow) -> list[Step]:
    numbers = {node.id: number for number, node in enumerate(workflow.nodes, 1)}
    return [
        Step(
            f"{node.role} with {' '.join(sorted(node.tools)) or 'no tools'}",
            node.instruction,
            tuple(numbers[source] for source in node.inputs),
        )
        for node in workflow.nodes
    ]
