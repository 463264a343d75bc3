"""`review`."""

import json as json_module
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from inherit_mas.cli import flags
from inherit_mas.cli.options import DEFAULT_STORE, Json, StoreFile, open_store, require_writable, store_flag
from inherit_mas.cli.terminal import one_line, print_json, print_table, say, write_out
from inherit_mas.core.errors import InheritError, InputError

if TYPE_CHECKING:
    from inherit_mas.extensions.review.environment import PlanReview

_LINE_CHARS = 1000
_ENDINGS = {
    "settled": "The review settled: its last pass changed nothing.",
    "stuck": "The review is stuck: a model's replies could not be used, so some steps are as they were.",
    "capped": "The review did not settle: its last allowed pass still changed the plan.",
}


@flags.with_settings(
    *("model", "meta_model", "judge_model", "api_base", "temperature", "option", "seed", "reuse"),
    *("budget_tokens", "budget_usd", "price", "timeout", "retries"),
)
def review(
    file: Annotated[Path, Argument(metavar="FILE", help="The plan: a JSON file with a query, tools and steps.")],
    reference: Annotated[Path | None, Option(metavar="FILE", help="Score the plan against this one.")] = None,
    revise: Annotated[bool, Option(help="Repair the plan (the default), or only score it.", show_default=False)] = True,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the revised plan here.")] = None,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
    **given: Any,
) -> None:
    """Review a plan of your own step by step, and repair it. Nothing is executed."""
    from inherit_mas.app.evolution_run import EvolutionRun
    from inherit_mas.app.review import review_job
    from inherit_mas.cli.progress import follow, print_cost
    from inherit_mas.core.settings import Settings
    from inherit_mas.extensions.review.environment import PlanReview
    from inherit_mas.extensions.review.file import PlanFile

    if not revise and (out or not reference):
        raise InputError("--no-revise only scores the plan: it needs --reference, and has nothing for --out")
    require_writable(out := out and out.expanduser(), store)
    read = PlanFile.read(file.expanduser())
    work = PlanReview(read, read.read_reference(reference.expanduser()) if reference else None, revise=revise)
    job = review_job(work, Settings.of(**given))

    def report(summary: dict[str, Any]) -> None:
        result = _result(work, revise) if summary["completed"] else {}
        if result and revise and (out or not json):
            write_out(f"{json_module.dumps(result['plan'], indent=2, ensure_ascii=False)}\n", out)
        if json:
            print_json(summary | result)
            return
        if result:
            _print_review(result)
            _print_scores(result["scores"])
        print_cost(summary)
        if result:
            say(f"Each version of the plan: inherit-mas show {summary['run_id']} plan{store_flag(store)}")

    with open_store(store, create=True) as opened:
        follow(EvolutionRun(opened, job), report, store_flag(store))
    if why := next(iter(work.unscored.values()), None):
        raise InheritError(f"a plan has no scores, because {one_line(why, _LINE_CHARS)}. Try another --judge-model")


def _result(work: "PlanReview", revised: bool) -> dict[str, Any]:
    file, done = work.file, work.review
    plans = {"given": file.plan} | ({"revised": work.final} if revised else {})
    return {
        "plan": file.holding(work.final),
        "changes": list(_changes(work)),
        "ending": done.ending if revised else None,
        "failures": list(dict.fromkeys(done.failures)),
        "findings": list(map(asdict, work.final.findings(file.tools))),
        "scores": {name: asdict(work.scores[plan]) if plan in work.scores else None for name, plan in plans.items()},
    }


def _changes(work: "PlanReview") -> Iterator[dict[str, Any]]:
    before = work.file.plan
    for change in work.review.revisions:
        after = change.plan
        yield {"reason": change.reason, "removed": before.lines_not_in(after), "added": after.lines_not_in(before)}
        before = after


def _print_review(result: dict[str, Any]) -> None:
    for number, change in enumerate(result["changes"], 1):
        say(f"\nChange {number}: {one_line(change['reason'], _LINE_CHARS)}")
        for sign, part in (("-", "removed"), ("+", "added")):
            for line in change[part]:
                say(f"  {sign} {one_line(line, _LINE_CHARS)}")
    if result["ending"]:
        say(f"\n{_ENDINGS[result['ending']]}")
    for failure in result["failures"]:
        say(f"  {one_line(failure, _LINE_CHARS)}")
    if result["findings"]:
        say("\nLeft in the plan:")
    for finding in result["findings"]:
        say(f"  {finding['severity']}: {one_line(finding['message'], _LINE_CHARS)}")


def _print_scores(scores: dict[str, Any]) -> None:
    """Print the scores in points: a metric's are out of its weight, and the others' out of 100."""
    from inherit_mas.extensions.review.metrics import WEIGHTS

    def points(scored: dict[str, Any] | None, name: str) -> str | None:
        if not scored:
            return None
        steps = ", ".join(map(str, scored["failing"].get(name, ())))
        return f"{scored['metrics'][name] * WEIGHTS.get(name, 100):5.1f}" + (f" (step {steps})" if steps else "")

    if some := next(filter(None, scores.values()), None):
        rows = [[name, WEIGHTS.get(name, 100), *(points(s, name) for s in scores.values())] for name in some["metrics"]]
        say()
        print_table(["", "of", *scores], [*rows, ["rating", None, *(s and s["rating"] for s in scores.values())]])
