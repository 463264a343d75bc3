"""Training rows as worked examples for a node."""

from collections.abc import Sequence

from inherit_mas.core.team_file import WorkedExample
from inherit_mas.core.text import cut
from inherit_mas.core.workflow.graph import Examples, Workflow
from inherit_mas.retrieval import Corpus
from inherit_mas.retrieval.paragraph import Paragraph

MAX_CHARS = 2_000
"""Of one example's task, of its answer, and of the task that is searched for."""


class WorkedExamples:
    """A pool of training rows. Any thread can draw from it."""

    def __init__(self, rows: Sequence[WorkedExample]) -> None:
        self._rows = rows
        self._by_task: dict[str, WorkedExample] = {}
        for row in rows:
            self._by_task.setdefault(same_input(row.task), row)
        self._corpus = Corpus.in_memory(Paragraph("", (text,)) for text in self._by_task)

    def __bool__(self) -> bool:
        return bool(self._rows)

    def shown(self, task: str, wanted: Examples) -> str:
        """The examples for a task, the nearest last. A row with the task's own input is never among them."""
        own = same_input(task)
        if wanted.pick == "fixed":
            rows = [row for row in self._rows[: wanted.count] if same_input(row.task) != own]
        else:
            found = (hit.sentences[0] for hit in self._corpus.search(own[:MAX_CHARS], wanted.count + 1))
            rows = [self._by_task[text] for text in found if text != own][: wanted.count][::-1]
        return "\n".join(f"Task: {cut(row.task, MAX_CHARS)}\nAnswer: {cut(row.answer, MAX_CHARS)}" for row in rows)

    def needed_by(self, workflow: Workflow) -> Sequence[WorkedExample]:
        """The rows that the workflow's nodes can ever be shown."""
        wanted = [node.examples for node in workflow.nodes if node.examples]
        return self._rows[: max((e.count if e.pick == "fixed" else len(self._rows) for e in wanted), default=0)]


def same_input(text: str) -> str:
    """Equal for inputs that differ only in letter case and spacing."""
    return " ".join(text.casefold().split())
