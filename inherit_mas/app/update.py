"""Updating a saved team: a search that starts from all that the team knows, and adds the new rows to it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from difflib import get_close_matches

from inherit_mas.app.job import Job
from inherit_mas.app.tasks.environment import Answer, CitedAnswer, Tasks
from inherit_mas.app.team_file import fit, labels_of_team
from inherit_mas.core.environment import Environment
from inherit_mas.core.grades import gold_of
from inherit_mas.core.team import TeamSpec, WorkedExample, WorkedExamples
from inherit_mas.core.text import counted, same_input
from inherit_mas.optimizer.split import Row, Split
from inherit_mas.optimizer.trial import OldTeam

MOST_LABELS_NAMED = 20


def environments_before(environments: Sequence[Environment], team: TeamSpec) -> dict[int, Environment]:
    """Map the `id` of each environment to one in which the team runs as saved, with only its old labels."""
    before = {id(environment): environment for environment in environments}
    for name, environment in before.items():
        if labels_of_team(team) and isinstance(environment, Tasks) and environment.output in (Answer, CitedAnswer):
            before[name] = copy(environment)
            fit(before[name], environment.tasks()[0], team, with_output=True)
    return before


def must_learn(team: TeamSpec, rows: Sequence[Row], before: Mapping[int, Environment]) -> Callable[[Row], bool]:
    """Which rows cannot be held out: those whose input the team has as an example, and one with each new label."""
    inputs = {same_input(example.task) for example in team.examples.root}
    if labels_of_team(team):
        misfits = (r for r in rows if (gold := gold_of(before[id(r.environment)], r.task)) and not gold.fits)
        inputs |= {
            row.input for row in {row.answer: row for row in sorted(misfits, key=lambda row: row.input)}.values()
        }
    return lambda row: row.input in inputs or same_input(row.task.text) in inputs


def updated(
    job: Job, new: Sequence[WorkedExample], before: Mapping[int, Environment]
) -> tuple[TeamSpec, OldTeam | None]:
    """Return the team with the new rows among its examples, and the old team to compare it with.

    The old team is None if the new rows change nothing.
    """
    team, saved = job.team, job.settings.team
    assert saved
    has_vectors = bool(team.classifier or team.examples.have_vectors)
    needs_vectors = has_vectors and job.settings.embeddings != saved.settings.get("embeddings")
    if needs_vectors:
        team = team.but(examples=team.examples.without_vectors(), classifier=None)
    given = {(same_input(example.task), example.answer) for example in team.examples.root}
    changed = {same_input(e.task): e.model_copy(update={"corrected": True}) for e in new}
    changed = {text: example for text, example in changed.items() if (text, example.answer) not in given}
    # A replaced example keeps its place, so that a node with the first few still sees it.
    kept = [changed.get(same_input(example.task), example) for example in team.examples.root]
    examples = tuple(dict.fromkeys([*kept, *changed.values()])) if changed else team.examples.root
    is_same = not changed and team.output_schema == saved.output_schema
    return team.but(examples=WorkedExamples(examples)), None if is_same else OldTeam(team, before, needs_vectors)


def update_notes(saved: TeamSpec, team: TeamSpec, split: Split) -> Iterator[str]:
    """What the user should know of what the team keeps, and of what it will not learn."""
    had = {same_input(example.task): example.answer for example in saved.examples.root}
    replaced = sum(had.get(text, new.answer) != new.answer for text, new in team.examples.corrections.items())
    added = len({same_input(example.task) for example in team.examples.root} - had.keys())
    yield f"The team had {counted(len(saved.examples), 'example')}. New rows replace {replaced:,} and add {added:,}."
    old, now = ([str(label) for label in (labels_of_team(one) or {}).get("enum", ())] for one in (saved, team))
    for label in [label for label in now if old and label not in old][:MOST_LABELS_NAMED]:
        like = get_close_matches(label, old, 1, cutoff=0.85)
        yield (
            f"warning: {label!r} is a new label. Is it a slip for {like[0]!r}?"
            if like
            else f"{label!r} is a new label."
        )
    if split.is_held_out:
        yield (
            f"It never learns the {len(split.test):,} test rows, and only a classifier learns the {len(split.val):,} "
            "validation rows. To teach it every new row, give --val and --test files of other rows."
        )
