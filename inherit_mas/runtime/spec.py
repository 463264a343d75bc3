"""What an environment offers for one task, in the schemas that the engine needs."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.hashing import hash_text
from inherit_mas.core.schemas import Schema, inlined, sketch, strict, tool_parameters, with_rules
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.core.workflow.graph import Grammar
from inherit_mas.tools.plan import is_allowed, with_plan, write_name
from inherit_mas.tools.references import EXPLANATION

MAX_TOOLS = 128
"""The most that OpenAI takes in one request."""


class TaskSpec:
    """A task with its tools, grammar and output schema."""

    def __init__(self, environment: Environment, task: Task, tools: Sequence[Tool] | None = None) -> None:
        """`tools` replace those of the environment."""
        self.environment, self.task = environment, task
        self.given = task
        """The task as it was given, if `task` has been prepared from it, as by adding a procedure to its text."""
        self.tools = tools = environment.tools(task) if tools is None else tools
        names = [tool.name for tool in tools]
        if len(tools) > MAX_TOOLS:
            raise InputError(f"there are {len(tools)} tools, and the limit is {MAX_TOOLS}")
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two tools are named {twice[0]!r}")
        self.readers = {tool.name: tool for tool in tools if not tool.writes}
        self.writers = [tool for tool in tools if tool.writes]
        self.grammar = Grammar(
            environment.roles, list(self.readers), list(dict.fromkeys(map(write_name, self.writers)))
        )
        self.schemas = self.schemas_for(())

    def schemas_for(self, writes: Collection[str]) -> "ToolSchemas":
        """Return the schemas for a workflow that may plan only these writes."""
        tools = [tool for tool in self.tools if not tool.writes or is_allowed(tool, writes)]
        return _schemas(self.environment.output, _Described(tools))

    def refusal(self, tool: str, calls: Sequence[Observation]) -> str | None:
        """Why a node that has made `calls` may not call this tool now. It keeps no state, so it holds on `resume`."""
        return None

    def outcome(self, output: BaseModel | None, calls: Sequence[Observation]) -> BaseModel | None:
        """Return what is judged and scored, given the last node's output and every node's calls."""
        return output


class ToolSchemas:
    """The schemas and descriptions of an output and some tools. Tasks share them, since they are slow to derive."""

    def __init__(self, output: type[BaseModel], tools: Sequence[Tool]) -> None:
        self._readers = [tool for tool in tools if not tool.writes]
        self._writers = [tool for tool in tools if tool.writes]
        self.output = with_plan(output, self._writers) if self._writers else output
        self.output_schema = strict(output_schema(self.output))
        wire = _wire_names([tool.name for tool in self._readers])
        self.specs: dict[str, Schema] = {
            tool.name: {
                "name": wire[tool.name],
                "description": tool.description,
                "parameters": tool_parameters(tool.parameters),
            }
            for tool in self._readers
        }

    def read_output(self, reply: dict[str, Any]) -> BaseModel:
        # As JSON, so that a strict model still takes a date from a string.
        try:
            return self.output.model_validate_json(to_json(reply))
        except ValueError:
            raise
        except Exception as error:  # a poor reply can trip the user's own validator
            raise ValueError(f"checking it raised {type(error).__name__}: {explain(error)}") from error

    @cached_property
    def catalogue(self) -> str:
        """The read tools in a line each, for the meta-model."""
        return "\n".join(f"{tool.name}: {tool.summary}" for tool in self._readers)

    @cached_property
    def writes(self) -> str:
        """The write tools by name and arguments, for those who prepare a plan but do not write it."""
        return "\n".join(f"{signature(tool)}{_result(tool)}" for tool in self._writers)

    def output_format(self, shape: Schema, *, with_types: bool) -> str:
        """The reply's shape in words. The types of the writes' arguments are left to the schema, if that is sent."""
        if not self._writers:
            return f"Reply with one JSON object: {sketch(shape)}"
        action = {"properties": {"tool": {"type": "string"}, "arguments": {"type": "object"}}}
        shape = {"properties": shape["properties"] | {"actions": {"items": action}}}
        heads = map(_typed_signature if with_types else signature, self._writers)
        tools = (f"{head}{_result(t)}: {t.description}" for head, t in zip(heads, self._writers, strict=True))
        intro = "`actions` are the writes to make, in order. You cannot call these tools, only list them:"
        linking = [EXPLANATION] if any(tool.returns is not None for tool in self._writers) else []
        return "\n".join([f"Reply with one JSON object: {sketch(shape)}", intro, *tools, *linking])


def signature(tool: Tool) -> str:
    return f"{tool.name}({', '.join(tool.parameters.get('properties', ()))})"


def _typed_signature(tool: Tool) -> str:
    return f"{tool.name} {sketch(with_rules(strict(tool.parameters)))}"


def _result(tool: Tool) -> str:
    if tool.returns is None:
        return ""
    fields = tool.returns.get("properties")
    return f" -> {{{', '.join(fields)}}}" if fields else f" -> {sketch(tool.returns)}"


class _Described:
    """Tools, equal when a model would be told the same of them."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self._text = to_json([(t.name, t.description, t.parameters, t.writes, t.returns) for t in tools])

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Described) and self._text == other._text


@lru_cache(maxsize=128)
def _schemas(output: type[BaseModel], described: _Described) -> ToolSchemas:
    return ToolSchemas(output, described.tools)


def output_schema(output: type[BaseModel]) -> Schema:
    """Return an output type's schema, without references.

    A field with a default is required like any other, since null would not pass for it.
    """
    schema = output.model_json_schema()
    for model in (schema, *schema.get("$defs", {}).values()):
        if "properties" in model:
            model["required"] = list(model["properties"])
    return inlined(schema)


def _wire_names(names: Sequence[str]) -> dict[str, str]:
    """Map each tool's name to one that providers take, which is `[A-Za-z0-9_-]{1,64}`."""
    plain = [re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names]
    return {
        name: wire
        if wire == name[:64] or (len(wire) <= 64 and plain.count(wire) == 1)
        else f"{wire[:55]}_{hash_text(name)[:8]}"
        for name, wire in zip(names, plain, strict=True)
    }
