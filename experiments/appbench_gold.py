"""What the checks make of AppBench's gold plans, and what their references say about how to read them.

    python -m experiments.appbench_gold [--data FOLDER]

No model is called. Each gold plan is checked as a candidate's would be, with every app granted.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.plan_checks import Plan, print_table
from inherit_mas.benchmarks.appbench.catalogue import returned_by
from inherit_mas.benchmarks.appbench.environment import AppBench
from inherit_mas.benchmarks.appbench.files import Case, find_files, read_cases, split_of
from inherit_mas.core.errors import InputError
from inherit_mas.data import read_records
from inherit_mas.tools.dry_run import dry_run
from inherit_mas.tools.plan import Action
from inherit_mas.tools.references import Reference

REASONS = {
    "has no argument": "an argument that the catalogue lacks",
    "does not name an earlier action": "a reference that no earlier call returns",
    "it must be one of": "a value that the catalogue lacks",
}
"""By words of the finding. Any other finding is listed as it is."""


async def flags(cases: Mapping[str, Case]) -> dict[str, list[str]]:
    """The reason for each finding, by the ids of the gold plans that have any."""
    environment = AppBench(cases, picks_apps=False)
    flagged = {}
    for id, case in cases.items():
        tried = await dry_run(environment, case.task, case.gold, ())
        if findings := [*tried.findings, *environment.check(case.task, Plan(actions=case.gold), ())]:
            flagged[id] = [
                next((why for words, why in REASONS.items() if words in f.message), str(f)) for f in findings
            ]
    return flagged


def argument_facts(gold: Sequence[Action], used: Sequence[dict[str, Any]]) -> Iterator[dict[str, bool]]:
    """What is true of each argument. `used` is an item's `used_api`: the values that its source dialogue had."""
    recorded = [next(iter(call.values())) for call in used] if len(used) == len(gold) else [{} for _ in gold]
    for index, action in enumerate(gold):
        for name, value in action.arguments.items():
            refers = Reference.of(value) is not None
            producers = [earlier for earlier in range(index) if name in returned_by(gold[earlier].tool)]
            meant = recorded[index].get(name)
            given = [recorded[p][name] for p in producers if refers and meant and name in recorded[p]]
            differ = len(set(given)) > 1
            yield {
                "Literals": not refers,
                "Literals whose name an earlier call returns": not refers and bool(producers),
                "References": refers,
                "References with no producer": refers and not producers,
                "References with several producers": refers and len(producers) > 1,
                "Producers' values differ, and the latest is the one recorded": differ and meant == given[-1],
                "Producers' values differ, and an earlier one is": differ and meant != given[-1] and meant in given,
                "Producers were given a value, but not the one recorded": bool(given) and meant not in given,
            }


def print_flags(cases: Mapping[str, Case], flagged: Mapping[str, list[str]]) -> None:
    findings = Counter(reason for reasons in flagged.values() for reason in reasons)
    plans = Counter(reason for reasons in flagged.values() for reason in set(reasons))
    print_table(["Reason", "Plans", "Findings"], [[why, str(plans[why]), str(n)] for why, n in findings.most_common()])
    sizes, lost = Counter(map(split_of, cases)), Counter(map(split_of, flagged))
    sizes["all"], lost["all"] = len(cases), len(flagged)
    rows = [[split, str(size), str(lost[split]), f"{1 - lost[split] / size:.3f}"] for split, size in sizes.items()]
    print_table(["Split", "Gold plans", "Flagged", "Share that passes"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the appbench folder")
    try:
        files = find_files(parser.parse_args().data, ())
        cases = read_cases(files)
        used = [record["output"].get("used_api", []) for path in files.values() for record in read_records(path)]
    except InputError as error:
        parser.error(str(error))
    print_flags(cases, asyncio.run(flags(cases)))
    facts: Counter[str] = Counter()
    for case, calls in zip(cases.values(), used, strict=True):
        for truths in argument_facts(case.gold, calls):
            facts.update({fact: int(true) for fact, true in truths.items()})
    print_table(["Arguments in the gold", "Number"], [[fact, f"{count:,}"] for fact, count in facts.items()])


if __name__ == "__main__":
    main()
