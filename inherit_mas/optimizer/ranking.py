"""Which of a search's teams is best, by their validation metric and their price."""

from collections.abc import Sequence

from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.models import client
from inherit_mas.models.types import Usage
from inherit_mas.optimizer.split import Row
from inherit_mas.optimizer.thresholds import is_clear
from inherit_mas.optimizer.trial import FITTED, OLD, UPDATE, Trial
from inherit_mas.runtime.gateway import Gateway

USUAL_CALL = Usage(2000, 200)
FEW_ROWS = 30


class Ranking:
    """Ranks a search's trials, whose list grows as the search goes on."""

    def __init__(self, trials: Sequence[Trial], val: Sequence[Row], gateway: Gateway, *, began_unpriced: bool) -> None:
        self._trials, self._val, self._began_unpriced = trials, val, began_unpriced
        self._settings, self._models = gateway.settings, gateway.models

    @property
    def leader(self) -> Trial:
        """The team that the search would return now. Under `--min-precision`, one that can abstain comes first."""
        eligible = self._validated
        if shown := [trial for trial in eligible if trial.proposal.edit and trial.proposal.edit.op == "abstain"]:
            eligible = shown
        elif self._settings.min_precision and (kept := [t for t in eligible if t.workflow.output.threshold]):
            eligible = kept
        elif eligible and eligible[0].proposal.origin == UPDATE and len(self._val) < FEW_ROWS:
            # The saved team was chosen on more rows, and corrections are no fair sample of its tasks.
            eligible = [eligible[0], *(trial for trial in eligible if self._clearly_beats(trial, eligible[0]))]
        return self._cheapest_within(self._settings.tolerance, eligible) if eligible else self._trials[0]

    @property
    def validated_agents(self) -> list[Trial]:
        """The teams of agents alone that answer every task. Only these are edited."""
        agents = (trial for trial in self._validated if not trial.workflow.is_fitted)
        # A stage pays to measure its confidence, which is wasted unless every team has to.
        return [trial for trial in agents if trial.proposal.origin != FITTED or self._settings.min_precision]

    @property
    def best_agents(self) -> Trial | None:
        return self._cheapest_within(0, agents) if (agents := self.validated_agents) else None

    @property
    def cheapest_agents(self) -> Trial:
        """The cheapest team of agents alone that scores within the tolerance of the best."""
        return self._cheapest_within(self._settings.tolerance, self.validated_agents)

    @property
    def _validated(self) -> list[Trial]:
        """The validated trials. An old team is left out, since returning it would lose the new rows."""
        return [trial for trial in self._trials if trial.status == "validated" and trial.proposal.origin != OLD]

    def _clearly_beats(self, trial: Trial, other: Trial) -> bool:
        return is_clear([trial.evaluations[row].metric - other.evaluations[row].metric for row in self._val])

    def _cheapest_within(self, tolerance: float, trials: Sequence[Trial]) -> Trial:
        """The cheapest within the tolerance of the best on validation; on a tie the better, then the earlier."""
        val = self._val
        metrics = {trial: trial.metric(val) for trial in trials}
        least = round(max(metrics.values()) - tolerance, 12)
        good = (trial for trial in trials if metrics[trial] >= least)
        return min(good, key=lambda trial: (self.price(trial, val), -metrics[trial], trial.cost(val).tokens))

    def trial_of(self, workflow: Workflow) -> Trial | None:
        """The validated trial of this workflow, if it has one."""
        return next((trial for trial in self._validated if trial.workflow.shape() == workflow.shape()), None)

    def price(self, trial: Trial, rows: Sequence[Row]) -> float:
        """What makes a team the cheaper: dollars, if every model has a price and not all are free, and else tokens."""
        rates = [self.rate(name) for name in (self._settings.model, *self._settings.node_models)]
        # Giving the only model its price afterwards must not change the path, which would be paid for.
        is_late = self._began_unpriced and not self._settings.node_models
        return trial.cost(rows).usd if None not in rates and any(rates) and not is_late else trial.cost(rows).tokens

    def rate(self, name: str | None) -> float | None:
        """The dollars for a typical call of a node's model."""
        return client.price(self._models.get(f"worker:{name}", self._models["worker"]), USUAL_CALL)
