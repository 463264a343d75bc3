"""Tool use for models without tool calls: each turn is one constrained JSON step.

The worker loop only ever sees native tool calls. This translates there and back.
"""

import json
from collections.abc import Sequence

from inherit_mas.core.schemas import Schema, choice, record, sketch, strict, string
from inherit_mas.core.text import as_text
from inherit_mas.models.replies import final_object
from inherit_mas.models.types import Message, Request, user

_THOUGHT = "reasoning"
_TINY_REPORT = string(240)


def as_step(request: Request, max_calls: int | None) -> Request:
    """The request without tools, asking for a few words of reasoning and then a call or the reply.

    `max_calls` is given for a tiny model, whose report is bounded too.
    """
    made = sum(message["role"] == "tool" for message in request.messages)
    calls = [record(tool=choice([tool["name"]]), arguments=strict(tool["parameters"])) for tool in request.tools]
    reply = record(reply=_without_thought(request.schema) or (_TINY_REPORT if max_calls else {"type": "string"}))
    if request.must_conclude or not calls or made == max_calls:
        options = [reply]
    else:
        options = calls if request.must_call else [*calls, reply]
    first, opening, *rest = request.messages
    # After the opening and not before it, so that nodes with and without tools share its prefix.
    messages = [first, user(opening["content"] + _manual(request)), *map(_as_text, rest)]
    thought = {_THOUGHT: string(160)} if calls else {}
    schema = record(**thought, step=options[0] if len(options) == 1 else {"anyOf": options})
    return Request(_merged(messages), schema, temperature=request.temperature, sample=request.sample)


def from_step(message: Message, request: Request) -> Message:
    """Turn a step back into a message with a tool call or a reply. One that is no step is taken as the conclusion."""
    try:
        whole = final_object(message["content"] or "")
    except ValueError:
        return message
    thought = as_text(whole.get(_THOUGHT) or "")
    match whole.get("step"):
        case {"tool": str(name), "arguments": arguments}:
            function = {"name": name, "arguments": as_text(arguments)}
            call = {"id": "step", "type": "function", "function": function}
            return {"role": "assistant", "content": thought or None, "tool_calls": [call]}
        case {"reply": dict(reply)} if _without_thought(request.schema) != request.schema:
            return {"role": "assistant", "content": as_text({_THOUGHT: thought} | reply)}
        case {"reply": reply}:
            return {"role": "assistant", "content": as_text(reply)}
    return message


def _without_thought(schema: Schema | None) -> Schema | None:
    """Remove a leading field for reasoning from a reply's schema. The step has one, and the model thinks once."""
    (name, first), *rest = (schema or {}).get("properties", {}).items() or [("", {})]
    return record(**dict(rest)) if name == _THOUGHT and first.get("type") == "string" and rest else schema


def _manual(request: Request) -> str:
    if not request.tools:
        return ""
    tools = (f"{tool['name']} {sketch(strict(tool['parameters']))}: {tool['description']}" for tool in request.tools)
    how = (
        'Wrap each turn as {"reasoning": ..., "step": {"reply": ...}}. Only if a fact that you need is nowhere in '
        'the evidence, make the step {"tool": name, "arguments": {...}} instead, with one of:'
    )
    return "\n".join(["", how, *tools])


def _as_text(message: Message) -> Message:
    if message["role"] == "tool":
        return user(message["content"])
    if calls := message.get("tool_calls"):
        functions = (call["function"] for call in calls)
        made = ({"tool": f["name"], "arguments": final_object(f["arguments"] or "{}")} for f in functions)
        steps = ({_THOUGHT: message.get("content") or "", "step": step} for step in made)
        return {"role": "assistant", "content": "\n".join(json.dumps(step, ensure_ascii=False) for step in steps)}
    return message


def _merged(messages: Sequence[Message]) -> list[Message]:
    """Join user messages that follow each other, since some chat templates insist that roles alternate."""
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1]["role"] == message["role"] == "user":
            merged[-1] = user(f"{merged[-1]['content']}\n\n{message['content']}")
        else:
            merged.append(message)
    return merged
