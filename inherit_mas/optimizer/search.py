"""What the search works with: it has teams run on rows, asks the meta-model, and records both."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

from inherit_mas.core.errors import InputError, ProviderError
from inherit_mas.core.events import NoteEvent, TeamEvent
from inherit_mas.core.grades import MACRO_F1
from inherit_mas.core.hashing import digest
from inherit_mas.core.schemas import Schema
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import identity
from inherit_mas.core.team import TeamSpec, WorkedExample, WorkedExamples
from inherit_mas.core.text import cut
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.evolution.lineage import PROMPT_VERSION, proposal_columns
from inherit_mas.models import client
from inherit_mas.models.model import Model
from inherit_mas.models.responses import estimate
from inherit_mas.models.types import Request, Usage, system, user
from inherit_mas.optimizer import learning
from inherit_mas.optimizer.budget import Budget
from inherit_mas.optimizer.evaluate import Evaluator
from inherit_mas.optimizer.history import History
from inherit_mas.optimizer.ranking import USUAL_CALL, Ranking
from inherit_mas.optimizer.split import Row, Split
from inherit_mas.optimizer.thresholds import Outcome
from inherit_mas.optimizer.trial import OLD, TAKE_NO_ROUND, OldTeam, Trial
from inherit_mas.runtime.ask import Caller
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import FREE, Cost
from inherit_mas.runtime.limits import all_of
from inherit_mas.runtime.spec import TaskSpec
from inherit_store import tables
from inherit_store.batches import MAX_BYTES

T = TypeVar("T")

USUAL_ROUNDS = 12
ROUNDS_ON_A_BUDGET = 100
FEW_ROUNDS = 3
_SAFETY = 1.15
_UNTRIED = 2
"""A team that has not run yet is taken to cost so many times the best agents."""
_ANOTHER_PATH = (
    "this search no longer takes the path that it took: start a new run, which inherits all that still applies"
)


def rounds_of(settings: Settings) -> int:
    has_budget = settings.budget_tokens is not None or settings.budget_usd is not None
    return settings.rounds if settings.rounds is not None else ROUNDS_ON_A_BUDGET if has_budget else USUAL_ROUNDS


class Search:
    """The teams tried so far, with the means to try another within the budget."""

    def __init__(
        self,
        gateway: Gateway,
        team: TeamSpec,
        evaluator: Evaluator,
        split: Split,
        history: History,
        old: OldTeam | None,
        labels: Sequence[str],
    ) -> None:
        self._gateway, self._evaluator, self._history = gateway, evaluator, history
        self.settings, self.split, self._ledger = gateway.settings, split, gateway.ledger
        self.old, self.labels = old, labels
        self.team = team
        """The first team. Every other is this one with another workflow."""
        self._caller = Caller(gateway, "", lambda: self._id(len(self.trials)))
        self.spec = TaskSpec(split.train[0].environment, split.train[0].task)
        """The spec of one training row. It stands for the kind of task: its brief, roles and tools."""
        self.trials: list[Trial] = []
        self.ranking = Ranking(self.trials, split.val, gateway, began_unpriced=history.began_unpriced)
        self.budget = Budget(gateway, history.cut_short_at)
        # Many rows at once, so that one node's calls go together and share a prefix cache.
        self._slots = asyncio.Semaphore(max(64, 2 * gateway.limits.concurrency))
        self.rounds = rounds_of(self.settings)
        self._test_requests = _distinct(split.test)

    @property
    def is_replaying(self) -> bool:
        """Whether a resumed run is still behind its stored teams. Until it has caught up, it stores no team."""
        return sum(trial.status != "unfinished" for trial in self.trials) < self._history.finished

    @property
    def rounds_used(self) -> int:
        return sum(trial.proposal.origin not in TAKE_NO_ROUND for trial in self.trials)

    @cached_property
    def cross_validated(self) -> list[Outcome]:
        """The classifier's outcomes on the training rows."""
        return learning.cross_validated(self.team.examples.root)

    async def learn(self) -> None:
        """With an embedding model, give the examples their vectors and fit a classifier, if the answers are labels."""
        if self.settings.embeddings and self.team.examples:
            learned = partial(learning.learned, gateway=self._gateway, site=self._caller.site("embedding"))
            may_try_one = bool(self.rounds or self.settings.min_precision or self.team.workflow.has_classifier)
            self.team = await learned(self.team, with_classifier=self.can_classify and may_try_one)
            if self.old and self.old.needs_vectors:
                old = await learned(self.old.team, with_classifier=self.old.team.workflow.has_classifier)
                self.old = replace(self.old, team=old)
            self.budget.count(self._caller.costs)

    async def refit(self) -> None:
        """Once the winner is chosen, let its classifier learn the validation rows too.

        Not if it can abstain, since its precision was shown for the weights that it has.
        """
        workflow = self.ranking.leader.workflow
        if workflow.has_classifier and not workflow.output.threshold and self.split.is_held_out:
            known = {example.answer for example in self.team.examples.root}
            more = (
                WorkedExample(task=r.task.text, answer=r.answer, shown=False)
                for r in self.split.val
                if r.answer in known
            )
            team = self.team.but(examples=WorkedExamples((*self.team.examples.root, *more)))
            self.team = await learning.learned(
                team, self._gateway, self._caller.site("embedding"), with_classifier=True
            )

    @property
    def can_classify(self) -> bool:
        """Whether a label is all that the output holds."""
        return bool(self.labels) and len(self.spec.schemas.output_schema.get("properties", ())) == 1

    async def begin(self, trial: Trial) -> None:
        trial.round, trial.by_macro_f1 = len(self.trials), self.spec.environment.headline_metric == MACRO_F1
        if trial.round < len(stored := self._history.workflows) and stored[trial.round] != trial.proposal.workflow:
            raise InputError(_ANOTHER_PATH)
        self.trials.append(trial)
        if not self.is_replaying:
            await self._ledger.journal.commit(self._row(trial, self.ranking.leader))

    async def finish(self, trial: Trial) -> None:
        if not self.is_replaying:
            leader, has_just_caught_up = self.ranking.leader, len(self.trials) == self._history.finished
            changed = (t for t in self.trials if t is trial or t.status == "validated" or has_just_caught_up)
            await self._ledger.journal.commit(*(self._row(t, leader) for t in changed))
        metric = trial.metric(self.split.val) if trial.status == "validated" else None
        self._ledger.emit(TeamEvent(self._id(trial.round), trial.round, trial.change, trial.status, metric))

    def save_file(self) -> None:
        """Keep a team file with the leader, unless it is too large for a row.

        If there is room it has all the examples and weights, so that any validated team's file can be made from it.
        """
        leader = self.ranking.leader
        workflow = leader.workflow
        texts = (team.model_dump_json() for team in (self.team.but(workflow=workflow), self.team.saved_with(workflow)))
        if text := next((text for text in texts if len(text.encode()) < MAX_BYTES // 2), None):
            row = self._row(leader, leader)
            self._ledger.journal.add(tables.Team.model_validate(row, update={"file": text}))

    def require_same_path(self) -> None:
        """Raise InputError if a resumed search has ended before the point that it had reached."""
        if self.is_replaying:
            raise InputError(_ANOTHER_PATH)

    def require_an_output(self) -> None:
        """Raise ProviderError, with the count and the causes, if teams have run and none ever gave an output."""
        errors = [found.error for trial in self.trials for found in trial.evaluations.values()]
        if errors and all(errors):
            causes = "; ".join(f"{count:,} of {cut(str(why), 500)}" for why, count in Counter(errors).most_common(3))
            raise ProviderError(f"no reply was usable, in {len(errors):,} tries on the rows: {causes}")

    async def evaluate(self, trial: Trial, rows: Sequence[Row]) -> None:
        """Run the team on those of the rows that it has not run on. Raises OverBudget if that would cost the test."""
        rows, team_id = [row for row in rows if row not in trial.evaluations], self._id(trial.round)
        done = self._history.done.get(team_id, ())
        if new := _distinct(row for row in rows if row.id not in done):
            comes_first = rows[0].split == "test" or (trial.round, rows[0].split) == (0, "val")
            self.budget.require(self._per_row(trial) * new + (FREE if comes_first else self._test_cost(trial)))

        old = self.old if trial.proposal.origin == OLD else None

        async def run(row: Row) -> None:
            async with self._slots:
                seen = replace(row, environment=old.environments[id(row.environment)]) if old else row
                trial.evaluations[row], costs = await self._evaluator.evaluate(team_id, trial, (old or self).team, seen)
                self.budget.count(costs)

        await all_of(*map(run, rows))

    async def ask_meta(self, brief: str, case: str, schema: Schema, read: Callable[[dict[str, Any]], T]) -> T:
        """Ask the meta-model, and book the call to the team that comes next. Raises ModelFailure or OverBudget."""
        model = self._gateway.models["meta"]
        if self.budget.is_set and len(self.trials) >= len(self._history.workflows):
            sent = _cost(model, estimate(model.resolve(Request([system(brief), user(case)], schema), ())))
            self.budget.require(sent * 2 + _cost(model, Usage(0, model.output_cap)))
            self.budget.require(sent + self._test_cost(self.ranking.leader))
        try:
            return await self._caller.asking("meta", attempt=len(self.trials))(brief, case, schema, read)
        finally:
            self.budget.count(self._caller.costs)

    def forecast(self) -> None:
        """Say how far the budget will reach, once the first team has run on a few rows."""
        first, val = self.trials[0], self.split.val
        each = self._per_row(first)
        if not (each.tokens and self.split.is_held_out):  # a classifier tells nothing of what agents will cost
            return
        one_round = each * (15 + _distinct(val) / 2) + _cost(self._gateway.models["meta"], USUAL_CALL)
        fixed = each * (_distinct(val) - _distinct(first.evaluations)) + self._test_cost(Trial(Proposal("", None)))
        text = f"A task costs about {each.tokens:,.0f} tokens, and a round about {one_round.tokens:,.0f}."
        if (rounds := self.budget.times(one_round, after=fixed)) < self.rounds:
            text += f" After the test's share, the budget buys about {max(0, round(rounds))} rounds."
            if round(rounds) < FEW_ROUNDS:
                text = f"warning: {text} That is few: raise it, or use fewer validation and test rows."
        self._ledger.emit(NoteEvent(text))

    def _per_row(self, trial: Trial) -> Cost:
        """Estimate what a team costs on one row, with the judge if that stands in for the metric."""
        known = list(trial.evaluations)
        if not known:
            is_inherited = trial.proposal.edit and trial.proposal.edit.op in ("classify", "escalate", "abstain")
            like = self.ranking.best_agents or self.trials[0]
            return FREE if trial is like or is_inherited else self._per_row(like) * _UNTRIED
        return trial.cost(known) + self._evaluator.judge_cost

    def _test_cost(self, challenger: Trial) -> Cost:
        """Estimate the cost of testing the first team and the dearer of the leader and the challenger.

        It leaves room for the output cap of the last call.
        """
        first, worker = self.trials[0], self._gateway.models["worker"]
        others = [self._per_row(trial) for trial in (self.ranking.leader, challenger) if trial is not first]
        each = self._per_row(first) + max(others, key=lambda cost: (cost.usd, cost.tokens), default=FREE)
        return each * (_SAFETY * self._test_requests + 2) + _cost(worker, Usage(0, worker.output_cap))

    def _id(self, round_number: int) -> str:
        return digest([self._ledger.run_id, "team", round_number, PROMPT_VERSION])[:12]

    def _row(self, trial: Trial, leader: Trial) -> tables.Team:
        ran = [row for row in self.split.val if row in trial.evaluations]
        return tables.Team(
            id=self._id(trial.round),
            run_id=self._ledger.run_id,
            parent_id=self._id(parent.round) if (parent := trial.proposal.parent) else None,
            round=trial.round,
            status=trial.status,
            **proposal_columns(trial.proposal),
            error=trial.proposal.error,
            val_metric=trial.metric(ran) if trial.status == "validated" else None,
            tokens_per_task=round(trial.cost(ran).tokens, 1) if ran else None,
            usd_per_task=trial.cost(ran).usd if ran and self._is_priced(trial) else None,
            selected=trial is leader,
        )

    def _is_priced(self, trial: Trial) -> bool:
        embedding, workflow = self._gateway.models.get("embedding"), trial.workflow
        embeds = embedding and (workflow.has_classifier or any(node.examples or node.tools for node in workflow.nodes))
        rates = [self.ranking.rate(node.model) for node in workflow.nodes if node.kind == "agent"]
        return None not in rates and not (embedding and embeds and client.price(embedding, USUAL_CALL) is None)


def _distinct(rows: Iterable[Row]) -> int:
    """How many of the rows are paid for, since equal requests are made once."""
    return len({identity(row.task) for row in rows})


def _cost(model: Model, usage: Usage) -> Cost:
    return Cost(usage.tokens, client.price(model, usage) or 0)
