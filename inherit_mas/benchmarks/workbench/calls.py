"""Actions as the benchmark spells them: `calendar.delete_event.func(event_id="00000256")`."""

import ast
import json
import warnings

from inherit_mas.benchmarks.workbench.operation import as_given
from inherit_mas.tools.plan import Action

MAX_CHARS = 1_000_000


def format_call(action: Action) -> str:
    given = dict.fromkeys(action.arguments, "") | as_given(action.arguments)
    arguments = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in given.items())
    return f"{action.tool}.func({', '.join(arguments)})"


def parse_call(text: str) -> Action | None:
    """The action in a text, or None unless it is one call with constants for named arguments. Nothing is evaluated."""
    match _expression(text):
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name(domain), name), "func"), [], keywords):
            arguments = {
                keyword.arg: keyword.value.value
                for keyword in keywords
                if keyword.arg
                and isinstance(keyword.value, ast.Constant)
                and isinstance(keyword.value.value, str | int | float | None)
            }
            if len(arguments) == len(keywords):
                return Action(tool=f"{domain}.{name}", arguments=arguments)
    return None


def parse_calls(text: str) -> list[Action] | None:
    """The actions of a gold answer, which is a Python list of such strings."""
    listed = _expression(text)
    if not isinstance(listed, ast.List):
        return None
    texts = [item.value for item in listed.elts if isinstance(item, ast.Constant)]
    actions = [action for text in texts if isinstance(text, str) and (action := parse_call(text))]
    return actions if len(actions) == len(listed.elts) else None


def _expression(text: str) -> ast.expr | None:
    if len(text) > MAX_CHARS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # about unknown escapes in a model's text
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
