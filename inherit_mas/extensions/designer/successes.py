"""The designer's training data: the teams in the store that solved their tasks, split into two stages."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.core.metrics import GOOD_CONFIDENCE
from inherit_mas.core.task import Task, identity, own_words
from inherit_mas.core.workflow.graph import Node, Workflow
from inherit_mas.core.workflow.roles import ROLES, Role
from inherit_mas.extensions.designer.topology import Topology
from inherit_store import Store

FEWEST_SUCCESSES = 20
MOST_SUCCESSES = 5_000

# A task's gold metrics are written when it ends. Until then, the judge's score would pass for the only one.
_SUCCESSES = """
SELECT r.environment, t.task, r.settings -> 'roles' AS roles, c.workflow, c.metrics IS NOT NULL AS by_gold
FROM candidates c JOIN results t USING (run_id, task_id) JOIN runs r USING (run_id)
WHERE r.status <> 'removed' AND t.status = 'completed' AND c.status = 'completed' AND c.valid
  AND coalesce(
      if(c.metrics IS NULL, c.score / 100, (c.metrics -> '$.*')[1]::DOUBLE) >= $1 / 100,
      c.selected AND c.confidence >= $5
  )
  AND coalesce(lower(r.environment) = lower($2::TEXT), true)
  AND ($3::TEXT[] IS NULL OR t.task IN (SELECT unnest($3::TEXT[])))
QUALIFY row_number() OVER (PARTITION BY r.environment, t.task, c.workflow ORDER BY r.started_at DESC) = 1
ORDER BY r.started_at DESC, t.position, c.round LIMIT $4
"""


@dataclass(frozen=True)
class Success:
    """A team that solved a task."""

    environment: str
    task: str
    """Its identity in the store."""
    team: Topology
    pool: Mapping[str, str]
    """The roles that it could have had, with their descriptions."""
    by_gold: bool

    @property
    def text(self) -> str:
        """The task's own words, which are all that a designer is given."""
        return own_words(self.task)


def read_successes(
    store: Store,
    solved_at: float,
    environment: str | None = None,
    tasks: Sequence[Task] | None = None,
    roles: Sequence[Role] = ROLES,
) -> list[Success]:
    """The latest distinct successes, optionally of one environment and of these tasks alone.

    `roles` stands in for the pool of a run that recorded none. A role that is not in it has only its name.
    """
    usual = {role.name: role.description for role in roles}
    texts = None if tasks is None else [identity(task) for task in tasks]
    # Workflows that differ only in their instructions are one team, so more rows are read than will be kept.
    parameters = [solved_at, environment, texts, 4 * MOST_SUCCESSES, GOOD_CONFIDENCE]
    successes: dict[tuple[str, str, Topology], Success] = {}
    for name, task, recorded, workflow, by_gold in store.sql(_SUCCESSES, parameters).rows:
        team = Topology.of(_agents(workflow["nodes"]))
        pool = dict.fromkeys(team.roles, "") | (recorded or usual)
        successes.setdefault((name, task, team), Success(name, task, team, pool, by_gold))
    # Sorted, so that the same successes give the same designer whichever runs found them.
    latest = list(successes.values())[:MOST_SUCCESSES]
    return sorted(latest, key=lambda one: (one.environment, one.task, one.team.roles, sorted(one.team.edges)))


def _agents(nodes: Sequence[dict[str, Any]]) -> Workflow:
    """A stored workflow without its read nodes and earlier answers, which free edits add and no designer writes."""
    agents: list[Node] = []
    stands_for: dict[str, list[str]] = {}
    for node in nodes:
        inputs = list(dict.fromkeys(name for source in node["inputs"] for name in stands_for[source]))
        if node.get("kind") == "read" or node.get("answers"):
            stands_for[node["id"]] = inputs
        else:
            stands_for[node["id"]] = [node["id"]]
            agents.append(Node.model_validate(node | {"inputs": inputs}))
    return Workflow(nodes=tuple(agents))


def stages(successes: Sequence[Success]) -> tuple[list[Success], list[Success]]:
    """Split the successes into each task's densest teams and its leaner ones.

    Where a task has none leaner, its densest are in both lists.
    """
    by_task = defaultdict(list)
    for success in successes:
        by_task[success.environment, success.task].append(success)
    dense, lean = [], []
    for group in by_task.values():
        most = max(len(success.team.edges) for success in group)
        dense += [success for success in group if len(success.team.edges) == most]
        lean += [success for success in group if len(success.team.edges) < most] or group
    return dense, lean
