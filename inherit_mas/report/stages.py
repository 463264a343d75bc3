"""The stages of a classifier or a cascade: how many rows each one answered, how well, and at what cost."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.optimizer.thresholds import answering_more
from inherit_mas.report import costs
from inherit_store import Store
from inherit_store.store import EVERY_ROW

_CURVE_POINTS = 200

_ROWS = "FROM evaluations WHERE run_id = $1 AND team_id = $2 AND split = $3"
_ANSWERS = f"""
SELECT node_id, metric, abstained, confidence FROM ({_ROWS}) JOIN (
    SELECT candidate_id, arg_max(node_id, position) AS node_id FROM node_runs
    WHERE run_id = $1 AND status <> 'skipped' GROUP BY ALL
) USING (candidate_id)
"""
_COSTS = f"""
SELECT node_id, {costs.tokens()} AS tokens, {costs.dollars()} AS usd FROM calls
WHERE run_id = $1 AND node_id IS NOT NULL AND candidate_id IN (SELECT candidate_id {_ROWS}) GROUP BY node_id
"""


def stages_of(store: Store, team: dict[str, Any], split: str, default_model: str) -> dict[str, Any]:
    """A team's `stages` on one split and, if it can abstain, the share `abstained` and the `precision` of the rest.

    `team` is a row of the view `teams`. A team of agents alone that answers every task has none of these.
    """
    workflow, place = Workflow.model_validate(team["workflow"]), [team["run_id"], team["team_id"], split]
    if not (workflow.is_fitted and (rows := list(store.sql(_ANSWERS, place, max_rows=EVERY_ROW)))):
        return {"stages": [], "abstained": None, "precision": None}
    answered, by_node = [row for row in rows if not row["abstained"]], list(store.sql(_COSTS, place))

    def stage(part: Workflow) -> dict[str, Any]:
        last, own = part.output, [row for row in answered if row["node_id"] == part.output.id]
        spent = [cost for cost in by_node if any(node.id == cost["node_id"] for node in part.nodes)]
        dollars = [cost["usd"] for cost in spent]
        return {
            "node": last.id,
            "model": None if last.kind == "classifier" else last.model or default_model,
            "threshold": last.threshold,
            "share": len(own) / len(rows),
            "metric": _mean_metric(own),
            "tokens_per_task": sum(cost["tokens"] for cost in spent) / len(rows),
            "usd_per_task": None if None in dollars else sum(dollars) / len(rows),
        }

    can_abstain = bool(workflow.output.threshold)
    stages = list(map(stage, workflow.stages))
    dollars = [own["usd_per_task"] for own in stages]
    paid = dollars if None not in dollars and any(dollars) else [own["tokens_per_task"] for own in stages]
    return {
        "stages": [
            own | {"cost_share": part / sum(paid) if any(paid) else None}
            for own, part in zip(stages, paid, strict=True)
        ],
        "abstained": (len(rows) - len(answered)) / len(rows) if can_abstain else None,
        "precision": _mean_metric(answered) if can_abstain else None,
    }


def precision_curve(store: Store, team: dict[str, Any]) -> dict[str, Any] | None:
    """Compute precision and coverage by threshold, as `points` and the `chosen` one, if an edit made the team abstain.

    They are from its parent's validation rows, because the team's own score 0 wherever it abstained.
    """
    if (edit := team["edit"] or {}).get("op") != "abstain":
        return None
    rows = store.sql(_ANSWERS, [team["run_id"], team["parent_id"], "val"], max_rows=EVERY_ROW)
    # A row that an earlier stage answered passes any threshold of the last.
    outcomes = [(r["confidence"] or 0 if r["node_id"] == edit["node"] else math.inf, r["metric"]) for r in rows]
    points = [
        {"threshold": min(sure, 1), "coverage": answered / len(outcomes), "precision": right / answered}
        for sure, right, answered in answering_more(outcomes)
    ]
    if not (passing := [point for point in points if point["threshold"] >= edit["threshold"]]):
        return None
    every = math.ceil(len(points) / _CURVE_POINTS)
    kept = [point for at, point in enumerate(points, 1) if at % every == 0 or at in (len(passing), len(points))]
    return {"points": kept, "chosen": passing[-1] | {"threshold": edit["threshold"]}}


def _mean_metric(rows: Sequence[dict[str, Any]]) -> float | None:
    return fmean(row["metric"] for row in rows) if rows else None
