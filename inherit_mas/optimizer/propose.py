"""Choosing the next team to try: an edit that needs no model, a synthesis, or the editor's answer to some failures."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from inherit_mas.core.workflow.edits import CLASSIFIER, Edit, with_threshold
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.core.workflow.menu import Menu
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.optimizer import editor
from inherit_mas.optimizer.failures import rows_to_diagnose
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.trial import Trial
from inherit_mas.runtime.worked_examples import fits

FREE_EDITS = ("follow", "direct", "nearest {last}")
"""The menu's edits that need no model, in the order tried. If `direct` holds, every later team is cheaper to try."""
RETRY_EVERY = 10
"""After so many rounds, an edit that needs no model is tried again on the team that then leads."""
MOST_FAILED_EDITS = 3


async def propose(search: Search) -> Trial | None:
    """Return the next team to try, or None once nothing is left to try."""
    leader, trials, val = search.ranking.leader, search.trials, search.split.val
    if search.team.classifier and not search.ranking.trial_of(alone := Workflow(nodes=(CLASSIFIER,))):
        return Trial(Proposal("free_edit", alone, trials[0], Edit(op="classify", node="")))
    is_perfect = leader.metric(val) == 1
    if is_perfect and len(leader.workflow.nodes) == 1 and leader.workflow.has_classifier:
        return None
    if not (agents := search.ranking.best_agents):
        return Trial(Proposal("agents", _agents_alone(search), trials[0]))
    tolerant = [(search.ranking.cheapest_agents, True)] if search.settings.tolerance else []
    for parent, only_savings in [(agents, is_perfect), *tolerant]:
        if free := next(_free_edits(search, parent.workflow, only_savings=only_savings), None):
            return Trial(Proposal("free_edit", free.apply(parent.workflow, search.spec.grammar), parent, free))
    if is_perfect or all(trial.status == "failed" for trial in trials[-MOST_FAILED_EDITS:]):
        return None
    if not search.settings.workflow and all(trial.proposal.origin != "synthesis" for trial in trials):
        return Trial(await editor.synthesize(search, agents))
    parent = _pick_parent(search, agents)
    # A weak editor adds agents whatever it is told. Without tools they have nothing to find, so words come first.
    edited_before = any(t.proposal.parent is parent and t.proposal.origin == "refinement" for t in trials)
    menu = replace(menu_of(search, parent.workflow), only_rewrites=not (edited_before or search.spec.tools))
    rows = await rows_to_diagnose(search, parent)
    return Trial(await editor.edit(search, parent, menu, rows), rows)


def menu_of(search: Search, workflow: Workflow) -> Menu:
    """The usual menu, and the edits that only a data set allows."""
    settings, environment = search.settings, search.spec.environment
    return Menu(
        workflow,
        search.spec.grammar,
        {trial.workflow.shape() for trial in search.trials if trial.proposal.workflow},
        offers_examples=any(map(fits, search.team.examples.root)),
        offers_follow=settings.free_edits and "further_reads" in search.team.hooks,
        offers_direct=search.team.reasoning_field not in environment.output.model_fields,
        models=(settings.model, *settings.models) if settings.models else (),
    )


def _agents_alone(search: Search) -> Workflow:
    """Return agents that answer every task, for a fitted first team: its last stage, or else one agent."""
    last = search.team.workflow.stages[-1]
    agents = search.spec.grammar.minimal() if last.has_classifier else last
    return with_threshold(agents, 0 if search.settings.min_precision else None)


def _free_edits(search: Search, workflow: Workflow, *, only_savings: bool) -> Iterator[Edit]:
    """Edits that cost no meta tokens, and have not been tried lately."""
    epoch = len(search.trials) // RETRY_EVERY * RETRY_EVERY
    menu = menu_of(search, workflow)
    tried = {(edit.op, edit.node, edit.model) for trial in search.trials[epoch:] if (edit := trial.proposal.edit)}

    def is_saving(edit: Edit) -> bool:
        now, then = search.ranking.rate(workflow.node(edit.node).model), search.ranking.rate(edit.model)
        return then < now if now and then is not None else bool(edit.model)

    usual = [menu.entries.get(label.format(last=workflow.output.id)) for label in FREE_EDITS]
    offered = list(filter(None, menu.entries.values()))
    if only_savings:
        usual = [edit for op in ("skip_reasoning", "remove_node") for edit in offered if edit.op == op]
    moves = [edit for edit in offered if edit.op == "move_model"]
    dearer = [] if only_savings else [edit for edit in moves if edit.node == workflow.output.id and edit.model]
    for edit in (*usual, *filter(is_saving, moves), *dearer):
        if edit and (edit.op, edit.node, edit.model) not in tried:
            yield edit
    if only_savings:
        yield from _fewer_examples(menu)


def _fewer_examples(menu: Menu) -> Iterator[Edit]:
    """For each node that has examples, the edit that halves them."""
    for node in menu.workflow.nodes:
        if node.examples:
            half = node.examples.count // 2
            fewer = node.examples.model_copy(update={"count": half}) if half else None
            edit = Edit(op="give_examples", node=node.id, examples=fewer)
            if edit.apply(menu.workflow, menu.grammar).shape() not in menu.already_run:
                yield edit


def _pick_parent(search: Search, leader: Trial) -> Trial:
    """Choose the team to edit.

    It is mostly the leader, and else a validated team, weighted by the rows on which it is best and the leader is not.
    """
    validated, rng = search.ranking.validated_agents, random.Random(f"{search.settings.seed} {len(search.trials)}")
    wins: Counter[Trial] = Counter()
    for row in search.split.val:
        best = max(trial.evaluations[row].metric for trial in validated)
        if leader.evaluations[row].metric < best:
            wins.update(trial for trial in validated if trial.evaluations[row].metric == best)
    return rng.choices(list(wins), list(wins.values()))[0] if wins and rng.random() < 1 / 4 else leader
