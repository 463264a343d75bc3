"""What `evolve` returns."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Generic, TypeVar

from inherit_mas.api.waiting import wait_for
from inherit_mas.app.apply import Consent, WinningPlan, apply_plan
from inherit_mas.app.evolution_run import EvolutionRun, Winner
from inherit_mas.core.environment import Finding
from inherit_mas.core.metrics import Metrics
from inherit_mas.core.task import Task, identity
from inherit_mas.core.text import as_text, cut
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.report.costs import LEDGER
from inherit_mas.report.lineage import task_lineages
from inherit_mas.report.plain import plain
from inherit_mas.tools.plan import Action
from inherit_store import Store
from inherit_store.store import EVERY_ROW, in_memory

T = TypeVar("T", covariant=True)

_LEDGERS = f"SELECT task_id, {LEDGER} FROM calls WHERE run_id = ? GROUP BY task_id"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result(Generic[T]):
    """What `evolve` returns: the best output for a task, and the attempts that led to it. It holds no file open."""

    run_id: str
    task_id: str
    output: T | None
    """The best output, or None if no workflow gave one that could be read as the output type."""
    valid: bool
    """Whether there is an output and no finding is an error."""
    confidence: float | None = None
    """How sure the output is, from 0 to 1, or None if nothing could be measured. Use it to rank outputs: it is not a
    probability."""
    abstained: bool = False
    """Whether a team with `min_precision` withheld its output. It then has none, and scores 0."""
    findings: Sequence[Finding]
    """The errors and warnings that the checks found in the output."""
    workflow: Workflow
    """The workflow that gave the output. In a batch, it has no nodes if the task ended without a best candidate."""
    metrics: Metrics | None
    """The output's scores against the right answer or by your metric. None if the task has neither."""
    lineage: Sequence[dict[str, Any]]
    """Every attempt at the task, in order. Each is a row of the SQL view `candidates`, with `nodes` and `tokens`."""
    ledger: dict[str, Any]
    """What the task cost: `spent_tokens`, `inherited_tokens` and `spent_usd`, which is None if a price is unknown."""
    _plan: WinningPlan
    _tools: Sequence[Tool]
    _store: Path | Store | None
    """Where `apply` records its writes. A store in memory has no path, so it is kept open, but only for a plan."""

    @property
    def plan(self) -> Sequence[Action]:
        """The writes that `apply` would make, each with `tool` and `arguments`."""
        return self._plan.actions

    def apply(self, *, retry: bool = False, skip: bool = False, again: bool = False) -> list[Observation]:
        """Carry out the planned writes in order, leaving out any that have been made already.

        If a write fails or its outcome is unknown, the plan stops there. To go on, call again with `retry` or `skip`.

        Args:
            retry: Try the write that stopped the plan once more.
            skip: Leave that write out, and go on with the rest.
            again: Make the writes even if another run of the same task has made them, as for a weekly report. A later
                `retry` or `skip` does not need it again.

        Returns:
            An observation for each write that this call made.

        Raises:
            InheritError: An action failed, the result is not valid, its run has been removed, or another plan
                has been applied for the task.
            Stopped: An action may or may not have happened.

        Example:
            for seen in evolve("Refund order 7.", tools=[refund]).apply():
                print(seen.call, seen.result)
        """
        return wait_for(self.apply_async(retry=retry, skip=skip, again=again))

    async def apply_async(self, *, retry: bool = False, skip: bool = False, again: bool = False) -> list[Observation]:
        """The async form of `apply`."""
        if self._store is None and self.valid:
            return []
        with nullcontext(self._store) if isinstance(self._store, Store) else Store(self._store or ":memory:") as store:
            return await apply_plan(store, self._plan, self._tools, Consent(retry, skip, again))

    def __repr__(self) -> str:
        plan = f", actions={len(self.plan)}" if self.plan else ""
        return f"Result(output={cut(repr(self.output), 120)}, valid={self.valid}{plan}, run_id={self.run_id!r})"

    def _repr_html_(self) -> str:
        spent, inherited = self.ledger["spent_tokens"], self.ledger["inherited_tokens"]
        head = f"Run {self.run_id}: {'valid' if self.valid else 'not valid'}"
        nodes = ([n.id, n.instruction, ", ".join(n.inputs), ", ".join(n.tools)] for n in self.workflow.nodes)
        rounds = (
            [c["round"], c["origin"], c["valid"], c["score"], *c["tokens"].values(), "winner" * c["selected"]]
            for c in self.lineage
        )
        parts = [
            f"<p><b>{_text(head)}</b>. {spent:,} tokens spent, {inherited:,} inherited.</p>",
            f'<pre style="white-space: pre-wrap">{_text(as_text(self.output))}</pre>',
            _table(["Finding"], ([finding] for finding in self.findings)),
            _table(["Planned action"], ([action] for action in self.plan)),
            _table(["Node", "Instruction", "Reads", "Tools"], nodes),
            _table(["Round", "Origin", "Valid", "Score", "Spent", "Inherited", ""], rounds),
        ]
        # The classes keep Jupyter from reading the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def results_of(run: EvolutionRun) -> list[Result[Any]]:
    """Build a `Result` for each task of a run, in order, including the unfinished ones."""
    tasks = run.job.tasks
    ledgers = run.store.sql(_LEDGERS, [run.run_id], max_rows=EVERY_ROW).pairs()
    lineages = task_lineages(run.store, run.run_id, [task.id for task in tasks])
    return [_result(run, task, row, ledgers.get(task.id)) for task, row in zip(tasks, lineages, strict=True)]


def _result(run: EvolutionRun, task: Task, row: dict[str, Any], ledger: dict[str, Any] | None) -> Result[Any]:
    store, environment = run.store, run.job.environment
    if not (winner := row["candidate_id"] and run.winners.get(task.id)):
        why = Finding("error", row["error"] or "the run stopped before this task was finished")
        winner = Winner("", None, False, [why], Workflow(nodes=()))
    tools = environment.tools(task)
    output, valid = (None, False) if winner.abstained else (winner.output, winner.valid)
    actions = list(getattr(output, "actions", [])) if any(tool.writes for tool in tools) else []
    return Result(
        run_id=run.run_id,
        task_id=task.id,
        output=None if output is None else environment.unwrapped(output),
        valid=valid,
        abstained=winner.abstained,
        confidence=winner.confidence,
        findings=winner.findings,
        workflow=winner.workflow,
        metrics=row["metrics"],
        lineage=row["candidates"],
        ledger=ledger or {"spent_tokens": 0, "inherited_tokens": 0, "spent_usd": 0.0},
        _plan=WinningPlan(run.run_id, task.id, identity(task), winner.id, valid, actions, winner.confidence),
        _tools=tools,
        _store=store.path if not in_memory(store) else store if actions else None,
    )


def ledger_of(summary: dict[str, Any]) -> dict[str, Any]:
    """Return a run's totals from its summary, under the keys of `Result.ledger`."""
    return {f"{kind}_tokens": n for kind, n in summary["tokens"].items()} | {"spent_usd": summary["spent_usd"]}


def _text(value: object) -> str:
    return escape(plain("-" if value is None else value))


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{_text(c)}</{tag}>' for c in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return body and f"<table>{line('th', columns)}{body}</table>"
