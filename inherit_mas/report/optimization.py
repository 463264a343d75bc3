"""What a run of `optimize` found, from the store."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from inherit_mas.core.text import as_text, counted, cut
from inherit_mas.core.workflow.edits import Edit, team_change
from inherit_mas.report.scores import Scored, gain_in_words, gain_of, labels_of, score_of
from inherit_mas.report.stages import precision_curve, stages_of
from inherit_mas.report.summary import summarize
from inherit_store import Store
from inherit_store.store import EVERY_ROW

METHOD = "optimize"
ROUNDS_RUN = "all its rounds were run"
BUDGET_REACHED = "the budget was reached"
"""How the message of a search that its budget ended begins."""
_NAMED = 5
"""The most rows or labels that a verdict names."""

_TEAMS = """
SELECT t.*, coalesce(val_rows, 0) AS val_rows FROM teams t LEFT JOIN (
    SELECT team_id, count(*) AS val_rows FROM evaluations WHERE run_id = $1 AND split = 'val' GROUP BY ALL
) USING (team_id) WHERE run_id = $1 ORDER BY round
"""
_SETTINGS = "SELECT settings FROM runs WHERE run_id = ?"
_TESTED = """
SELECT COLUMNS('^(task|metric|gold|output|abstained)$') FROM evaluations -- an older store lacks the last
WHERE run_id = ? AND team_id = ? AND split = 'test' ORDER BY task, task_id
"""
_FIELDS = """
SELECT f.key AS field, avg(f.value::DOUBLE) FILTER (split = 'val') AS val,
       avg(f.value::DOUBLE) FILTER (split = 'test') AS test
FROM (FROM evaluations WHERE run_id = ? AND team_id = ? AND split <> 'train'), json_each(fields) f
GROUP BY field ORDER BY round(avg(f.value::DOUBLE), 9), field
"""
# Answers count as labels if they repeat so often that a figure for each says something.
_LABELS = """
SELECT gold AS label, count_if(split = 'val')::INT AS val_rows, avg(metric) FILTER (split = 'val') AS val,
       count_if(split = 'test')::INT AS test_rows, avg(metric) FILTER (split = 'test') AS test
FROM evaluations WHERE run_id = ? AND team_id = ? AND split <> 'train' AND gold IS NOT NULL GROUP BY gold
QUALIFY count(*) OVER () BETWEEN 2 AND sum(count(*)) OVER () / 3 ORDER BY round(avg(metric), 9), gold
"""
_MISSED = """
SELECT COLUMNS('^(metric|gold|output|abstained)$') FROM evaluations
WHERE run_id = ? AND team_id = ? AND split <> 'train' AND gold IS NOT NULL AND metric < 1
"""
_AGAINST_RIVALS = """
WITH val AS MATERIALIZED (SELECT team_id, task_id, metric FROM evaluations WHERE run_id = $1 AND split = 'val'),
pairs AS (SELECT key AS team_id, value ->> '$' AS rival_id FROM json_each($2::JSON))
SELECT p.team_id, count_if(own.metric > theirs.metric)::INT AS won, count_if(own.metric < theirs.metric)::INT AS lost
FROM pairs p JOIN val own USING (team_id)
JOIN val theirs ON theirs.team_id = p.rival_id AND theirs.task_id = own.task_id
GROUP BY ALL
"""
# A message begins with its cause.
_FAILURES = """
SELECT if(c.output IS NULL, left(split_part(n.error, ': ', 1), 100), 'it failed a check') AS cause, count(*) AS count,
       list(DISTINCT task_id ORDER BY task_id) AS rows
FROM candidates c LEFT JOIN (
    SELECT candidate_id, arg_max(error, position) AS error FROM node_runs WHERE run_id = $1 GROUP BY ALL
) n USING (candidate_id) WHERE run_id = $1 AND NOT valid GROUP BY cause ORDER BY count DESC, cause
"""


def is_optimization(store: Store, run_id: str) -> bool:
    return bool(store.sql("FROM runs WHERE run_id = ? AND method = ?", [run_id, METHOD]).rows)


def teams_of(store: Store, run_id: str) -> list[dict[str, Any]]:
    """The run's rows of `teams` in order, each with its `change` in words and its number of `val_rows`.

    Of those rows it `won` and `lost` some against its `rival_id`: its parent or, without one, the best team before it.
    """
    teams = list(store.sql(_TEAMS, [run_id]))
    for team in teams:
        team["change"] = team_change(team["origin"], team["dropped"], team["edit"] and Edit(**team["edit"]))
        earlier = [t for t in teams if t["round"] < team["round"] and t["status"] == "validated"]
        best = max(earlier, key=lambda t: (t["val_metric"], -t["tokens_per_task"]), default={})
        team["rival_id"] = team["parent_id"] or best.get("team_id")
    rivals = json.dumps({team["team_id"]: team["rival_id"] for team in teams})
    against = {row["team_id"]: row for row in store.sql(_AGAINST_RIVALS, [run_id, rivals])}
    return [team | {"won": None, "lost": None} | against.get(team["team_id"], {}) for team in teams]


def _confusions(store: Store, team: dict[str, Any], settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Count the held-out `rows` on which the team gave each wrong `output` for a `gold` label, the commonest first."""
    rows = store.sql(_MISSED, [team["run_id"], team["team_id"]], max_rows=EVERY_ROW)
    counts = Counter(pair for row in rows if (pair := labels_of(row, row["metric"], settings))[1] is not None)
    ordered = sorted(counts, key=lambda pair: (-counts[pair], pair))
    return [{"gold": gold, "output": given, "rows": counts[gold, given]} for gold, given in ordered]


def optimization(store: Store, run_id: str, summary: dict[str, Any] | None = None) -> dict[str, Any]:
    """The run's summary, its `first` and `best` team, their `gain` on the test rows, and all its `teams`."""
    summary, teams = summary or summarize(store, run_id), teams_of(store, run_id)
    [[settings]] = store.sql(_SETTINGS, [run_id]).rows
    rows = settings["rows"]
    report = {name: summary[name] for name in ("run_id", "status", "message", "tokens", "spent_usd")}
    report |= {"metric": settings["metric"], "rows": rows, "first": None, "best": None, "gain": None, "labels": []}
    report |= {"fields": [], "stages": [], "abstained": None, "precision": None, "confusions": [], "curve": None}
    if teams:
        ends = teams[0], next(team for team in teams if team["selected"])
        before, after = (_tested(store, team, settings) for team in ends)
        report |= {"first": _team(ends[0], before, rows["test"]), "best": _team(ends[1], after, rows["test"])}
        if len(before) == len(after) == rows["test"] > 0:
            report["gain"] = gain_of(before, after)._asdict()
        if not settings.get("held_out", True):  # what it costs on rows that it has learned says nothing of others
            report["best"] |= {"tokens_per_task": None, "usd_per_task": None}
        elif ends[1]["status"] == "validated":
            report["labels"] = list(store.sql(_LABELS, [run_id, ends[1]["team_id"]], max_rows=EVERY_ROW))
            report["confusions"] = _confusions(store, ends[1], settings) if report["labels"] else []
            report["curve"] = precision_curve(store, ends[1])
            report |= stages_of(
                store, ends[1], "test" if report["best"]["test"] is not None else "val", settings["model"]
            )
            if "answer_path" in settings:  # a run from before fields were kept may be in a store without them
                report["fields"] = list(store.sql(_FIELDS, [run_id, ends[1]["team_id"]]))
    report |= {"failures": list(store.sql(_FAILURES, [run_id])), "frontier": _frontier(teams), "teams": teams}
    return report | {"verdict": " ".join([_comparison(report, settings), *_cautions(report, settings)])}


def _tested(store: Store, team: dict[str, Any], settings: dict[str, Any]) -> list[Scored]:
    rows = store.sql(_TESTED, [team["run_id"], team["team_id"]], max_rows=EVERY_ROW)
    return [Scored.of(row, row["metric"], settings) for row in rows]


def _team(team: dict[str, Any], tested: Sequence[Scored], test_rows: int) -> dict[str, Any]:
    test = score_of(tested) if len(tested) == test_rows > 0 else None
    costs = {name: team[name] for name in ("tokens_per_task", "usd_per_task")}
    return {"team_id": team["team_id"], "round": team["round"], "val": team["val_metric"], "test": test} | costs


def cost_column(teams: list[dict[str, Any]]) -> str:
    """The column by which one team is cheaper than another: dollars, if all are priced and not all are free."""
    dollars = [team["usd_per_task"] for team in teams if team["status"] == "validated"]
    return "usd_per_task" if None not in dollars and any(dollars) else "tokens_per_task"


def _frontier(teams: list[dict[str, Any]]) -> list[str]:
    """The validated teams that no other beats on both quality and cost, the best first."""
    validated = [team for team in teams if team["status"] == "validated" and team["origin"] != "old"]
    cost = cost_column(teams)
    kept: list[dict[str, Any]] = []
    for team in sorted(validated, key=lambda team: (-team["val_metric"], team[cost])):
        if not kept or team[cost] < kept[-1][cost]:
            kept.append(team)
    return [team["team_id"] for team in kept]


def _comparison(report: dict[str, Any], settings: dict[str, Any]) -> str:
    first, best, gain = report["first"], report["best"], report["gain"]
    if not first or first["val"] is None:
        return "The first team has not been validated on every row, so nothing was compared."
    if report["status"] != "completed":
        return f"The search has not finished. So far, team {best['round']} leads on the validation rows."
    if not settings.get("held_out", True):
        learned = "The team has learned the new rows. " * (report["teams"][0]["origin"] == "old")
        return f"{learned}There were too few rows to hold any out, so these scores say nothing of other rows."
    change = gain and gain_in_words(gain)
    if report["abstained"] is not None:
        rows = "test rows" if best["test"] is not None else "validation rows, on which its threshold was fitted"
        right = "" if report["precision"] is None else f", with a precision of {report['precision']:.3f}"
        against = f" With the rest as missed, its score differs from the first team's by {change}." if gain else ""
        return f"The best team answers {1 - report['abstained']:.0%} of the {rows}{right}.{against}"
    if all(team["status"] in ("failed", "unfinished") for team in report["teams"][1:]):
        return "No second team was scored, so nothing was compared."
    if first == best:
        return "Nothing beat the first team on the validation rows."
    if not gain:
        return "The best team has no test score. It was chosen on the validation rows, so its score there is too kind."
    ours, theirs = (
        ("the new team", "the old") if report["teams"][0]["origin"] == "old" else ("the best team", "the first")
    )
    if gain["low"] > 0:
        return f"On the test rows {ours} beats {theirs}: {change}."
    if gain["high"] < 0:
        return f"On the test rows {ours} is worse than {theirs}: {change}. Keep {theirs}, or give more rows."
    return f"On the test rows the difference is {change}. The interval holds zero, so no gain is shown."


def _cautions(report: dict[str, Any], settings: dict[str, Any]) -> Iterator[str]:
    """Yield a sentence for each problem of a search that its mean scores do not show."""
    if (report["message"] or "").startswith(BUDGET_REACHED):
        forms = {"budget_tokens": "{:,} tokens", "budget_usd": "${:g}"}
        budget = " and ".join(form.format(settings[name]) for name, form in forms.items() if settings[name] is not None)
        yield (
            f"The budget of {budget} ended the search. To go on, run or resume it with a larger one: "
            "nothing is paid for twice."
        )
    used = {node.get("model") for team in report["teams"] if team["workflow"] for node in team["workflow"]["nodes"]}
    untried = [name for name in settings.get("models") or () if name not in (*used, settings["model"])]
    if untried and report["message"] == ROUNDS_RUN:
        yield f"The rounds ended before {untried[0]} was tried: raise --rounds."
    best = next((team for team in report["teams"] if team["selected"]), None)
    is_shown = best and (best["edit"] or {}).get("op") == "abstain"
    if (precision := settings.get("min_precision")) and report["status"] == "completed" and not is_shown:
        does = "answers every task" if report["abstained"] is None else "keeps the threshold that it had"
        yield (
            f"No threshold could be shown to hold a precision of {precision:g} on these rows, so the team {does}. "
            "Give more validation rows, or ask for less."
        )
    if missed := [row for row in report["labels"] if not (row["val"] or row["test"])]:
        labels = [
            f"{cut(as_text(r['label']), 60)!r} ({counted(r['val_rows'] + r['test_rows'], 'row')})" for r in missed
        ]
        yield f"The best team gets no held-out row right whose answer is {_some(labels)}."
    for failure in report["failures"]:
        times, rows = counted(failure["count"], "output"), _some(failure["rows"])
        yield f"{times} scored 0 ({failure['cause']}), on these rows: {rows}."
    if settings.get("labels") and not settings.get("embeddings"):
        yield "With --embeddings local, the search would also try a classifier, which costs no tokens."


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
