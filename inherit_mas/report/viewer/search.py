"""A run of `optimize`: its teams, one team's rows, and a team's file."""

import math

from inherit_mas.core.errors import InputError
from inherit_mas.core.team import examples_needed
from inherit_mas.core.text import as_text
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.report.optimization import cost_column, optimization
from inherit_mas.report.requests import stored_calls
from inherit_mas.report.scores import labels_of
from inherit_mas.report.viewer.calls import COSTS, NO_COSTS, shown_call
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_mas.report.viewer.shown import TASK_CHARS, preview
from inherit_store.records import Records
from inherit_store.schema import TOKENS
from inherit_store.tables import Call

# The meta-model's calls have no task, and their team's id for a candidate. Nor have those that embed the rows or the
# documents for all teams, which are summed under ''.
_COSTS = f"""
WITH booked AS (
    SELECT c.*, if(c.task_id = '', if(role = 'embedding', '', c.candidate_id), e.team_id) AS team_id, e.split,
           sum(if(inherited, 0, {TOKENS})) OVER (ORDER BY created_at) AS so_far
    FROM calls c LEFT JOIN (FROM evaluations WHERE run_id = $1) e USING (candidate_id) WHERE c.run_id = $1
)
SELECT team_id, {COSTS}, max(so_far) FILTER (split = 'val') AS spent_by_then FROM booked GROUP BY team_id
"""
_CUT_SHORT = """
SELECT DISTINCT task_id FROM calls WHERE run_id = $1 AND task_id <> ''
AND candidate_id NOT IN (SELECT candidate_id FROM candidates WHERE run_id = $1) ORDER BY ALL
"""
_ROWS = """
SELECT own.*, theirs.metric AS rival_metric, theirs.output AS rival_output
FROM (FROM evaluations WHERE run_id = $1 AND team_id = $2) own
LEFT JOIN (FROM evaluations WHERE run_id = $1 AND team_id = $3::VARCHAR) theirs USING (task_id)
ORDER BY list_position(['val', 'test', 'train'], own.split), task_id
"""
_UNSAVED: Row = {"status": "unfinished", "change": "a team that was being proposed", "dropped": [], "val_rows": 0}
"""Stands for the row of a team that has only the meta-model's calls so far."""


def search(scope: Scope, summary: Row) -> Row:
    """The report of `optimization`, with each team's costs and what can be downloaded of it."""
    report = optimization(scope.store, run_id := summary["run_id"], summary)
    costs = {row["team_id"]: row for row in scope.rows(_COSTS, run_id)}
    of_no_team, embedding = costs.pop(None, None), costs.pop("", None)
    teams = {name: _UNSAVED | {"team_id": name} for name in costs} | {t["team_id"]: t for t in report["teams"]}
    listed: list[Row] = [
        team | costs.get(name, NO_COSTS) | _download(scope, run_id, team) for name, team in teams.items()
    ]
    listed.sort(key=lambda team: team.get("round", math.inf))
    return report | {
        "teams": [{name: value for name, value in team.items() if name != "workflow"} for team in listed],
        "labels": [row | {"label": as_text(row["label"])} for row in report["labels"]],
        "min_precision": scope.settings(run_id).get("min_precision"),
        "embedding": embedding,
        "cost": cost_column(report["teams"]),
        "cut_short": of_no_team and of_no_team | {"rows": [row["task_id"] for row in scope.rows(_CUT_SHORT, run_id)]},
    }


def team(scope: Scope, run_id: str, team_id: str) -> Row:
    """A team with its parent, the meta-model's calls for it, and every row that it ran on."""
    teams, calls = scope.teams(run_id), stored_calls(scope.store, team_id, None)
    if team_id not in teams and not (calls and (calls[0]["run_id"], calls[0]["task_id"]) == (run_id, "")):
        raise InputError(f"The store has no team {team_id} in run {run_id}.")
    own = teams.get(team_id) or _UNSAVED | {"run_id": run_id, "team_id": team_id}
    sources = Records(scope.store).get(Call, (call["source_call_id"] for call in calls))
    rows = scope.rows(_ROWS, run_id, team_id, own.get("rival_id"))
    return (
        own
        | _download(scope, run_id, own)
        | {
            "running": scope.run(run_id)["status"] == "running",
            "metric": scope.settings(run_id)["metric"],
            "parent": teams.get(own.get("parent_id", "")),
            "rival": teams.get(own.get("rival_id", "")),
            "calls": [shown_call(scope, call, sources) for call in calls],
            "rows": [_row(row, scope.settings(run_id)) for row in rows],
        }
    )


def team_file(scope: Scope, run_id: str, team_id: str) -> Row:
    """The `name` and `text` of a team's file or, where that cannot be had, of its workflow alone."""
    teams = scope.teams(run_id)
    own, written = teams.get(team_id, {}), scope.team_file(run_id)
    if not (kind := _download(scope, run_id, own)["download"]):
        raise InputError(f"Run {run_id} has no team {team_id} with a workflow.")
    workflow = Workflow.model_validate(own["workflow"])
    content = written.saved_with(workflow) if written and kind == "team" else workflow
    name = f"{kind}.json" if own["selected"] else f"{kind}-round-{own['round']}.json"
    return {"name": name, "text": content.model_dump_json(indent=2) + "\n"}


def _row(row: Row, settings: Row) -> Row:
    texts: Row = {name: preview(row[name]) for name in ("output", "rival_output", "gold", "feedback")}
    labels = row["gold"] is not None and labels_of(row, row["metric"], settings)
    texts |= {"task": row["task"][:TASK_CHARS], "labels": labels}
    measured = {name: row.get(name) for name in ("confidence", "abstained")}  # an older store lacks them
    return only(row, "task_id", "split", "metric", "rival_metric") | texts | measured


def _download(scope: Scope, run_id: str, team: Row) -> Row:
    """Say whether a team's `download` is its `team` file or only its `workflow`, and whether that `holds_rows`."""
    if not team.get("workflow"):
        return {"download": None, "holds_rows": False}
    workflow, written = Workflow.model_validate(team["workflow"]), scope.team_file(run_id)
    needed = examples_needed(workflow)
    if not written or team["status"] != "validated" or team["origin"] == "old":
        return {"download": "workflow", "holds_rows": False}
    # A search keeps all its examples and weights if they fit in a row, and else only those of its best team.
    has_examples = needed <= examples_needed(written.workflow) or len(written.examples) > examples_needed(
        written.workflow
    )
    has_examples |= len(written.examples) >= scope.settings(run_id)["rows"]["train"]
    if not has_examples or (workflow.has_classifier and not written.classifier):
        return {"download": "workflow", "holds_rows": False}
    return {"download": "team", "holds_rows": bool(written.saved_with(workflow).examples)}
