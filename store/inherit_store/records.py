"""The engine's typed access to a store's private tables."""

import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from inherit_store.store import EVERY_ROW, Store
from inherit_store.tables import Action, Call, Candidate, Quirk, Row

R = TypeVar("R", bound=Row)

# The ids come as JSON, because binding a list costs DuckDB a millisecond an item.
AMONG_TASKS = "task_id IN (SELECT unnest($2::JSON::VARCHAR[]))"

_CALL_ORDER = "ORDER BY role = 'judge', step, created_at"
_NOT_IN_BULK = "(role <> 'embedding' OR node_id IS NOT NULL)"
"""Embedding all the rows or paragraphs of a job can take 100,000 calls, which are only ever summed."""
_CANDIDATES = f"""
SELECT c.*, t.text FROM _private.candidate c JOIN _private.task t USING (run_id, task_id)
JOIN _private.run r ON r.id = c.run_id
JOIN _private.run own ON own.id = $1 AND own.environment = r.environment
WHERE {AMONG_TASKS} AND (r.id = $1 OR r.started_at < own.started_at)
QUALIFY r.id = $1 OR row_number() OVER (PARTITION BY task_id ORDER BY r.started_at DESC, c.round DESC) <= 500
ORDER BY r.started_at DESC, c.round DESC
"""
_EARLIER_ERRORS = f"""
SELECT own.id, arg_max_null(other.error, other.created_at)
FROM (FROM _private.call WHERE run_id = $1 AND {AMONG_TASKS} AND source_call_id IS NULL) own
JOIN _private.call other ON other.request_hash = own.request_hash AND other.created_at < own.created_at
WHERE other.candidate_id <> own.candidate_id OR other.node_id <> own.node_id GROUP BY ALL
"""
_FAILED_CALLS = """
SELECT c.id, task_id FROM _private.call c JOIN _private.task t USING (run_id, task_id)
WHERE run_id = ? AND t.status = 'failed' AND c.error IS NOT NULL
"""
_PREFERENCES = """
SELECT r.settings::JSON, json_group_object(request_hash, call_id)
FROM _private.preference p JOIN _private.run r ON r.id = p.run_id
GROUP BY r.id, r.settings, started_at ORDER BY started_at
"""
# The same words in another run are a rerun. But two tasks of one run may say the same and both be meant.
_ACTIONS = """
SELECT a.* FROM _private.action a LEFT JOIN _private.task t USING (run_id, task_id)
WHERE if(t.id IS NULL, task_id = $3, t.text = $1)
  AND task_id NOT IN (SELECT task_id FROM _private.task WHERE run_id = $2 AND task_id <> $3 AND text = $1)
ORDER BY a.updated_at
"""


class Records:
    """Reads and writes a store's rows. It is for the engine alone, and no part of the public API."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def claim(self, name: str, if_taken: str) -> AbstractContextManager[None]:
        """Lock a run or a plan. If someone else has the lock, raise StoreError with the message `if_taken`."""
        return self._store._link.claim(name, if_taken)

    def put(self, *rows: Row) -> None:
        """Commit the rows, all or none."""
        self._store._link.put([row.as_record() for row in rows])

    def get(self, table: type[R], ids: Iterable[str | None]) -> dict[str, R]:
        """Return the rows with these ids, by id, leaving out those that do not exist."""
        found = self._store._link.get(str(table.__tablename__), [name for name in set(ids) if name])
        return {name: table.from_record(row) for name, row in found.items()}

    def remove_runs(self, run_ids: Sequence[str], *, dry_run: bool, forget_actions: bool) -> dict[str, Any]:
        """Remove runs and what only they used. Counts the rows `removed`, by table, and the `kept_calls`, by run."""
        report: dict[str, Any] = self._store._link.request("collect", run_ids, dry_run, forget_actions)
        return report

    def refused_features(self) -> list[Quirk]:
        return self._select(Quirk, "FROM _private.quirk")

    def preferences(self) -> list[tuple[dict[str, Any], dict[str, str]]]:
        """For each merged run that has replies of its own, the oldest first: its settings, and its calls by request."""
        return [(settings, calls) for settings, calls in self._store.sql(_PREFERENCES, max_rows=EVERY_ROW).rows]

    def team_file(self, run_id: str) -> str | None:
        """Return the team file of a search's best team, or None if the search has not ended."""
        sql = "SELECT any_value(file) FROM _private.team WHERE run_id = ? AND selected"
        found: str | None = self._store.sql(sql, [run_id]).rows[0][0]
        return found

    def task_texts(self, run_id: str) -> list[tuple[str, str]]:
        """The id and the text of each task in order, including the rows that a search learns from."""
        sql = "SELECT task_id, text FROM _private.task WHERE run_id = ? ORDER BY position"
        return [(task_id, text) for task_id, text in self._store.sql(sql, [run_id], max_rows=EVERY_ROW).rows]

    def calls_of_tasks(self, run_id: str, task_ids: Sequence[str]) -> list[Call]:
        """Return the calls of some tasks, with each node's calls in order."""
        sql = f"FROM _private.call WHERE run_id = $1 AND {AMONG_TASKS} {_CALL_ORDER}"
        return self._select(Call, sql, run_id, json.dumps(task_ids))

    def calls_of_node(self, candidate_id: str, node_id: str | None) -> list[Call]:
        """Return a node's calls in order or, without a node, the candidate's meta and judge calls."""
        sql = f"FROM _private.call WHERE candidate_id = ? AND node_id IS NOT DISTINCT FROM ? AND {_NOT_IN_BULK}"
        return self._select(Call, f"{sql} {_CALL_ORDER}", candidate_id, node_id)

    def candidates_so_far(self, run_id: str, task_ids: Sequence[str]) -> list[tuple[Candidate, str]]:
        """The tasks' candidates in this run and, up to 500 a task, earlier ones: latest first, with the task's text."""
        rows = self._store.sql(_CANDIDATES, [run_id, json.dumps(task_ids)], max_rows=EVERY_ROW)
        return [(Candidate.from_record(row), row["text"]) for row in rows]

    def earlier_errors(self, run_id: str, task_ids: Sequence[str]) -> dict[str, str | None]:
        """For each paid call whose request had been made elsewhere before, the error of that call, or None."""
        return self._store.sql(_EARLIER_ERRORS, [run_id, json.dumps(task_ids)], max_rows=EVERY_ROW).pairs()

    def failed_calls(self, run_id: str) -> dict[str, str]:
        """The calls that failed in the run's failed tasks, each with the id of its task."""
        return self._store.sql(_FAILED_CALLS, [run_id], max_rows=EVERY_ROW).pairs()

    def actions_for(self, run_id: str, task_id: str, text: str) -> list[Action]:
        """What has been applied for this task, in any run, the oldest first.

        Format 1 let a removed run's plan be applied. Those actions have lost their task, and are matched by its id.
        """
        return self._select(Action, _ACTIONS, text, run_id, task_id)

    def _select(self, table: type[R], sql: str, *parameters: Any) -> list[R]:
        return [table.from_record(row) for row in self._store.sql(sql, parameters, max_rows=EVERY_ROW)]
