"""Removing runs, and what only they used."""

from collections.abc import Sequence
from typing import Any

import duckdb

from inherit_store.errors import StoreError

VERIFICATION = "verify-"
"""The calls that verify a run are booked under this and the run's id, and go with it."""

_TABLES = ("run", "task", "candidate", "action", "call", "memo", "turn", "value", "team", "evaluation")

# Runs removed earlier are looked at again, since the last to need their calls may be going now.
_CHOOSE = """
CREATE TEMP TABLE leaving AS SELECT id FROM _private.run WHERE id IN ? OR status = 'removed'
"""
_MARK = f"""
CREATE TEMP TABLE lent AS SELECT DISTINCT source_call_id AS id, source_run_id AS run_id FROM _private.call
WHERE source_run_id IN (FROM leaving) AND run_id NOT IN (FROM leaving);

CREATE TEMP TABLE dead_run AS FROM leaving EXCEPT SELECT run_id FROM lent;
CREATE TEMP TABLE dead_task AS SELECT id FROM _private.task WHERE run_id IN (FROM leaving);
CREATE TEMP TABLE dead_candidate AS SELECT id FROM _private.candidate WHERE run_id IN (FROM leaving);
CREATE TEMP TABLE dead_action AS SELECT id FROM _private.action WHERE run_id IN (FROM leaving);
CREATE TEMP TABLE dead_team AS SELECT id FROM _private.team WHERE run_id IN (FROM leaving);
CREATE TEMP TABLE dead_evaluation AS SELECT id FROM _private.evaluation WHERE run_id IN (FROM leaving);
CREATE TEMP TABLE dead_call AS SELECT id FROM _private.call ANTI JOIN lent USING (id)
WHERE replace(run_id, '{VERIFICATION}', '') IN (FROM leaving);
CREATE TEMP VIEW live_call AS FROM _private.call ANTI JOIN dead_call USING (id);

-- Two runs at once may both have paid for a request. The one that stays must still be able to reuse its own.
CREATE TEMP TABLE lost_memo AS SELECT id FROM _private.memo WHERE call_id IN (FROM dead_call);
CREATE TEMP TABLE heir AS SELECT request_hash AS id, arg_min(id, created_at) AS call_id FROM live_call
WHERE request_hash IN (FROM lost_memo) AND source_call_id IS NULL AND error IS NULL AND role <> 'tool'
GROUP BY request_hash;
CREATE TEMP TABLE dead_memo AS FROM lost_memo EXCEPT SELECT id FROM heir;

CREATE TEMP TABLE dead_turn AS
WITH RECURSIVE said(id) AS (
    SELECT last_turn FROM _private.call SEMI JOIN dead_call USING (id)
    UNION SELECT previous FROM _private.turn SEMI JOIN said USING (id)
), needed(id) AS (
    -- A turn that stays keeps all before it, so it is enough to start from those next to the suspects.
    SELECT last_turn FROM live_call WHERE last_turn IN (FROM said)
    UNION SELECT previous FROM _private.turn ANTI JOIN said USING (id) WHERE previous IN (FROM said)
), kept(id) AS (FROM needed UNION SELECT previous FROM _private.turn SEMI JOIN kept USING (id))
SELECT id FROM said ANTI JOIN kept USING (id) WHERE id IS NOT NULL;

CREATE TEMP VIEW use AS
SELECT unnest([setup, reply]) AS id, id IN (FROM dead_call) AS dead FROM _private.call
UNION ALL SELECT message, id IN (FROM dead_turn) FROM _private.turn
UNION ALL SELECT unnest(nodes ->> '$[*].output'), run_id IN (FROM leaving) FROM _private.candidate;
CREATE TEMP TABLE suspect AS SELECT DISTINCT id FROM use WHERE dead AND id IS NOT NULL;
CREATE TEMP TABLE dead_value AS FROM suspect EXCEPT SELECT id FROM use SEMI JOIN suspect USING (id) WHERE NOT dead;
"""
_KEEP = """
UPDATE _private.candidate SET parent_id = NULL WHERE parent_id IN (FROM dead_candidate); -- it was recalled from there
DELETE FROM _private.preference WHERE run_id IN (FROM leaving);
UPDATE _private.memo SET call_id = heir.call_id FROM heir WHERE memo.id = heir.id;
UPDATE _private.run SET status = 'removed', message = 'only the calls that other runs inherited remain'
WHERE id IN (FROM leaving);
"""


def collect(
    cursor: duckdb.DuckDBPyConnection, run_ids: Sequence[str], dry_run: bool, forget_actions: bool
) -> dict[str, Any]:
    """Remove runs, and return how many rows went from each table and how many calls of each run were kept.

    After a failure, closing the cursor rolls everything back.
    """
    cursor.begin()
    cursor.execute(_CHOOSE, [list(run_ids)]).execute(_MARK)
    removed = {name: cursor.execute(f"SELECT count(*) FROM dead_{name}").fetchall()[0][0] for name in _TABLES}
    kept = dict(cursor.execute("SELECT run_id, count(*) FROM lent GROUP BY ALL ORDER BY ALL").fetchall())
    if not dry_run:
        if removed["action"] and not forget_actions:
            raise StoreError(
                f"these runs hold the record of {removed['action']:,} actions, without which `apply` could "
                "repeat them: save the `actions` view if you need it, then add --forget-actions"
            )
        cursor.execute("".join(f"DELETE FROM _private.{t} WHERE id IN (FROM dead_{t});" for t in _TABLES) + _KEEP)
        cursor.commit()
    return {"removed": removed, "kept_calls": kept}
