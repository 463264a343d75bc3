"""Naming runs, tasks and candidates by any unique prefix."""

from collections.abc import Sequence

from inherit_mas.core.errors import InputError
from inherit_store import Store


def find_run(store: Store, prefix: str | None) -> str:
    """Return the id of the run that starts with `prefix` or, without a prefix, of the latest run."""
    sql = """SELECT run_id FROM runs WHERE starts_with(run_id, ?) AND status <> 'removed'
             ORDER BY started_at DESC LIMIT 3"""
    found = [run_id for (run_id,) in store.sql(sql, [(prefix or "").lower()]).rows]
    if not prefix and not found:
        raise InputError(f"{store.path} has no runs yet: try `inherit-mas run example`")
    return _only("run", prefix, found, "runs") if prefix else str(found[0])


def find_task(store: Store, run_id: str, prefix: str) -> str:
    sql = "SELECT task_id FROM results WHERE run_id = ? AND starts_with(task_id, ?) ORDER BY task_id LIMIT 3"
    return _only("task", prefix, [task_id for (task_id,) in store.sql(sql, [run_id, prefix]).rows], f"show {run_id}")


def find_candidate(store: Store, prefix: str) -> str:
    sql = "SELECT candidate_id FROM candidates WHERE starts_with(candidate_id, ?) LIMIT 3"
    return _only("candidate", prefix, [name for (name,) in store.sql(sql, [prefix.lower()]).rows], "show")


def _only(kind: str, prefix: str, found: Sequence[str], listed_by: str) -> str:
    if prefix in found:
        return prefix
    if not found:
        raise InputError(f"no {kind} starts with {prefix!r}: `inherit-mas {listed_by}` lists them")
    if len(found) > 1:
        raise InputError(f"more than one {kind} starts with {prefix!r}, such as {found[0]} and {found[1]}")
    return found[0]
