"""`audit`."""

import textwrap
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from inherit_mas.cli.options import DEFAULT_STORE, Json, RunName, StoreFile, open_store
from inherit_mas.cli.terminal import complain, dollars, one_line, print_json, print_table, say

if TYPE_CHECKING:
    from inherit_store import Store

_WIDTH = 80
_LABEL_CHARS = 16
_TOKENS = {
    "spent_tokens": "tokens\nspent",
    "inherited_within_run": "inherited\nin this run",
    "inherited_from_earlier_runs": "from other\nruns",
}
_DOLLARS = {"spent_usd": "dollars\nspent", "saved_usd": "dollars\nsaved"}


def audit(
    run: RunName = None,
    verify: Annotated[
        int | None,
        Option(metavar="N", min=1, max=10_000, help="Send N reused calls again and compare. This costs tokens."),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**63 - 1, help="The random seed that picks the calls to verify.")
    ] = 0,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Show what a run spent and what it saved by reusing calls, and how good its judge was."""
    from inherit_mas.report import audit as books
    from inherit_mas.report.lookup import find_run

    with open_store(store) as opened:
        run_id = find_run(opened, run)
        verified = {"verified": _verify(opened, run_id, verify, seed)} if verify else {}
        report = books.audit(opened, run_id) | verified
    if json:
        print_json(report)
        return
    _print_audit(report)
    if report["recall"]:
        _print_recall(report["recall"])
    if report["judge"]:
        _print_judge(report["judge"])
    if verified:
        _print_verified(report["verified"])


def _print_recall(recall: dict[str, Any]) -> None:
    say(f"\nRecall spared syntheses that had cost {recall['synthesis_tokens_saved']:,} tokens.")
    kinds = ((kind, recall[kind], recall[f"tokens_per_{kind}_task"]) for kind in ("recalled", "synthesized"))
    print_table(
        ["first workflow", "tasks", "tokens a task"], ([kind, n, each and round(each)] for kind, n, each in kinds)
    )


def _verify(store: "Store", run_id: str, count: int, seed: int) -> dict[str, Any]:
    import asyncio

    from inherit_mas.app.verify import Verification

    sample = Verification.of(store, run_id, count, seed)
    if sample.calls:
        complain(f"Sending {len(sample.calls):,} calls again, for about {sample.expected_tokens:,} tokens.")
    return asyncio.run(sample.send())


def _print_audit(report: dict[str, Any]) -> None:
    def line(label: str, row: dict[str, Any]) -> list[Any]:
        folded = "\n".join(textwrap.wrap(label, _LABEL_CHARS))
        return [folded, *(row[name] for name in _TOKENS), *(dollars(row[name]) for name in _DOLLARS)]

    total, gap = report["total"], [""] * 6
    say(f"Audit of run {report['run_id']} ({report['status']})")
    say(f"Model calls: {total['paid_calls']:,} paid, {total['inherited_calls']:,} inherited\n")
    rows = [*(line(row["role"], row) for row in report["by_role"]), gap]
    rows += [*(line(row["model"], row) for row in report["by_model"]), gap]
    rows += [*(line(f"round {row['round']}", row) for row in report["by_round"]), gap]
    print_table(["", *_TOKENS.values(), *_DOLLARS.values()], [*rows, line("total", total)])
    say()
    workers = [("worker tokens", row) for row in report["by_role"] if row["role"] == "worker"]
    shares = [f"{row['share_within_run']:.1%} of {label}" for label, row in [*workers, ("all tokens", total)]]
    if earlier := total["inherited_from_earlier_runs"]:
        _paragraph(f"Earlier runs saved this one {earlier / sum(total[name] for name in _TOKENS):.1%} of its tokens.")
    if total["inherited_within_run"] or not earlier:
        _paragraph(f"Inheritance in this run saved {' and '.join(shares)}.")
    for source in report["sources"]:
        if source["source_run_id"] != report["run_id"]:
            _paragraph("Run {source_run_id} supplied {tokens:,} tokens in {calls:,} calls.".format(**source))
    for note in report["notes"]:
        _paragraph(note)


def _print_judge(judge: dict[str, Any]) -> None:
    from inherit_mas.report.compare import FEW_TASKS

    def line(label: str, found: dict[str, Any]) -> list[Any]:
        area = "unknown" if found["auroc"] is None else f"{found['auroc']:.2f}"
        interval = "unknown" if found["low"] is None else "{low:.2f} to {high:.2f}".format(**found)
        return [one_line(label, 24), area, interval, found["candidates"], found["right"], found["tasks"]]

    rule = "1" if judge["right_at"] == 1 else f"at least {judge['right_at']:g}"
    say()
    _paragraph(f"The judge against the gold. A candidate is right if its {judge['metric']} is {rule}.")
    rows = [line("judge's score", judge["score"]), line("confidence", judge["confidence"])]
    rows += (line(f"signal {name}", found) for name, found in judge["signals"].items())
    rows.append(line("returned: confidence", judge["returned_confidence"]))
    say()
    print_table(["", "AUROC", "95% interval", "candidates", "right", "tasks"], rows)
    say()
    _paragraph("AUROC is the chance that a right candidate ranks above a wrong one. Guessing gives 0.5.")
    _paragraph(judge["verdict"])
    if judge["tasks"] < FEW_TASKS:
        _paragraph(f"With fewer than {FEW_TASKS} tasks, an interval is missing, or too narrow to trust.")
    if judge["repaired"] is not None:
        _paragraph("Of {tasks:,} first answers, the run repaired {repaired:,} and broke {broke:,}.".format(**judge))


def _print_verified(verified: dict[str, Any]) -> None:
    say()
    if not verified["sent"]:
        say("The run inherited no model call, so there is nothing to verify.")
        return
    _paragraph(
        "Verified: {same:,} of {sent:,} inherited calls came back the same, "
        "{different:,} differed and {failed:,} failed.".format(**verified)
    )
    if sampled := sum(call["sampled"] and call["result"] == "different" for call in verified["calls"]):
        _paragraph(f"{sampled:,} of those that differed are not sent at temperature 0, and so may differ.")
    if verified["same"] < verified["sent"]:
        say("With --json, each call is listed with both replies.")


def _paragraph(text: str) -> None:
    say(textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False))
