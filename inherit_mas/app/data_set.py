"""A data set for `optimize`: its rows split and checked, before any token is spent."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from inherit_mas.app.job import Job, Origin
from inherit_mas.app.loader import select_tasks
from inherit_mas.app.tasks.environment import Answer, CitedAnswer, Tasks
from inherit_mas.app.team_file import fit
from inherit_mas.core.environment import Environment
from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import graded
from inherit_mas.core.hashing import digest
from inherit_mas.core.settings import Settings
from inherit_mas.core.task import Task, identity
from inherit_mas.core.team import WorkedExample, WorkedExamples
from inherit_mas.core.text import cut
from inherit_mas.evolution.context import PreparingEnvironment
from inherit_mas.evolution.judge import JudgeFunction
from inherit_mas.optimizer.history import stored_splits
from inherit_mas.optimizer.split import Row, Split, labels_of, rows_of, split_rows
from inherit_mas.runtime.worked_examples import MAX_CHARS, fits
from inherit_store import Store


@dataclass(frozen=True)
class DataSet:
    """Split rows, with the name of the metric that will rank teams on them."""

    split: Split
    metric: str | None
    """None if the rows have nothing to be scored against. Then the judge stands in."""
    notes: Sequence[str]
    """What the user should know of the split."""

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
    """The job and the rows of a search. `val` and `test` are environments with rows of their own, or fractions."""
    if isinstance(environment, PreparingEnvironment):
        raise InputError(f"{environment.name} runs agents of its own before a team, so it cannot be optimised")
    parts = [rows_of(p, select_tasks(p, None)) if isinstance(p, Environment) else p for p in (val, test)]
    split = split_rows(
        rows_of(environment, tasks), parts[0], parts[1], settings.seed or 0, stored_splits(store, settings)
    )
    metric = await _metric_of(split.rows)
    if metric and settings.judge:
        raise InputError("these rows have a metric, so --judge would not be used: leave it out, or give --metric")
    if settings.team:
        for part in (environment, val, test):
            if isinstance(part, Environment):
                fit(part, part.tasks()[0], settings.team, with_output=False)
    label_notes = _use_labels(split)
    # On a thread, since it may fetch weights.
    job = await asyncio.to_thread(Job.of, environment, tasks, settings, origin, judge=judge, use="optimize")
    answered = [WorkedExample(task=row.task.text, answer=row.answer) for row in split.train if row.answer]
    examples = tuple(filter(fits, answered))
    if not examples and any(node.examples for node in job.team.workflow.nodes):
        lack = f"are all over {MAX_CHARS:,} characters long" if answered else "have no answers to make them from"
        raise InputError(f"the workflow uses worked examples, and these rows {lack}")
    job = replace(job, team=job.team.but(examples=WorkedExamples(examples)))
    sizes = f"{len(split.train):,} to train on, {len(split.val):,} to validate, {len(split.test):,} to test"
    notes = [f"Rows: {sizes}. {f'The metric is {metric}.' if metric else 'With no answers, the judge scores.'}"]
    if split.left_out:
        notes.append(f"{split.left_out:,} rows were left out, because their input is also held out.")
    if too_long := len(answered) - len(examples):
        notes.append(f"{too_long:,} training rows are over {MAX_CHARS:,} characters long, so they are no examples.")
    return job, DataSet(split, metric, [*notes, *label_notes])


async def _metric_of(rows: Sequence[Row]) -> str | None:
    """The headline metric's name. Scoring no output calls no function of the user's."""
    grades = [(row, await graded(row.environment, row.task, None)) for row in rows]
    unscored = [row for row, grade in grades if not (grade and grade.metrics)]
    if 0 < len(unscored) < len(rows):
        raise InputError(
            f"{len(unscored):,} of {len(rows):,} rows have no answer, such as the one with the id "
            f"{unscored[0].task.id!r}: give every row an answer, or take those rows out"
        )
    return next(iter(grade.metrics)) if (grade := grades[0][1]) and grade.metrics else None


def _use_labels(split: Split) -> list[str]:
    """Make the output one of the training answers, if they are few and the user gave no output type."""
    environment = split.train[0].environment
    texts = labels_of(split.train)
    if not (texts and isinstance(environment, Tasks) and environment.output in (Answer, CitedAnswer)):
        return []
    typed = environment.typed_answers(row.task for row in split.train)
    labels = sorted(set(typed)) or texts
    # Counts and sums repeat too, but go on beyond those that were seen.
    are_numbers = all(text.lstrip("-").replace(".", "", 1).isdecimal() for text in texts)
    is_open = are_numbers and 1 in Counter(row.answer for row in split.train).values()
    if is_open and not typed:
        return []
    number = float if float in map(type, typed) else int
    kind: Any = number if is_open else Literal[tuple(labels)]
    for each in {id(row.environment): row.environment for row in split.rows}.values():
        if isinstance(each, Tasks):
            each.set_answer_type(kind)
    if is_open:
        return ["The output is a number, as the training rows' answers are."]
    notes = [f"The output is one of the {len(labels)} labels of the training rows."]
    for name, rows in (("validation", split.val), ("test", split.test)):
        if unseen := [row.answer or "" for row in rows if row.gold and not row.gold.fits]:
            names = ", ".join(repr(cut(label, 60)) for label in list(dict.fromkeys(unseen))[:5])
            notes.append(
                f"warning: {len(unseen):,} {name} rows have a label that no training row has ({names}). "
                "No team can give it, so they will count as wrong: add training rows with that label."
            )
    return notes
