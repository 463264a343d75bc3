"""`audit`."""

from typing import Any

from inherit_mas.cli.options import DEFAULT_STORE, Json, RunName, StoreFile, open_store
from inherit_mas.cli.terminal import dollars, print_json, print_table, say

_COLUMNS = [
    "calls\npaid",
    "calls\ninherited",
    "tokens\nspent",
    "inherited\nin this run",
    "from earlier\nruns",
]
_COUNTS = [
    "paid_calls",
    "inherited_calls",
    "spent_tokens",
    "inherited_within_run",
    "inherited_from_earlier_runs",
]


def audit(run: RunName = None, store: StoreFile = DEFAULT_STORE, json: Json = False) -> None:
    """Tokens and dollars spent and inherited, by role, model and round."""
    from inherit_mas.report import audit as books
    from inherit_mas.report.lookup import find_run

    with open_store(store) as opened:
        report = books.audit(opened, find_run(opened, run))
    if json:
        print_json(report)
    else:
        _print_audit(report)


def _print_audit(report: dict[str, Any]) -> None:
    def line(label: str, row: dict[str, Any]) -> list[Any]:
        return [label, *(row[name] for name in _COUNTS), dollars(row["spent_usd"]), dollars(row["saved_usd"])]

    say(f"Audit of run {report['run_id']} ({report['status']})\n")
    groups = [
        [line(row["role"], row) for row in report["by_role"]],
        [line(row["model"], row) for row in report["by_model"]],
        [line(f"round {row['round']}", row) for row in report["by_round"]],
        [line("total", report["total"])],
    ]
    print_table(
        ["", *_COLUMNS, "spent", "saved"], [row for group in groups for row in (*group, [""] * 8)][:-1]
    )
    say()
    workers = [("worker tokens", row) for row in report["by_role"] if row["role"] == "worker"]
    shares = [f"{_within(row):.1%} of {label}" for label, row in [*workers, ("all tokens", report["total"])]]
    say(f"Inheritance within this run saved {' and '.join(shares)}.")
    for source in report["sources"]:
        if source["source_run_id"] != report["run_id"]:
            say(
                f"Run {source['source_run_id']} paid for {source['tokens']:,} tokens in {source['calls']:,} calls."
            )
    for note in report["notes"]:
        say(note)


def _within(row: dict[str, Any]) -> float:
    needed = row["spent_tokens"] + row["inherited_within_run"] + row["inherited_from_earlier_runs"]
    return float(row["inherited_within_run"] / needed) if needed else 0.0
