"""Tool use for models without tool calls: each turn is one constrained JSON step.

The worker loop only ever sees native tool calls. This translates there and back.
"""

import json
from collections.abc import Sequence

from inherit_mas.core.schemas import choice, record, sketch, strict, string
from inherit_mas.core.text import as_text
from inherit_mas.models.replies import final_object
from inherit_mas.models.types import Message, Request, system, user

_REPLY = string(240)


def as_step(request: Request, max_calls: int | None) -> Request:
    made = sum(message["role"] == "tool" for message in request.messages)
    reply = record(reply=request.schema or _REPLY)
    calls = [record(tool=choice([tool["name"]]), arguments=strict(tool["parameters"])) for tool in request.tools]
    if request.must_conclude or not calls or made == max_calls:
        options = [reply]
    elif made:
        options = [*calls, reply]
    else:
        options = calls  # left to choose, a small model answers from memory
    first, *rest = request.messages
    messages = [system(first["content"] + _manual(request)), *map(_as_text, rest)]
    schema = record(step=options[0] if len(options) == 1 else {"anyOf": options})
    return Request(_merged(messages), schema, temperature=request.temperature, sample=request.sample)


def from_step(message: Message) -> Message:
    """A reply that is not a step is taken as the conclusion."""
    try:
        step = final_object(message["content"] or "").get("step")
    except ValueError:
        return message
    match step:
        case {"tool": str(name), "arguments": arguments}:
            function = {"name": name, "arguments": as_text(arguments)}
            call = {"id": "step", "type": "function", "function": function}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        case {"reply": reply}:
            return {"role": "assistant", "content": as_text(reply)}
    return message


def _manual(request: Request) -> str:
    if not request.tools:
        return ""
    tools = (f"{tool['name']} {sketch(strict(tool['parameters']))}: {tool['description']}" for tool in request.tools)
    how = 'Each turn, write {"step": {"tool": name, "arguments": {...}}} or, when done, {"step": {"reply": ...}}.'
    return "\n".join(["", "", how, *tools])


def _as_text(message: Message) -> Message:
    if message["role"] == "tool":
        return user(message["content"])
    if calls := message.get("tool_calls"):
        functions = (call["function"] for call in calls)
        made = ({"tool": f["name"], "arguments": final_object(f["arguments"] or "{}")} for f in functions)
        return {"role": "assistant", "content": "\n".join(json.dumps({"step": s}, ensure_ascii=False) for s in made)}
    return message


def _merged(messages: Sequence[Message]) -> list[Message]:
    """Some chat templates insist that roles alternate."""
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1]["role"] == message["role"] == "user":
            merged[-1] = user(f"{merged[-1]['content']}\n\n{message['content']}")
        else:
            merged.append(message)
    return merged
