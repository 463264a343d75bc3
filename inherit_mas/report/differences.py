"""What sets two runs of a node apart, part by part."""

import difflib
import json
from typing import Any

from inherit_mas.core.text import cut

_DIFF_LINES = 12
_LINE_CHARS = 200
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
    return {"prompt": [call["setup"].get("response_format"), *call["messages"]]}


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"part": part, "wording": wording, "diff": _diff(before.get(part), after[part])}
        for part, wording in _WORDING.items()
        # As text, because the order of a schema's properties counts.
        if part in after and json.dumps(before.get(part)) != json.dumps(after[part])
    ]


def _diff(before: Any, after: Any) -> list[str]:
    """The changed lines, with `-` and `+`."""
    old, new = _lines(before), _lines(after)
    lines: list[str] = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            gone, come = old[start:end], new[new_start:new_end]
            if gone and come:
                gone[0], come[0] = _from_the_change(gone[0], come[0])
            lines += [*(f"- {line}" for line in gone), *(f"+ {line}" for line in come)]
    more = [f"({len(lines) - _DIFF_LINES} more lines)"] if len(lines) > _DIFF_LINES else []
    return [cut(line, _LINE_CHARS) for line in lines[:_DIFF_LINES]] + more


def _from_the_change(old: str, new: str) -> tuple[str, str]:
    """Two long lines without most of their common start, so that a cut does not hide the difference."""
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    skip = same - _LINE_CHARS // 4
    return (f"…{old[skip:]}", f"…{new[skip:]}") if same > _LINE_CHARS // 2 else (old, new)


def _lines(value: Any) -> list[str]:
    if isinstance(value, str):
        return value.split("\n")
    return [line.strip() for line in json.dumps(value, indent=0, ensure_ascii=False).split("\n")]
