"""What a run of `optimize` found, from the store."""

from statistics import fmean
from typing import Any

from inherit_mas.core.workflow.edits import Edit, team_change
from inherit_mas.report.bootstrap import interval
from inherit_mas.report.summary import summarize
from inherit_store import Store
from inherit_store.store import EVERY_ROW

METHOD = "optimize"

_TEAMS = """
SELECT t.*, coalesce(val_rows, 0) AS val_rows FROM teams t LEFT JOIN (
    SELECT team_id, count(*) AS val_rows FROM evaluations WHERE run_id = $1 AND split = 'val' GROUP BY ALL
) USING (team_id) WHERE run_id = $1 ORDER BY round
"""
_SPLIT = "SELECT settings -> 'rows', settings ->> 'metric' FROM runs WHERE run_id = ?"
_TESTED = "SELECT task_id, metric FROM evaluations WHERE run_id = ? AND team_id = ? AND split = 'test' ORDER BY 1"


def is_optimization(store: Store, run_id: str) -> bool:
    return bool(store.sql("FROM runs WHERE run_id = ? AND method = ?", [run_id, METHOD]).rows)


def teams_of(store: Store, run_id: str) -> list[dict[str, Any]]:
    """The run's rows of `teams` in order, each with its `change` in words and its number of `val_rows`."""
    teams = list(store.sql(_TEAMS, [run_id]))
    for team in teams:
        team["change"] = team_change(team["origin"], team["dropped"], team["edit"] and Edit(**team["edit"]))
    return teams


def optimization(store: Store, run_id: str, summary: dict[str, Any] | None = None) -> dict[str, Any]:
    """The run's summary, its `first` and `best` team, their `gain` on the test rows, and all its `teams`."""
    summary, teams = summary or summarize(store, run_id), teams_of(store, run_id)
    [[rows, metric]] = store.sql(_SPLIT, [run_id]).rows
    report = {name: summary[name] for name in ("run_id", "status", "message", "tokens", "spent_usd")}
    report |= {"metric": metric, "rows": rows, "first": None, "best": None, "gain": None}
    if teams:
        ends = teams[0], next(team for team in teams if team["selected"])
        before, after = (store.sql(_TESTED, [run_id, team["team_id"]], max_rows=EVERY_ROW).pairs() for team in ends)
        report |= {"first": _team(ends[0], before, rows["test"]), "best": _team(ends[1], after, rows["test"])}
        if len(before) == len(after) == rows["test"] > 0:
            report["gain"] = interval([after[task] - before[task] for task in before])._asdict()
    return report | {"verdict": _verdict(report), "frontier": _frontier(teams), "teams": teams}


def _team(team: dict[str, Any], tested: dict[str, float], test_rows: int) -> dict[str, Any]:
    test = fmean(tested.values()) if len(tested) == test_rows > 0 else None
    costs = {name: team[name] for name in ("tokens_per_task", "usd_per_task")}
    return {"team_id": team["team_id"], "round": team["round"], "val": team["val_metric"], "test": test} | costs


def cost_column(teams: list[dict[str, Any]]) -> str:
    """The column by which one team is cheaper than another: dollars, if every validated team has a price."""
    priced = all(team["usd_per_task"] for team in teams if team["status"] == "validated")
    return "usd_per_task" if priced else "tokens_per_task"


def _frontier(teams: list[dict[str, Any]]) -> list[str]:
    """The validated teams that no other beats on both quality and cost, the best first."""
    validated = [team for team in teams if team["status"] == "validated"]
    cost = cost_column(teams)
    kept: list[dict[str, Any]] = []
    for team in sorted(validated, key=lambda team: (-team["val_metric"], team[cost])):
        if not kept or team[cost] < kept[-1][cost]:
            kept.append(team)
    return [team["team_id"] for team in kept]


def _verdict(report: dict[str, Any]) -> str:
    first, best, gain = report["first"], report["best"], report["gain"]
    if not first or first["val"] is None:
        return "The first team has not been validated on every row, so nothing was compared."
    if first == best:
        return "Nothing beat the first team on the validation rows."
    if not gain:
        return "The best team has no test score. It was chosen on the validation rows, so its score there is too kind."
    change = "{mean:+.3f} (95% interval {low:+.3f} to {high:+.3f})".format(**gain)
    if gain["low"] > 0:
        return f"On the test rows the best team beats the first: {change}."
    if gain["high"] < 0:
        return f"On the test rows the best team is worse than the first: {change}. Keep the first, or give more rows."
    return f"On the test rows the difference is {change}. The interval holds zero, so no gain is shown."
