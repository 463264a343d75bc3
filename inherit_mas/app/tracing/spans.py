"""Events as spans, named by OpenTelemetry's GenAI conventions: a trace for each task, linked to one for the run."""

import os
import time
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Link, Span, SpanKind, StatusCode, Tracer, set_span_in_context

from inherit_mas.core.events import CallEvent, CandidateEvent, Event, NodeEvent, RunEvent, TaskEvent
from inherit_mas.core.text import as_text
from inherit_mas.models.providers import provider_of
from inherit_mas.models.types import Message

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""The conventions' name for each provider that litellm calls by another."""

_Place = tuple[str, ...]
"""A task's id, then perhaps a candidate's, and then a node's."""


class Spans:
    """A subscriber that keeps a span open for the run and for each task, candidate and node at work."""

    def __init__(self, tracer: Tracer, run_id: str) -> None:
        self._tracer, self._run_id = tracer, run_id
        self._with_content = os.environ.get(CAPTURE, "").strip().lower() in ("true", "span_only", "span_and_event")
        self._run: Span | None = None
        self._open: dict[_Place, Span] = {}
        self._announced: set[str] = set()

    def __call__(self, event: Event) -> None:
        match event:
            case RunEvent(status="running"):
                self._run = self._tracer.start_span("run", attributes={"inherit_mas.run_id": self._run_id})
            case RunEvent() if self._run:
                self._end(())
                self._run.set_attributes(_own(spent_tokens=event.spent_tokens, inherited_tokens=event.inherited_tokens))
                _finish(self._run, event.status)
            case TaskEvent(status="running"):
                self._announced.add(event.task_id)
                self._span((event.task_id,))
            case TaskEvent():
                self._announced.discard(event.task_id)
                self._end((event.task_id,), event.status)
            case CandidateEvent():
                place = event.task_id, event.candidate_id
                self._span(place).set_attributes(_own(round=event.round, score=event.score))
                # `optimize` comes back to a row for each team, and each visit is a trace.
                self._end(place if event.task_id in self._announced else place[:1], "completed")
            case NodeEvent(status="running"):
                self._span((event.task_id, event.candidate_id, event.node_id))
            case NodeEvent():
                self._end((event.task_id, event.candidate_id, event.node_id), event.status)
            case CallEvent():
                self._call(event)

    def _span(self, place: _Place, since: int | None = None) -> Span:
        """Return the open span of a task, a candidate or a node, and start it if there is none."""
        if place not in self._open:
            attributes, links = _own(run_id=self._run_id, task_id=place[0]), []
            if place[1:]:
                operation = "invoke_agent" if place[2:] else "invoke_workflow"
                name, parent = f"{operation} {place[2] if place[2:] else 'candidate'}", self._span(place[:-1], since)
                attributes |= _own(candidate_id=place[1]) | {"gen_ai.operation.name": operation}
                attributes |= {"gen_ai.agent.name": place[2]} if place[2:] else {}
                context: Context | None = set_span_in_context(parent)
            elif self._run:
                name, context, links = "task", Context(), [Link(self._run.get_span_context())]
            else:  # a served request belongs to its caller's trace
                name, context = "task", None
            self._open[place] = self._tracer.start_span(name, context, SpanKind.INTERNAL, attributes, links, since)
        return self._open[place]

    def _end(self, place: _Place, status: str = "stopped") -> None:
        """End a span, and every span that is still open under it."""
        for under in reversed([key for key in self._open if key[: len(place)] == place]):
            _finish(self._open.pop(under), status)

    def _call(self, call: CallEvent) -> None:
        since = time.time_ns() - int(call.seconds * 1e9)
        place = (call.task_id, call.candidate_id, *([call.node_id] if call.node_id else []))
        parent = self._run if self._run and not call.task_id else self._span(place, since)
        operation, kind = ("execute_tool", SpanKind.INTERNAL) if call.role == "tool" else ("chat", SpanKind.CLIENT)
        attributes = _own(run_id=self._run_id, call_id=call.call_id, role=call.role, inherited=call.inherited)
        attributes |= {"gen_ai.operation.name": operation}
        attributes |= {"gen_ai.tool.name": call.name} if call.role == "tool" else _usage(call)
        attributes |= _content(call) if self._with_content else {}
        span = self._tracer.start_span(
            f"{operation} {call.name}", set_span_in_context(parent), kind, attributes, start_time=since
        )
        if call.error:
            span.set_attribute("error.type", "_OTHER")
            span.set_status(StatusCode.ERROR, call.error if self._with_content else None)  # it may quote a message
        span.end()


def _finish(span: Span, status: str) -> None:
    span.set_attributes(_own(status=status))
    if status == "failed":
        span.set_status(StatusCode.ERROR)
    span.end()


def _own(**values: Any) -> dict[str, Any]:
    return {f"inherit_mas.{name}": value for name, value in values.items() if value is not None}


def _usage(call: CallEvent) -> dict[str, Any]:
    """Return a model call's attributes. An inherited call is shown as costing nothing."""
    paid, provider = not call.inherited, provider_of(call.name)
    return {
        **({"gen_ai.provider.name": _PROVIDERS.get(provider, provider)} if provider else {}),
        "gen_ai.request.model": call.name,
        "gen_ai.usage.input_tokens": (call.tokens - call.completion_tokens) * paid,
        "gen_ai.usage.output_tokens": call.completion_tokens * paid,
        **_own(cost_usd=call.cost_usd if paid else 0.0, inherited_tokens=0 if paid else call.tokens),
    }


def _content(call: CallEvent) -> dict[str, str]:
    sent, reply = call.content() if call.content else ([], None)
    if call.role == "tool":
        return {"gen_ai.tool.call.arguments": as_text(sent), "gen_ai.tool.call.result": as_text(reply)}
    return {
        "gen_ai.input.messages": as_text(list(map(_message, sent))),
        "gen_ai.output.messages": as_text([_message(reply)] if reply else []),
    }


def _message(message: Message) -> dict[str, Any]:
    role, content = message.get("role", "assistant"), message.get("content")
    if role == "tool":
        return {
            "role": role,
            "parts": [{"type": "tool_call_response", "id": message["tool_call_id"], "response": content}],
        }
    calls = [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()]
    return {"role": role, "parts": [{"type": "text", "content": content}] * bool(content) + calls}
