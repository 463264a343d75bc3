"""Choosing the next team to try: an edit that needs no model, a synthesis, or the editor's answer to some failures."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from inherit_mas.core.workflow.edits import Edit
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.core.workflow.menu import Menu
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.optimizer import editor
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.split import Row
from inherit_mas.optimizer.trial import Trial

FREE_EDITS = ("follow", "direct", "nearest {last}")
"""Entries of the menu, in order. If `direct` holds, every later team is cheaper to try."""
RETRY_EVERY = 10
"""Rounds, after which an edit that needs no model is tried again on the leader of the day."""
FAILURES_SHOWN, SUCCESSES_SHOWN = 3, 1
MOST_SCANNED, SCAN_BATCH = 32, 4
MOST_FAILED_EDITS = 3


async def propose(search: Search) -> Trial | None:
    """None once nothing is left to try."""
    leader, trials = search.leader, search.trials
    is_perfect = leader.metric(search.split.val) == 1
    if free := next(_free_edits(search, only_savings=is_perfect), None):
        edited = free.apply(leader.workflow, search.spec.grammar)
        return Trial(Proposal("free_edit", edited, leader, free))
    if is_perfect or all(trial.status == "failed" for trial in trials[-MOST_FAILED_EDITS:]):
        return None
    if not search.settings.workflow and all(trial.proposal.origin != "synthesis" for trial in trials):
        return Trial(await editor.synthesize(search))
    parent = _pick_parent(search)
    # A weak editor adds agents whatever it is told. Without tools they have nothing to find, so words come first.
    edited_before = any(t.proposal.parent is parent and t.proposal.origin == "refinement" for t in trials)
    menu = replace(menu_of(search, parent.workflow), only_rewrites=not (edited_before or search.spec.tools))
    rows = await _rows_to_diagnose(search, parent)
    return Trial(await editor.edit(search, parent, menu, rows), rows)


def menu_of(search: Search, workflow: Workflow) -> Menu:
    """The usual menu, and the edits that only a data set allows."""
    settings, environment = search.settings, search.spec.environment
    return Menu(
        workflow,
        search.spec.grammar,
        {trial.workflow.shape() for trial in search.trials if trial.proposal.workflow},
        offers_examples=bool(search.team.examples),
        offers_follow=settings.free_edits and "further_reads" in search.team.hooks,
        offers_direct=search.team.reasoning_field not in environment.output.model_fields,
        models=(settings.model, *settings.models) if settings.models else (),
    )


def _free_edits(search: Search, *, only_savings: bool) -> Iterator[Edit]:
    """Edits of the leader that cost no meta tokens, and have not been tried lately."""
    workflow, epoch = search.leader.workflow, len(search.trials) // RETRY_EVERY * RETRY_EVERY
    menu = menu_of(search, workflow)
    tried = {(edit.op, edit.node, edit.model) for trial in search.trials[epoch:] if (edit := trial.proposal.edit)}

    def is_saving(edit: Edit) -> bool:
        now, then = search.rate(workflow.node(edit.node).model), search.rate(edit.model)
        return then < now if now and then is not None else bool(edit.model)

    usual = [menu.entries.get(label.format(last=workflow.output.id)) for label in FREE_EDITS]
    offered = list(filter(None, menu.entries.values()))
    if only_savings:
        usual = [edit for op in ("skip_reasoning", "remove_node") for edit in offered if edit.op == op]
    for edit in (*usual, *(edit for edit in offered if edit.op == "move_model" and is_saving(edit))):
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


def _pick_parent(search: Search) -> Trial:
    """Mostly the leader. Else a validated team, weighted by the rows on which it is best and the leader is not."""
    leader, rng = search.leader, random.Random(f"{search.settings.seed} {len(search.trials)}")
    validated = [trial for trial in search.trials if trial.status == "validated"]
    wins: Counter[Trial] = Counter()
    for row in search.split.val:
        best = max(trial.evaluations[row].metric for trial in validated)
        if leader.evaluations[row].metric < best:
            wins.update(trial for trial in validated if trial.evaluations[row].metric == best)
    return rng.choices(list(wins), list(wins.values()))[0] if wins and rng.random() < 1 / 4 else leader


async def _rows_to_diagnose(search: Search, parent: Trial) -> Sequence[Row]:
    """A few training rows, mostly ones that the parent fails, and by preference ones that no editor has seen."""
    shown = Counter(row for trial in search.trials for row in trial.diagnosed)
    rows = sorted(search.split.train, key=shown.__getitem__)

    def known() -> list[Row]:
        return [row for row in rows if row in parent.evaluations]

    def failed() -> list[Row]:
        return [row for row in known() if parent.evaluations[row].metric < 1]

    unknown = [row for row in rows if row not in parent.evaluations][:MOST_SCANNED]
    while unknown and sum(shown[row] == shown[rows[0]] for row in failed()) < FAILURES_SHOWN:
        await search.evaluate(parent, unknown[:SCAN_BATCH])
        del unknown[:SCAN_BATCH]
    worst = sorted(failed(), key=lambda row: (shown[row], parent.evaluations[row].metric))[:FAILURES_SHOWN]
    rest = sorted((row for row in known() if row not in worst), key=lambda row: -parent.evaluations[row].metric)
    return [*worst, *rest[: FAILURES_SHOWN + SUCCESSES_SHOWN - len(worst)]]
