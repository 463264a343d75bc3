"""Making the writes of a winning plan, each at most once unless the user says otherwise."""

import asyncio
import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from inherit_mas.core.errors import InheritError, InputError, Stopped
from inherit_mas.core.hashing import digest
from inherit_mas.core.logs import log
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.tools.plan import Action
from inherit_mas.tools.references import Unresolved, resolved, result_of
from inherit_store import Store, tables
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW

Row = dict[str, Any]

_WINNERS = """
SELECT task_id, task, candidate_id, valid, c.output -> 'actions'
FROM results r JOIN candidates c USING (run_id, task_id, candidate_id) WHERE run_id = ? ORDER BY position
"""


@dataclass(frozen=True)
class WinningPlan:
    run_id: str
    task_id: str
    task: str
    candidate_id: str
    valid: bool
    actions: Sequence[Action]


@dataclass(frozen=True)
class Consent:
    retry: bool = False
    """Make the action that failed, or whose outcome is unknown, once more."""
    skip: bool = False
    """Go on without that action."""
    again: bool = False
    """Disregard what other runs of the same task have applied."""

    def __post_init__(self) -> None:
        if self.retry and self.skip:
            raise InputError("choose one of retry and skip")


def winning_plans(store: Store, run_id: str, task_ids: Collection[str]) -> list[WinningPlan]:
    """Of the tasks named, which must have write tools: in any other, a field `actions` is the user's own."""
    rows = [row for row in store.sql(_WINNERS, [run_id], max_rows=EVERY_ROW).rows if row[0] in task_ids]
    return [WinningPlan(run_id, task, text, winner, valid, _actions(a)) for task, text, winner, valid, a in rows]


def standing(store: Store, plan: WinningPlan, consent: Consent) -> dict[int, tables.Action]:
    """What has become of each action so far, by position. Raises if the plan may not go ahead."""
    if not plan.valid:
        raise InheritError(f"task {plan.task_id} has no valid result, so its plan cannot be applied")
    history = Records(store).actions_for(plan.run_id, plan.task_id, plan.task)
    winners = Records(store).get(tables.Candidate, (row.candidate_id for row in history))
    own = [row for row in history if row.run_id == plan.run_id]
    rows = {}
    for row in own if consent.again else history:
        if _actions(json.loads(winners[row.candidate_id].output or "{}").get("actions")) == plan.actions:
            rows[row.position] = row
        elif plan.actions and not own and row.status in ("done", "started"):
            raise InheritError(
                f"run {row.run_id} has applied another plan for the same task; "
                "to apply this one as well, pass --again (again=True)"
            )
    rows |= {row.position: row for row in own if row.status == "done"}
    for position, row in rows.items():
        if not is_settled(row) and not (consent.retry or consent.skip):
            raise _stuck(plan, position, row.status, row.result)
    return rows


def is_settled(row: tables.Action | None) -> bool:
    return row is not None and row.status in ("done", "skipped")


async def apply_plan(
    store: Store,
    plan: WinningPlan,
    tools: Sequence[Tool],
    consent: Consent,
    on_done: Callable[[Observation], None] = lambda _: None,
) -> list[Observation]:
    """The actions that this call made. Each is on disk as started before it runs, and with its outcome after."""
    writers = {tool.name: tool for tool in tools if tool.writes}
    made = []
    with Records(store).claim(f"apply-{digest(plan.task)}", "a plan for this task is being applied right now"):
        rows = standing(store, plan, consent)
        todo = [(n, action) for n, action in enumerate(plan.actions) if not is_settled(rows.get(n))]
        for _, action in todo:
            tool = writers.get(action.tool)
            if problem := tool.misuse(action.arguments) if tool else f"there is no write tool {action.tool!r}":
                raise InputError(f"the plan no longer fits the tools: {problem}")
        if others := sorted({row.run_id for row in rows.values() if is_settled(row)} - {plan.run_id}):
            log().warning("not repeating what an earlier run applied; again=True would", run=", ".join(others))
        results = {
            position + 1: result_of(writers[row.tool], row.result)
            for position, row in rows.items()
            if row.status == "done" and row.tool in writers
        }
        for position, action in todo:
            if position in rows and consent.skip:
                _note(store, plan, position, action.arguments, "skipped", rows[position].result)
            else:
                made.append(await _make(store, plan, position, writers[action.tool], results))
                results[position + 1] = result_of(writers[action.tool], made[-1].result)
                on_done(made[-1])
    return made


async def _make(store: Store, plan: WinningPlan, position: int, tool: Tool, results: Mapping[int, Any]) -> Observation:
    planned = plan.actions[position].arguments
    try:
        arguments = resolved(tool, planned, results)
    except Unresolved as problem:
        _note(store, plan, position, planned, "failed", str(problem))
        raise _stuck(plan, position, "failed", str(problem)) from None
    note = partial(_note, store, plan, position, arguments)
    note("started", None)
    try:
        # Timed here and not by the tool, because a write that is late has not failed: it may yet happen.
        async with asyncio.timeout(tool.timeout):
            seen = await replace(tool, timeout=math.inf).invoke(arguments)
    except TimeoutError:
        note("started", late := f"no result in {tool.timeout:g} s")
        raise _stuck(plan, position, "started", late) from None
    note("failed" if seen.failed else "done", seen.result)
    if seen.failed:
        raise _stuck(plan, position, "failed", seen.result)
    return seen


def _note(store: Store, plan: WinningPlan, position: int, arguments: Row, status: str, result: str | None) -> None:
    row = tables.Action(
        id=digest([plan.candidate_id, position]),
        run_id=plan.run_id,
        task_id=plan.task_id,
        candidate_id=plan.candidate_id,
        position=position,
        tool=plan.actions[position].tool,
        arguments=as_text(arguments),
        status=status,
        result=result,
    )
    Records(store).put(row)


def _stuck(plan: WinningPlan, position: int, status: str, result: str | None) -> InheritError:
    action = f"action {position + 1} of task {plan.task_id}, {cut(str(plan.actions[position]), 200)},"
    why = " ".join(cut((result or "it was cut short").removeprefix("Error: "), 300).split())
    remedy = "then apply with --retry (retry=True) to make it or --skip (skip=True) to go on without it"
    if status == "failed":
        return InheritError(f"{action} failed: {why}. The rest wait. Look at the cause, {remedy}")
    return Stopped(f"{action} may or may not have happened: {why}. Look at the data, {remedy}")


def _actions(stored: list[Row] | None) -> list[Action]:
    return [Action(**action) for action in stored or ()]
