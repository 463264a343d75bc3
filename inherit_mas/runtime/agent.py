"""An agent at work: a tool loop that ends in a report or, for the last node, the output."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.errors import explain
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.text import as_text, cut, sections
from inherit_mas.core.tool import Observation
from inherit_mas.models.replies import whole_object, without_thought
from inherit_mas.models.types import Message, ModelFailure, Request, system, user
from inherit_mas.runtime.ask import Malformed, ask
from inherit_mas.runtime.evidence import REPEATED, Evidence
from inherit_mas.runtime.node import NodeRun, Step
from inherit_mas.runtime.output import OutputForm
from inherit_mas.runtime.reader import first_reads
from inherit_mas.runtime.token_confidence import output_probability
from inherit_mas.runtime.worked_examples import shown_examples
from inherit_mas.runtime.written_calls import written_calls

ROLE = Prompt("worker_role", "Gives a node its part.", "You are the {role}. {instruction}")
REPORT = Prompt(
    "worker_report",
    "The duty of every node but the last.",
    "You are one agent in a team. Do your part, and reply with a report for the next agent: your work, or what "
    "you found, with exact names, ids and values, and what you could not find.",
)
FINAL = Prompt(
    "worker_final",
    "The duty of the last node.",
    "You give your team's final result. Rest it on the evidence, and invent nothing.",
)
FINAL_WITHOUT_TOOLS = Prompt(
    "worker_final_without_tools",
    "The duty of the last node, where the task has no read tools.",
    "You give your team's final result. Work it out from the task and any reports.",
)
CALL_FIRST = Prompt(
    "worker_call_first",
    "Sent to a node that replied before it had any evidence.",
    "You have looked nothing up yet. Call one of your tools before you reply.",
)
CONCLUDE = Prompt(
    "worker_conclude",
    "Sent to a node that is out of turns or calls.",
    "No more tool calls. Conclude from what you have.",
)

SAMPLES = 2
"""How many more times a stage answers, if its confidence has to come from agreement."""
_FIRST_SAMPLE = 500
"""Where the numbers of those samples start, which is above the number of any attempt."""


class Agent:
    """A node that asks a model. Its requests hold no node id, so it is inherited under any name and in any workflow."""

    def __init__(self, step: Step) -> None:
        team, spec, node, options = step.team, step.spec, step.node, step.options
        self._gateway, self._team, self._spec, self._site, self._node = step.gateway, team, spec, step.site, node
        self._step, self._is_last = step, step.writes_output
        self._schemas = spec.schemas_for(team.workflow.writes)
        self._form = OutputForm(team, self._schemas, reasons=node.reasoning)
        self._max_turns = options.max_turns or team.max_turns
        self._calls_left = options.max_tool_calls or team.max_tool_calls
        specs = {name: wire for name, wire in spec.schemas.specs.items() if name in node.tools}
        self._tools = {wire["name"]: spec.readers[name] for name, wire in specs.items()}
        self._request = Request(
            [],
            tools=list(specs.values()),
            temperature=options.temperature,
            sample=(options.attempt, step.replica),
            model=node.model,
            token_logprobs=node.threshold is not None,
        )
        self._evidence = Evidence(spec.environment)
        self._run = NodeRun(node)
        self._first_reads = self._known = self._reports = ""
        self._results_shown: list[str] = []
        self._tokens: Sequence[tuple[str, float]] = ()
        """The tokens of its conclusion, with their log-probabilities."""

    async def run(self, ancestors: Sequence[NodeRun]) -> NodeRun:
        run = self._run
        await self._gather(ancestors)
        try:
            run.examples = await shown_examples(self._step)
            text = await self._converse(self._opening())
            run.text = without_thought(text)
            if self._is_last:
                run.output, run.reasoning = await self._output(text)
            if run.output and self._node.threshold is not None:
                run.confidence = await self._confidence(run.output)
        except ModelFailure as failure:
            run.error = str(failure)
            run.text = failure.text if isinstance(failure, Malformed) else run.text
        run.numbers = self._evidence.numbers
        if run.output and (field := self._team.citation_field):
            citations = run.output.model_dump(mode="json", by_alias=True).get(field) or ()
            run.cited = [passage for citation in citations for passage in run.numbers if passage.citation == citation]
        return run

    async def _gather(self, ancestors: Sequence[NodeRun]) -> None:
        """Collect what the node starts with: the first reads, the reports, and the results that those rest on."""
        spec, evidence, inputs = self._spec, self._evidence, self._node.inputs
        if givers := [run for run in ancestors if run.node.gives_evidence]:
            givers.sort(key=lambda run: not run.replaced)  # the better passages first
            for seen in (seen for run in givers for seen in run.observations if not seen.failed):
                self._run.observations += [] if seen in self._run.observations else [seen]
        else:
            self._run.observations += await first_reads(spec, self._gateway, self._site)
        # What an earlier answer searched for itself is never replaced.
        sought = {p for run in givers for seen in run.calls for p in spec.environment.passages(seen)}
        replaced = {passage for run in givers for passage in run.replaced} - sought
        self._first_reads = evidence.show_first(self._run.observations, but=replaced)
        ancestors = [run for run in ancestors if not run.node.gives_evidence]
        by_id = {run.node.id: run for run in ancestors}
        further = [run for run in ancestors if run.node.id not in inputs] if self._is_last else []
        read = [*further, *(by_id[source] for source in inputs if source in by_id)]
        texts = ["(it failed and sent no report)" if run.error else run.text or "" for run in read]
        reports = [(text, run.numbers) for text, run in zip(texts, read, strict=True)]
        theirs = [seen for run in ancestors for seen in run.observations]
        from_others = evidence.show_from_others(spec.task.text, theirs, reports)
        self._known = "\n".join(filter(None, [self._first_reads, from_others]))
        self._reports = "\n".join(
            f"## From a {run.node.role}\n{evidence.renumbered(*report)}"
            for run, report in zip(read, reports, strict=True)
        )

    def _opening(self, *, is_repair: bool = False) -> list[Message]:
        """Build the first two messages.

        What most requests share comes first, for prefix caches. With first reads, that is the evidence.
        """
        spec, node = self._spec, self._node
        if self._is_last:
            form = self._form.text(with_types=bool(self._tools) and not is_repair)
            duty = f"{FINAL() if spec.readers else FINAL_WITHOUT_TOOLS()}\n{form}"
        else:
            # A node with tools would pay for this list at every turn, and its instruction says what to find.
            writes = "" if self._tools else self._schemas.writes
            duty = REPORT() + (writes and f"\nThe last agent will plan the writes, from:\n{writes}")
        brief, job = self._team.brief, ROLE(role=node.role, instruction=node.instruction)
        if self._first_reads and brief:
            job = f"{job}\n{duty}"
        else:
            brief = f"{brief}\n{duty}".lstrip()
        evidence = "\n".join([self._known, *self._results_shown]).strip()
        examples = "\n".join(f"Task: {example.task}\nAnswer: {example.answer}" for example in self._run.examples)
        case = sections(evidence=evidence, examples=examples, task=spec.task.text, reports=self._reports)
        # After others' text, a small model needs its own part last. Without any, the task is all that varies.
        parts = [case, sections(your_part=job)]
        body = "\n\n".join(parts if evidence or self._reports else reversed(parts))
        return [system(brief), user(body)]

    def _asking(self, messages: Sequence[Message], **more: Any) -> Request:
        schema = self._form.schema(self._evidence.numbers) if self._is_last else None
        return replace(self._request, messages=list(messages), schema=schema, **more)

    @property
    def _has_evidence(self) -> bool:
        """Whether the node may answer without calling a tool.

        First reads count only for the last node, since another would add nothing by reporting what all have seen.
        """
        return self._known != ("" if self._is_last else self._first_reads)

    async def _converse(self, messages: list[Message]) -> str:
        turns, stuck = 0, False
        while True:
            turns += 1
            capped = bool(self._tools) and (stuck or turns >= self._max_turns or self._calls_left <= 0)
            must_call = bool(self._tools) and turns == 1 and not capped and not self._has_evidence
            asked = [*messages, user(CONCLUDE())] if capped else messages
            request = self._asking(asked, must_conclude=capped, must_call=must_call)
            reply = await self._gateway.model(self._site, request)
            text = reply["content"] or ""
            calls = reply.get("tool_calls") or (written_calls(text, self._tools) if self._tools else [])
            if not calls and must_call:  # the provider could not enforce it
                messages += [{"role": "assistant", "content": text}, user(CALL_FIRST())]
            elif not calls or capped or not self._tools:
                if not without_thought(text):
                    raise ModelFailure("the model gave no conclusion")
                self._tokens = reply.get("tokens", ())
                return str(text)
            else:
                results = await self._results(calls)
                stuck = all(result == REPEATED for result in results)
                said = reply["content"] if reply.get("tool_calls") else None
                messages.append(reply | {"content": said, "tool_calls": list(map(_sendable, calls))})
                for call, result in zip(calls, results, strict=True):
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result or "(empty)"})

    async def _results(self, calls: Sequence[Message]) -> list[str]:
        """Run a turn's tool calls at once, and return their results in the model's order."""
        steps = [self._site.next_step() for _ in calls]
        allowed, self._calls_left = self._calls_left, self._calls_left - len(calls)
        results = []
        for seen in await asyncio.gather(*map(self._call, steps[:allowed], calls)):
            if isinstance(seen, str):
                results.append(f"Error: {seen}")
                continue
            results.append(shown := self._evidence.show(seen))
            self._run.calls.append(seen)
            self._run.observations += [seen] if seen.failed or seen not in self._run.observations else []
            self._results_shown += [] if shown == REPEATED else [f"{seen.call}\n{shown}"]
        return results + ["Error: not run, because you have used all your tool calls"] * (len(calls) - len(results))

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

    async def _output(self, draft: str | None, **sampling: Any) -> tuple[BaseModel, str]:
        """The output and the reasoning before it, from a draft or else from a new reply."""
        # A repair carries a schema and so no tools, and without tools some providers refuse tool messages.
        request = self._asking(self._opening(is_repair=True), tools=(), token_logprobs=False, **sampling)

        def read(reply: dict[str, Any]) -> tuple[BaseModel, str]:
            reasoning = as_text(reply.get(self._team.reasoning_field) or "")
            return self._form.read(self._evidence.numbers, reply), reasoning

        steps = self._site.steps
        found = await ask(self._gateway, self._site, request, read, draft)
        self._tokens = self._tokens if steps == self._site.steps else ()  # they were the draft's
        return found

    async def _confidence(self, output: BaseModel) -> float:
        """The probability of the output's tokens, times the share of new samples that agree where those are needed.

        They are needed if the provider gives no probabilities, or after reasoning, which settles the output's tokens.
        """
        probability = output_probability(self._tokens, self._team.reasoning_field)
        if probability is not None and not self._run.reasoning:
            return probability
        (attempt, replica), agreeing = self._request.sample, 1
        for number in range(SAMPLES):
            with suppress(ModelFailure):
                sample = attempt + _FIRST_SAMPLE + number, replica
                other, _ = await self._output(None, temperature=1, sample=sample)
                agreeing += self._form.claim(other) == self._form.claim(output)
        return round((1 if probability is None else probability) * agreeing / (SAMPLES + 1), 6)


def _arguments(call: Message) -> dict[str, Any]:
    return whole_object(call["function"].get("arguments") or "{}")


def _sendable(call: Message) -> Message:
    """Return a call with broken arguments emptied. Providers refuse a history that holds them, even their own."""
    try:
        _arguments(call)
    except ValueError:
        return call | {"function": call["function"] | {"arguments": "{}"}}
    return call
