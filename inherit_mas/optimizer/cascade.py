"""Cascades: putting cheaper stages before the best agents, and letting the last stage abstain.

These teams are fitted to outputs that the search has already, so they take no round and nearly no token.
"""

import math
from collections.abc import Generator, Iterator

from inherit_mas.core.workflow.edits import CLASSIFIER, Edit
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.thresholds import Outcome, escalation_threshold, precision_threshold
from inherit_mas.optimizer.trial import FITTED, Trial

MUCH_CHEAPER = 0.5
"""A model is tried as an earlier stage if its price is at most this share of the later one's."""

Steps = Generator[Proposal[Trial], None, Trial]
"""A generator that yields a team if that has to be tried first, and otherwise returns the team's trial."""


def fitted_teams(search: Search) -> Iterator[Proposal[Trial]]:
    """Yield the cascades and abstaining teams to try, built on the best agents so far.

    Take only the first, since the rest depend on how it does.
    """
    classifier = search.ranking.trial_of(Workflow(nodes=(CLASSIFIER,)))
    agents = cascade = search.ranking.best_agents
    if agents and cascade:
        for model in _cheaper_models(search, agents.workflow):
            stage = yield from _edited(search, agents, Edit(op="move_team", node="", model=model, threshold=0))
            cascade = yield from _escalating(search, stage, cascade)
        if classifier:
            cascade = yield from _escalating(search, classifier, cascade)
    if precision := search.settings.min_precision:
        for trial in filter(None, (classifier, agents, cascade)):
            outcomes = [*_outcomes(search, trial), *(search.cross_validated if trial is classifier else ())]
            if threshold := precision_threshold(outcomes, precision):
                yield from _edited(
                    search, trial, Edit(op="abstain", node=trial.workflow.output.id, threshold=threshold)
                )


def _escalating(search: Search, stage: Trial, then: Trial) -> Steps:
    """The stage followed by the other team or, if that would not help, the other team alone."""
    outcomes, settings = _outcomes(search, stage), search.settings
    theirs = [then.evaluations[row].metric for row in search.split.val]
    if not (threshold := escalation_threshold(outcomes, theirs, settings.tolerance)):
        return then
    if settings.min_precision:  # no later stage can take back this one's mistakes
        threshold = max(threshold, precision_threshold(outcomes, settings.min_precision) or 0)
    edit = Edit(op="escalate", node=then.workflow.output.id, stage=stage.workflow, threshold=threshold)
    return (yield from _edited(search, then, edit))


def _edited(search: Search, parent: Trial, edit: Edit) -> Steps:
    workflow = edit.apply(parent.workflow, search.spec.grammar)
    if search.spec.grammar.problem(workflow):  # it has too many nodes
        return parent
    if not (trial := search.ranking.trial_of(workflow)):
        yield Proposal(FITTED, workflow, parent, edit)
    assert trial
    return trial


def _outcomes(search: Search, trial: Trial) -> list[Outcome]:
    """Return a team's confidence and metric on each validation row.

    A row that an earlier stage answered passes any threshold of the last.
    """
    found, last = (trial.evaluations[row] for row in search.split.val), trial.workflow.output.id
    return [(one.confidence or 0 if one.answered_by == last else math.inf, one.metric) for one in found]


def _cheaper_models(search: Search, workflow: Workflow) -> list[str]:
    """Return the models that are much cheaper than the last node's, the dearest first. The run's own is `""`."""
    now = search.ranking.rate(workflow.output.model)
    rates = {name: search.ranking.rate(name) for name in ("", *search.settings.node_models)}
    cheaper = {name: rate for name, rate in rates.items() if now and rate is not None and rate <= MUCH_CHEAPER * now}
    return sorted(cheaper, key=lambda name: -cheaper[name])
