"""Choosing the worked examples that a node is shown."""

from weakref import WeakKeyDictionary

from inherit_mas.core.team import WorkedExample, WorkedExamples
from inherit_mas.core.text import same_input
from inherit_mas.core.workflow.graph import Examples
from inherit_mas.retrieval import Corpus
from inherit_mas.retrieval.paragraph import Paragraph

MAX_CHARS = 2_000
"""Of one example's task, of its answer, and of the part of a task that is searched for."""

_INDEXES: WeakKeyDictionary[WorkedExamples, tuple[Corpus, dict[str, WorkedExample]]] = WeakKeyDictionary()


def fits(example: WorkedExample) -> bool:
    """Whether an example can be shown whole. A part of one might not hold what its answer rests on."""
    return max(len(example.task), len(example.answer)) <= MAX_CHARS


def shown_examples(examples: WorkedExamples, task: str, wanted: Examples) -> str:
    """The examples for a task, the nearest last. A row with the task's own input is never among them."""
    own = same_input(task)
    if wanted.pick == "fixed":
        rows = [row for row in examples.root[: wanted.count] if fits(row) and same_input(row.task) != own]
    else:
        corpus, by_task = _index(examples)
        query = own if len(own) <= MAX_CHARS else f"{own[: MAX_CHARS // 2]} {own[-MAX_CHARS // 2 :]}"
        found = (hit.sentences[0] for hit in corpus.search(query, wanted.count + 1))
        rows = [by_task[text] for text in found if text != own][: wanted.count][::-1]
    return "\n".join(f"Task: {row.task}\nAnswer: {row.answer}" for row in rows)


def _index(examples: WorkedExamples) -> tuple[Corpus, dict[str, WorkedExample]]:
    """An index of the examples' inputs, and the first example with each input. It lasts as long as they do."""
    if not (index := _INDEXES.get(examples)):
        by_task: dict[str, WorkedExample] = {}
        for row in filter(fits, examples.root):
            by_task.setdefault(same_input(row.task), row)
        index = _INDEXES[examples] = Corpus.in_memory(Paragraph("", (text,)) for text in by_task), by_task
    return index
