"""Some tasks of a run, read in bulk for `why` and the viewer."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from inherit_mas.report.lineage import parents
from inherit_mas.report.requests import rebuilt, stored_calls, stored_values
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.tables import Call, Candidate


@dataclass(frozen=True)
class NodeRun:
    """One node of one candidate, as it ran."""

    candidate: Candidate
    node_id: str
    role: str
    inherited: bool
    given: dict[str, Any]
    """What the workflow gave it, by part."""

    @property
    def place(self) -> dict[str, Any]:
        own = self.candidate
        return {"run_id": own.run_id, "candidate_id": own.id, "round": own.round, "node_id": self.node_id}


class TaskBatch:
    """Some tasks of a run with their calls, and the nodes that have run on them in this run or an earlier one.

    It takes the same few queries however many nodes there are.
    """

    def __init__(self, store: Store, run_id: str, task_ids: Sequence[str]) -> None:
        self._store, records = store, Records(store)
        # Candidates first: in a live run, those read later might lack the calls read before them.
        history = records.candidates_so_far(run_id, task_ids)
        self.candidates = {candidate.id: candidate for candidate, _ in history}
        self.parents = parents(store, run_id, self.candidates.values())
        outputs = stored_values(store, (run["output"] for row, _ in history for run in json.loads(row.nodes)))
        self.nodes: defaultdict[str, list[NodeRun]] = defaultdict(list)
        """By task, the latest candidate's first."""
        for candidate, text in history:
            self.nodes[candidate.task_id] += _node_runs(candidate, text, outputs)
        self.calls = rebuilt(store, records.calls_of_tasks(run_id, task_ids))
        self.sources = records.get(Call, (call["source_call_id"] for call in self.calls))
        """The calls that paid for those that were inherited."""
        self.earlier_errors = records.earlier_errors(run_id, task_ids)
        self._calls_of: dict[tuple[str, str | None], list[dict[str, Any]]] = {}
        for call in self.calls:
            self._calls_of.setdefault((call["candidate_id"], call["node_id"]), []).append(call)

    def last_attempts(self, node: NodeRun) -> list[dict[str, Any]]:
        """The node's call at each step. Those of an earlier run are read only now, since few are needed."""
        place = (node.candidate.id, node.node_id)
        if place not in self._calls_of:
            self._calls_of[place] = stored_calls(self._store, *place)
        return list({call["step"]: call for call in self._calls_of[place]}.values())


def _node_runs(candidate: Candidate, task: str, outputs: dict[str, Any]) -> Iterator[NodeRun]:
    runs = {run["node_id"]: run for run in json.loads(candidate.nodes)}
    for node in json.loads(candidate.workflow)["nodes"] if runs and candidate.workflow else ():
        inputs = (runs[source] for source in node["inputs"])
        reports = (f"{run['role']}: {'(failed)' if run['error'] else outputs[run['output']]}" for run in inputs)
        given = {
            "task": task,
            "instruction": node["instruction"],
            "input": "\n".join(reports),
            "tools": "\n".join(sorted(node["tools"])),
        }
        yield NodeRun(candidate, node["id"], node["role"], runs[node["id"]]["inherited"], given)
