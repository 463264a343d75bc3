"""How well the judge's score, the confidence and its signals tell right candidates from wrong ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.metrics import Metrics, mean_metrics
from inherit_mas.report.bootstrap import auroc
from inherit_mas.report.compare import find_metric
from inherit_mas.report.optimization import is_optimization
from inherit_store import Store
from inherit_store.store import EVERY_ROW

PARTIAL_CREDIT = 0.5
"""Where there is no exact match to go by, a candidate is right from this value on."""

# By a pattern, because a read-only store of an older format lacks some of these columns.
_CANDIDATES = """
SELECT COLUMNS('^(task_id|selected|metrics|score|confidence|signals)$') FROM candidates
WHERE run_id = ? AND status = 'completed' AND metrics IS NOT NULL ORDER BY task_id, round
"""


@dataclass(frozen=True)
class _Candidate:
    task_id: str
    selected: bool
    right: bool
    score: float | None
    confidence: float | None
    signals: dict[str, float | None]


def audit_judge(store: Store, run_id: str, metric: str | None = None) -> dict[str, Any] | None:
    """Audit a run's judge against the gold answers. It is None if no metric from 0 to 1 says what is right.

    A candidate is right if its `metric` is at least `right_at`. Give `metric` to choose which one that is.
    `score`, `confidence`, each of `signals` and `returned_confidence` has an `auroc` with its interval from `low` to
    `high`, and the numbers of `candidates`, `right` candidates and `tasks` that it rests on. `repaired` and `broke`
    count tasks, from the first candidate to the returned one. A figure that is unknown is None.
    """
    rows = list(store.sql(_CANDIDATES, [run_id], max_rows=EVERY_ROW))
    # A search's candidates on a row are those of different teams.
    return audit_candidates(rows, metric, evolved=not is_optimization(store, run_id))


def audit_candidates(
    rows: Sequence[dict[str, Any]], metric: str | None = None, *, evolved: bool = True
) -> dict[str, Any] | None:
    """`audit_judge`, from rows of the view `candidates` in the order of their rounds."""
    if not (rule := _rule([row["metrics"] for row in rows], metric)):
        return None
    metric, right_at = rule
    candidates = [
        _Candidate(
            task_id=row["task_id"],
            selected=row["selected"],
            right=row["metrics"][metric] >= right_at,
            score=row["score"],
            confidence=row.get("confidence"),
            signals=row.get("signals") or {},
        )
        for row in rows
        if metric in row["metrics"]
    ]
    returned = [candidate for candidate in candidates if candidate.selected]
    first = {candidate.task_id: candidate.right for candidate in reversed(candidates)}
    changes = [(first[candidate.task_id], candidate.right) for candidate in returned]

    def of_signal(name: str) -> dict[str, Any]:
        return _separation(candidates, lambda candidate: candidate.signals.get(name))

    return {
        "metric": metric,
        "right_at": right_at,
        "tasks": len(first),
        "score": _separation(candidates, lambda candidate: candidate.score),
        "confidence": _separation(candidates, lambda candidate: candidate.confidence),
        "signals": {name: of_signal(name) for name in sorted({name for c in candidates for name in c.signals})},
        "returned_confidence": _separation(returned, lambda candidate: candidate.confidence),
        "repaired": changes.count((False, True)) if evolved else None,
        "broke": changes.count((True, False)) if evolved else None,
    }


def _rule(rows: Sequence[Metrics], chosen: str | None) -> tuple[str, float] | None:
    """The metric that says what is right, and its least value that does."""
    if not (names := list(mean_metrics(rows))):
        return None

    def values(name: str) -> set[float]:
        return {row[name] for row in rows if name in row}

    name = find_metric(chosen, names) if chosen else names[0]
    if not all(0 <= value <= 1 for value in values(name)):
        return None
    if values(name) <= {0, 1}:
        return name, 1
    exact_matches = () if chosen else (name.replace("f1", "em"), "em", "exact_match")
    exact = next((other for other in exact_matches if other in names and values(other) <= {0, 1}), None)
    return (exact, 1) if exact else (name, PARTIAL_CREDIT)


def _separation(candidates: Sequence[_Candidate], value_of: Callable[[_Candidate], float | None]) -> dict[str, Any]:
    cases = [(c.task_id, value, c.right) for c in candidates if (value := value_of(c)) is not None]
    area, low, high = auroc(cases)
    return {
        "auroc": area,
        "low": low,
        "high": high,
        "candidates": len(cases),
        "right": sum(right for *_, right in cases),
        "tasks": len({task for task, *_ in cases}),
    }
