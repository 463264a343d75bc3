"""`solve`."""

from typing import Annotated, Any

from typer import Argument

from inherit_mas.cli import flags
from inherit_mas.cli.files import Config, WorkflowFile, read_workflow
from inherit_mas.cli.options import DEFAULT_STORE, Json, StoreFile
from inherit_mas.cli.run import Docs, Mcp, McpRead, Tools, own_tools, start
from inherit_mas.errors import InputError


@flags.with_settings()
def solve(
    question: Annotated[str, Argument(metavar="QUESTION", help="A question or a task, in quotes.")],
    docs: Docs = None,
    tools: Tools = None,
    mcp: Mcp = None,
    mcp_read: McpRead = None,
    workflow: WorkflowFile = None,
    config: Config = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Evolve a workflow for one question, with your documents and tools."""
    from inherit_mas.environments.base import Source
    from inherit_mas.text import well_formed

    if not question.strip():
        raise InputError("the question is empty")
    source = Source(question=well_formed(question.strip()), **own_tools(docs, tools, mcp, mcp_read))
    start("tasks", source, given | {"workflow": read_workflow(workflow)}, store, json)
