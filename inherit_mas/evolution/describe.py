"""How workflows and results are put to the meta-model and the judge. Each is said once, and briefly."""

from inherit_mas.core.text import as_text
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.evolution.candidate import Candidate
from inherit_mas.runtime.spec import TaskSpec
from inherit_mas.tools.apps import apps_of


def setting(spec: TaskSpec) -> str:
    """The static facts that a designer needs."""
    roles = "; ".join(f"{role.name} {role.description}" for role in spec.grammar.roles)
    tools = spec.schemas.catalogue and f"Read tools:\n{spec.schemas.catalogue}"
    return "\n".join(filter(None, [spec.environment.brief, f"Roles: {roles}.", tools, _writes(spec)]))


def _writes(spec: TaskSpec) -> str:
    if apps := apps_of(spec.writers):
        rule = (
            "The last agent lists calls of apps' APIs. Grant the apps that the task needs as tools: an agent is "
            "shown only its own apps, and the plan may call only those that some agent holds. The apps:"
        )
        return "\n".join([rule, *(f"{app.name} ({', '.join(apis)}): {app.description}" for app, apis in apps.items())])
    writes = ", ".join(tool.name for tool in spec.writers)
    return writes and f"The last agent needs no tool to write: it lists calls of {writes}."


def heading(node: Node, *notes: str) -> str:
    """The node's name and inputs. Its role is named only where the name does not say it."""
    role = "" if node.id.startswith(node.role) else node.role
    reads = f"reads {', '.join(node.inputs)}" if node.inputs else ""
    facts = "; ".join(filter(None, [role, reads, *notes]))
    return f"{node.id} ({facts})" if facts else node.id


def team(workflow: Workflow, spec: TaskSpec) -> str:
    def tools(node: Node) -> str:
        if len(node.tools) == len(spec.grammar.tools) > 1:
            return "has all tools"
        return f"has {', '.join(node.tools)}" if node.tools else ""

    return "\n".join(f"{heading(node, tools(node))}: {node.instruction}" for node in workflow.nodes)


def output(candidate: Candidate, spec: TaskSpec) -> str:
    if candidate.output is None:
        return "(none)"
    if not spec.writers:
        return as_text(candidate.output)
    fields = dict(candidate.output)
    # A plan reads better, and shorter, as calls.
    actions = [f"{number}. {action}" for number, action in enumerate(fields.pop("actions"), 1)]
    return "\n".join([*([as_text(fields)] if fields else []), *(actions or ["(no actions)"])])


def findings(candidate: Candidate) -> str:
    return "\n".join(map(str, candidate.findings))
