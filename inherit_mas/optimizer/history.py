"""What the store knows of earlier searches, so that going on with one or repeating it takes the same path."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from inherit_mas.core.settings import Settings
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.optimizer.split import StoredSplit
from inherit_mas.optimizer.trial import TAKE_NO_ROUND
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW

_SEARCHES = """
SELECT run_id, settings FROM runs WHERE method = 'optimize' AND status <> 'removed' ORDER BY started_at
"""
_TEAMS = "SELECT workflow, status, origin FROM teams WHERE run_id = ? ORDER BY round"
_DONE = """
SELECT t.team_id, e.task_id FROM teams t LEFT JOIN evaluations e USING (run_id, team_id) WHERE run_id = ?
"""
_CUT_SHORT = "SELECT min((settings ->> 'cut_short_at')::DOUBLE) FROM runs WHERE (settings ->> 'search') = ?"
_BEGAN_UNPRICED = """
SELECT arg_min(coalesce(cost_usd, 0) = 0, created_at) FROM calls
WHERE model = ? AND prompt_tokens > 0 AND run_id IN (SELECT run_id FROM runs WHERE (settings ->> 'split') = ?)
"""


@dataclass(frozen=True)
class History:
    """What this run did before it was stopped, and what earlier runs of the same search ran into."""

    workflows: Sequence[Workflow | None]
    """The workflows of this run's teams, by round."""
    rounds: int
    """How many of those teams took a round."""
    finished: int
    """How many of those teams were tried to the end."""
    done: Mapping[str, set[str]]
    """The rows that each of them has run on, by the team's id."""
    cut_short_at: float | None
    """The tokens used before the step at which the budget stopped an earlier run of this search. See `Budget`."""
    began_unpriced: bool
    """Whether the model had no price when these rows were first searched with it."""

    @classmethod
    def of(cls, store: Store, run_id: str, *, search: str, split: str, model: str) -> Self:
        """Read the history from the store.

        `search` is the digest of all that shapes the search, and `split` is that of its rows.
        """
        teams = store.sql(_TEAMS, [run_id], max_rows=EVERY_ROW).rows
        done: defaultdict[str, set[str]] = defaultdict(set)
        for team_id, task_id in store.sql(_DONE, [run_id], max_rows=EVERY_ROW).rows:
            done[team_id].add(task_id)
        return cls(
            [Workflow.model_validate(workflow) if workflow else None for workflow, *_ in teams],
            sum(origin not in TAKE_NO_ROUND for *_, origin in teams),
            sum(status != "unfinished" for _, status, _ in teams),
            dict(done),
            store.sql(_CUT_SHORT, [search]).rows[0][0],
            bool(store.sql(_BEGAN_UNPRICED, [model, split]).rows[0][0]),
        )


def stored_splits(store: Store, settings: Settings) -> Iterator[StoredSplit]:
    """The different splits that the store's searches made with this seed and these shares, the oldest first."""
    asked, seen = settings.model_dump(mode="json", include={"seed", "val", "test"}), set()
    for run_id, theirs in store.sql(_SEARCHES, max_rows=EVERY_ROW).rows:
        if asked.items() <= theirs.items() and theirs["split"] not in seen:
            seen.add(theirs["split"])
            parts = (part for part in ("train", "val", "test") for _ in range(theirs["rows"][part]))
            yield dict(zip(Records(store).task_texts(run_id), parts, strict=False))
