"""A gate for a build: a saved team's score on some rows, held against a figure or against another team."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from inherit_mas.app.evolution_run import EvolutionRun
from inherit_mas.app.job import Job
from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import graded
from inherit_mas.core.logs import log
from inherit_mas.core.text import same_input
from inherit_mas.report.scores import gain_in_words, gain_of, score_of, scored_results
from inherit_mas.report.summary import summarize
from inherit_store.store import EVERY_ROW


async def require_gate(jobs: Sequence[Job], fail_under: float | None) -> None:
    """Raise InputError unless the teams can be scored on the same rows. Warn of rows that one has learned from."""
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError(f"--fail-under takes a score from 0 to 1, such as 0.9, and not {fail_under:g}")
    if len({tuple(task.id for task in job.tasks) for job in jobs}) > 1:
        raise InputError("the two teams read other input columns, so their rows do not pair up: give --input or --id")
    for job in jobs:
        for task in job.tasks:
            if await graded(job.environment, task, None):
                break
        else:
            raise InputError("the rows have no answers to be scored against: name their column with --answer")
        learned = {same_input(example.task) for example in job.team.examples.root}
        if rows := sum(same_input(task.text) in learned for task in job.tasks):
            log().warning("the team has learned from some of these rows, so its score is too kind", rows=rows)


def gate(run: EvolutionRun, against: EvolutionRun | None, fail_under: float | None) -> dict[str, Any]:
    """Decide whether a team passes the gate.

    Return the run's summary with `metric`, `score`, `abstained`, `precision`, `against`, `gain` and `passed`. If the
    team did not pass, `reasons` says why.
    """
    store = run.store
    summary, ours = summarize(store, run.run_id), scored_results(store, run.run_id)
    sql = "SELECT task_id FROM results WHERE run_id = ? AND abstained"
    found = summary | {"metric": next(iter(summary["metrics"])), "score": score_of(list(ours.values()))}
    abstained = {task_id for (task_id,) in store.sql(sql, [run.run_id], max_rows=EVERY_ROW).rows}
    answered = [row.metric for task_id, row in ours.items() if task_id not in abstained]
    precision = fmean(answered) if answered and run.job.team.workflow.output.threshold else None
    found |= {"abstained": len(abstained), "precision": precision, "against": None, "gain": None}
    if against:
        theirs = scored_results(against.store, against.run_id)
        before, after = ([rows[task_id] for task_id in ours if task_id in theirs] for rows in (theirs, ours))
        found["against"] = summarize(against.store, against.run_id) | {"score": score_of(before)}
        found["gain"] = gain_of(before, after)._asdict()
    reasons, promised = list(_reasons(found, fail_under)), run.job.settings.min_precision
    if (against or fail_under is not None) and promised and precision is not None:
        error = math.sqrt(promised * (1 - promised) / len(answered))
        if precision < promised - 2 * error:
            reasons.append(f"its precision is {precision:.3f}, clearly under its {promised:g}")
    return found | {"passed": not reasons, "reasons": reasons}


def _reasons(found: dict[str, Any], fail_under: float | None) -> Iterator[str]:
    if fail_under is not None and round(found["score"], 12) < fail_under:
        yield f"{found['metric']} is {found['score']:.4g}, which is under {fail_under:g}"
    if (gain := found["gain"]) and gain["high"] < 0:
        yield f"the team is worse than the other: {gain_in_words(gain)}"
