"""Finding one team for a whole data set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from inherit_mas.api.arguments import Check, Column, Judge, Metric, Where, environment_of, opened, settings_with
from inherit_mas.api.result import ledger_of
from inherit_mas.api.team import Team
from inherit_mas.api.waiting import carry_out, wait_for
from inherit_mas.app.data_set import prepare
from inherit_mas.app.loader import select_tasks
from inherit_mas.app.search_run import SearchRun
from inherit_mas.app.tasks.environment import Docs, Roles, Sandbox, Tools
from inherit_mas.core.errors import OverBudget
from inherit_mas.core.settings import naming_keywords
from inherit_mas.report.optimization import optimization


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Optimized:
    """What `optimize` returns: the best team that it found, and how that team scored."""

    run_id: str
    team: Team
    first: dict[str, Any]
    """How the team that the search started from did: its `val` and `test` metric, and its `tokens_per_task`.
    A figure that was not measured is None."""
    best: dict[str, Any]
    """The same figures for the best team."""
    gain: dict[str, float] | None
    """How much better the best team is than the first on the test rows: the `mean` difference, and the `low` and
    `high` end of its paired 95% interval."""
    verdict: str
    """A few sentences that say whether a gain was shown, and what to keep in mind when you read the figures."""
    labels: Sequence[dict[str, Any]]
    """The best team's scores by label, if the answers are labels. Each entry has the `label`, its numbers of
    `val_rows` and `test_rows`, and the `val` and `test` score."""
    fields: Sequence[dict[str, Any]] = ()
    """The best team's `val` and `test` score for each `field`, if the output has several."""
    stages: Sequence[dict[str, Any]] = ()
    """How each stage of a classifier or a cascade did on the test rows. Each entry has the stage's last `node` and its
    `model`, the `share` of rows that it answered, its `metric` on those, and its `tokens_per_task` and
    `usd_per_task`."""
    abstained: float | None = None
    """The share of the test rows on which the best team gave no answer because it was unsure, if it may do that."""
    precision: float | None = None
    """The best team's metric on the test rows that it did answer."""
    failures: Sequence[dict[str, Any]]
    """Why outputs were missing or invalid. Each entry has a `cause`, its `count` and the ids of its `rows`."""
    teams: Sequence[dict[str, Any]]
    """Every team that was tried, as rows of the SQL view `teams`."""
    frontier: Sequence[str]
    """The ids of the validated teams that no other beats on both quality and cost."""
    ledger: dict[str, Any]
    """What the search cost: `spent_tokens`, `inherited_tokens` and `spent_usd`, which is None if a price is unknown."""

    def __repr__(self) -> str:
        return f"Optimized({self.team}, verdict={self.verdict!r}, run_id={self.run_id!r})"


# fmt: off
def optimize(
    rows: Any, *, input: Column | Sequence[Column] = None, answer: Column = None, id: Column = None,
    encoding: str | None = None, sheet: str | None = None, quotes: str | None = None,
    metric: Metric = None, output: Any = None, val: Any = None, test: Any = None, tools: Tools = (),
    check: Check[Any] = None, judge: Judge[Any] = None, sandbox: Sandbox | None = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, progress: bool = True, **settings: Any,
) -> Optimized:
    """Find one team that does well on rows like these. The arguments not listed here are those of `evolve_many`.

    Args:
        val: The validation rows, on which teams are compared. Give them in any form that `rows` takes, or give a
            fraction of `rows`.
        test: The test rows, which are scored only once, at the end. Give them as you would `val`, or 0 for none.
        judge: A function that scores the outputs if the rows have no answers. The default is a model.
        **settings: Any setting in docs/settings.md, such as `rounds`, `models`, `embeddings` and `budget_usd`. To
            update a saved team, pass it as `workflow`.

    Returns:
        The best team, with its scores. If the budget runs out, this is the best team found until then.

    Raises:
        InputError: An argument or a row is wrong, there are too few rows, or the metric raised.
        ProviderError: The provider refuses every call, or no reply was usable.
        Stopped: The retries ran out. If you call again, the calls that were paid for are reused.
        StoreError: The store cannot be used.

    Example:
        best = optimize("tickets.csv", input=["subject", "body"], answer="queue", budget_usd=2)
        best.team.save("team.json")
    """
    return wait_for(optimize_async(
        rows, input=input, answer=answer, id=id, encoding=encoding, sheet=sheet, quotes=quotes, metric=metric,
        output=output, val=val, test=test, tools=tools, check=check, judge=judge, sandbox=sandbox, brief=brief,
        roles=roles, docs=docs, store=store, progress=progress, **settings,
    ))


async def optimize_async(
    rows: Any, *, input: Column | Sequence[Column] = None, answer: Column = None, id: Column = None,
    encoding: str | None = None, sheet: str | None = None, quotes: str | None = None,
    metric: Metric = None, output: Any = None, val: Any = None, test: Any = None, tools: Tools = (),
    check: Check[Any] = None, judge: Judge[Any] = None, sandbox: Sandbox | None = None, brief: str | None = None,
    roles: Roles = None, docs: Docs = None, store: Where = None, progress: bool = True, **settings: Any,
) -> Optimized:
    """The async form of `optimize`. If it is cancelled, the calls in flight are saved first."""
    with naming_keywords():
        shares = {name: part for name, part in (("val", val), ("test", test)) if isinstance(part, int | float)}
        chosen = settings_with(judge, settings | shares)
        tools = list(tools) if isinstance(tools, Iterator) else tools  # each set of rows gets them
        read = partial(
            environment_of, team=chosen.team, input=input, answer=answer, id=id, encoding=encoding, sheet=sheet,
            quotes=quotes, metric=metric, output=output, tools=tools, check=check, sandbox=sandbox, brief=brief,
            roles=roles, docs=docs,
        )
        # fmt: on
        environment = read(rows)
        val, test = (part if part is None or isinstance(part, int | float) else read(part) for part in (val, test))
        tasks = select_tasks(environment, None)
        with opened(store) as held:
            job, data = await prepare(held, environment, tasks, val, test, chosen, judge=judge)
            await carry_out(run := SearchRun(held, job, data), progress=progress)
            return _optimized(run)


def _optimized(run: SearchRun) -> Optimized:
    if run.problem and not (isinstance(run.problem, OverBudget) and run.team):
        raise run.problem
    assert run.team, "a search that ended well has a first team"
    found = optimization(run.store, run.run_id)
    reported: tuple[str, ...] = "run_id", "first", "best", "gain", "verdict", "labels", "failures", "teams", "frontier"
    reported += "fields", "stages", "abstained", "precision"
    return Optimized(
        team=Team(run.team, run.job.serving(run.team)),
        ledger=ledger_of(found),
        **{name: found[name] for name in reported},
    )
