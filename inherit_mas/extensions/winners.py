"""The winners of finished tasks, found by their tasks' words. `--examples` shows them, and `--recall` uses one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from inherit_mas.core.hashing import canonical
from inherit_mas.core.task import Task, own_words
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.retrieval import Corpus, Paragraph
from inherit_mas.runtime.spec import TaskSpec
from inherit_store import Store
from inherit_store.store import EVERY_ROW

CONSIDERED = 20
MIN_SCORE = 70
"""The judge's score, never the gold metric: gold reaches only the scorer."""

WinningLineage = Sequence[dict[str, Any]]
"""A winner's ancestors in its own task, the oldest first, and then the winner."""

_LINEAGES = """
WITH RECURSIVE line(winner, id, run_id, task_id) AS (
    SELECT candidate_id, candidate_id, run_id, task_id FROM candidates
    WHERE candidate_id IN (SELECT unnest(from_json($1, '["VARCHAR"]')))
    UNION ALL SELECT winner, c.parent_id, line.run_id, line.task_id FROM line JOIN candidates c ON c.candidate_id = id
    WHERE c.parent_id IS NOT NULL AND c.origin <> 'recall'
)
SELECT winner, c.candidate_id, c.run_id, c.task_id, task, workflow, edit, dropped, rationale, c.score
FROM line JOIN candidates c ON c.candidate_id = line.id
JOIN results r ON r.run_id = line.run_id AND r.task_id = line.task_id ORDER BY round
"""


def lineages_of(store: Store, winners: Sequence[str]) -> list[WinningLineage]:
    """Read each winner's lineage, in the order given. A winner that has been removed is left out."""
    found = defaultdict(list)
    for row in store.sql(_LINEAGES, [canonical(winners)], max_rows=EVERY_ROW) if winners else ():
        found[row["winner"]].append(row)
    return [found[winner] for winner in winners if winner in found]


class Winners:
    """Some winning lineages, searchable by their tasks' words."""

    def __init__(self, lineages: Sequence[WinningLineage]) -> None:
        # A title is searched too, so the number goes in as one word that no task holds.
        self._by_title = {f"lineage{number:09}x": lineage for number, lineage in enumerate(lineages)}
        self._corpus = Corpus.in_memory(
            Paragraph(title, (own_words(lineage[0]["task"]),)) for title, lineage in self._by_title.items()
        )

    def like(self, spec: TaskSpec, task: Task) -> Iterator[WinningLineage]:
        """Yield the lineages of the most similar tasks whose workflows could run here, the most similar first."""
        found = (self._by_title[hit.title] for hit in self._corpus.search(task.text, CONSIDERED))
        return (lineage for lineage in found if not spec.grammar.problem(Workflow(**lineage[-1]["workflow"])))
