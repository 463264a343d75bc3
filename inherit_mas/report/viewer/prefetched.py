"""A batch of a run's tasks, read in bulk.

`explain_node` makes a dozen small reads a node, which for a whole run takes minutes. This stands in for the
store and answers the same reads from memory.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from inherit_mas.report import requests, why
from inherit_store import Store, Table
from inherit_store.store import EVERY_ROW

Row = dict[str, Any]

# The ids come as JSON, because binding a list costs DuckDB a millisecond an item.
IN_BATCH = "task_id IN (SELECT unnest($2::JSON::VARCHAR[]))"
_HISTORY_ROWS = 500

_CANDIDATES = f"""
SELECT c.id, c.run_id, c.parent_id, c.round, c.workflow, c.nodes, t.text, task_id
FROM _private.candidate c JOIN _private.task t USING (run_id, task_id)
JOIN _private.run r ON r.id = c.run_id
JOIN _private.run own ON own.id = $1 AND own.environment = r.environment
WHERE {IN_BATCH} AND (r.id = $1 OR r.started_at < own.started_at)
ORDER BY r.started_at DESC, c.round DESC
"""
_CALLS = f"FROM _private.call WHERE run_id = $1 AND {IN_BATCH} ORDER BY role = 'judge', step, created_at"
# For each live call, the latest earlier one that made the same request from another place.
_TWINS = f"""
SELECT own.request_hash, own.created_at, own.candidate_id, own.node_id, arg_max_null(other.error, other.created_at)
FROM (FROM _private.call WHERE run_id = $1 AND {IN_BATCH} AND source_call_id IS NULL) own
JOIN _private.call other ON other.request_hash = own.request_hash AND other.created_at < own.created_at
WHERE other.candidate_id <> own.candidate_id OR other.node_id <> own.node_id GROUP BY ALL
"""


class Prefetched:
    def __init__(self, store: Store, run_id: str, task_ids: Sequence[str]) -> None:
        self._store = store
        self._link = self  # where a store has its `get`
        self._records: defaultdict[str, dict[str, Row]] = defaultdict(dict)

        def read(sql: str) -> Table:
            return store.sql(sql, [run_id, json.dumps(task_ids)], max_rows=EVERY_ROW)

        self._history: defaultdict[str, list[Row]] = defaultdict(list)
        for row in read(_CANDIDATES):
            self._history[row["task_id"]].append(row)
            self._records["candidate"][row["id"]] = row
        nodes = (node for row in self._records["candidate"].values() for node in json.loads(row["nodes"]))
        self.get("value", list({node["output"] for node in nodes} - {None}))
        self.calls = list(read(_CALLS))
        self._calls_of: defaultdict[tuple[str, str | None], list[Row]] = defaultdict(list)
        for row in self.calls:
            self._calls_of[row["candidate_id"], row["node_id"]].append(row)
        self._twins = {tuple(row[:-1]): row[-1] for row in read(_TWINS).rows}

    def get(self, table: str, ids: Sequence[str]) -> dict[str, Row]:
        known = self._records[table]
        if missing := [name for name in ids if name not in known]:
            known |= self._store._link.get(table, missing)
        return {name: known[name] for name in ids if name in known}

    def sql(self, query: str, parameters: Sequence[Any]) -> Table:
        key = tuple(parameters)
        if query == why.HISTORY:
            run_id, task_id, latest = key
            rows = [row for row in self._history[task_id] if row["run_id"] != run_id or row["round"] <= latest]
            return _table(rows[:_HISTORY_ROWS])
        if query == why.SAME_REQUEST:
            return _table([{"error": self._twins[key]}] if key in self._twins else [])
        if query == requests.CALLS and key in self._calls_of:
            return _table(self._calls_of[key])
        return self._store.sql(query, parameters)


def _table(rows: Sequence[Row]) -> Table:
    return Table(list(rows[0]) if rows else [], [list(row.values()) for row in rows])
