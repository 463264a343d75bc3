"""An earlier run's lineages, shown to the meta-model when it writes a workflow for a similar task."""

from collections.abc import Iterator

from inherit_mas.core.errors import InputError
from inherit_mas.core.metrics import GOOD_CONFIDENCE
from inherit_mas.core.task import Task, identity, own_words
from inherit_mas.core.text import cut
from inherit_mas.core.workflow.edits import Edit, change_text
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution import describe
from inherit_mas.extensions.winners import MIN_SCORE, Winners, WinningLineage, lineages_of
from inherit_mas.runtime.spec import TaskSpec
from inherit_store import Store
from inherit_store.store import EVERY_ROW

SHOWN = 2
MAX_LINE_CHARS = 300

_GOOD = """
SELECT candidate_id FROM results
JOIN (SELECT candidate_id, valid FROM candidates WHERE run_id = $1) USING (candidate_id)
WHERE run_id = $1 AND valid AND coalesce(score >= $2, confidence >= $3) ORDER BY position
"""


class SimilarLineages:
    """The lineages of one run's good winners, which can be searched for those of similar tasks."""

    def __init__(self, store: Store, run_id: str, environment: str) -> None:
        (theirs,) = store.sql("SELECT environment FROM runs WHERE run_id = ?", [run_id]).rows[0]
        if theirs != environment:
            raise InputError(f"run {run_id} was on {theirs}, so it has no examples for {environment}")
        if not (good := store.sql(_GOOD, [run_id, MIN_SCORE, GOOD_CONFIDENCE], max_rows=EVERY_ROW).rows):
            raise InputError(
                f"run {run_id} has no examples: none of its winners is valid, and sure or scored {MIN_SCORE} or more"
            )
        self._winners = Winners(lineages_of(store, [winner for (winner,) in good]))

    def like(self, task: Task, spec: TaskSpec) -> str:
        """The lineages of the most similar tasks whose teams could run here, as text. A task is never its own."""
        others = [lineage for lineage in self._winners.like(spec, task) if lineage[0]["task"] != identity(task)]
        return "\n\n".join("\n".join(_told(lineage, spec)) for lineage in others[:SHOWN])


def _told(lineage: WinningLineage, spec: TaskSpec) -> Iterator[str]:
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
