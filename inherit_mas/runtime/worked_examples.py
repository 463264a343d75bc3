"""Choosing the worked examples that a node is shown."""

from weakref import WeakKeyDictionary

from inherit_mas.core.team import WorkedExample, WorkedExamples
from inherit_mas.core.text import cut
from inherit_mas.core.workflow.graph import Examples
from inherit_mas.retrieval import Corpus
from inherit_mas.retrieval.paragraph import Paragraph

MAX_CHARS = 2_000
"""Of one example's task, of its answer, and of the task that is searched for."""

_INDEXES: WeakKeyDictionary[WorkedExamples, tuple[Corpus, dict[str, WorkedExample]]] = WeakKeyDictionary()


def shown_examples(examples: WorkedExamples, task: str, wanted: Examples) -> str:
    """The examples for a task, the nearest last. A row with the task's own input is never among them."""
    own = same_input(task)
    if wanted.pick == "fixed":
        rows = [row for row in examples.root[: wanted.count] if same_input(row.task) != own]
    else:
        corpus, by_task = _index(examples)
        found = (hit.sentences[0] for hit in corpus.search(own[:MAX_CHARS], wanted.count + 1))
        rows = [by_task[text] for text in found if text != own][: wanted.count][::-1]
    return "\n".join(f"Task: {cut(row.task, MAX_CHARS)}\nAnswer: {cut(row.answer, MAX_CHARS)}" for row in rows)


def _index(examples: WorkedExamples) -> tuple[Corpus, dict[str, WorkedExample]]:
    """An index of the examples' inputs, and the first example with each input. It lasts as long as they do."""
    if not (index := _INDEXES.get(examples)):
        by_task: dict[str, WorkedExample] = {}
        for row in examples.root:
            by_task.setdefault(same_input(row.task), row)
        index = _INDEXES[examples] = Corpus.in_memory(Paragraph("", (text,)) for text in by_task), by_task
    return index


def same_input(text: str) -> str:
    """Equal for inputs that differ only in letter case and spacing."""
    return " ".join(text.casefold().split())
