"""Comparing runs, paired by task. "Comparisons" in docs/rules.md explains each figure."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from operator import itemgetter
from statistics import fmean, pstdev
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.core.grades import MACRO_F1
from inherit_mas.core.metrics import WEIGHT, mean_metrics
from inherit_mas.report.bootstrap import Interval, intervals
from inherit_mas.report.scores import Scored, gain_of, score_of
from inherit_mas.report.summary import TITLE
from inherit_store import Store
from inherit_store.schema import TOKENS
from inherit_store.store import EVERY_ROW

FEW_TASKS = 20
_F1_RESAMPLES = 200

Row = dict[str, Any]
TaskKey = tuple[str, str]
"""A task's id and text."""

_RESULTS = f"""
WITH requests AS (
    -- A reply counts once, whoever paid for it. A failure is never inherited, so it counts each time.
    SELECT task_id, role, max({TOKENS}) AS tokens, max(cost_usd) AS usd
    FROM calls WHERE run_id = $1 GROUP BY task_id, role, if(error IS NULL, request_hash, call_id)
),
costs AS (
    SELECT task_id, sum(tokens) AS tokens, sum(tokens) FILTER (role = 'worker') AS worker_tokens,
           sum(usd) AS usd, bool_or(usd IS NULL AND tokens > 0) AS unpriced
    FROM requests GROUP BY ALL
),
attempts AS (
    SELECT task_id, list(struct_pack(score, metrics, output) ORDER BY round) AS candidates
    FROM candidates WHERE run_id = $1 AND status <> 'draft' GROUP BY ALL
)
SELECT COLUMNS('^(task_id|task|status|output|metrics|gold|abstained)$'), -- an older store lacks the last two
       coalesce(tokens, 0) AS tokens, coalesce(worker_tokens, 0) AS worker_tokens,
       if(unpriced, NULL, coalesce(usd, 0)) AS usd, coalesce(candidates, []) AS candidates
FROM results LEFT JOIN costs USING (task_id) LEFT JOIN attempts USING (task_id)
WHERE run_id = $1 ORDER BY task_id
"""
_RUN = f"""
SELECT environment, {TITLE} AS title, settings ->> 'headline' AS headline, settings -> 'answer_path' AS answer_path,
       method, settings ->> 'model' AS worker,
       coalesce(settings ->> 'meta_model', worker) AS meta, coalesce(settings ->> 'judge_model', worker) AS judge,
       settings -> 'origin' -> 'source' ->> 'corpus' AS corpus,
       settings -> 'prompts' AS prompts, settings ->> 'prompt_version' AS prompt_version
FROM runs WHERE run_id = ?
"""


@dataclass(frozen=True)
class _Run:
    id: str
    facts: Row
    results: dict[TaskKey, Row]

    @property
    def models(self) -> dict[str, str]:
        return {role: self.facts[role] for role in ("worker", "meta", "judge")}

    @property
    def prompts(self) -> dict[str, str]:
        """The prompts that `--prompts` replaced, by name."""
        return self.facts["prompts"] or {}

    def metric_names(self, tasks: Sequence[TaskKey]) -> list[str]:
        names = list(mean_metrics([self.results[task]["metrics"] or {} for task in tasks]))
        return [MACRO_F1, *names] if names and self.facts["headline"] == MACRO_F1 else names


def compare_runs(
    store: Store, run_ids: Sequence[str], *, metric: str | None = None, common: bool = False
) -> dict[str, Any]:
    """Compare each run with the first. With `common`, runs on different tasks are compared on those they share."""
    return compare_arms(store, [(run_id, [run_id]) for run_id in run_ids], metric=metric, common=common)


def compare_arms(
    store: Store, arms: Sequence[tuple[str, Sequence[str]]], *, metric: str | None = None, common: bool = False
) -> dict[str, Any]:
    """Compare each arm with the first.

    An arm is a label and its runs, one for each seed. A task's figure is its mean over those runs.
    """
    groups = [[_read(store, run_id) for run_id in run_ids] for _, run_ids in arms]
    runs = [run for group in groups for run in group]
    tasks, warnings = _paired_tasks(runs, common)
    names = list(dict.fromkeys(name for run in runs for name in run.metric_names(tasks)))
    headline = find_metric(metric, names) if metric else next(iter(names), None)
    # Macro F1 is of all rows together. What a single task has is whether it is right.
    is_macro = headline == MACRO_F1 and any(run.facts["headline"] == MACRO_F1 for run in runs)
    metric = "em" if is_macro else headline
    if metric and (lacking := [run.id for run in runs if metric not in run.metric_names(tasks)]):
        kept = [arm for arm in arms if not set(arm[1]).intersection(lacking)]
        if kept:
            found = compare_arms(store, kept, metric=headline, common=common)
            left_out = [f"run {run_id} has no {headline}, so it is left out" for run_id in lacking]
            return found | {"warnings": left_out + found["warnings"]}
    warnings += _other_gold(runs, tasks)
    scored = [task for task in tasks if all(metric in (run.results[task]["metrics"] or ()) for run in runs)]
    if metric and len(scored) < len(tasks):
        warnings.append(f"only {len(scored)} of the {len(tasks)} tasks have {metric} in every run")
    if 0 < (count := len(scored) or len(tasks)) < FEW_TASKS:
        warnings.append(f"with fewer than {FEW_TASKS} tasks ({count} here), the intervals are too narrow to trust")

    if is_macro and scored:
        quality = _macro_f1(groups, scored)
    else:
        quality = _estimates(groups, scored, lambda results: _shares(results, metric or ""))
    tokens = _estimates(groups, tasks, lambda results: [result["tokens"] for result in results])
    rows = []
    for number, ((label, run_ids), group) in enumerate(zip(arms, groups, strict=True)):
        results = [run.results[task] for run in group for task in tasks]
        prices = [result["usd"] for result in results]
        row: Row = {"label": label, "run_ids": list(run_ids), "method": group[0].facts["method"]}
        row |= {"models": group[0].models, "quality": quality[number][0], "tokens": tokens[number][0]}
        row |= {"prompts": sorted(group[0].prompts), "prompts_changed": _prompts_changed(runs[0], group[0])}
        row |= {"quality_difference": quality[number][1], "tokens_difference": tokens[number][1]}
        row |= {
            "worker_tokens": fmean(result["worker_tokens"] for result in results),
            "usd": None if None in prices else fmean(prices),
            "candidates": fmean(len(result["candidates"]) for result in results),
            "metrics": mean_metrics([result["metrics"] or {} for result in results]),
            "stages": _stages([run.results[task] for run in group for task in scored], metric),
            "judge": _judge_agreement(results, metric),
            "changed": _changed(groups[0], group, tasks) if number else None,
        }
        if is_macro and (own := quality[number][0]):
            row["metrics"] = {MACRO_F1: own["mean"]} | row["metrics"]
        rows.append(row)
    about = {"environment": runs[0].facts["environment"], "title": runs[0].facts["title"], "tasks": len(tasks)}
    about |= {"metric": headline, "task_metric": metric}
    return about | {"arms": rows, "warnings": warnings + _unlike(runs)}


def _read(store: Store, run_id: str) -> _Run:
    (facts,) = store.sql(_RUN, [run_id])
    results = store.sql(_RESULTS, [run_id], max_rows=EVERY_ROW)
    return _Run(run_id, facts, {(result["task_id"], result["task"]): result for result in results})


def _paired_tasks(runs: Sequence[_Run], common: bool) -> tuple[list[TaskKey], list[str]]:
    """The tasks that every run has finished, and a warning for whatever was left out."""
    first, warnings = runs[0], []
    shared = [task for task in first.results if all(task in run.results for run in runs)]
    if not shared:
        raise InputError("these runs have no task in common (with the same id and the same text)")
    for run in runs:
        if others := len(run.results) - len(shared):
            problem = f"run {run.id} has tasks that another run has not ({others} of {len(run.results)})"
            if not common:
                raise InputError(f"{problem}: add --common to compare on the {len(shared)} that all have")
            warnings.append(f"{problem}; they are left out")
        statuses = Counter(run.results[task]["status"] for task in shared)
        if pending := statuses["pending"]:
            warnings.append(f"run {run.id} is unfinished: its {pending} pending tasks are left out for all")
        if failed := statuses["failed"]:
            warnings.append(f"run {run.id} failed on {failed} of its tasks, which score as no output")
    finished = [task for task in shared if all(run.results[task]["status"] != "pending" for run in runs)]
    if not finished:
        raise InputError("no task has finished in all of these runs: `inherit-mas resume RUN` goes on with one")
    return finished, warnings


def _other_gold(runs: Sequence[_Run], tasks: Sequence[TaskKey]) -> list[str]:
    """A warning for each run that was scored against other answers than the first."""
    warnings = []
    for run in runs[1:]:
        pairs = ((runs[0].results[task].get("gold"), run.results[task].get("gold")) for task in tasks)
        if count := sum(None not in (one, other) and one != other for one, other in pairs):
            warnings.append(
                f"run {run.id} has other gold answers than run {runs[0].id} on {count} of the {len(tasks)} tasks, "
                "so the same output can score differently"
            )
    return warnings


def _unlike(runs: Sequence[_Run]) -> list[str]:
    """Warn of differences in models, corpora or prompts, which could pass for a difference between methods."""
    facts = {f"{role} models": role for role in runs[0].models} | {"corpora": "corpus"}
    values = {what: dict.fromkeys(run.facts[fact] or "the default" for run in runs) for what, fact in facts.items()}
    values["built-in prompts"] = dict.fromkeys(f"version {run.facts['prompt_version'] or 1}" for run in runs)
    warnings = [f"the {what} differ: {', '.join(found)}" for what, found in values.items() if len(found) > 1]
    changed = ((run.id, _prompts_changed(runs[0], run)) for run in runs)
    return warnings + [f"the prompts differ in run {run}: {', '.join(names)}" for run, names in changed if names]


def _prompts_changed(first: _Run, other: _Run) -> list[str]:
    return sorted({name for name, _ in first.prompts.items() ^ other.prompts.items()})


def find_metric(metric: str, names: Collection[str]) -> str:
    """Return the one of `names` that `metric` spells in any letter case, or raise `InputError`."""
    if found := metric if metric in names else {name.lower(): name for name in names}.get(metric.lower()):
        return found
    raise InputError(f"there is no metric {metric!r}; these tasks have {', '.join(names) or 'no gold answers'}")


def _estimates(
    groups: Sequence[Sequence[_Run]], tasks: Sequence[TaskKey], values: Callable[[list[Row]], list[float]]
) -> list[tuple[Row | None, Row | None]]:
    """For each arm, the interval of its mean and that of its task-by-task difference from the first arm."""
    if not tasks:
        return [(None, None)] * len(groups)
    by_run = [[values([run.results[task] for task in tasks]) for run in group] for group in groups]
    columns = [list(map(fmean, zip(*runs, strict=True))) for runs in by_run]
    differences = [[b - a for a, b in zip(columns[0], column, strict=True)] for column in columns[1:]]
    found = [estimate._asdict() for estimate in intervals(columns + differences)]
    return list(zip(found[: len(groups)], [None, *found[len(groups) :]], strict=True))


def _macro_f1(groups: Sequence[Sequence[_Run]], tasks: Sequence[TaskKey]) -> list[tuple[Row | None, Row | None]]:
    """`_estimates` for macro F1, over the rows of all an arm's runs. The difference is the one that `eval` gives."""

    def scored(run: _Run, task: TaskKey) -> Scored:
        row, settings = run.results[task], {"headline": MACRO_F1, "answer_path": run.facts["answer_path"] or ["answer"]}
        return Scored.of(row, row["metrics"]["em"], settings)

    def estimate(by_task: list[list[Scored]]) -> Row:
        # A resample lacks the rare labels, which shifts its score, so only the spread is taken from them.
        draws, mean = random.Random(0), score_of(list(chain(*by_task)))
        samples = (score_of(list(chain(*draws.choices(by_task, k=len(tasks))))) for _ in range(_F1_RESAMPLES))
        margin = 1.96 * pstdev(samples)
        return Interval(mean, max(0, mean - margin), min(1, mean + margin))._asdict()

    first, *others = ([[scored(run, task) for run in group] for task in tasks] for group in groups)
    gains = [gain_of(list(chain(*first)), list(chain(*other)))._asdict() for other in others]
    return list(zip(map(estimate, [first, *others]), [None, *gains], strict=True))


def _shares(results: Sequence[Row], metric: str) -> list[float]:
    """Return a metric's value for each task. A weighted one is linearised, so that their mean is its weighted mean."""
    rows = [result["metrics"] for result in results]
    weights = [row.get(metric + WEIGHT, 1) for row in rows]
    if len(set(weights)) == 1:
        return [row[metric] for row in rows]
    mean, usual = mean_metrics(rows)[metric], fmean(weights)
    return [mean + (row[metric] - mean) * weight / usual for row, weight in zip(rows, weights, strict=True)]


def _stages(results: Sequence[Row], metric: str | None) -> dict[str, float] | None:
    """Average a metric over each task's first, last, returned and best candidate.

    A task that failed has no scored candidates, and counts at every stage as it was returned.
    """
    stages = []
    for result in results if metric else ():
        returned = result["metrics"]
        tried = [c["metrics"] for c in result["candidates"] if metric in (c["metrics"] or ())] or [returned]
        rows = {"first": tried[0], "last": tried[-1], "returned": returned, "best": max(tried, key=itemgetter(metric))}
        weights = {stage + WEIGHT: row.get(f"{metric}{WEIGHT}", 1) for stage, row in rows.items()}
        stages.append({stage: row[metric] for stage, row in rows.items()} | weights)
    return mean_metrics(stages) or None


def _judge_agreement(results: Sequence[Row], metric: str | None) -> Row:
    """Measure how often the judge prefers the truly better of two candidates of one task. A tie counts as half."""
    orders = []
    for result in results:
        judged = [c for c in result["candidates"] if c["score"] is not None and metric in (c["metrics"] or ())]
        for one, other in combinations(judged, 2):
            if truth := one["metrics"][metric] - other["metrics"][metric]:
                orders.append((one["score"] - other["score"]) * truth)
    right, tied = sum(order > 0 for order in orders), orders.count(0)
    return {"pairs": len(orders), "tied": tied, "agreement": (right + tied / 2) / len(orders) if orders else None}


def _changed(first: Sequence[_Run], other: Sequence[_Run], tasks: Sequence[TaskKey]) -> dict[str, int]:
    """Count the tasks whose returned output, or any candidate's, differs from the first arm's under the same seed."""

    def count(view: Callable[[Row], Any]) -> int:
        pairs = list(zip(first, other, strict=True))
        return sum(any(view(a.results[task]) != view(b.results[task]) for a, b in pairs) for task in tasks)

    return {
        "returned": count(lambda result: result["output"]),
        "any_candidate": count(lambda result: [c["output"] for c in result["candidates"]]),
    }
