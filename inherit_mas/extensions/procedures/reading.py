"""Reading a procedure's JSON form, where conditionals act on a list of steps, into steps with their own conditions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inherit_mas.core.errors import InputError, prefixed
from inherit_mas.extensions.procedures.fields import UNKNOWN, Field, parse_field, parse_step, parse_value, quoted
from inherit_mas.extensions.procedures.logic import (
    ORDERINGS,
    Condition,
    Test,
    all_of,
    any_of,
    opposite,
    rewritten,
)
from inherit_mas.extensions.procedures.procedure import Arguments, Procedure, Step

MAX_STEPS = 128
MAX_ITEMS = 500
"""Of any other list, and of all the actions together."""
MAX_NESTING = 16
OPERATORS = ("==", "!=", *ORDERINGS, "in", "not in")
ACTIONS = ("skip", "override_params", "override_trajectory")


@dataclass(frozen=True)
class _Rule:
    condition: Condition
    action: str
    targets: Sequence[str]
    arguments: Arguments


def read_procedure(data: Mapping[str, Any]) -> Procedure:
    """Read a procedure from its JSON form. An `InputError` names the step or the conditional at fault."""
    try:
        return Procedure(_steps(data))
    except ValueError as error:
        raise InputError(str(error)) from None


def _steps(data: Any) -> tuple[Step, ...]:
    with prefixed("the procedure", ValueError):
        _object(data, "steps", optional=("agent", "soft_ordering", "conditionals"))
        texts, conditionals = _list(data, "steps", MAX_STEPS), _list(data, "conditionals")
        if not texts:
            raise ValueError("it has no steps")
    written: dict[str, Step] = {}
    for number, text in enumerate(texts, 1):
        with prefixed(f"step {number} of the procedure", ValueError):
            step = Step(*parse_step(text))
            if step.tool in written:
                raise ValueError(f"{step.tool} is a step already, and conditionals could not tell the two apart")
            if early := [field.tool for field in step.fields() if field.tool and field.tool not in written]:
                raise ValueError(f"it reads the result of {early[0]!r}, which is not an earlier step")
            written[step.tool] = step
    rules: list[_Rule] = []
    for number, conditional in enumerate(conditionals, 1):
        with prefixed(f"conditional {number} of the procedure", ValueError):
            rules += _rules(conditional, list(written))
            if len(rules) > MAX_ITEMS:
                raise ValueError(f"it takes the procedure past the limit of {MAX_ITEMS} actions")
    steps: dict[str, Step] = {}
    for number, step in enumerate(written.values(), 1):
        with prefixed(f"step {number} of the procedure", ValueError):
            if governed := _governed(step, rules, steps):
                steps[step.tool] = governed
    return tuple(steps.values())


def _governed(step: Step, rules: Sequence[_Rule], earlier: Mapping[str, Step]) -> Step | None:
    """Apply the rules to a step in order, as they read when it is reached: no later tool has been called by then."""

    def without_tool_called(test: Test) -> Condition:
        if test.field.tool is None or test.field.keys != ("tool_called",):
            return test
        called = test.field.tool in earlier and earlier[test.field.tool].when
        return any_of([test.passes(True) and called, test.passes(False) and opposite(called)])

    when, overrides = step.when, []
    for rule in rules:
        is_target = step.tool in rule.targets
        if is_target or rule.action == "override_trajectory":
            condition = rewritten(rule.condition, without_tool_called)
            if rule.action == "override_params":
                overrides.append((condition, rule.arguments))
            elif rule.action == "override_trajectory" and is_target:
                when = any_of([when, condition])
            else:
                when = all_of([when, opposite(condition)])
    step = replace(step, when=when, overrides=tuple(reversed(overrides)))
    return step.knowing(lambda field: None if field.tool and field.tool not in earlier else UNKNOWN)


def _rules(conditional: Any, tools: Sequence[str]) -> Iterator[_Rule]:
    _object(conditional, "if", "then", optional=("else",))
    condition = _condition({"all_of": conditional["if"]}, tools, 0)
    for branch, holds in ("then", condition), ("else", opposite(condition)):
        for action in _list(conditional, branch):
            _object(action, "action", "target", optional=("params",))
            kind = _keyword(action["action"], ACTIONS, "action")
            targets = [_one_of(target, tools, "step") for target in _list(action, "target")]
            if kind == "override_trajectory" and targets != [tool for tool in tools if tool in targets]:
                raise ValueError("override_trajectory must name its steps once each, in the order of `steps`")
            params = action.get("params")
            if (kind == "override_params") != isinstance(params, Mapping):
                raise ValueError("`params`, an object, goes with override_params and with no other action")
            arguments = {name: _argument(value, tools) for name, value in (params or {}).items()}
            yield _Rule(holds, kind, targets, arguments)


def _condition(data: Any, tools: Sequence[str], depth: int) -> Condition:
    if depth > MAX_NESTING:
        raise ValueError(f"its conditions are nested deeper than the limit of {MAX_NESTING}")
    for key, join in ("all_of", all_of), ("any_of", any_of):
        if isinstance(data, Mapping) and key in data:
            _object(data, key)
            if not (parts := _list(data, key)):
                raise ValueError("a list of conditions is empty")
            return join([_condition(part, tools, depth + 1) for part in parts])
    _object(data, "field", "operator", "value")
    field, value = _checked(parse_field(data["field"]), tools), data["value"]
    operator = _keyword(data["operator"], OPERATORS, "operator")
    if operator.endswith("in") != isinstance(value, list | tuple):
        raise ValueError(f"the value for {field} must be a list with `in` and `not in`, and only with them")
    values = tuple(map(_constant, _list(data, "value") if operator.endswith("in") else [value]))
    if operator in ORDERINGS:
        if value is None or isinstance(value, bool):
            raise ValueError(f"{operator} compares {field} with a number or a text")
        return Test(field, operator, values)
    negated = operator in ("!=", "not in")
    # A flag is set or it is not, so that a branch for true and one for false leave no third case.
    return Test(field, "in", (True,), not negated) if value is False else Test(field, "in", values, negated)


def _argument(value: Any, tools: Sequence[str]) -> Any:
    value = parse_value(value) if isinstance(value, str) else _constant(value)
    return _checked(value, tools) if isinstance(value, Field) else value


def _checked(field: Field, tools: Sequence[str]) -> Field:
    if field.tool is not None:
        _one_of(field.tool, tools, "step")
    return field


def _constant(value: Any) -> Any:
    if not isinstance(value, str | int | float | None):
        raise ValueError(f"{quoted(value)} stands where a text, a number, true, false or null is needed")
    return value


def _keyword(word: Any, choices: Sequence[str], kind: str) -> str:
    """The choice that a word names, in any case and spacing, unlike a tool's name."""
    return _one_of(" ".join(word.lower().split()) if isinstance(word, str) else word, choices, kind)


def _one_of(name: Any, choices: Sequence[str], kind: str) -> str:
    if name not in choices:
        fault = f"there is no {kind} {quoted(name)}" if isinstance(name, str) else f"the {kind} must be text"
        raise ValueError(f"{fault}; choose from {', '.join(choices)}")
    return str(name)


def _list(data: Mapping[str, Any], key: str, limit: int = MAX_ITEMS) -> Sequence[Any]:
    """The list under a key. One item may stand without brackets."""
    value = data.get(key)
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if len(items) > limit:
        raise ValueError(f"`{key}` has {len(items):,} items, and the limit is {limit}")
    return items


def _object(data: Any, *required: str, optional: Sequence[str] = ()) -> None:
    if not isinstance(data, Mapping):
        raise ValueError(f"{quoted(data)} stands where an object with {', '.join(required)} is needed")
    for key in data:
        _one_of(key, [*required, *optional], "key")
    if missing := [key for key in required if key not in data]:
        raise ValueError(f"`{missing[0]}` is missing")
