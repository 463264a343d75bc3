"""Checking a store: every hash is computed again, and every reference followed."""

from collections.abc import Callable, Mapping
from typing import Any

from inherit_store.errors import QueryError
from inherit_store.garbage import VERIFICATION
from inherit_store.store import LONG_TIMEOUT, Store

_PAGE_ROWS = 2000
_EXAMPLES = 3

# For each table: what is wrong with a row that fails, its hash, and the parts hashed.
_HASHES = {
    "value": ("values do not match their hash", "id", "body"),
    "turn": ("turns do not match their hash", "id", "previous, message"),
    "call": ("calls do not match their request hash", "request_hash", "setup, last_turn, context"),
}


def _dangling(table: str, column: str, target: str) -> str:
    return f"""SELECT id FROM (SELECT id, {column} AS wanted FROM _private.{table}) AS one
               ANTI JOIN _private.{target} AS other ON other.id = wanted WHERE wanted IS NOT NULL"""


def _inherited(row: str) -> str:
    same = ("request_hash", "reply", "error", "estimated", "prompt_tokens", "completion_tokens")
    return f"hash({', '.join(f'{row}.{name}' for name in (*same, 'cached_tokens', 'reasoning_tokens'))})"


_RULES = {
    "turns lack their message": _dangling("turn", "message", "value"),
    "turns lack the turn before": _dangling("turn", "previous", "turn"),
    "calls lack their setup": _dangling("call", "setup", "value"),
    "calls lack their messages": _dangling("call", "last_turn", "turn"),
    "calls lack their reply": _dangling("call", "reply", "value"),
    "calls lack their run": _dangling("call", f"replace(run_id, '{VERIFICATION}', '')", "run"),
    "tasks lack their run": _dangling("task", "run_id", "run"),
    "tasks lack their chosen candidate": _dangling("task", "candidate_id", "candidate"),
    "candidates lack their task": "SELECT id FROM _private.candidate ANTI JOIN _private.task USING (run_id, task_id)",
    "candidates lack their parent": _dangling("candidate", "parent_id", "candidate"),
    "candidates lack a node's output": _dangling("candidate", "unnest(nodes ->> '$[*].output')", "value"),
    "actions lack their candidate": _dangling("action", "candidate_id", "candidate"),
    "preferred replies lack their call": _dangling("preference", "call_id", "call"),
    "teams lack their run": _dangling("team", "run_id", "run"),
    "evaluations lack their team": _dangling("evaluation", "team_id", "team"),
    "evaluations lack their candidate": _dangling("evaluation", "id", "candidate"),
    "inherited calls lack their source, or differ from it": f"""
        SELECT id FROM (SELECT *, {_inherited("c")} AS content FROM _private.call c WHERE source_call_id NOTNULL) c
        ANTI JOIN (SELECT id, run_id, {_inherited("s")} AS content FROM _private.call s WHERE source_call_id ISNULL) s
        ON s.id = c.source_call_id AND s.run_id = c.source_run_id AND s.content = c.content""",
    "reusable results do not lead to a paid, successful call of their request": """
        SELECT id FROM _private.memo m
        ANTI JOIN (FROM _private.call WHERE error IS NULL AND source_call_id IS NULL) c
        ON c.id = m.call_id AND c.request_hash = m.id""",
}


def check(store: Store, hashers: Mapping[str, Callable[..., str]]) -> dict[str, Any]:
    """Check a store, and return the numbers of rows `checked` and the `damage` found.

    `hashers` gives the hash function of each table whose rows are hashed.
    """
    checked, damage = dict.fromkeys(_HASHES, 0), []
    try:
        for table, (problem, column, parts) in _HASHES.items():
            checked[table], count, examples = _rehash(store, table, column, parts, hashers[table])
            damage.append({"problem": problem, "count": count, "examples": examples})
        for problem, sql in _RULES.items():
            tally = f"SELECT count(*) AS count, min(id, {_EXAMPLES}) AS examples FROM ({sql})"
            damage += ({"problem": problem} | row for row in store.sql(tally, timeout=LONG_TIMEOUT))
    except QueryError as error:
        if not any(sign in str(error).lower() for sign in ("corrupt", "malformed")):
            raise
        damage.append({"problem": "part of the file cannot be read", "count": 1, "examples": [str(error)]})
    return {"checked": checked, "damage": [found for found in damage if found["count"]]}


def _rehash(
    store: Store, table: str, column: str, parts: str, hashed: Callable[..., str]
) -> tuple[int, int, list[str]]:
    """Compute a table's hashes again, a page at a time, so that memory does not grow with the store."""
    [[last]] = store.sql(f"SELECT coalesce(max(rowid), 0) FROM _private.{table}").rows
    rows, count, examples = 0, 0, list[str]()
    for start in range(0, last + 1, _PAGE_ROWS):
        sql = f"SELECT id, {column}, {parts} FROM _private.{table} WHERE rowid >= ? AND rowid < ?"
        page = store.sql(sql, [start, start + _PAGE_ROWS], timeout=LONG_TIMEOUT).rows
        wrong = [name for name, expected, *content in page if hashed(*content) != expected]
        rows, count, examples = rows + len(page), count + len(wrong), (examples + wrong)[:_EXAMPLES]
    return rows, count, examples
