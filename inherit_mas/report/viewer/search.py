"""A run of `optimize`: its teams, one team's rows, and a team's file."""

import math

from inherit_mas.core.errors import InputError
from inherit_mas.core.team import TeamSpec, examples_needed
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.report.optimization import cost_column, optimization
from inherit_mas.report.requests import stored_calls
from inherit_mas.report.viewer.calls import COSTS, NO_COSTS, shown_call
from inherit_mas.report.viewer.scope import Row, Scope, only
from inherit_mas.report.viewer.shown import preview
from inherit_store.records import Records
from inherit_store.schema import TOKENS
from inherit_store.tables import Call

_AGAINST_PARENTS = """
WITH val AS MATERIALIZED (SELECT team_id, task_id, metric FROM evaluations WHERE run_id = $1 AND split = 'val')
SELECT t.team_id, count_if(own.metric > theirs.metric) AS won, count_if(own.metric < theirs.metric) AS lost
FROM teams t JOIN val own USING (team_id) JOIN val theirs ON theirs.team_id = t.parent_id
WHERE t.run_id = $1 AND theirs.task_id = own.task_id GROUP BY ALL
"""
# The meta-model's calls have no task, and their team's id for a candidate.
_COSTS = f"""
WITH booked AS (
    SELECT c.*, if(c.task_id = '', c.candidate_id, e.team_id) AS team_id, e.split,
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
SELECT own.*, theirs.metric AS parent_metric, theirs.output AS parent_output
FROM (FROM evaluations WHERE run_id = $1 AND team_id = $2) own
LEFT JOIN (FROM evaluations WHERE run_id = $1 AND team_id = $3::VARCHAR) theirs USING (task_id)
ORDER BY list_position(['val', 'test', 'train'], own.split), task_id
"""
_UNSAVED: Row = {"status": "unfinished", "change": "a team that was being proposed", "dropped": [], "val_rows": 0}
"""Stands for the row of a team that has only the meta-model's calls so far."""


def search(scope: Scope, summary: Row) -> Row:
    """The report of `optimization`, with each team's costs and the validation rows that it won and lost."""
    report = optimization(scope.store, run_id := summary["run_id"], summary)
    costs = {row["team_id"]: row for row in scope.rows(_COSTS, run_id)}
    against = {row["team_id"]: row for row in scope.rows(_AGAINST_PARENTS, run_id)}
    of_no_team, written = costs.pop(None, None), _written(scope, run_id)
    teams = {name: _UNSAVED | {"team_id": name} for name in costs} | {t["team_id"]: t for t in report["teams"]}
    listed: list[Row] = [
        team | costs.get(name, NO_COSTS) | against.get(name, {}) | {"download": _download(team, written)}
        for name, team in teams.items()
    ]
    listed.sort(key=lambda team: team.get("round", math.inf))
    return report | {
        "teams": [{name: value for name, value in team.items() if name != "workflow"} for team in listed],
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
    return own | {
        "running": scope.run(run_id)["status"] == "running",
        "metric": scope.settings(run_id)["metric"],
        "parent": teams.get(own.get("parent_id", "")),
        "download": _download(own, _written(scope, run_id)),
        "calls": [shown_call(scope, call, sources) for call in calls],
        "rows": list(map(_row, scope.rows(_ROWS, run_id, team_id, own.get("parent_id")))),
    }


def team_file(scope: Scope, run_id: str, team_id: str) -> Row:
    """The `name` and `text` of a team's file or, where that cannot be had, of its workflow alone."""
    teams = scope.teams(run_id)
    own, written = teams.get(team_id, {}), _written(scope, run_id)
    if not (kind := _download(own, written)):
        raise InputError(f"Run {run_id} has no team {team_id} with a workflow.")
    workflow = Workflow.model_validate(own["workflow"])
    content = written.saved_with(workflow) if written and kind == "team" else workflow
    name = f"{kind}.json" if own["selected"] else f"{kind}-round-{own['round']}.json"
    return {"name": name, "text": content.model_dump_json(indent=2) + "\n"}


def _row(row: Row) -> Row:
    texts = {name: preview(row[name]) for name in ("task", "output", "parent_output", "gold", "feedback")}
    return only(row, "task_id", "split", "metric", "parent_metric") | texts


def _written(scope: Scope, run_id: str) -> TeamSpec | None:
    text = Records(scope.store).team_file(run_id)
    return TeamSpec.model_validate_json(text) if text else None


def _download(team: Row, written: TeamSpec | None) -> str | None:
    """What can be had of a team: its `team` file, if the best one's has the examples for it, or its `workflow`."""
    if not team.get("workflow"):
        return None
    needed = examples_needed(Workflow.model_validate(team["workflow"]))
    return "team" if written and needed <= examples_needed(written.workflow) else "workflow"
