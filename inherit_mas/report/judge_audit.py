"""How well the judge's score, the confidence and its signals tell right candidates from wrong ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from inherit_mas.core.metrics import Metrics, mean_metrics
from inherit_mas.report.bootstrap import auroc
from inherit_mas.report.compare import FEW_TASKS, find_metric
from inherit_mas.report.optimization import is_optimization
from inherit_store import Store
from inherit_store.store import EVERY_ROW

PARTIAL_CREDIT = 0.5
"""Where there is no exact match to go by, a candidate is right from this value on."""
BANDS = 5

# A page that follows a run asks again and again.
_auroc = lru_cache(maxsize=32)(auroc)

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
    count tasks, from the first candidate to the returned one, and `changed` has them by id. `bands` count the
    candidates and the right ones by the figure that `ranked_by` names, and `verdict` says whether that can be trusted.
    A figure that is unknown is None.
    """
    rows = list(store.sql(_CANDIDATES, [run_id], max_rows=EVERY_ROW))
    # A search's candidates on a row are those of different teams.
    return audit_candidates(rows, metric, evolved=not is_optimization(store, run_id))


def audit_candidates(
    rows: Sequence[dict[str, Any]], metric: str | None = None, *, evolved: bool = True
) -> dict[str, Any] | None:
    """Do what `audit_judge` does, given rows of the view `candidates` in the order of their rounds."""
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

    found: dict[str, Any] = {
        "metric": metric,
        "right_at": right_at,
        "tasks": len(first),
        "score": _separation(candidates, lambda candidate: candidate.score),
        "confidence": _separation(candidates, lambda candidate: candidate.confidence),
        "signals": {name: of_signal(name) for name in sorted({name for c in candidates for name in c.signals})},
        "returned_confidence": _separation(returned, lambda candidate: candidate.confidence),
        "repaired": changes.count((False, True)) if evolved else None,
        "broke": changes.count((True, False)) if evolved else None,
        "changed": {
            c.task_id: "repaired" if c.right else "broken" for c in returned if evolved and c.right != first[c.task_id]
        },
    }
    by = "confidence" if found["confidence"]["candidates"] else "score"
    return found | {"ranked_by": by, "bands": _bands(candidates, by), "verdict": _verdict(by, found[by])}


def _bands(candidates: Sequence[_Candidate], by: str) -> list[dict[str, float]]:
    top = 1 if by == "confidence" else 100
    bands: dict[int, list[bool]] = {}
    for candidate in candidates:
        if (value := getattr(candidate, by)) is not None:
            bands.setdefault(min(int(round(BANDS * value / top, 9)), BANDS - 1), []).append(candidate.right)
    return [
        {"low": top * band / BANDS, "high": top * (band + 1) / BANDS, "candidates": len(own), "right": sum(own)}
        for band, own in sorted(bands.items())
    ]


def _verdict(by: str, found: dict[str, Any]) -> str:
    name = "confidence" if by == "confidence" else "judge's score"
    if found["low"] is None:
        return f"There are too few right and wrong answers to tell whether the {name} can be trusted."
    figures = "AUROC {auroc:.2f}, 95% interval {low:.2f} to {high:.2f}".format(**found)
    if found["low"] > 0.5:
        few = f" That rests on only {found['tasks']} tasks." * (found["tasks"] < FEW_TASKS)
        return f"The {name} ranks right answers above wrong ones ({figures}).{few}"
    if found["high"] < 0.5:
        return f"The {name} ranks wrong answers above right ones ({figures}), so do not trust it."
    return f"The {name} is not shown to be better than guessing ({figures})."


def _rule(rows: Sequence[Metrics], chosen: str | None) -> tuple[str, float] | None:
    """Choose the metric that decides whether a candidate is right, and the least value that counts as right."""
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
    area, low, high = _auroc(tuple(cases))
    return {
        "auroc": area,
        "low": low,
        "high": high,
        "candidates": len(cases),
        "right": sum(right for *_, right in cases),
        "tasks": len({task for task, *_ in cases}),
    }
