"""An earlier run's lineages, shown to the meta-model when it writes a workflow for a similar task."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.core.hashing import digest
from inherit_mas.core.metrics import GOOD_CONFIDENCE
from inherit_mas.core.task import Task, identity, own_words
from inherit_mas.core.text import cut
from inherit_mas.core.workflow.edits import Edit, change_text
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution import describe
from inherit_mas.retrieval import Corpus, Paragraph
from inherit_mas.runtime.spec import TaskSpec
from inherit_store import Store
from inherit_store.store import EVERY_ROW

SHOWN = 2
CONSIDERED = 20
MIN_SCORE = 70
"""The judge's score, never the gold metric: gold reaches only the scorer."""
MAX_LINE_CHARS = 300

# Each good winner and its ancestors, the oldest first.
_LINEAGES = """
WITH RECURSIVE line(id) AS (
    SELECT candidate_id FROM candidates WHERE run_id = $1 AND selected AND valid
    AND coalesce(score >= $2, confidence >= $3)
    UNION ALL SELECT parent_id FROM line JOIN candidates ON candidate_id = id WHERE parent_id IS NOT NULL
)
SELECT task_id, task, workflow, edit, dropped, rationale, c.score
FROM line JOIN candidates c ON c.candidate_id = line.id JOIN results USING (run_id, task_id)
ORDER BY position, round
"""


class SimilarLineages:
    """The good lineages of one run, searchable by their tasks' words."""

    def __init__(self, store: Store, run_id: str, environment: str) -> None:
        (theirs,) = store.sql("SELECT environment FROM runs WHERE run_id = ?", [run_id]).rows[0]
        if theirs != environment:
            raise InputError(f"run {run_id} was on {theirs}, so it has no examples for {environment}")
        self._lineages: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in store.sql(_LINEAGES, [run_id, MIN_SCORE, GOOD_CONFIDENCE], max_rows=EVERY_ROW):
            self._lineages[row["task_id"]].append(row)
        if not self._lineages:
            raise InputError(
                f"run {run_id} has no examples: none of its winners is valid, and sure or scored {MIN_SCORE} or more"
            )
        # A title is searched too, so the id goes in as one word that no task holds.
        self._ids = {f"x{digest(task_id)}": task_id for task_id in self._lineages}
        self._corpus = Corpus.in_memory(
            Paragraph(title, (own_words(self._lineages[task_id][0]["task"]),)) for title, task_id in self._ids.items()
        )

    def like(self, task: Task, spec: TaskSpec) -> str:
        """The lineages of the most similar tasks whose teams could run here, as text. A task is never its own."""
        found = (self._lineages[self._ids[hit.title]] for hit in self._corpus.search(task.text, CONSIDERED))
        others = (lineage for lineage in found if lineage[0]["task"] != identity(task))
        fitting = [lineage for lineage in others if not spec.grammar.problem(Workflow(**lineage[-1]["workflow"]))]
        return "\n\n".join("\n".join(_told(lineage, spec)) for lineage in fitting[:SHOWN])


def _told(lineage: list[dict[str, Any]], spec: TaskSpec) -> Iterator[str]:
    first, *later = lineage
    yield f"Another task: {cut(own_words(first['task']), MAX_LINE_CHARS)}"
    if later:
        yield f"It began with {' > '.join(node['role'] for node in first['workflow']['nodes'])}."
    for row in later:
        change = change_text(row["dropped"], row["edit"] and Edit(**row["edit"])) or "review"
        yield f"Then {change}: {cut(row['rationale'] or 'no reason given', MAX_LINE_CHARS)}"
    winner = lineage[-1]
    outcome = "was sure of its output" if winner["score"] is None else f"scored {winner['score']:g}"
    yield f"This team {outcome}:\n{describe.team(Workflow(**winner['workflow']), spec)}"
