"""A data set for `optimize`: its rows split and checked, before any token is spent."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any, Literal

from inherit_mas.app.job import Job, Origin
from inherit_mas.app.loader import select_tasks
from inherit_mas.app.tasks.environment import Answer, CitedAnswer, Tasks
from inherit_mas.app.team_file import fit, labels_of_team
from inherit_mas.app.update import environments_before, must_learn, update_notes, updated
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError, missing_extra
from inherit_mas.core.grades import MACRO_F1, graded, require_headline
from inherit_mas.core.hashing import digest
from inherit_mas.core.json_values import as_typed
from inherit_mas.core.schemas import Schema
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task, identity
from inherit_mas.core.team import TeamSpec, WorkedExample, WorkedExamples
from inherit_mas.core.text import cut
from inherit_mas.core.workflow.edits import with_threshold
from inherit_mas.evolution.context import PreparingEnvironment
from inherit_mas.evolution.judge import JudgeFunction
from inherit_mas.models.client import price
from inherit_mas.models.types import Usage
from inherit_mas.optimizer.history import stored_splits
from inherit_mas.optimizer.split import USUAL_VAL, Part, Row, Split, labels_of, rows_of, split_for_update, split_rows
from inherit_mas.optimizer.thresholds import rows_to_show
from inherit_mas.optimizer.trial import OldTeam
from inherit_mas.runtime.worked_examples import MAX_CHARS, fits
from inherit_store import Store

LONG_ANSWER_CHARS = 60


@dataclass(frozen=True)
class DataSet:
    """Split rows, with the name of the metric that will rank teams on them."""

    split: Split
    metric: str | None
    """None if the rows have nothing to be scored against. Then the judge stands in."""
    notes: Sequence[str]
    """What the user should know of the split."""
    labels: Sequence[str] = ()
    """The answers, if they are a small set."""
    old: OldTeam | None = None

    @property
    def digest(self) -> str:
        return digest([[row.split, row.id, identity(row.task), row.answer] for row in self.split.rows])


async def prepare(
    store: Store,
    environment: Environment,
    tasks: Sequence[Task],
    val: Environment | float | None,
    test: Environment | float | None,
    settings: Settings,
    origin: Origin | None = None,
    judge: JudgeFunction | None = None,
) -> tuple[Job, DataSet]:
    """Split and check the rows of a search, and build its job.

    `val` and `test` are environments with rows of their own, or fractions.
    """
    if isinstance(environment, PreparingEnvironment):
        raise InputError(f"{environment.name} runs agents of its own before a team, so it cannot be optimised")
    parts = [rows_of(p, select_tasks(p, None)) if isinstance(p, Environment) else p for p in (val, test)]
    team, own = settings.team, [part for part in (environment, val, test) if isinstance(part, Environment)]
    before = environments_before(own, team) if team else {}
    split = _split(store, rows_of(environment, tasks), parts[0], parts[1], settings, before)
    await require_headline(split.train[0].environment, split.train[0].task)
    metric = await _metric_of(split.rows)
    if metric and settings.judge:
        raise InputError("these rows have a metric, so --judge would not be used: leave it out, or give --metric")
    if team:
        for part in own:
            fit(part, part.tasks()[0], team, with_output=False)
    label_notes = _use_labels(split, labels_of_team(team) if team else None)
    # On a thread, since it may fetch weights.
    job = await asyncio.to_thread(Job.of, environment, tasks, settings, origin, judge=judge, use="optimize")
    answered = [WorkedExample(task=row.task.text, answer=row.answer) for row in split.train if row.answer]
    # Those that are too long to be shown go last. Only a classifier can learn from them.
    examples = [*filter(fits, answered), *(e for e in answered if settings.embeddings and not fits(e))]
    first, old = job.team.but(examples=WorkedExamples(tuple(examples))), None
    if team:
        first, old = updated(job, examples, before)
    if settings.min_precision and first.workflow.output.threshold is None:
        first = first.but(workflow=with_threshold(first.workflow, 0))  # so that every team says how sure it is
    labels = labels_of(split.train) or (_labels_among(first) if team else [])
    _require_fitting(first, settings, metric, labels, bool(answered))
    notes = [*_split_notes(split, metric, answered), *label_notes, *(update_notes(team, first, split) if team else ())]
    return replace(job, team=first), DataSet(
        split, metric, [*notes, *_cautions(job, split, metric, labels)], labels, old
    )


def _split_notes(split: Split, metric: str | None, answered: Sequence[WorkedExample]) -> Iterator[str]:
    sizes = f"{len(split.train):,} to train on, {len(split.val):,} to validate, {len(split.test):,} to test"
    sizes = sizes if split.is_held_out else f"{len(split.train):,} to learn, which are too few to hold any out"
    yield f"Rows: {sizes}. {f'The metric is {metric}.' if metric else 'With no answers, the judge scores.'}"
    if split.left_out:
        yield f"{split.left_out:,} rows were left out, because their input is also held out."
    if too_long := len(answered) - sum(map(fits, answered)):
        yield f"{too_long:,} training rows are over {MAX_CHARS:,} characters long, so they are no examples."


def _split(
    store: Store, rows: Sequence[Row], val: Part, test: Part, settings: Settings, before: Mapping[int, Environment]
) -> Split:
    # A precision can only be shown on many rows.
    most_val = max(USUAL_VAL[1], 6 * rows_to_show(settings.min_precision or 0))
    split = partial(split_rows, seed=settings.seed or 0, earlier=stored_splits(store, settings), most_val=most_val)
    if not settings.team:
        return split(rows, val, test)
    return split_for_update(rows, val, test, split, must_learn(settings.team, rows, before))


def _labels_among(team: TeamSpec) -> list[str]:
    """Return the labels in a team's examples, if the team is known to answer with labels."""
    is_labels = team.workflow.has_classifier or labels_of_team(team)
    return sorted({example.answer for example in team.examples.root}) if is_labels else []


def _require_fitting(
    team: TeamSpec, settings: Settings, metric: str | None, labels: Sequence[str], has_answers: bool
) -> None:
    """Raise InputError if the first team, or a setting, needs something that these rows lack."""
    if not any(map(fits, team.examples.root)) and any(node.examples for node in team.workflow.nodes):
        lack = f"are all over {MAX_CHARS:,} characters long" if has_answers else "have no answers to make them from"
        raise InputError(f"the workflow uses worked examples, and these rows {lack}")
    is_one_label = len(labels) > 1 and len(team.output_schema.get("properties", ())) == 1
    if team.workflow.has_classifier and not (settings.embeddings and is_one_label):
        raise InputError("the workflow has a classifier, which needs --embeddings and rows whose answers are labels")
    if settings.embeddings and is_one_label and not find_spec("sklearn"):
        raise missing_extra("embeddings", "Fitting a classifier")
    if metric == MACRO_F1 and not labels:
        raise InputError("--metric macro_f1 is for answers that are a small set of labels, which these are not")
    if settings.min_precision and not metric:
        raise InputError("--min-precision needs rows with answers, or a --metric")


def _cautions(job: Job, split: Split, metric: str | None, labels: Sequence[str]) -> Iterator[str]:
    texts = [gold.accepted[0] for row in split.train if (gold := row.gold) and isinstance(gold.accepted[0], str)]
    if metric == "em" and not labels and texts and (length := median(map(len, texts))) > LONG_ANSWER_CHARS:
        yield (
            f"warning: the answers are free text of about {length:.0f} characters, which exact match will nearly "
            "always call wrong. Use --metric graded, --metric f1 or a function of your own."
        )
    if job.settings.min_precision:
        yield "Every team measures its confidence, which triples the cost of one that reasons or has no logprobs."
    workers = [model for model in job.models.values() if model.role == "worker"]
    if job.settings.models and len(workers) > 1 and (unpriced := [m for m in workers if price(m, Usage()) is None]):
        yield f"No price is known for {unpriced[0].name}, so no cascade of models is tried: give one with --price."


async def _metric_of(rows: Sequence[Row]) -> str | None:
    """Return the name of the metric that ranks teams, or None. This calls no function of the user's."""
    grades = [(row, await graded(row.environment, row.task, None)) for row in rows]
    unscored = [row for row, grade in grades if not (grade and grade.metrics)]
    if 0 < len(unscored) < len(rows):
        raise InputError(
            f"{len(unscored):,} of {len(rows):,} rows have no answer, such as the one with the id "
            f"{unscored[0].task.id!r}: give every row an answer, or take those rows out"
        )
    if not ((grade := grades[0][1]) and grade.metrics):
        return None
    return rows[0].environment.headline_metric or next(iter(grade.metrics))


def _use_labels(split: Split, known: Schema | None) -> list[str]:
    """Make the output one of the training answers, if they are few and the user gave no output type.

    The labels that a saved team has `known` are kept.
    """
    environment = split.train[0].environment
    texts = labels_of(split.train)
    if not ((texts or known) and isinstance(environment, Tasks) and environment.output in (Answer, CitedAnswer)):
        return []
    typed = environment.typed_answers(row.task for row in split.train)
    labels: list[Any] = sorted(set(typed)) or texts
    # Counts and sums repeat too, but go on beyond those that were seen.
    are_numbers = all(text.lstrip("-").replace(".", "", 1).isdecimal() for text in texts)
    is_open = not known and are_numbers and 1 in Counter(row.answer for row in split.train).values()
    if known:
        answers = (
            as_typed(row.answer, known)
            for row in split.train
            if row.answer and row.gold and len(row.gold.accepted) == 1
        )
        labels = list(dict.fromkeys([*known["enum"], *answers]))
    if is_open and not typed:
        return []
    number = float if float in map(type, typed) else int
    kind: Any = number if is_open else Literal[tuple(labels)]
    for each in {id(row.environment): row.environment for row in split.rows}.values():
        if isinstance(each, Tasks):
            each.set_answer_type(kind)
    if is_open:
        return ["The output is a number, as the training rows' answers are."]
    notes = [f"The output is one of the {len(labels)} labels of the {'team and the ' * bool(known)}training rows."]
    for name, rows in (("validation", split.val), ("test", split.test)):
        if unseen := [row.answer or "" for row in rows if row.gold and not row.gold.fits]:
            names = ", ".join(repr(cut(label, 60)) for label in list(dict.fromkeys(unseen))[:5])
            notes.append(
                f"warning: {len(unseen):,} {name} rows have a label that no training row has ({names}). "
                "No team can give it, so they will count as wrong: add training rows with that label."
            )
    return notes
