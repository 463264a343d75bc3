"""A user's own plan, and what code can tell is wrong with one."""

import re
from collections.abc import Collection, Iterator

from pydantic import BaseModel

from inherit_mas.core.environment import Finding
from inherit_mas.extensions.review.loop import Step, listing

MAX_STEPS = 50
BRACKETED = re.compile(r"\((0|[1-9][0-9]{0,5})\)")


class StepPlan(BaseModel, frozen=True):
    """A user's plan, as numbered steps. It may break every rule: such plans are what a review is for."""

    steps: tuple[Step, ...]

    @property
    def numbers(self) -> range:
        return range(1, len(self.steps) + 1)

    def step(self, number: int) -> Step:
        return self.steps[number - 1]

    def lines_not_in(self, other: "StepPlan") -> list[str]:
        differing = (n for n in self.numbers if n not in other.numbers or other.step(n) != self.step(n))
        return [listing(self.steps, [number]) for number in differing]

    def placeholders(self, number: int) -> set[int]:
        """The steps that a prompt cites as (k). A number above 9 that names no step or dependency is text."""
        step = self.step(number)
        found = map(int, BRACKETED.findall(step.prompt))
        return {k for k in found if k <= max(9, len(self.steps)) or k in step.depends_on}

    def inputs(self, number: int) -> list[int]:
        """The dependencies that could be met: those on earlier steps."""
        return [k for k in self.step(number).depends_on if 1 <= k < number]

    def idle(self) -> list[int]:
        """The steps that never feed the last one."""
        feeding = {len(self.steps)}
        for number in reversed(self.numbers):
            if number in feeding:
                feeding.update(self.inputs(number))
        return [number for number in self.numbers if number not in feeding]

    def format_faults(self, number: int) -> Iterator[str]:
        step, placeholders = self.step(number), self.placeholders(number)
        if not step.prompt:
            yield "has an empty prompt"
        for k in sorted(placeholders.union(step.depends_on)):
            if k not in placeholders:
                yield f"depends on {k}, but its prompt has no ({k})"
            elif k not in step.depends_on:
                yield f"has ({k}) in its prompt, but does not depend on {k}"

    def edge_faults(self, number: int) -> Iterator[str]:
        for k in self.step(number).depends_on:
            if not 1 <= k < number:
                yield f"depends on {k}, which is not an earlier step"

    def errors(self, tools: Collection[str]) -> Iterator[str]:
        """Yield each reason why the plan could not be run."""
        for number, step in enumerate(self.steps, 1):
            unknown = [] if step.tool in tools else [f"uses {step.tool!r}, which is not one of the tools"]
            for fault in (*unknown, *self.edge_faults(number), *self.format_faults(number)):
                yield f"step {number} {fault}"

    def findings(self, tools: Collection[str]) -> list[Finding]:
        warnings = (Finding("warning", f"step {number} never feeds the last step") for number in self.idle())
        return [*(Finding("error", error) for error in self.errors(tools)), *warnings]
