"""One node at work: a tool loop that ends in a report or, for the last node, the output."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.errors import explain
from inherit_mas.core.text import cut, sections
from inherit_mas.core.tool import Observation
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.models.replies import whole_object, without_thought
from inherit_mas.models.types import Message, ModelFailure, Request, system, user
from inherit_mas.runtime.ask import Malformed, ask
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite
from inherit_mas.runtime.spec import TaskSpec

REPORT = (
    "You are one agent in a team. Reply with a short report for the next agent, who cannot see your tool "
    "results: give exact names, ids, values and sources, and say what you could not find."
)
FINAL = "You give your team's final result. Rest it on the reports and tool results, and invent nothing."
FINAL_WITHOUT_TOOLS = "You give your team's final result. Work it out from the task and any reports."
CONCLUDE = "No more tool calls. Conclude from what you have."
REPEATED = "Same result as before."


@dataclass
class NodeRun:
    node: Node
    text: str | None = None
    output: BaseModel | None = None
    error: str | None = None
    calls: list[Observation] = field(default_factory=list)
    """Every call of a tool that it holds, in order."""
    observations: list[Observation] = field(default_factory=list)
    """The same without repeats."""
    inherited: bool = False
    tokens: int = 0


@dataclass(frozen=True)
class ExecutionOptions:
    """How a method departs from the usual execution."""

    attempt: int = 0
    """Attempts with different numbers are sampled separately."""
    temperature: float = 0
    max_turns: int | None = None
    max_tool_calls: int | None = None


class Worker:
    """Its requests hold no node id, so a node is inherited under any name and in any workflow."""

    def __init__(
        self,
        gateway: Gateway,
        spec: TaskSpec,
        site: CallSite,
        workflow: Workflow,
        node: Node,
        *,
        options: ExecutionOptions,
        replica: int,
    ) -> None:
        self._gateway, self._spec, self._site, self._node = gateway, spec, site, node
        self._is_last = node is workflow.output
        self._schemas = spec.schemas_for(workflow.grants if self._is_last else node.tools)
        self._max_turns = options.max_turns or spec.environment.max_turns
        self._calls_left = options.max_tool_calls or spec.environment.max_tool_calls
        specs = {name: wire for name, wire in spec.schemas.specs.items() if name in node.tools}
        self._tools = {wire["name"]: spec.readers[name] for name, wire in specs.items()}
        schema = self._schemas.output_schema if self._is_last else None
        self._request = Request(
            [], schema, list(specs.values()), temperature=options.temperature, sample=(options.attempt, replica)
        )
        self._run = NodeRun(node)

    async def run(self, inputs: Sequence[NodeRun]) -> NodeRun:
        run = self._run
        try:
            text = await self._converse(self._opening(inputs))
            run.text = without_thought(text)
            if self._is_last:
                run.output = await self._output(inputs, text)
        except ModelFailure as failure:
            run.error = str(failure)
            run.text = failure.text if isinstance(failure, Malformed) else run.text
        run.inherited, run.tokens = self._site.inherited, self._site.tokens
        return run

    def _opening(self, inputs: Sequence[NodeRun], tool_results: str = "") -> list[Message]:
        """From the most static to the least, for the providers' prefix caches."""
        spec, schemas, node = self._spec, self._schemas, self._node
        writes = schemas.writes and f"The last agent will plan the writes, from:\n{schemas.writes}"
        final = FINAL if spec.readers else FINAL_WITHOUT_TOOLS
        duty = (final, schemas.output_format) if self._is_last else (REPORT, writes)
        reports = (
            f"## From a {run.node.role}\n{'(it failed and sent no report)' if run.error else run.text}"
            for run in inputs
        )
        job = f"You are the {node.role}. {node.instruction}"
        body = sections(task=spec.task.text, reports="\n".join(reports), tool_results=tool_results, your_part=job)
        return [system("\n".join(filter(None, [spec.environment.brief, *duty]))), user(body)]

    async def _converse(self, messages: list[Message]) -> str:
        turns, stuck = 0, False
        while True:
            turns += 1
            capped = bool(self._tools) and (stuck or turns >= self._max_turns or self._calls_left <= 0)
            asked = [*messages, user(CONCLUDE)] if capped else list(messages)
            reply = await self._gateway.model(self._site, replace(self._request, messages=asked, must_conclude=capped))
            calls = reply.get("tool_calls")
            if not calls or capped or not self._tools:
                if not without_thought(reply["content"] or ""):
                    raise ModelFailure("the model gave no conclusion")
                return str(reply["content"])
            results = await self._results(calls)
            stuck = all(result == REPEATED for result in results)
            messages.append(reply | {"tool_calls": list(map(_sendable, calls))})
            for call, result in zip(calls, results, strict=True):
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result or "(empty)"})

    async def _results(self, calls: Sequence[Message]) -> list[str]:
        """A turn's calls run at once; their results keep the model's order."""
        steps = [self._site.next_step() for _ in calls]
        allowed, self._calls_left = self._calls_left, self._calls_left - len(calls)
        seen = await asyncio.gather(*map(self._call, steps[:allowed], calls))
        self._run.calls += [observation for observation in seen if isinstance(observation, Observation)]
        results = []
        for observation in seen:
            if isinstance(observation, str):
                results.append(f"Error: {observation}")
            elif observation in self._run.observations and not observation.failed:
                results.append(REPEATED)
            else:
                self._run.observations.append(observation)
                results.append(observation.result)
        return results + ["Error: not run, because you have used all your tool calls"] * (len(calls) - len(seen))

    async def _call(self, step: int, call: Message) -> Observation | str:
        """The observation, or why the tool was not run."""
        name = call["function"].get("name")
        if name not in self._tools:
            return f"you have no tool {name!r}; yours are {', '.join(self._tools)}"
        try:
            arguments = _arguments(call)
        except ValueError as error:
            return f"{explain(error)}. Your arguments were: {cut(call['function']['arguments'], 200)}"
        tool = self._tools[name]
        if refusal := self._spec.refusal(tool.name, self._run.calls):
            return Observation(tool.name, tool.given(arguments), f"Error: {refusal}", failed=True)
        return await self._gateway.tool(self._site, step, tool, tool.given(arguments))

    async def _output(self, inputs: Sequence[NodeRun], draft: str) -> BaseModel:
        # A repair carries a schema and so no tools, and without tools some providers refuse tool messages.
        seen = "\n".join(f"{seen.call}\n{seen.result}" for seen in self._run.observations)
        request = replace(self._request, messages=self._opening(inputs, seen), tools=())
        return await ask(self._gateway, self._site, request, self._schemas.read_output, draft)


def _arguments(call: Message) -> dict[str, Any]:
    return whole_object(call["function"].get("arguments") or "{}")


def _sendable(call: Message) -> Message:
    """Providers refuse a history that holds broken arguments, even their own."""
    try:
        _arguments(call)
    except ValueError:
        return call | {"function": call["function"] | {"arguments": "{}"}}
    return call
