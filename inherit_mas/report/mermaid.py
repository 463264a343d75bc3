"""A workflow as a Mermaid flowchart."""

import re

from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.report.plain import plain


def mermaid(workflow: Workflow) -> str:
    """Boxes are numbered, because a node's own id may be a word of Mermaid's, such as `end`."""
    boxes = {node.id: f"n{number}" for number, node in enumerate(workflow.nodes, 1)}
    lines = []
    for node in workflow.nodes:
        title = node.id if node.id.startswith(node.role) else f"{node.id}, {node.role}"
        tools = [f"tools: {', '.join(node.tools)}"] if node.tools else []
        lines.append(f'{boxes[node.id]}["{"<br>".join(map(_text, [title, node.instruction, *tools]))}"]')
    lines += (f"{boxes[source]} --> {boxes[node.id]}" for node in workflow.nodes for source in node.inputs)
    return "flowchart TD\n" + "".join(f"    {line}\n" for line in lines)


def _text(text: str) -> str:
    """Whatever could be markup becomes an entity code."""
    return re.sub(r"[^\w .,?!'/-]", lambda found: f"#{ord(found[0])};", " ".join(plain(text).split()))
