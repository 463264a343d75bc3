"""How workflows and results are put to the meta-model and the judge. Each is said once, and briefly."""

import re

from inherit_mas.core.json_values import output_data
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.runtime.node import NodeRun
from inherit_mas.runtime.spec import TaskSpec, signature
from inherit_mas.tools.plan import GroupedTool, groups_of

NO_TOOLS = Prompt(
    "meta_without_tools",
    "Stands for the list of tools in the meta-model's {setting}, where there are none.",
    "There are no tools and no other sources: agents can only read the task and think.",
)


def setting(spec: TaskSpec) -> str:
    """What a team can be made of."""
    roles = "; ".join(f"{role.name} {role.description}" for role in spec.grammar.roles)
    tools = f"Read tools:\n{spec.schemas.catalogue}" if spec.readers else NO_TOOLS()
    first = ", ".join(dict.fromkeys(name for name, _ in spec.environment.first_reads(spec.task)))
    first = first and f"Every agent starts with what {first} finds for the task as it is worded."
    return "\n".join(filter(None, [spec.environment.brief, f"Roles: {roles}.", tools, first, _writes(spec)]))


def _writes(spec: TaskSpec) -> str:
    lines = [signature(tool) for tool in spec.writers if not isinstance(tool, GroupedTool)]
    lines += (f"{g.name} ({', '.join(members)}): {g.description}" for g, members in groups_of(spec.writers).items())
    rule = "The last agent plans the writes that the team names. Someone must find the values of their arguments:"
    return "\n".join([rule, *lines]) if lines else ""


def heading(node: Node, workflow: Workflow, *notes: str) -> str:
    """The node's name and the agents that it reads. Its role is named only where the name does not say it."""
    role = "" if node.id.startswith(node.role) else node.role
    inputs = [name for name in node.inputs if not workflow.node(name).gives_evidence]
    reads = f"reads {', '.join(inputs)}" if inputs else ""
    facts = "; ".join(filter(None, [role, reads, *notes]))
    return f"{node.id} ({facts})" if facts else node.id


def team(workflow: Workflow, spec: TaskSpec) -> str:
    def tools(node: Node) -> str:
        if len(node.tools) == len(spec.grammar.tools) > 1:
            return "has all tools"
        return f"has {', '.join(node.tools)}" if node.tools else ""

    def notes(node: Node) -> list[str]:
        examples = node.examples and f"sees {node.examples.count} {node.examples.pick} solved tasks"
        return [tools(node), examples or "", f"on {node.model}" if node.model else ""]

    writes = [f"Writes: {', '.join(workflow.writes)}"] if workflow.writes else []
    agents = (f"{heading(node, workflow, *notes(node))}: {node.instruction}" for node in workflow.agents)
    return "\n".join([*agents, *writes])


def report(run: NodeRun, limit: int) -> str:
    """What a node said, with the passages that it points to named by their sources, since the numbers are its own."""
    if run.text is None:
        return f"(failed: {run.error})"
    sources = {f"[{number}]": f"[{passage.source}]" for passage, number in run.numbers.items()}
    return cut(re.sub(r"\[\d+]", lambda found: sources.get(found[0], found[0]), run.text), limit)


def output(candidate: Candidate, spec: TaskSpec) -> str:
    if candidate.output is None:
        return "(none)"
    fields = output_data(candidate.output)
    if not spec.writers:
        return as_text(fields)
    del fields["actions"]
    # A plan reads better, and shorter, as calls.
    actions = [f"{number}. {action}" for number, action in enumerate(dict(candidate.output)["actions"], 1)]
    return "\n".join([*([as_text(fields)] if fields else []), *(actions or ["(no actions)"])])


def findings(candidate: Candidate) -> str:
    return "\n".join(map(str, candidate.findings))
