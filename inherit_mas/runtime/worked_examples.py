"""Choosing the worked examples that a node is shown."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import finalize

from inherit_mas.core.team import WorkedExample
from inherit_mas.core.text import same_input
from inherit_mas.retrieval import Corpus
from inherit_mas.retrieval.paragraph import Paragraph
from inherit_mas.runtime.node import Step

if TYPE_CHECKING:
    from inherit_mas.models.vectors import Matrix

MAX_CHARS = 2_000
"""The greatest length of an example's task, of its answer, and of the part of a task that is searched for."""


class Nearest:
    """Finds the examples whose tasks are most like a text: by meaning if given its vector, and else by its words."""

    def __init__(self, examples: Sequence[WorkedExample]) -> None:
        self._by_input: dict[str, WorkedExample] = {}
        for example in examples:
            self._by_input.setdefault(same_input(example.task), example)
        self._examples = list(self._by_input.values())

    def to(self, text: str, vector: str | None, count: int) -> list[WorkedExample]:
        """Return the `count` examples that are most like the text, the nearest first."""
        if vector and self._examples:
            from inherit_mas.models.vectors import nearest

            return [self._examples[position] for position in nearest(self._vectors, vector, count)]
        own = same_input(text)
        query = own if len(own) <= MAX_CHARS else f"{own[: MAX_CHARS // 2]} {own[-MAX_CHARS // 2 :]}"
        return [self._by_input[hit.sentences[0]] for hit in self._corpus.search(query, count)]

    @cached_property
    def _corpus(self) -> Corpus:
        return Corpus.in_memory(Paragraph("", (text,)) for text in self._by_input)

    @cached_property
    def _vectors(self) -> "Matrix":
        from inherit_mas.models.vectors import unpacked

        return unpacked([example.vector or "" for example in self._examples])


_INDEXES: dict[int, Nearest] = {}
"""The index of each team's examples, by their `id` and while they last. A look-up by value would compare them all."""


def fits(example: WorkedExample) -> bool:
    """Whether an example can be shown whole. A part of one might not hold what its answer rests on."""
    return example.shown and max(len(example.task), len(example.answer)) <= MAX_CHARS


def correction_for(step: Step) -> WorkedExample | None:
    """The row with this task's own input that an update of the team gave, if there is one."""
    corrections = {} if step.options.is_training else step.team.examples.corrections
    return corrections.get(same_input(step.spec.given.text)) if corrections else None


async def shown_examples(step: Step) -> list[WorkedExample]:
    """Return the worked examples that a node is shown, the nearest last.

    A row with the task's own input is among them only if it is a correction.
    """
    examples, wanted, task = step.options.examples or step.team.examples, step.node.examples, step.spec.given.text
    own = same_input(task) if wanted else None
    shown: list[WorkedExample] = []
    if wanted and wanted.pick == "fixed":
        shown = [row for row in examples.root[: wanted.count] if fits(row) and same_input(row.task) != own]
    elif wanted:
        if not (index := _INDEXES.get(id(examples))):
            index = _INDEXES[id(examples)] = Nearest(list(filter(fits, examples.root)))
            finalize(examples, _INDEXES.pop, id(examples), None)
        [vector] = await step.gateway.vectors(step.site, [task]) if examples.have_vectors else [""]
        found = index.to(task, vector, wanted.count + 1)
        shown = [row for row in found if same_input(row.task) != own][: wanted.count][::-1]
    correction = correction_for(step) if wanted or step.writes_output else None
    return [*shown, correction] if correction else shown
