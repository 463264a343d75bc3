"""Making the writes of a winning plan, each at most once unless the user says otherwise."""

import asyncio
import inspect
import json
import math
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from inherit_mas.app.methods import built_in_methods, is_own
from inherit_mas.core.errors import InheritError, InputError, Stopped
from inherit_mas.core.hashing import digest
from inherit_mas.core.logs import log
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.evolution.standings import is_confident
from inherit_mas.tools.plan import Action
from inherit_mas.tools.references import Unresolved, resolved, result_of
from inherit_store import Store, tables
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW

Row = dict[str, Any]
_Note = Callable[[Row, str, str | None], None]
"""Commits an action's arguments, status and result."""

_WINNERS = """
SELECT task_id, task, candidate_id, valid AND NOT c.abstained, c.output -> 'actions', c.confidence
FROM results r JOIN candidates c USING (run_id, task_id, candidate_id) WHERE run_id = ? ORDER BY position
"""


@dataclass(frozen=True)
class WinningPlan:
    """The writes that a task's winner asks for."""

    run_id: str
    task_id: str
    task: str
    candidate_id: str
    valid: bool
    actions: Sequence[Action]
    confidence: float | None = None

    def remaining(self, rows: Mapping[int, tables.Action]) -> list[tuple[int, Action]]:
        """The actions that these rows do not settle, with their positions."""
        return [(n, action) for n, action in enumerate(self.actions) if not is_settled(rows.get(n))]

    @property
    def caution(self) -> str:
        """A line for whoever reviews a plan whose confidence was measured and is low. Otherwise it is empty."""
        if self.confidence is None or is_confident(self.confidence):
            return ""
        return f"Its confidence is only {self.confidence:.2f}, so check each write."


@dataclass(frozen=True)
class Consent:
    """What the user has chosen for a plan that cannot simply go ahead."""

    retry: bool = False
    """Make the action that failed, or whose outcome is unknown, once more."""
    skip: bool = False
    """Go on without that action."""
    again: bool = False
    """Make the writes even if another run of the same task has made them."""

    def __post_init__(self) -> None:
        if self.retry and self.skip:
            raise InputError("choose one of retry and skip")


class RivalPlan(InheritError):
    """Another run has applied a different plan for the same task."""


def may_be_applied(method: str) -> bool:
    """Whether a run of this method solved its tasks for the user.

    The kinds are named, so that any other run, such as a search or a served team, can never make a write.
    """
    return method in built_in_methods() or is_own(method)


def require_applicable(store: Store, run_id: str) -> None:
    """Raise an error if the run has been removed, or is of a kind whose plans are never applied."""
    run = Records(store).get(tables.Run, [run_id]).get(run_id)
    if not run or run.status == "removed":
        raise InheritError(f"run {run_id} has been removed, so its plan cannot be applied: solve the task again")
    if not may_be_applied(run.method):
        raise InputError(
            f"run {run_id} is of the kind {run.method!r}, whose plans are never applied: "
            "only those of `run`, `solve`, `evolve` and `evolve_many` are"
        )


def winning_plans(store: Store, run_id: str, task_ids: Collection[str]) -> list[WinningPlan]:
    """Read the winning plans of some tasks from the store.

    Name only tasks that have write tools. In any other task, an output field called `actions` is the user's own data.
    """
    if not task_ids:
        return []
    rows = [row for row in store.sql(_WINNERS, [run_id], max_rows=EVERY_ROW).rows if row[0] in task_ids]
    return [
        WinningPlan(run_id, task, text, winner, valid, _actions(actions), confidence)
        for task, text, winner, valid, actions, confidence in rows
    ]


@dataclass(frozen=True)
class Progress:
    """How far a plan has got, in its own run or in others that had the same plan."""

    series: int
    """`again` starts a new series, which disregards all earlier ones. Without it, a plan goes on with its own."""
    rows: dict[int, tables.Action]
    """What has become of each action, by position."""


def standing(store: Store, plan: WinningPlan, consent: Consent) -> Progress:
    """Work out how far a plan has got. Raise an error if it may not go ahead."""
    if not plan.valid:
        raise InheritError(f"task {plan.task_id} has no valid result, so its plan cannot be applied")
    require_applicable(store, plan.run_id)
    records, own = Records(store), plan.candidate_id
    history = records.actions_for(plan.run_id, plan.task_id, plan.task)
    winners = records.get(tables.Candidate, [own, *(row.candidate_id for row in history)])
    plans = {name: json.loads(winner.output or "{}").get("actions") for name, winner in winners.items()}
    series_of = {row.candidate_id: row.series or 0 for row in sorted(history, key=lambda row: row.series or 0)}
    latest = max(series_of.values(), default=0)
    series = latest + 1 if consent.again else series_of.get(own, latest)
    rows: dict[int, tables.Action] = {}
    rivals = []
    for row in history:
        if row.candidate_id == own:
            rows[row.position] = row
        elif series_of[row.candidate_id] < series:
            continue
        elif plans.get(row.candidate_id) == plans[own]:
            if not is_settled(rows.get(row.position)):
                rows[row.position] = row
        # An action that was skipped may have happened: that is one reason to skip it.
        elif row.status != "failed" and (row.candidate_id in plans or _is_in(plan, row)):
            rivals.append(row.run_id)
    if rivals and plan.remaining(rows):
        raise RivalPlan(
            f"run {rivals[-1]} has applied another plan for task {plan.task_id}; "
            "to apply this one as well, name that task alone and pass --again (again=True)"
        )
    for position, row in rows.items():
        if not is_settled(row) and not (consent.retry or consent.skip):
            raise _stuck(plan, position, row.status, row.result)
    return Progress(series, rows)


def applied_elsewhere(store: Store, plan: WinningPlan) -> str | None:
    """The last other run that made a write for this plan's task, or may have."""
    history = Records(store).actions_for(plan.run_id, plan.task_id, plan.task)
    return next((row.run_id for row in reversed(history) if row.run_id != plan.run_id and row.status != "failed"), None)


def _is_in(plan: WinningPlan, row: tables.Action) -> bool:
    """Whether this plan would repeat an action whose own plan is no longer in the store."""
    made = json.loads(row.arguments).items()
    return any(action.tool == row.tool and made <= action.arguments.items() for action in plan.actions)


def is_settled(row: tables.Action | None) -> bool:
    return row is not None and row.status in ("done", "skipped")


async def apply_plan(
    store: Store,
    plan: WinningPlan,
    tools: Sequence[Tool],
    consent: Consent,
    on_done: Callable[[Observation], None] = lambda _: None,
) -> list[Observation]:
    """Make the plan's remaining writes, and return their results.

    Each write is recorded as started before it runs, and with its outcome afterwards, so a kill cannot hide one.
    """
    writers = {tool.name: tool for tool in tools if tool.writes}
    made = []
    with Records(store).claim(f"apply-{digest(plan.task)}", "a plan for this task is being applied right now"):
        progress = standing(store, plan, consent)
        rows = progress.rows
        todo = plan.remaining(rows)
        for _, action in todo:
            tool = writers.get(action.tool)
            if problem := tool.misuse(action.arguments) if tool else f"there is no write tool {action.tool!r}":
                raise InputError(f"the plan no longer fits the tools: {problem}")
        if others := sorted({row.run_id for row in rows.values() if is_settled(row)} - {plan.run_id}):
            log().warning("writes that an earlier run made are left out", task=plan.task_id, run=", ".join(others))
        results = {
            position + 1: result_of(writers[row.tool], row.result or "")
            for position, row in rows.items()
            if row.status == "done" and row.tool in writers
        }
        for position, action in todo:
            note = partial(_note, store, plan, progress.series, position)
            if position in rows and consent.skip:
                note(action.arguments, "skipped", rows[position].result)
            else:
                made.append(await _make(plan, position, writers[action.tool], results, note))
                results[position + 1] = result_of(writers[action.tool], made[-1].result)
                on_done(made[-1])
    return made


async def _make(plan: WinningPlan, position: int, tool: Tool, results: Mapping[int, Any], note: _Note) -> Observation:
    planned = plan.actions[position].arguments
    try:
        arguments = resolved(tool, planned, results)
    except Unresolved as problem:
        note(planned, "failed", str(problem))
        raise _stuck(plan, position, "failed", str(problem)) from None
    write = _Watched(tool.function)
    note(arguments, "started", None)
    try:
        # Timed here and not by the tool, because a write that is late has not failed: it may yet happen.
        async with asyncio.timeout(tool.timeout):
            seen = await replace(tool, function=write, timeout=math.inf).invoke(arguments)
    except TimeoutError:
        note(arguments, "started", late := f"no result in {tool.timeout:g} s")
        raise _stuck(plan, position, "started", late) from None
    if write.returned and seen.failed:  # the write was made, whatever became of its result
        seen = replace(seen, result=f"Done, but the result cannot be read. {seen.result}", failed=False)
    note(arguments, "failed" if seen.failed else "done", seen.result)
    if seen.failed:
        raise _stuck(plan, position, "failed", seen.result)
    return seen


@dataclass
class _Watched:
    """A write's function, and whether it has returned. A generator has not, since it has yet to run."""

    function: Callable[..., Any]
    returned: bool = False

    def __call__(self, /, **arguments: Any) -> Any:
        result = self.function(**arguments)
        return self._awaited(result) if inspect.isawaitable(result) else self._seen(result)

    async def _awaited(self, pending: Awaitable[Any]) -> Any:
        return self._seen(await pending)

    def _seen(self, result: Any) -> Any:
        self.returned = not (inspect.isgenerator(result) or inspect.isasyncgen(result))
        return result


def _note(
    store: Store, plan: WinningPlan, series: int, position: int, arguments: Row, status: str, result: str | None
) -> None:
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
        series=series,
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
