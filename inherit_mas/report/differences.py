"""What sets two runs of a node apart, part by part."""

import difflib
import json
from typing import Any

_WORDING = {
    "task": "the task",
    "instruction": "its instruction",
    "input": "an input",
    "tools": "its tools",
    "data": "the data behind a tool",
    "model": "the model or its endpoint",
    "options": "the options",
    "seed": "the seed or sample number",
    "reuse": "the scope of reuse (--reuse)",
    "prompt": "the prompt",
}


def parts_of(call: dict[str, Any]) -> dict[str, Any]:
    """Everything in a call's key but its messages, under the part that it belongs to."""
    setup, context = dict(call["setup"]), dict(call["context"])
    parts = {"reuse": context.pop("scope", "shared by all runs")}
    if call["role"] == "tool":
        setup.pop("arguments")  # they follow from the task or from a reply, and are counted with the prompt
        return parts | {"data": setup.pop("data"), "tools": setup | context}
    setup.pop("seed", None)  # it follows from the context's seed and sample
    setup.pop("tool_choice", None)  # it follows from the tools and the evidence
    setup.pop("response_format", None)  # counted with the prompt
    return parts | {
        "model": {name: setup.pop(name) for name in ("model", "endpoint")},
        "seed": {name: context.pop(name) for name in ("seed", "sample")},
        "tools": setup.pop("tools", []),
        "options": setup | context,
    }


def prompt_of(call: dict[str, Any]) -> dict[str, Any]:
    """A call's messages and reply schema as one text, with the line breaks that the model saw."""
    lines = []
    for message in call["messages"]:
        rest = {name: value for name, value in message.items() if name not in ("role", "content")}
        lines += [f"[{message['role']}]", *(_text(part) for part in (message.get("content"), rest) if part)]
    if call["role"] == "tool":
        lines += ["[arguments]", _text(call["setup"]["arguments"])]
    if form := call["setup"].get("response_format"):
        lines += ["[reply schema]", _text(form)]
    return {"prompt": "\n".join(lines)}


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[dict[str, Any]]:
    """Each part that differs, with its whole text `before` and `after`, and the changed lines as a `diff`."""
    found = []
    for part, wording in _WORDING.items():
        # As text, because the order of a schema's properties counts.
        if part in after and json.dumps(before.get(part)) != json.dumps(after[part]):
            old, new = _text(before.get(part)), _text(after[part])
            found.append({"part": part, "wording": wording, "diff": _diff(old, new), "before": old, "after": new})
    return found


def _diff(before: str, after: str) -> list[str]:
    """The changed lines, with `-` and `+`."""
    old, new = (text.split("\n") if text else [] for text in (before, after))
    lines: list[str] = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            lines += [*(f"- {line}" for line in old[start:end]), *(f"+ {line}" for line in new[new_start:new_end])]
    return lines


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
