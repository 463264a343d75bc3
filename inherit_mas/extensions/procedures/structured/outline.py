"""Steps as numbered text. Neighbours that share a condition stand under it, so that it is said once."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from inherit_mas.extensions.procedures.structured.fields import spelled
from inherit_mas.extensions.procedures.structured.logic import MAX_DEPTH, Condition, Group, all_of
from inherit_mas.extensions.procedures.structured.steps import Arguments, Step


def outline(steps: Sequence[Step]) -> str:
    return "\n".join(_block(list(enumerate(steps, 1)), [], 0)) or "There is no step to take."


def _block(steps: Sequence[tuple[int, Step]], settled: Sequence[Condition], depth: int) -> Iterator[str]:
    indent = "  " * depth
    while steps:
        number, step = steps[0]
        needs = [need for need in _needs(step) if need not in settled]
        reach = {need: _reach(need, steps) for need in needs}
        size = max(reach.values(), default=1) if depth < MAX_DEPTH else 1
        if size > 1:
            shared = [need for need in needs if reach[need] == size]
            yield f"{indent}Only if {all_of(shared)}:"
            yield from _block(steps[:size], [*settled, *shared], depth + 1)
        else:
            condition = f"Only if {all_of(needs)}: " if needs else ""
            yield f"{indent}{number}. {condition}{step.tool}({_listed(step.arguments)})"
            for index, (when, arguments) in enumerate(step.overrides):
                yield f"{indent}   {'or else' if index else 'but'} if {when}, {_change(step.arguments, arguments)}"
        steps = steps[size:]


def _needs(step: Step) -> Sequence[Condition]:
    if isinstance(step.when, Group) and step.when.needs_all:
        return step.when.parts
    return [] if step.when is True else [step.when]


def _reach(need: Condition, steps: Sequence[tuple[int, Step]]) -> int:
    """How many steps in a row have this need."""
    return len(list(takewhile(lambda numbered: need in _needs(numbered[1]), steps)))


def _change(usual: Arguments, other: Arguments) -> str:
    changed = {name: value for name, value in other.items() if name not in usual or usual[name] != value}
    if changed and usual.keys() <= other.keys():
        return f"with {_listed(changed)}"
    return f"with only ({_listed(other)})"


def _listed(arguments: Arguments) -> str:
    return ", ".join(f"{name}={spelled(value)}" for name, value in arguments.items())
